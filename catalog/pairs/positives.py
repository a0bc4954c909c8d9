"""Sample positive pairs round-robin over the superfamilies, so that the largest ones do not dominate."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from catalog.pairs.domains import SplitDomains
from catalog.support.sampling import LazyPermutation, create_rng

_BATCH_SIZE = 256


def generate_positive_pairs(domains: SplitDomains, seed: int) -> Iterator[tuple[int, int]]:
    """Yield each pair of domains with the same superfamily and different sequences once, as sorted indices.

    The order depends only on the arguments, so a larger sample extends a smaller one. A cluster that substitutes for a
    superfamily contributes only its pairs that share an edge.
    """
    cluster_pairs = _group_linked_pairs(domains)
    order = np.argsort(domains.superfamily_indices, kind="stable")
    superfamilies = np.split(order, np.flatnonzero(np.diff(domains.superfamily_indices[order])) + 1)
    keyed_streams = []
    for domain_indices in superfamilies:
        if len(domain_indices) < 2:
            continue
        superfamily_index = domains.superfamily_indices[domain_indices[0]]
        random = create_rng(seed, "positives", domains.superfamily_names[superfamily_index])
        sort_key = random.random()
        if domains.is_classified[domain_indices[0]]:
            stream = generate_distinct_pairs(random.permutation(domain_indices), domains, random)
        elif superfamily_index in cluster_pairs:
            stream = ((a, b) for a, b in random.permutation(cluster_pairs[superfamily_index]).tolist())
        else:
            continue
        keyed_streams.append((sort_key, stream))
    streams = [stream for _, stream in sorted(keyed_streams, key=lambda item: item[0])]
    while streams:
        round_results = [(stream, pair) for stream in streams if (pair := next(stream, None))]
        yield from (pair for _, pair in round_results)
        streams = [stream for stream, _ in round_results]


def count_positive_pairs(domains: SplitDomains) -> int:
    """Return the number of pairs that ``generate_positive_pairs`` yields."""

    def count_pairs_within(group_indices: NDArray[np.int64]) -> int:
        sizes = np.unique(group_indices[domains.is_classified], return_counts=True)[1]
        return int((sizes * (sizes - 1) // 2).sum())

    identical_count = count_pairs_within(domains.superfamily_indices * len(domains) + domains.sequence_indices)
    classified_count = count_pairs_within(domains.superfamily_indices) - identical_count
    return classified_count + sum(map(len, _group_linked_pairs(domains).values()))


def _group_linked_pairs(domains: SplitDomains) -> dict[int, NDArray[np.int64]]:
    """Return the pairs that share an edge within each cluster, keyed by the cluster's superfamily index."""
    pairs = np.unique(domains.linked_pairs, axis=0)
    clusters = domains.superfamily_indices
    pairs = pairs[clusters[pairs[:, 0]] == clusters[pairs[:, 1]]]
    pairs = pairs[np.argsort(clusters[pairs[:, 0]], kind="stable")]
    cluster_indices, starts = np.unique(clusters[pairs[:, 0]], return_index=True)
    return dict(zip(cluster_indices.tolist(), np.split(pairs, starts)[1:], strict=True))


def generate_distinct_pairs(
    domain_indices: NDArray[np.int64], domains: SplitDomains, random: np.random.Generator
) -> Iterator[tuple[int, int]]:
    """Yield each pair of ``domain_indices`` with different sequences, once, shuffled, the lower index first."""
    shuffle = LazyPermutation(len(domain_indices) * (len(domain_indices) - 1) // 2, random)
    while shuffle:
        # The flat index k represents the pair (i, j) with j < i and k = i (i - 1) / 2 + j.
        flat_indices = shuffle.take(_BATCH_SIZE)
        i = ((1 + np.sqrt(1 + 8 * flat_indices)) // 2).astype(np.int64)
        j = flat_indices - i * (i - 1) // 2
        a, b = np.sort([domain_indices[i], domain_indices[j]], axis=0)
        is_distinct = domains.sequence_indices[a] != domains.sequence_indices[b]
        yield from zip(a[is_distinct].tolist(), b[is_distinct].tolist(), strict=True)
