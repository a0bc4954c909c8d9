"""Distribute a structure search over workers, without a database, in batches that the caller can checkpoint."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog.settings import MIN_STRUCTURE_EDGE_TM
from catalog.support.parallel import Workers, split_into_chunks
from catalog.twins.cascade import DEFAULT_THRESHOLDS, SearchTask, StructureEdges, find_structure_edges, pack_domains
from catalog.twins.descriptors import encode_trace
from catalog.twins.estimate import PackedDomains, Thresholds

type PairFilter = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.bool_]]
"""Maps two broadcastable arrays of trace indices to a mask of the pairs to compare."""

_QUERIES_PER_TASK = 64  # The number of queries in a task, which fills the SIMD lanes of the scan.
_MIN_BATCH_SIZE = 16 * _QUERIES_PER_TASK  # In new traces. Each batch builds the profiles of the old traces again.
_TRACES_PER_ENCODING_TASK = 128
_MAX_BATCH_COUNT = 20  # Large batches leave few tasks whose queries have different keys.


@dataclass
class EncodedTraces:
    """Traces whose descriptors are computed by ``workers``, once and only when a search first needs them."""

    traces: Sequence[NDArray[np.float64]]
    """Validated C-alpha traces, each of shape (residues, 3)."""
    workers: Workers

    @cached_property
    def domains(self) -> PackedDomains:
        """The coordinates, descriptors and tokens of all traces."""
        encodings = self.workers.map_tasks(_encode_traces, split_into_chunks(self.traces, _TRACES_PER_ENCODING_TASK))
        return pack_domains(self.traces, chain.from_iterable(encodings))

    @cached_property
    def shared_domains(self) -> Any:
        """The handle that ``Workers.map_tasks`` takes in place of ``domains``."""
        return self.workers.broadcast(self.domains)


def search_in_batches(
    encoded: EncodedTraces,
    is_new: NDArray[np.bool_],
    pair_filter: PairFilter,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    query_keys: NDArray[np.int64] | None = None,
) -> Iterator[tuple[NDArray[np.int64], StructureEdges]]:
    """Find the structure edges that involve a new trace, processing the new traces in batches of increasing length.

    Args:
        encoded: The traces, and the pool that runs the tasks.
        is_new: Shape (traces,): True for the traces to search. The others, called old, are not compared to each other.
        pair_filter: Selects the pairs to compare.
        thresholds: The minimum scores of the filter stages.
        query_keys: Shape (traces,): equal for traces that ``pair_filter`` pairs with the same targets. They share
            tasks, because a task scans every target that any of its queries needs. The edges do not depend on this.

    Yields:
        The trace indices of a batch, and its edges to the old traces, to earlier batches and within itself.
    """
    lengths = np.array([len(trace) for trace in encoded.traces])
    length_order = np.argsort(lengths, kind="stable")
    new_indices = length_order[is_new[length_order]]
    old_indices = length_order[~is_new[length_order]]
    # In submission order: None for each task in flight, and a batch's trace indices after that batch's last task.
    pending: deque[NDArray[np.int64] | None] = deque()

    def generate_tasks() -> Iterator[SearchTask]:
        old_lengths = lengths[old_indices]
        batch_size = max(_MIN_BATCH_SIZE, -(-len(new_indices) // _MAX_BATCH_COUNT))
        for start in range(0, len(new_indices), batch_size):
            batch = new_indices[start : start + batch_size]
            # A query must be the longer domain of its pair, so the old traces serve both as targets and as queries.
            batch_targets = np.concatenate([old_indices, new_indices[: start + batch_size]])
            old_queries = old_indices[
                (old_lengths >= lengths[batch[0]]) & (MIN_STRUCTURE_EDGE_TM * old_lengths <= lengths[batch[-1]])
            ]
            for all_queries, all_targets in ((batch, batch_targets), (old_queries, batch)):
                target_lengths = lengths[all_targets]
                order = slice(None) if query_keys is None else np.argsort(query_keys[all_queries], kind="stable")
                for queries in split_into_chunks(all_queries[order], _QUERIES_PER_TASK):
                    min_length = MIN_STRUCTURE_EDGE_TM * lengths[queries].min()
                    max_length = lengths[queries].max()
                    targets = all_targets[(target_lengths >= min_length) & (target_lengths <= max_length)]
                    if (pair_mask := pair_filter(queries[:, None], targets)).any():
                        pending.append(None)
                        yield queries, targets, pair_mask
            pending.append(batch)

    tasks = generate_tasks()
    results: Iterator[StructureEdges] = iter(())
    if (first_task := next(tasks, None)) is not None:  # Without a task, no trace needs to be encoded.
        all_tasks = chain([first_task], tasks)
        results = encoded.workers.map_tasks(find_structure_edges, all_tasks, encoded.shared_domains, thresholds)
    batch_results: list[StructureEdges] = []
    for result in chain(results, [None]):  # The final None flushes the remaining batches.
        # Yield each batch that precedes this result's task, then remove the task's own entry.
        while pending and (finished_batch := pending.popleft()) is not None:
            yield finished_batch, StructureEdges.concatenate(batch_results)
            batch_results = []
        if result is not None:
            batch_results.append(result)


def _encode_traces(traces: Sequence[NDArray[np.float64]]) -> list[tuple[NDArray, NDArray]]:
    return [encode_trace(trace) for trace in traces]
