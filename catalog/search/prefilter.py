"""Select the targets that the profile search scores with Forward, by a gapless scan and then a gapped filter.

The first round of an all-against-all search compares plain sequences, whose gapless scores are symmetric. Its scan is
therefore shared: one comparison of a pair decides both directions, with the same result as two.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.gapped_filter import compute_gapped_scores
from catalog.hmm.model import build_sequence_model
from catalog.hmm.pipeline import Thresholds
from catalog.hmm.priors import ALPHABET_SIZE
from catalog.hmm.profile import UNITS_PER_BIT, Profile, configure_profile, quantize_match_scores
from catalog.kernels.scan import scan_profiles
from catalog.kernels.simd import BYTE_LANES
from catalog.search.targets import Targets
from catalog.support.parallel import Workers, split_into_chunks

_MIN_NEAR_DUPLICATE_BITS = 50  # A target with a lower gapless score is not tried as a near-duplicate.
# A target's gapped score may be this many bits below the Forward score that a hit, or a weak hit, needs. On a fortieth
# of S40's queries and on human proteins, these margins lost no hit and 0.6% of the weak hits.
_HIT_MARGIN_BITS = 13
_WEAK_HIT_MARGIN_BITS = 10
_MAX_SHARING_QUERIES = 50_000  # Scans are shared within blocks of this many queries, which takes up to 160 MB.

type CandidateMasks = NDArray[np.bool_]
"""Shape (queries, 2, targets): whether a target passes the gapless scan, and whether it may be a near-duplicate."""


@cache
def build_sequence_score_table() -> NDArray[np.int8]:
    """Return the symmetric gapless scores of a query without aligned homologs, by residue code of query and target."""
    profile = configure_profile(build_sequence_model(np.arange(ALPHABET_SIZE, dtype=np.uint8)))
    return quantize_match_scores(profile._replace(match_bits=(profile.match_bits + profile.match_bits.T) / 2))


def compute_gapless_threshold(profile: Profile, p_value: float) -> float:
    """Return the gapless score, net of the length penalty, that an unrelated target reaches with ``p_value``."""
    return _convert_to_score(profile, profile.gapless_location - math.log(-math.log1p(-p_value)) / profile.slope)


def scan_targets(
    score_tables: Sequence[NDArray[np.int8]], thresholds: NDArray[np.float32], targets: Targets, scanned: NDArray
) -> Iterator[CandidateMasks]:
    """Scan the targets with the indices ``scanned``, given each query's score table and gapless threshold.

    Yields:
        The masks of each query, without that axis.
    """
    starts, ends, penalties = targets.starts[scanned], targets.starts[scanned + 1], targets.length_penalties[scanned]
    for rows in _slice_into_vectors(len(score_tables)):
        scores = scan_profiles(score_tables[rows], targets.residues, starts, ends)
        yield from _apply_thresholds(scores, thresholds[rows], penalties)


def apply_gapped_filter(
    profile: Profile, score_table: NDArray[np.int8], targets: Targets, indices: NDArray, thresholds: Thresholds
) -> NDArray[np.bool_]:
    """Return which of the targets ``indices`` have a gapped score that could belong to a hit."""
    min_bits = profile.forward_location + min(
        -math.log(thresholds.domain_p_value) / profile.slope - _HIT_MARGIN_BITS,
        -math.log(thresholds.target_p_value) / profile.slope - _WEAK_HIT_MARGIN_BITS,
    )
    scores = compute_gapped_scores(score_table, targets.residues, targets.starts[indices], targets.starts[indices + 1])
    return np.asarray(scores - targets.length_penalties[indices] >= _convert_to_score(profile, min_bits))


class SharedScan(NamedTuple):
    """The first round's ``CandidateMasks`` of one batch of queries, in parts that are packed into bits."""

    packed_masks: NDArray[np.uint8]
    """The masks for all targets, without the bits of ``earlier_parts``."""
    earlier_parts: list[tuple[NDArray[np.int64], NDArray[np.uint8]]]
    """For each earlier batch of the block: the target indices of its queries, and the masks for those targets."""

    def unpack_masks(self, target_count: int) -> Iterator[CandidateMasks]:
        """Yield the masks of each query for all targets, without the axis of the queries."""
        for rows in _slice_into_vectors(len(self.packed_masks)):
            masks = np.unpackbits(self.packed_masks[rows], axis=2, count=target_count)
            for indices, packed_part in self.earlier_parts:
                masks[:, :, indices] = np.unpackbits(packed_part[rows], axis=2, count=len(indices))
            yield from masks.view(np.bool_)


def share_first_scans(
    query_indices: Sequence[int], batch_size: int, shared_targets: Targets, p_value: float, workers: Workers
) -> Iterator[SharedScan]:
    """Yield the first round's scan for each batch of the queries, which are the targets ``query_indices``.

    ``shared_targets`` is the result of ``workers.broadcast``.
    """
    for block in split_into_chunks(np.array(query_indices), _MAX_SHARING_QUERIES // batch_size * batch_size):
        batches = list(split_into_chunks(block, batch_size))
        thresholds = np.concatenate(list(workers.map_tasks(_compute_thresholds, batches, shared_targets, p_value)))
        batch_slices = [slice(start, start + batch_size) for start in range(0, len(block), batch_size)]
        parts_by_batch: list[list] = [[] for _ in batches]
        results = workers.map_tasks(_scan_batch, batch_slices, block, thresholds, shared_targets)
        for batch, (packed_masks, packed_reverse_masks) in zip(batches, results, strict=True):
            earlier_parts = parts_by_batch.pop(0)
            for index, parts in enumerate(parts_by_batch):
                parts.append((batch, packed_reverse_masks[index * batch_size : (index + 1) * batch_size].copy()))
            yield SharedScan(packed_masks, earlier_parts)


def _compute_thresholds(indices: NDArray[np.int64], targets: Targets, p_value: float) -> NDArray[np.float32]:
    """Return the first round's gapless threshold of each of the targets ``indices``, as a query."""
    profiles = (configure_profile(build_sequence_model(targets.get_residues(index))) for index in indices.tolist())
    return np.array([compute_gapless_threshold(profile, p_value) for profile in profiles], np.float32)


def _scan_batch(
    batch: slice, block: NDArray[np.int64], thresholds: NDArray[np.float32], targets: Targets
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Scan the queries ``block[batch]`` against all targets but the earlier queries of ``block``.

    Returns:
        The packed masks of those queries for all targets, and those of the later queries for ``block[batch]``.
    """
    is_scanned = np.ones(len(targets.sequences), bool)
    is_scanned[block[: batch.start]] = False
    table = build_sequence_score_table()
    starts = targets.starts[:-1]
    ends = np.where(is_scanned, targets.starts[1:], starts)  # An empty target has a score of 0.
    penalties = targets.length_penalties
    packed_masks, packed_reverse_masks = [], []
    for rows in _slice_into_vectors(len(block[batch])):
        queries = block[batch][rows]
        scores = scan_profiles(
            [table[targets.get_residues(index)] for index in queries], targets.residues, starts, ends
        )
        packed_masks.append(np.packbits(_apply_thresholds(scores, thresholds[batch][rows], penalties), axis=2))
        reverse_masks = _apply_thresholds(scores.T[block[batch.stop :]], thresholds[batch.stop :], penalties[queries])
        packed_reverse_masks.append(np.packbits(reverse_masks, axis=2))
    return np.concatenate(packed_masks), np.concatenate(packed_reverse_masks, axis=2)


def _slice_into_vectors(query_count: int) -> Iterator[slice]:
    """Yield slices of as many queries as one scan takes, so that the memory does not grow with ``query_count``."""
    return (slice(start, start + BYTE_LANES) for start in range(0, query_count, BYTE_LANES))


def _apply_thresholds(scores: NDArray[np.uint8], thresholds: NDArray[np.float32], penalties: NDArray) -> CandidateMasks:
    """Convert gapless scores of shape (queries, targets), given each query's threshold and each target's penalty."""
    is_passing = scores - penalties >= thresholds[:, None]
    return np.stack([is_passing, scores >= _MIN_NEAR_DUPLICATE_BITS * UNITS_PER_BIT], axis=1)


def _convert_to_score(profile: Profile, bits: float) -> float:
    """Return the 8-bit score, net of the length penalty, of a local alignment whose HMM score is ``bits``."""
    node_count = len(profile.match_bits)
    return UNITS_PER_BIT * (bits + math.log2(node_count * (node_count + 1) / 2) + 1)
