"""Provide TM-scores for pairs of a split's domains, with the catalog as a persistent cache."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from catalog.pairs.domains import SplitDomains
from catalog.store.database import Database
from catalog.support.parallel import Workers, split_into_chunks
from catalog.tmalign.algorithm import REJECTED, BatchAlignments, ScoreLimits
from catalog.tmalign.alignment import NO_LIMITS, align_batch

_MAX_PAIRS_PER_TASK = 128
_SECONDS_BETWEEN_WRITES = 3.0
SCREENING_MARGIN = 0.005
"""The TM-score margin that screening adds to the cutoffs, because an intermediate superposition can score slightly
above TM-align's final result."""


class Labeller:
    """Aligns pairs with TM-align, and caches the results in memory and in the catalog.

    A pair is a row of two domain indices, the lower first. Its two scores are the TM-score normalized by the longer
    domain, and the higher of its two TM-scores. Screening rejects a pair as soon as it exceeds a cutoff, and the scores
    of a rejected pair are lower bounds.
    """

    def __init__(self, database: Database, domains: SplitDomains, workers: Workers, cutoffs: ScoreLimits) -> None:
        """Load the stored alignments of ``domains``, and the stored rejections that also exceed ``cutoffs``."""
        self.database = database
        self.domains = domains
        self.workers = workers
        self.limits = ScoreLimits(cutoffs.longer + SCREENING_MARGIN, cutoffs.shorter + SCREENING_MARGIN)
        self._score_cache: dict[int, tuple[float, float]] = {}
        self._pending_writes: list[tuple[NDArray[np.int64], BatchAlignments]] = []
        self._last_write_time = time.monotonic()
        rejected = domains.select_pairs(
            database,
            "from rejected_candidates where tm_longer::double >= $longer or tm_shorter::double >= $shorter",
            longer=cutoffs.longer + SCREENING_MARGIN / 2,
            shorter=cutoffs.shorter + SCREENING_MARGIN / 2,
        )
        self._cache_scores(rejected.select("a", "b").to_numpy(), rejected.select("tm_longer", "tm_shorter").to_numpy())
        aligned = domains.select_pairs(database, "select domain_a, domain_b, tm_a, tm_b from alignments")
        pairs = aligned.select("a", "b").to_numpy()
        self._cache_scores(pairs, self._convert_scores(pairs, aligned.select("tm_a", "tm_b").to_numpy()))

    def score_pairs(
        self,
        pairs: NDArray[np.int64],
        *,
        screen: bool,
        report_progress: Callable[[int], None] = lambda completed_count: None,
    ) -> NDArray[np.float64]:
        """Align the uncached ``pairs``, store the results in the catalog, and return all scores, of shape (pairs, 2).

        Results are written every few seconds. Call ``flush_results`` to write the remainder.

        Args:
            pairs: Shape (pairs, 2): domain indices, the lower first.
            screen: Whether to stop aligning a pair as soon as it exceeds a cutoff, and so cannot be a negative.
            report_progress: Called after each batch with the number of pairs that have scores.
        """
        keys = self.domains.encode_pairs(pairs).tolist()
        uncached_pairs = pairs[[key not in self._score_cache for key in keys]]
        completed_count = len(pairs) - len(uncached_pairs)
        for batch, results, scores in self._align_batches(uncached_pairs, self.limits if screen else NO_LIMITS):
            self._cache_scores(batch, scores)
            self._pending_writes.append((batch, results))
            if time.monotonic() - self._last_write_time > _SECONDS_BETWEEN_WRITES:
                self.flush_results()
            completed_count += len(batch)
            report_progress(completed_count)
        return np.array([self._score_cache[key] for key in keys]).reshape(-1, 2)

    def screen_without_cache(self, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return screened scores, of shape (pairs, 2), without reading or updating the cache.

        Use this method where the value of a lower bound matters: a stored bound depends on the cutoff of the run that
        stored it.
        """
        return np.concatenate([np.empty((0, 2)), *(scores for *_, scores in self._align_batches(pairs, self.limits))])

    def flush_results(self) -> None:
        """Store the pending alignments and rejections in one transaction."""
        if not self._pending_writes:
            return
        pairs = np.concatenate([batch for batch, _ in self._pending_writes])
        scores = np.concatenate([results.scores for _, results in self._pending_writes])
        counts = np.concatenate([results.counts for _, results in self._pending_writes])
        aligned = np.hstack([results.aligned[:, : results.counts.clip(0).sum()] for _, results in self._pending_writes])
        is_complete = counts != REJECTED
        offsets = np.r_[0, counts[is_complete].cumsum()].astype(np.int32)
        alignments = self.domains.name_pairs(pairs[is_complete]).with_columns(
            *(pl.Series(name, scores[is_complete, index]) for index, name in enumerate(("tm_a", "tm_b", "rmsd"))),
            aligned_a=pl.Series(pa.ListArray.from_arrays(offsets, aligned[0])),
            aligned_b=pl.Series(pa.ListArray.from_arrays(offsets, aligned[1])),
        )
        longer, shorter = self._convert_scores(pairs[~is_complete], scores[~is_complete]).T
        rejected = self.domains.name_pairs(pairs[~is_complete]).with_columns(tm_longer=longer, tm_shorter=shorter)
        with self.database.open_transaction():
            self.database.insert_frame("alignments", alignments)
            self.database.insert_frame("rejected_candidates", rejected)
        self._pending_writes.clear()
        self._last_write_time = time.monotonic()

    def _align_batches(
        self, pairs: NDArray[np.int64], limits: ScoreLimits
    ) -> Iterator[tuple[NDArray, BatchAlignments, NDArray]]:
        """Align ``pairs`` in parallel, and yield each batch's pairs, TM-align results and scores."""
        pairs_per_worker = len(pairs) // self.workers.count
        # About four tasks for each worker. A small call gets fewer and larger ones, but leaves no worker idle.
        batch_size = min(_MAX_PAIRS_PER_TASK, pairs_per_worker // 4 + 8, pairs_per_worker + 1)
        batches = list(split_into_chunks(pairs, batch_size))
        batch_results = self.workers.map_tasks(_run_task, map(self._build_task, batches), limits)
        for batch, results in zip(batches, batch_results, strict=True):
            scores = self._convert_scores(batch, results.scores)
            # Lower bounds are rounded to their stored precision, so that a resumed run sees the same values.
            yield batch, results, np.where(results.counts[:, None] == REJECTED, scores.astype(np.float32), scores)

    def _build_task(self, pairs: NDArray[np.int64]) -> tuple[list[NDArray[np.float64]], NDArray[np.int64]]:
        """Return the traces that ``pairs`` uses, and the pairs as indices into those traces."""
        domain_indices, local_indices = np.unique(pairs, return_inverse=True)
        return [self.domains.traces[index] for index in domain_indices], local_indices.reshape(pairs.shape)

    def _convert_scores(self, pairs: NDArray[np.int64], scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert the columns (tm_a, tm_b) to the score normalized by the longer domain, and the higher score."""
        lengths = self.domains.lengths[pairs]
        longer = np.where(lengths[:, 0] >= lengths[:, 1], scores[:, 0], scores[:, 1])
        return np.column_stack([longer, scores[:, :2].max(axis=1)])

    def _cache_scores(self, pairs: NDArray[np.int64], scores: NDArray[np.float64]) -> None:
        keys = self.domains.encode_pairs(pairs).tolist()
        self._score_cache.update(zip(keys, map(tuple, scores.tolist()), strict=True))


def _run_task(task: tuple[list[NDArray[np.float64]], NDArray[np.int64]], limits: ScoreLimits) -> BatchAlignments:
    return align_batch(*task, limits)
