"""The default search engine: an iterated profile search in the manner of jackhmmer.

In each round, ``catalog.search.prefilter`` selects candidate targets for many profiles at once, and ``catalog.hmm``
scores and aligns each candidate. A highly significant hit is aligned once, and skipped in later rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.hmm.model import build_alignment_model, build_sequence_model
from catalog.hmm.near_duplicates import MAX_GAP_LENGTH
from catalog.hmm.pipeline import ALIGNMENT, MIN_DOMAIN_LENGTH, Pipeline, SearchResult, Thresholds
from catalog.hmm.priors import GAP, encode_sequence
from catalog.hmm.profile import Profile, configure_profile, quantize_match_scores
from catalog.kernels.simd import BYTE_LANES
from catalog.search.engines import SearchJob
from catalog.search.hits import MAX_EVALUE, MIN_OVERLAP, WEAK_EVALUE, Hit, build_hit_frame
from catalog.search.pairwise import align_to_query
from catalog.search.prefilter import (
    SharedScan,
    apply_gapped_filter,
    build_sequence_score_table,
    compute_gapless_threshold,
    scan_targets,
    share_first_scans,
)
from catalog.search.targets import Targets
from catalog.support.parallel import Workers, split_into_chunks
from catalog.support.progress import Progress

VERSION = 4
SUPPORTS_PARTIAL_SEARCH = True
DATABASE_SIZE = 35_000
"""E-values are always computed for a database of this many sequences, which is about the size of S40."""

# These were tuned for recall per second on a tenth of S40's queries, and on UniProt proteins.
_PREFILTER_P_VALUE = 0.005  # The fraction of unrelated targets that pass the gapless prefilter.
_BIAS_FILTER_FACTOR = 35  # After the bias filter's correction, a hit may be this many times less significant.
_FINAL_EVALUE = 1e-10  # Hits up to this E-value are final. Later rounds realign weaker hits with the improved profile.
# Above this count, near-duplicate hits are subsampled at a fixed stride before the profile is built, since each has
# little weight.
_MAX_NEAR_DUPLICATES = 100
# For a query with more than _MAX_NEAR_DUPLICATES near-duplicates, one with at least this alignment length and identity
# is reported in one direction only, because the near-duplicate's own search is certain to find the query.
_RECIPROCAL_LENGTH = 2 * MIN_OVERLAP
_RECIPROCAL_IDENTITY = 0.75
_TASK_SIZE_RANGE = (16, 1024)  # In queries. A large task wastes fewer SIMD lanes as its queries converge.
_MIN_TASK_COUNT = 8
_TASKS_PER_WORKER = 4


class Query(NamedTuple):
    """A sequence from which a profile is built."""

    query_index: int
    """The index that identifies the query in its hits."""
    sequence: str
    """The tag-masked sequence."""
    candidate_indices: NDArray[np.integer] | None = None
    """Indices into ``Targets.sequences``: which targets before ``unrestricted_start`` to search. None means all."""
    overlaps: NDArray[np.integer] | None = None
    """Shape (n, 5): the targets to include in the first round's profile, or None for none.

    Each row is an index into ``Targets.sequences``, followed by the four values of ``align_to_query``'s ``region``.
    """


class Sensitivity(NamedTuple):
    """Options that make a search report more hits than the default thresholds allow."""

    include_weak: bool = False
    """Whether to also report, as hits of length 0, the targets that reach ``WEAK_EVALUE``."""
    prefilter_p_factor: float = 1
    """The factor on the prefilter's P-value threshold, and so on the number of unrelated targets that pass it."""

    @property
    def prefilter_p_value(self) -> float:
        """The fraction of unrelated targets that pass the gapless prefilter."""
        return _PREFILTER_P_VALUE * self.prefilter_p_factor


DEFAULT_SENSITIVITY = Sensitivity()
"""The default sensitivity, which reports no weak hits."""
# The prefilter is relaxed because, between long proteins, a domain's best diagonal is less significant.
_WEAK_SENSITIVITY = Sensitivity(include_weak=True, prefilter_p_factor=2)


@dataclass
class _QueryState:
    """The state of one query between rounds."""

    query: Query
    residues: NDArray[np.uint8]
    aligned_rows: dict[int, bytes]
    """For each included target's index, its residue codes projected onto the query's columns."""
    final_targets: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    """The indices of the targets that have reached ``_FINAL_EVALUE``, and are not aligned again."""

    def build_profile(self) -> Profile:
        """Build the profile of the query and its distinct aligned rows."""
        if not self.aligned_rows:
            return configure_profile(build_sequence_model(self.residues))
        rows = sorted({self.residues.tobytes(), *self.aligned_rows.values()})
        return configure_profile(build_alignment_model(np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)))

    def include_edges(self, result: SearchResult, pipeline: Pipeline) -> bool:
        """Add the alignments of a round's significant hits to ``aligned_rows``, from which the next profile is built.

        Near-duplicates above ``_MAX_NEAR_DUPLICATES`` are subsampled. Targets that reach ``_FINAL_EVALUE`` are added to
        ``final_targets``.

        Returns:
            Whether any newly included target has an aligned residue that differs from the query's.
        """
        edges = result.alignments
        is_final = edges["p_value"] * DATABASE_SIZE <= _FINAL_EVALUE
        self.final_targets = np.r_[self.final_targets, edges["target"][is_final]]
        if _has_excess_near_duplicates(edges):
            indices = np.flatnonzero(edges["is_near_duplicate"])
            stride = -(-len(indices) // _MAX_NEAR_DUPLICATES)
            edges = np.r_[edges[~edges["is_near_duplicate"]], edges[indices[::stride]]]
        target_indices, rows = pipeline.build_aligned_rows(result._replace(alignments=edges), len(self.residues))
        differing_indices = target_indices[((rows != self.residues) & (rows != GAP)).any(1)]
        has_new_target = any(index not in self.aligned_rows for index in differing_indices.tolist())
        self.aligned_rows.update(zip(target_indices.tolist(), map(bytes, rows), strict=True))
        return has_new_target


def get_tool_version() -> None:
    """Return None, because this engine runs no external program."""


def search_all(job: SearchJob, workers: Workers, progress: Progress) -> Iterator[tuple[int, pl.DataFrame]]:
    """Run an all-against-all search, as ``Engine.search_all`` specifies."""
    sequences = job.sequences + job.enrichment
    progress("Searching with profiles", job.completed_count, len(job.query_indices))
    targets = Targets(sequences, job.query_indices, len(sequences), are_queries=True)
    queries = [Query(index, sequences[index]) for index in job.query_indices]
    sensitivity = _WEAK_SENSITIVITY if job.include_weak else DEFAULT_SENSITIVITY
    for completed_count, hits in search_in_batches(
        queries, targets, job.rounds, workers, sensitivity, skip_count=job.completed_count
    ):
        yield completed_count, hits
        progress("Searching with profiles", completed_count, len(queries))


def search_in_batches(
    queries: Sequence[Query],
    targets: Targets,
    rounds: int,
    workers: Workers,
    sensitivity: Sensitivity = DEFAULT_SENSITIVITY,
    *,
    skip_count: int = 0,
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Search all but the first ``skip_count`` queries in parallel batches.

    Yields:
        For each batch in order, the number of queries that are complete so far, and the batch's hits.
    """
    batch_size = int(
        np.clip(len(queries) // max(_MIN_TASK_COUNT, _TASKS_PER_WORKER * workers.count), *_TASK_SIZE_RANGE)
    )
    if len(queries) >= _MIN_TASK_COUNT * BYTE_LANES:
        batch_size = -(-batch_size // BYTE_LANES) * BYTE_LANES
    pending_queries = queries[skip_count:]
    shared_targets = workers.broadcast(targets)
    scans: Iterator[SharedScan | None] = repeat(None)
    if targets.are_queries:
        indices = [query.query_index for query in pending_queries]
        scans = share_first_scans(indices, batch_size, shared_targets, sensitivity.prefilter_p_value, workers)
    tasks = zip(split_into_chunks(pending_queries, batch_size), scans, strict=False)
    results = workers.map_tasks(_run_task, tasks, shared_targets, rounds, sensitivity)
    for start, hits in zip(range(skip_count, len(queries), batch_size), results, strict=True):
        yield min(start + batch_size, len(queries)), hits


def _run_task(
    task: tuple[Sequence[Query], SharedScan | None], targets: Targets, rounds: int, sensitivity: Sensitivity
) -> pl.DataFrame:
    return search_queries(task[0], targets, rounds, sensitivity, first_scan=task[1])


def search_queries(
    queries: Sequence[Query],
    targets: Targets,
    rounds: int,
    sensitivity: Sensitivity = DEFAULT_SENSITIVITY,
    *,
    first_scan: SharedScan | None = None,
) -> pl.DataFrame:
    """Search each query for up to ``rounds`` rounds, stopping early once its profile gains no new target.

    ``first_scan`` is the first round's scan of all ``queries``, if it has been run already.

    Returns:
        The hits of all rounds, with the columns of ``Hit``. A query's hits do not depend on the other queries. A query
        with fewer than ``MIN_DOMAIN_LENGTH`` residues other than X is skipped.
    """
    thresholds = Thresholds(
        domain_p_value=MAX_EVALUE / DATABASE_SIZE,
        target_p_value=(WEAK_EVALUE if sensitivity.include_weak else MAX_EVALUE) / DATABASE_SIZE,
        bias_filter_factor=float(_BIAS_FILTER_FACTOR),
        near_duplicate_p_value=_FINAL_EVALUE / DATABASE_SIZE,
    )
    pipeline = Pipeline(targets.residues, targets.starts, thresholds)
    sequence_scores = build_sequence_score_table()
    # Parallel lists. The empty first entry allows concatenation when there are no hits.
    hit_arrays = [np.zeros(0, ALIGNMENT)]
    query_indices = [0]
    is_searchable = [len(query.sequence.replace("X", "")) >= MIN_DOMAIN_LENGTH for query in queries]
    active_states = [_create_state(query, targets) for query in compress(queries, is_searchable)]
    for round_index in range(rounds):
        if not active_states:
            break
        is_last_round = round_index + 1 == rounds
        profiles = [state.build_profile() for state in active_states]
        score_tables = [
            quantize_match_scores(profile) if state.aligned_rows else sequence_scores[state.residues]
            for state, profile in zip(active_states, profiles, strict=True)
        ]
        if first_scan and round_index == 0:
            scanned = np.arange(len(targets.sequences))
            masks: Iterator[NDArray] = compress(first_scan.unpack_masks(len(scanned)), is_searchable)
        else:
            only_reported = is_last_round and (round_index > 0 or not targets.are_queries)
            scanned = _select_scanned_targets(active_states, targets, only_reported=only_reported)
            min_scores = [compute_gapless_threshold(profile, sensitivity.prefilter_p_value) for profile in profiles]
            masks = scan_targets(score_tables, np.array(min_scores, np.float32), targets, scanned)
        unconverged_states = []
        for state, profile, score_table, (is_passing, has_high_score) in zip(
            active_states, profiles, score_tables, masks, strict=True
        ):
            passing = np.flatnonzero(is_passing)
            passing = passing[_needs_alignment(scanned[passing], state, targets)]
            is_candidate = has_high_score[passing]  # A high gapless score implies a high gapped score.
            uncertain_indices = scanned[passing[~is_candidate]]
            is_candidate[~is_candidate] = apply_gapped_filter(
                profile, score_table, targets, uncertain_indices, thresholds
            )
            passing = passing[is_candidate]
            may_be_near_duplicate = has_high_score[passing] & (not state.aligned_rows)
            result = pipeline.search_targets(profile, state.residues, scanned[passing], may_be_near_duplicate)
            hit_arrays.append(_select_reported_alignments(result, state.query, targets, sensitivity))
            query_indices.append(state.query.query_index)
            alignments = result.alignments
            edges = alignments[
                (alignments["length"] >= MIN_OVERLAP) & (alignments["target"] < targets.includable_count)
            ]
            if not is_last_round and state.include_edges(result._replace(alignments=edges), pipeline):
                unconverged_states.append(state)
        active_states = unconverged_states
    return _convert_to_hits(np.repeat(query_indices, list(map(len, hit_arrays))), np.concatenate(hit_arrays))


def _create_state(query: Query, targets: Targets) -> _QueryState:
    """Create the state before the first round, with a pairwise alignment for each of ``query.overlaps``."""
    overlaps = [] if query.overlaps is None else query.overlaps.tolist()
    rows = {
        index: encode_sequence(align_to_query(query.sequence, targets.sequences[index], region)).tobytes()
        for index, *region in overlaps
    }
    return _QueryState(query, encode_sequence(query.sequence), rows)


def _select_scanned_targets(states: list[_QueryState], targets: Targets, *, only_reported: bool) -> NDArray[np.int64]:
    """Return the indices of the targets that any of the queries searches.

    With ``only_reported``, return the reported targets instead. They can suffice in the last round, after which no
    profile is built.
    """
    if only_reported:
        return np.flatnonzero(targets.is_reported)
    is_selected = np.arange(len(targets.sequences)) >= targets.unrestricted_start
    for state in states:
        is_selected[slice(None) if state.query.candidate_indices is None else state.query.candidate_indices] = True
    return np.flatnonzero(is_selected)


def _needs_alignment(target_indices: NDArray[np.int64], state: _QueryState, targets: Targets) -> NDArray[np.bool_]:
    """Return which of ``target_indices`` this query searches and has no final alignment for."""
    is_pending = np.ones(len(targets.sequences), bool)
    if state.query.candidate_indices is not None:
        is_pending[: targets.unrestricted_start] = False
        is_pending[state.query.candidate_indices] = True
    is_pending[state.final_targets] = False
    return is_pending[target_indices]


def _has_excess_near_duplicates(alignments: NDArray[np.void]) -> bool:
    return bool(np.count_nonzero(alignments["is_near_duplicate"]) > _MAX_NEAR_DUPLICATES)


def _select_reported_alignments(
    result: SearchResult, query: Query, targets: Targets, sensitivity: Sensitivity
) -> NDArray[np.void]:
    """Return the alignments that become hits, split into segments if ``targets.report_segments`` is set."""
    alignments = result.alignments
    is_selected = targets.is_reported[alignments["target"]]
    if targets.are_queries and _has_excess_near_duplicates(alignments):
        is_reciprocal = (
            alignments["is_near_duplicate"]
            & (alignments["length"] >= _RECIPROCAL_LENGTH)
            & (alignments["identical_count"] >= _RECIPROCAL_IDENTITY * alignments["length"])
        )
        is_selected &= ~is_reciprocal | (alignments["target"] > query.query_index)
    if targets.report_segments:
        segments = (_split_at_long_gaps(alignment, result.nodes) for alignment in alignments[is_selected])
        return np.concatenate([alignments[:0], *segments])
    return alignments[is_selected if sensitivity.include_weak else is_selected & (alignments["length"] > 0)]


def _split_at_long_gaps(alignment: np.void, nodes: NDArray[np.int16]) -> NDArray[np.void]:
    """Return one ``ALIGNMENT`` record per segment between gaps of ``MAX_GAP_LENGTH`` or more columns.

    The records differ only in their ranges. The other fields describe the entire alignment.
    """
    if not alignment["length"]:
        return np.repeat(alignment, 1)
    path = nodes[alignment["path_offset"] :][alignment["target_start"] : alignment["target_end"]]
    query_positions = path[path >= 0]
    target_positions = np.flatnonzero(path >= 0) + alignment["target_start"]
    breaks = np.flatnonzero(np.diff(query_positions) + np.diff(target_positions) - 1 > MAX_GAP_LENGTH)
    first_indices = np.r_[0, breaks + 1]
    last_indices = np.r_[breaks, -1]
    segments = np.repeat(alignment, len(breaks) + 1)
    segments["query_start"] = query_positions[first_indices]
    segments["query_end"] = query_positions[last_indices] + 1
    segments["target_start"] = target_positions[first_indices]
    segments["target_end"] = target_positions[last_indices] + 1
    return segments


def _convert_to_hits(query_indices: NDArray[np.int64], alignments: NDArray[np.void]) -> pl.DataFrame:
    """Convert ``ALIGNMENT`` records, each with its query index, to a frame with the columns of ``Hit``."""
    derived = {
        "query": query_indices,
        "identity": alignments["identical_count"] / np.maximum(1, alignments["length"]),
        "overlap_length": alignments["length"],
        "evalue": alignments["p_value"] * DATABASE_SIZE,
    }
    columns = {name: derived[name] if name in derived else alignments[name].copy() for name in Hit._fields}
    return pl.DataFrame(columns).cast(build_hit_frame([]).schema)
