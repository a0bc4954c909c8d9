"""TM-align's variant of Needleman-Wunsch: end gaps are free, and only a gap directly after a match is penalized.

Matrix rows are residues of x, and columns are residues of y. Scores are 32-bit fixed point, which is more precise than
float32 for long sums. Ties prefer a match, then a step along y.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import (
    LANES,
    Vector,
    convert,
    full,
    gather,
    get_lane_indices,
    load,
    maximum,
    pack_mask,
    scatter,
    shift_in,
    store,
    where,
)
from catalog.tmalign.geometry import (
    Point,
    RigidTransform,
    apply_transform,
    get_point,
    load_points,
    set_point,
    subtract_points,
)
from catalog.tmalign.parameters import compute_fixed_point_unit
from catalog.tmalign.workspace import PADDING, Chain, DpBuffers

_STRIP_ROWS = 2 * LANES  # Two vectors, so that computing one hides the latency of the other.
_FROM_ABOVE_SHIFT = 16  # In a traceback word, the offset from a lane's "gap" bit to its "gap from above" bit.


class Scoring(NamedTuple):
    """The scoring scheme of one alignment.

    A pair at distance d scores ``distance_weight / (1 + (d / d0)^2)``, plus ``secondary_structure_bonus`` if both
    residues have the same secondary structure.
    """

    d0: float
    """The distance, in angstroms, at which a pair scores half of ``distance_weight``."""
    distance_weight: float
    secondary_structure_bonus: float
    gap_penalty: float
    """The cost of opening a gap after a match, in the units of the pair scores. Extending a gap costs nothing."""


class _Wavefront(NamedTuple):
    """LANES cells on an anti-diagonal: lane k is one row below and one column left of lane k - 1."""

    value: Vector
    """The fixed-point score of the best alignment that ends at each cell."""
    gap_value: Vector
    """The score that a gap continues from: ``value``, minus the gap penalty if the cell is a match."""
    above: Vector
    """The values one row up, which are the diagonal predecessors in the next step."""


@jit_kernel
def store_reversed_chain(y: Chain, buffers: DpBuffers) -> None:
    """Write y to ``buffers`` in reverse order, so that one load reads the columns of an anti-diagonal.

    Call this function once for each y, before ``align_under_transform``.
    """
    for j in range(y.length):
        set_point(buffers.reversed_xyz, PADDING + y.length - 1 - j, get_point(y.xyz, PADDING + j))
        buffers.reversed_secondary_structure[PADDING + y.length - 1 - j] = y.secondary_structure[PADDING + j]
    buffers.boundary_scores[: PADDING + y.length] = 0
    buffers.boundary_scores[PADDING + y.length : 2 * PADDING + y.length] = -(1 << 30)


@jit_kernel
def align_under_transform(
    x: Chain, y: Chain, transform: RigidTransform, scoring: Scoring, buffers: DpBuffers, alignment: NDArray
) -> None:
    """Align the transformed x with y, and write each y residue's partner in x, or -1, to ``alignment``.

    The matrix is filled in horizontal strips, each swept along its anti-diagonals by an upper and a lower wavefront.
    ``transform`` must be the same in all lanes, and ``store_reversed_chain`` must have been called for y.
    """
    unit = _compute_score_unit(x, y)
    step_count = y.length + _STRIP_ROWS - 1
    coefficients = np.float32(scoring.d0**2), np.float32(scoring.distance_weight * scoring.d0**2 * unit)
    bonus = np.int32(scoring.secondary_structure_bonus * unit)
    gap_penalty = np.int32(scoring.gap_penalty * unit)
    zero = full(0, np.int32)
    # ``values`` and ``gap_open_scores`` hold the last row of the previous strip. They are reversed, so that each step
    # can store a full vector: the following steps overwrite all lanes of that vector but the last.
    for offset in range(0, y.length + 2 * PADDING + LANES, LANES):
        store(buffers.values, offset, zero)
        store(buffers.gap_open_scores, offset, zero)
    for top_row in range(0, x.length, _STRIP_ROWS):
        upper_x = apply_transform(transform, load_points(x.xyz, PADDING + top_row))
        lower_x = apply_transform(transform, load_points(x.xyz, PADDING + top_row + LANES))
        upper_codes = load(x.secondary_structure, PADDING + top_row)
        lower_codes = load(x.secondary_structure, PADDING + top_row + LANES)
        upper = lower = _Wavefront(zero, zero, zero)
        for step in range(step_count):
            column = PADDING + y.length - 1 - step  # An index into the reversed buffers.
            upper_score = _score_pairs(upper_x, load_points(buffers.reversed_xyz, column), coefficients)
            lower_score = _score_pairs(lower_x, load_points(buffers.reversed_xyz, column + LANES), coefficients)
            if bonus:
                y_codes = buffers.reversed_secondary_structure
                upper_score += where(upper_codes == load(y_codes, column), zero + bonus, 0)
                lower_score += where(lower_codes == load(y_codes, column + LANES), zero + bonus, 0)
            upper_score += load(buffers.boundary_scores, column)
            lower_score += load(buffers.boundary_scores, column + LANES)
            index = np.uint64(column)
            previous_strip = _Wavefront(
                full(buffers.values[index], np.int32), full(buffers.gap_open_scores[index], np.int32), zero
            )
            word = np.uint64(2 * (top_row // _STRIP_ROWS * step_count + step))
            lower, buffers.traceback[word + np.uint64(1)] = _advance_wavefront(lower, upper, lower_score, gap_penalty)
            upper, buffers.traceback[word] = _advance_wavefront(upper, previous_strip, upper_score, gap_penalty)
            store(buffers.values, column + LANES, lower.value)
            store(buffers.gap_open_scores, column + LANES, lower.gap_value)
    # Trace back from the last cell.
    alignment[: y.length] = -1
    i, j = x.length - 1, y.length - 1
    while i >= 0 and j >= 0:
        strip, row = i // _STRIP_ROWS, i % _STRIP_ROWS
        moves = buffers.traceback[np.uint64(2 * (strip * step_count + j + row) + row // LANES)] >> row % LANES
        if not moves & 1:
            alignment[j] = i
            i, j = i - 1, j - 1
        elif moves >> _FROM_ABOVE_SHIFT & 1:
            i -= 1
        else:
            j -= 1


@jit_inline
def _advance_wavefront(
    cells: _Wavefront, cells_above: _Wavefront, score: Vector, gap_penalty: int
) -> tuple[_Wavefront, int]:
    """Return the wavefront one column to the right, and its traceback word.

    The last lane of ``cells_above`` is the cell above lane 0. Lanes that are still left of the matrix stay at zero.
    """
    diagonal = cells.above + score
    from_above = shift_in(cells.gap_value, cells_above.gap_value)
    value, moves = _choose_move(diagonal, cells.gap_value, from_above)
    gap_value = where(maximum(cells.gap_value, from_above) > diagonal, value, diagonal - gap_penalty)
    return _Wavefront(value, gap_value, shift_in(cells.value, cells_above.value)), moves


@jit_kernel
def align_per_lane(x: Chain, y: Chain, transforms: RigidTransform, d0: float, buffers: DpBuffers) -> None:
    """Write one alignment of x with y for each lane to ``buffers.partners`` and ``buffers.partner_xyz``.

    Each lane uses its own transform from ``transforms``. Gaps have no penalty.
    """
    coefficients = np.float32(d0 * d0), np.float32(d0 * d0 * _compute_score_unit(x, y))
    zero = full(0, np.int32)
    for j in range(y.length):
        store(buffers.values, j * LANES, zero)
    for i in range(0, x.length, 2):  # Two rows share their loads. An odd length computes one row of padding.
        upper_x = apply_transform(transforms, get_point(x.xyz, PADDING + i))
        lower_x = apply_transform(transforms, get_point(x.xyz, PADDING + i + 1))
        above_left = upper = lower = zero
        for j in range(y.length):
            y_point = get_point(y.xyz, PADDING + j)
            above = load(buffers.values, j * LANES)
            upper_diagonal = above_left + _score_pairs(upper_x, y_point, coefficients)
            lower_diagonal = upper + _score_pairs(lower_x, y_point, coefficients)
            upper, buffers.traceback[np.uint64(i * y.length + j)] = _choose_move(upper_diagonal, upper, above)
            lower, buffers.traceback[np.uint64((i + 1) * y.length + j)] = _choose_move(lower_diagonal, lower, upper)
            store(buffers.values, j * LANES, lower)
            above_left = above
    _trace_back_lanes(x, y, buffers)


@jit_inline
def _choose_move(diagonal: Vector, left: Vector, above: Vector) -> tuple[Vector, int]:
    """Return the best of three scores for a cell, and its traceback word."""
    gapped = maximum(left, above)
    return maximum(diagonal, gapped), pack_mask(gapped > diagonal) | pack_mask(above > left) << _FROM_ABOVE_SHIFT


@jit_inline
def _trace_back_lanes(x: Chain, y: Chain, buffers: DpBuffers) -> None:
    """Trace back all lanes simultaneously into ``buffers.partners``, then fill ``buffers.partner_xyz`` from x."""
    lane_indices = get_lane_indices()
    minus_one = full(-1, np.int32)
    for column in range(y.length):
        store(buffers.partners, column * LANES, minus_one)
    i, j = minus_one + x.length, minus_one + y.length
    for _ in range(x.length + y.length):
        is_active = (i >= 0) & (j >= 0)
        if not pack_mask(is_active):
            break
        moves = gather(buffers.traceback, i * y.length + j, is_active) >> lane_indices
        is_match = is_active & ((moves & 1) == 0)
        is_from_left = (moves & 1 << _FROM_ABOVE_SHIFT) == 0
        scatter(buffers.partners, j * LANES + lane_indices, i, is_match)
        i = where(is_match, i - 1, where(is_from_left, i, i - 1))
        j = where(is_match | is_from_left, j - 1, j)
    for column in range(y.length):
        partners = load(buffers.partners, column * LANES)
        for axis in range(3):
            coordinates = gather(x.xyz, partners + (axis * x.xyz.shape[1] + PADDING), partners >= 0)
            store(buffers.partner_xyz, axis * buffers.partner_xyz.shape[1] + column * LANES, coordinates)


@jit_inline
def _score_pairs(a: Point, b: Point, coefficients: tuple[float, float]) -> Vector:
    """Return each lane's fixed-point score. ``coefficients`` is (d0^2, d0^2 times the score at distance 0)."""
    d0_squared, numerator = coefficients
    dx, dy, dz = subtract_points(a, b)
    return convert(numerator / (d0_squared + dx * dx + dy * dy + dz * dz), np.int32)


@jit_inline
def _compute_score_unit(x: Chain, y: Chain) -> int:
    """Return a fixed-point unit that allows a score of 1.5 for each match on the longest path, padding included."""
    return compute_fixed_point_unit(1.5 * (min(x.length, y.length) + _STRIP_ROWS))
