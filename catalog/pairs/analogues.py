"""Sample analogues: structurally similar domains of different superfamilies, whose alignment a model can learn from.

The scan of the structure search finds each domain's nearest neighbours, so domains without a homolog are included too.
"""

import math
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.pairs.labeller import Labeller
from catalog.pairs.rule import NegativeRule
from catalog.support.parallel import split_into_chunks
from catalog.twins.batches import EncodedTraces
from catalog.twins.cascade import scan_pairs
from catalog.twins.estimate import PackedDomains

_SUPERFAMILIES_PER_QUERY = 12  # A query domain gets one candidate from each of this many nearest superfamilies.
_QUERIES_PER_TASK = 64  # Enough to fill the SIMD lanes of the scan.
# A candidate's minimum shorter length divided by its longer length. Below this ratio, few pairs reach the required
# TM-score, which is normalized by the longer domain.
_MIN_LENGTH_RATIO = 0.65
# Bounds on the number of candidates that are aligned at a time.
_MIN_BATCH_SIZE = 64
_MAX_BATCH_SIZE = 2048


def sample_analogues(
    labeller: Labeller,
    rule: NegativeRule,
    random: np.random.Generator,
    excluded_pairs: NDArray[np.int64],
    requested_count: int,
    report_progress: Callable[[int], None],
) -> NDArray[np.int64]:
    """Sample up to ``requested_count`` analogues that are not in ``excluded_pairs``.

    The domains are queried in random chunks of about ``requested_count``, until there are enough pairs.
    ``labeller`` stores the candidates' alignments in the catalog.

    Returns:
        Shape (pairs, 2): domain indices, the lower first.
    """
    domains = labeller.domains
    accepted = excluded_pairs[:0]
    if domains.is_classified.sum() < 2:
        return accepted
    chunk_size = max(_MIN_BATCH_SIZE, requested_count)
    random_ranks = random.permutation(len(domains))
    structures = EncodedTraces(domains.traces, labeller.workers).shared_domains
    for chunk_index in range(math.ceil(len(domains) / chunk_size)):
        queries = np.flatnonzero(random_ranks // chunk_size == chunk_index)
        pending = _list_candidates(labeller, structures, queries, random_ranks)
        is_excluded = np.isin(domains.encode_pairs(pending), domains.encode_pairs(excluded_pairs))
        pending = pending[rule.is_eligible(pending) & ~is_excluded]
        while len(pending) and len(accepted) < requested_count:
            batch_size = np.clip(requested_count - len(accepted), _MIN_BATCH_SIZE, _MAX_BATCH_SIZE)
            batch, pending = np.split(pending, [batch_size])
            accepted = np.concatenate(
                [accepted, batch[rule.is_negative(batch, labeller.score_pairs(batch, screen=False))]]
            )
            report_progress(min(requested_count, len(accepted)))
        if len(accepted) >= requested_count:
            break
    return accepted[:requested_count]


def _list_candidates(
    labeller: Labeller, structures: PackedDomains, queries: NDArray[np.int64], random_ranks: NDArray
) -> NDArray[np.int64]:
    """Return candidate pairs: every query's nearest neighbour in random order, then every query's second, and so on."""
    domains = labeller.domains
    queries = queries[np.argsort(domains.lengths[queries], kind="stable")]
    tasks = split_into_chunks(queries, _QUERIES_PER_TASK)
    results = labeller.workers.map_tasks(_find_nearest_neighbours, tasks, structures, domains.superfamily_indices)
    longer, shorter, neighbour_ranks = np.concatenate(list(results)).T
    return np.sort([longer, shorter], axis=0).T[np.lexsort((random_ranks[longer], neighbour_ranks))]


def _find_nearest_neighbours(
    queries: NDArray[np.int64], structures: PackedDomains, superfamily_indices: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Find, for each query, the best-scoring domain of each of its nearest other superfamilies.

    Returns:
        Shape (candidates, 3): the query's domain index, the index of a target that is no longer than the query, and
        the rank of the target's superfamily, where 0 is the nearest.
    """
    lengths = np.diff(structures.starts)
    pair_mask = superfamily_indices[queries, None] != superfamily_indices
    pair_mask &= lengths >= _MIN_LENGTH_RATIO * lengths[queries, None]
    pairs, scores = scan_pairs(structures, queries, np.arange(len(lengths)), pair_mask)
    columns = {"query": pairs[:, 0], "target": pairs[:, 1], "superfamily": superfamily_indices[pairs[:, 1]]}
    return (
        pl.DataFrame(columns | {"score": scores})
        .sort(-pl.col("score"), "target")
        .unique(["query", "superfamily"], keep="first", maintain_order=True)
        .select("query", "target", rank=pl.int_range(pl.len()).over("query"))
        .filter(pl.col("rank") < _SUPERFAMILIES_PER_QUERY)
        .to_numpy()
    )
