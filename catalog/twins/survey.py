"""Predict which groups structure edges link, at a small fraction of the search's cost, without a database.

1. Summarize each domain by its mean descriptors in a few overlapping segments of the chain.
2. Pair each domain with its most similar member of each of the few most similar other groups.
3. Estimate the TM-scores of those pairs, from one starting alignment and without TM-align.

The result only guides the assignment of groups. It never defines an edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point
from catalog.kernels.matmul import BLOCK_COLUMNS, multiply_matrices
from catalog.support.parallel import split_into_chunks
from catalog.tmalign.workspace import allocate_workspace
from catalog.twins.batches import EncodedTraces
from catalog.twins.cascade import DEFAULT_THRESHOLDS
from catalog.twins.descriptors import DESCRIPTOR_NORM
from catalog.twins.estimate import PackedDomains, estimate_tm_scores

_SEGMENT_COUNT = 4
_NEIGHBOUR_GROUP_COUNT = 8
# A pair counts if its estimate is at most this far below the TM-score threshold. Such a pair is often no edge itself,
# but stands for the edges between the same groups that step 2 has omitted.
_ESTIMATE_MARGIN = 0.08

_QUERIES_PER_TASK = 128
_PAIRS_PER_TASK = 2048


class _Summaries(NamedTuple):
    """What step 2 compares. All values are integers, so the neighbours do not depend on rounding."""

    vectors: NDArray[np.float32]
    """Shape (dimensions, padded domains): each column is a domain's summary, of norm ``DESCRIPTOR_NORM``."""
    log_lengths: NDArray[np.float32]
    """Shape (domains,): the natural logarithm of the length, times ``DESCRIPTOR_NORM``."""
    groups: NDArray[np.int64]
    """Shape (domains,): an integer code for each group."""


def predict_edges(
    encoded: EncodedTraces, groups: NDArray[np.int64], min_tm: float, report_progress: Callable[[int, int], None]
) -> NDArray[np.int64]:
    """Return pairs of traces in different groups whose TM-scores are estimated to come close to ``min_tm``.

    Args:
        encoded: The traces.
        groups: Shape (traces,): an integer code for each trace's group.
        min_tm: The TM-score threshold.
        report_progress: Called with the numbers of estimated pairs and of all candidate pairs.

    Returns:
        Trace indices, of shape (pairs, 2).
    """
    workers = encoded.workers
    lengths = np.diff(encoded.domains.starts)
    query_chunks = list(split_into_chunks(np.arange(len(lengths)), _QUERIES_PER_TASK))
    vectors = np.concatenate(list(workers.map_tasks(_summarize_domains, query_chunks, encoded.shared_domains)))
    summaries = _Summaries(
        np.pad(vectors, ((0, -len(vectors) % BLOCK_COLUMNS), (0, 0))).T.copy(),
        np.rint(np.log(lengths) * DESCRIPTOR_NORM).astype(np.float32),
        groups,
    )
    pairs = np.concatenate(list(workers.map_tasks(_find_neighbours, query_chunks, workers.broadcast(summaries))))
    # The estimate takes the longer domain first. Sorting by length also keeps each task's buffers small.
    length_order = np.argsort(lengths, kind="stable")
    ranks = np.sort(np.argsort(length_order)[pairs], axis=1)
    longer, shorter = np.divmod(np.unique(ranks[:, 1] * len(lengths) + ranks[:, 0]), len(lengths))
    pairs = length_order[np.column_stack([longer, shorter])]
    pair_chunks = split_into_chunks(pairs, _PAIRS_PER_TASK)
    is_edge: list[bool] = []
    for chunk_result in workers.map_tasks(_test_estimates, pair_chunks, encoded.shared_domains, min_tm):
        is_edge += chunk_result.tolist()
        report_progress(len(is_edge), len(pairs))
    return pairs[np.array(is_edge, bool)]


def _summarize_domains(indices: NDArray[np.int64], domains: PackedDomains) -> NDArray[np.float32]:
    """Run step 1, and return one row of integer values for each of ``indices``."""
    sums = _sum_segments(indices, domains.starts, domains.descriptors).reshape(len(indices), -1)
    return np.rint(sums * (DESCRIPTOR_NORM / np.linalg.norm(sums, axis=1, keepdims=True))).astype(np.float32)


@jit_entry_point
def _sum_segments(indices: NDArray, starts: NDArray, descriptors: NDArray) -> NDArray:
    """Return weighted sums of descriptors, of shape (indices, _SEGMENT_COUNT, descriptor size).

    A residue's integer weight falls linearly from the centre of a segment to zero at the centres of its neighbours.
    """
    sums = np.zeros((len(indices), _SEGMENT_COUNT, descriptors.shape[1]), np.int64)
    for row in range(len(indices)):
        start = starts[indices[row]]
        length = starts[indices[row] + 1] - start
        for i in range(length):
            for segment in range(_SEGMENT_COUNT):
                weight = 2 * length - abs((2 * i + 1) * _SEGMENT_COUNT - (2 * segment + 1) * length)
                if weight > 0:
                    for k in range(descriptors.shape[1]):
                        sums[row, segment, k] += weight * descriptors[start + i, k]
    return sums


def _find_neighbours(queries: NDArray[np.int64], summaries: _Summaries) -> NDArray[np.int64]:
    """Run step 2, and return (query, neighbour) rows."""
    similarities = multiply_matrices(summaries.vectors[:, queries].T.copy(), summaries.vectors)
    neighbours = _select_neighbours(queries, similarities, summaries.log_lengths, summaries.groups)
    rows, columns = np.nonzero(neighbours >= 0)
    return np.column_stack([queries[rows], neighbours[rows, columns]])


@jit_entry_point
def _select_neighbours(queries: NDArray, similarities: NDArray, log_lengths: NDArray, groups: NDArray) -> NDArray:
    """Return the best target in each of a query's best other groups, padded with -1 to _NEIGHBOUR_GROUP_COUNT columns.

    A target scores its similarity minus the squared difference in ``log_lengths``.
    """
    neighbours = np.full((len(queries), _NEIGHBOUR_GROUP_COUNT), -1)
    scores = np.full(neighbours.shape, -np.inf)
    for row in range(len(queries)):
        query = queries[row]
        min_score = -np.inf
        for target in range(len(groups)):
            score = similarities[row, target] - (log_lengths[query] - log_lengths[target]) ** 2
            if score <= min_score or groups[target] == groups[query]:
                continue
            replaced = scores[row].argmin()
            for column in range(_NEIGHBOUR_GROUP_COUNT):
                if neighbours[row, column] >= 0 and groups[neighbours[row, column]] == groups[target]:
                    replaced = column
            if score > scores[row, replaced]:
                neighbours[row, replaced] = target
                scores[row, replaced] = score
                min_score = scores[row].min()
    return neighbours


def _test_estimates(pairs: NDArray[np.int64], domains: PackedDomains, min_tm: float) -> NDArray[np.bool_]:
    """Run step 3 on ``pairs``, which have the longer domain first, and return which of them count."""
    no_retries = (np.inf,) * len(DEFAULT_THRESHOLDS.retries)
    thresholds = DEFAULT_THRESHOLDS._replace(retries=no_retries, estimate=min_tm - _ESTIMATE_MARGIN)
    max_length = int(np.diff(domains.starts)[pairs].max())
    estimates = estimate_tm_scores(domains, pairs, thresholds, allocate_workspace(max_length, max_length))
    return np.asarray(estimates >= thresholds.estimate)
