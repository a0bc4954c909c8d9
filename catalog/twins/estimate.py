"""A fast estimate of a pair's TM-score, normalized by its longer domain.

1. Align the residue descriptors by Smith-Waterman.
2. Superpose the domains on that alignment, with a shortened form of TM-align's rotation search.
3. Realign under that superposition and superpose again, up to three times.
4. If the estimate is slightly below the threshold, return to step 1 for the next best alignment, which is often
   shifted by one helix turn or one strand.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point, jit_inline, jit_kernel, jit_single_use
from catalog.kernels.matmul import BLOCK_COLUMNS, copy_matrix, multiply_blocks
from catalog.kernels.simd import (
    LANES,
    accumulate_maximum,
    allocate_aligned,
    full,
    get_lane,
    get_lane_indices,
    load,
    maximum,
    shift_in,
    store,
)
from catalog.tmalign.dynamic_programming import Scoring, align_under_transform, store_reversed_chain
from catalog.tmalign.parameters import DistanceScales, compute_final_scales, compute_search_scales
from catalog.tmalign.rotation_search import collect_pairs, search_rotation
from catalog.tmalign.workspace import PADDING, Chain, Workspace
from catalog.twins.descriptors import DESCRIPTOR_NORM, DESCRIPTOR_SIZE

COSINE_OFFSET = 0.2
"""An aligned residue pair scores the cosine of its descriptors minus this offset."""
GAP_PENALTY = 0.2
"""The cost of each skipped residue in a descriptor alignment, in the units of the cosine."""
LENGTH_OFFSET = 10
"""A descriptor alignment's score is normalized by the longer domain's length plus this offset."""

_SCORE_UNIT = DESCRIPTOR_NORM * DESCRIPTOR_NORM  # The integer score that represents a cosine of 1.
_SCALED_COSINE_OFFSET = round(COSINE_OFFSET * _SCORE_UNIT)
_SCALED_GAP_PENALTY = round(GAP_PENALTY * _SCORE_UNIT)
_SEED_STRIDE = 40  # As in TM-align's coarse rotation search.
_MAX_REFINEMENTS = 2  # TM-align allows 20.
_MIN_SCORES_TO_CONTINUE = (0.0, 0.35, 0.42, 1.0)  # After each superposition, the estimate required for another one.
_FIRST_D0_INCREASE = 2.0  # Angstroms added to d0 for the first realignment, whose superposition is still imprecise.


class Thresholds(NamedTuple):
    """The minimum score with which a pair passes each stage of the structure search."""

    scan: float
    """The minimum score of the 8-bit prefilter, divided by the longer domain's length plus ``LENGTH_OFFSET``."""
    alignment: float
    """The minimum score of the first descriptor alignment, normalized like ``scan``."""
    retries: tuple[float, ...]
    """For each further descriptor alignment, the minimum estimated TM-score so far at which that alignment is tried."""
    estimate: float
    """The minimum final estimate of the TM-score at which a pair is aligned with TM-align."""


class PackedDomains(NamedTuple):
    """The per-residue arrays of many domains, concatenated. Domain k has the rows ``starts[k]:starts[k + 1]``."""

    starts: NDArray[np.int64]
    """Shape (domains + 1,): each domain's first row, followed by the total number of residues."""
    coordinates: NDArray[np.float32]
    """Shape (residues, 3): C-alpha coordinates in angstroms."""
    descriptors: NDArray[np.int8]
    """Shape (residues, DESCRIPTOR_SIZE): each residue's descriptor from ``encode_trace``."""
    tokens: NDArray[np.uint8]
    """Each residue's codebook index."""


class _DescriptorBuffers(NamedTuple):
    """The buffers of step 1. x is the longer domain, and y the shorter."""

    x_descriptors: NDArray[np.int16]
    """Shape (capacity, DESCRIPTOR_SIZE)."""
    x_pairs: NDArray[np.int32]
    """A view of ``x_descriptors`` with two components in each element, as ``multiply_blocks`` takes them."""
    y_pairs: NDArray[np.int32]
    """Like ``x_pairs``, but transposed."""
    similarities: NDArray[np.int32]
    """The flat matrix of the descriptors' dot products."""
    dp_table: NDArray[np.int32]


def estimate_tm_scores(domains: PackedDomains, pairs: NDArray, thresholds: Thresholds, workspace: Workspace) -> NDArray:
    """Estimate each pair's TM-score, stopping as soon as it reaches ``thresholds.estimate`` or fails a threshold.

    Args:
        domains: The domains that ``pairs`` refers to.
        pairs: Domain indices, of shape (pairs, 2), with the longer domain first. Rows with the same second domain
            should be adjacent, so that it is loaded only once.
        thresholds: The minimum scores of the stages.
        workspace: TM-align buffers that are large enough for the longest domain. They are overwritten.

    Returns:
        Each pair's highest estimate in float64, or 0 if it fails ``thresholds.alignment``.
    """
    estimates = np.zeros(len(pairs))
    capacity = workspace.x_xyz.shape[1]
    x_descriptors = np.zeros((capacity, DESCRIPTOR_SIZE), np.int16)
    buffers = _DescriptorBuffers(
        x_descriptors,
        x_pairs=x_descriptors.view(np.int32),
        y_pairs=allocate_aligned(DESCRIPTOR_SIZE // 2 * capacity, np.int32).reshape(-1, capacity),
        similarities=allocate_aligned(capacity * capacity, np.int32),
        dp_table=allocate_aligned(capacity * capacity, np.int32),
    )
    _fill_estimates(domains, pairs, thresholds, workspace, buffers, estimates)
    return estimates


@jit_borrowing_entry_point
def _fill_estimates(
    domains: PackedDomains,
    pairs: NDArray,
    thresholds: Thresholds,
    workspace: Workspace,
    buffers: _DescriptorBuffers,
    estimates: NDArray,
) -> None:
    """Write the results of ``estimate_tm_scores`` to the zeroed ``estimates``."""
    x_descriptors, x_pairs, y_pairs, similarities, dp_table = buffers
    alignment = workspace.trial_alignment
    y = Chain(workspace.y_xyz, workspace.y_secondary_structure, 0)
    for pair_index in range(len(pairs)):
        a, b = pairs[pair_index, 0], pairs[pair_index, 1]
        if pair_index == 0 or b != pairs[pair_index - 1, 1]:
            y = Chain(workspace.y_xyz, workspace.y_secondary_structure, _load_domain(domains, b, workspace.y_xyz))
            store_reversed_chain(y, workspace.dp_buffers)
            copy_matrix(domains.descriptors[domains.starts[b] : domains.starts[b + 1]], x_descriptors)  # Packs y.
            copy_matrix(x_pairs[: y.length].T, y_pairs)
            y_pairs[:, y.length : y.length + BLOCK_COLUMNS] = 0
        x_length = domains.starts[a + 1] - domains.starts[a]
        copy_matrix(domains.descriptors[domains.starts[a] : domains.starts[a + 1]], x_descriptors)
        stride = -(-y.length // BLOCK_COLUMNS) * BLOCK_COLUMNS
        multiply_blocks(x_pairs, x_length, y_pairs, stride, similarities)
        score = _align_descriptors(similarities, stride, x_length, y.length, dp_table, alignment)
        if score < thresholds.alignment * _SCORE_UNIT * (x_length + LENGTH_OFFSET):
            continue
        x = Chain(workspace.x_xyz, workspace.x_secondary_structure, _load_domain(domains, a, workspace.x_xyz))
        best_estimate = 0.0
        for attempt in range(1 + len(thresholds.retries)):
            if attempt:
                if not thresholds.retries[attempt - 1] <= best_estimate < thresholds.estimate:
                    break
                _align_descriptors(similarities, stride, x_length, y.length, dp_table, alignment)
            _penalize_alignment(similarities, stride, x_length, y.length, alignment)
            best_estimate = max(best_estimate, _refine_trial(x, y, thresholds.estimate, workspace))
        estimates[pair_index] = best_estimate


@jit_kernel
def _load_domain(domains: PackedDomains, index: int, xyz: NDArray) -> int:
    """Copy a domain's coordinates to ``xyz``, centred on its middle residue to minimize float32 rounding error.

    Return its length. No secondary structure is assigned, because the estimate does not score it.
    """
    start = domains.starts[index]
    length = domains.starts[index + 1] - start
    middle = start + length // 2
    for i in range(length):
        for axis in range(3):
            xyz[axis, PADDING + i] = domains.coordinates[start + i, axis] - domains.coordinates[middle, axis]
    return length


@jit_single_use
def _refine_trial(x: Chain, y: Chain, target_score: float, workspace: Workspace) -> float:
    """Refine ``workspace.trial_alignment`` in place by steps 2 and 3, and return the best TM-score normalized by x.

    Refinement stops as soon as that score reaches ``target_score``.
    """
    final_scales = compute_final_scales(x.length)
    scales = DistanceScales(final_scales.d0, final_scales.selection_radius, compute_search_scales(y.length).cutoff)
    best_score = 0.0
    for iteration in range(len(_MIN_SCORES_TO_CONTINUE)):
        pair_count = collect_pairs(x, y, workspace.trial_alignment, workspace.search_buffers)
        if not pair_count:
            break
        score, transform = search_rotation(pair_count, _SEED_STRIDE, scales, workspace.search_buffers, _MAX_REFINEMENTS)
        best_score = max(best_score, score / x.length)
        if not _MIN_SCORES_TO_CONTINUE[iteration] <= best_score < target_score:
            break
        d0 = scales.d0 + (0.0 if iteration else _FIRST_D0_INCREASE)
        scoring = Scoring(d0, distance_weight=1.0, secondary_structure_bonus=0.0, gap_penalty=0.0)
        align_under_transform(x, y, transform, scoring, workspace.dp_buffers, workspace.trial_alignment)
    return best_score


@jit_kernel
def _penalize_alignment(
    similarities: NDArray, stride: int, row_count: int, column_count: int, alignment: NDArray
) -> None:
    """Lower ``similarities`` at each aligned cell and its two vertical neighbours, so that later alignments differ."""
    for j in range(column_count):
        if alignment[j] >= 0:
            for i in range(max(0, alignment[j] - 1), min(row_count, alignment[j] + 2)):
                similarities[i * stride + j] -= _SCORE_UNIT


@jit_kernel
def _align_descriptors(
    similarities: NDArray, stride: int, row_count: int, column_count: int, dp_table: NDArray, alignment: NDArray
) -> int:
    """Write the best local alignment to ``alignment``, overwriting ``dp_table``, and return its integer score.

    The algorithm is Smith-Waterman with a linear gap penalty. A score of ``_SCORE_UNIT`` represents a cosine of 1.

    ``similarities`` is a flat matrix with the row stride ``stride``. ``alignment`` receives each column's row, or -1.

    ``dp_table`` stores each score plus a bias of its column index times the gap penalty, which turns the recurrence for
    horizontal gaps into a prefix maximum. Row 0 and the first vector of every row are the boundary.
    """
    table_stride = LANES + -(-column_count // LANES) * LANES
    for column in range(0, table_stride, LANES):
        store(dp_table, column, (get_lane_indices() + column) * _SCALED_GAP_PENALTY)
    best_score = best_row = 0
    for i in range(1, row_count + 1):
        left = full((LANES - 1) * _SCALED_GAP_PENALTY, np.int32)  # The cell before the current vector, in every lane.
        above_left = left
        row_maxima = full(0, np.int32)
        store(dp_table, i * table_stride, left)
        for column in range(LANES, table_stride, LANES):
            cell = i * table_stride + column
            bias = (get_lane_indices() + column) * _SCALED_GAP_PENALTY  # Also the biased form of a score of 0.
            similarity = load(similarities, (i - 1) * stride + column - LANES)
            match_score = similarity + (_SCALED_GAP_PENALTY - _SCALED_COSINE_OFFSET)
            above = load(dp_table, cell - table_stride)
            diagonal = shift_in(above, above_left) + match_score  # An unaligned load would wait for two recent stores.
            above_left = above
            from_above = above - _SCALED_GAP_PENALTY
            value = maximum(accumulate_maximum(maximum(maximum(diagonal, bias), from_above)), left)
            store(dp_table, cell, value)
            left = full(get_lane(value, LANES - 1), np.int32)
            row_maxima = maximum(row_maxima, value - bias)
        row_score = get_lane(accumulate_maximum(row_maxima), LANES - 1)
        if row_score > best_score:
            best_score = row_score
            best_row = i
    _trace_back(dp_table, table_stride, best_score, best_row, column_count, alignment)
    return best_score


@jit_inline
def _trace_back(
    dp_table: NDArray, table_stride: int, best_score: int, best_row: int, column_count: int, alignment: NDArray
) -> None:
    """Write the local alignment that ends at the leftmost cell of ``best_row`` with the score ``best_score``."""
    alignment[:column_count] = -1
    i, j = best_row, LANES
    for column in range(table_stride - 1, LANES - 1, -1):
        if dp_table[i * table_stride + column] - column * _SCALED_GAP_PENALTY == best_score:
            j = column
    while i > 0 and j >= LANES:
        value = dp_table[i * table_stride + j]
        if value <= j * _SCALED_GAP_PENALTY:
            return
        if value == dp_table[i * table_stride + j - 1]:
            j -= 1
        elif value == dp_table[(i - 1) * table_stride + j] - _SCALED_GAP_PENALTY:
            i -= 1
        else:
            alignment[j - LANES] = i - 1
            i, j = i - 1, j - 1
