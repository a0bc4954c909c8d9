"""Best local alignment scores of many profiles against many sequences: the prefilter of sequence and structure search.

The sequence search runs the scan without gaps, like HMMER's first filter. The structure search runs the scan as
Smith-Waterman with a linear gap penalty. HMMER spreads one profile over 16 SIMD lanes, whereas here each lane holds a
different profile, so no lane is shuffled or idle at any register width. Scores are saturating 8-bit integers.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point, jit_inline
from catalog.kernels.simd import BYTE_LANES, Vector, add_saturating, allocate_aligned, full, load, maximum, store

BIASED_ZERO = -128
"""Represents a score of 0, so that saturating addition applies the floor of a local alignment."""
_STRIP_ROWS = 12  # A strip is this many consecutive profile positions, which are held in registers at once.
# Each strip is run against several sequences before the next strip is loaded, and against more if the table is too
# large to stay in the CPU cache.
_MAX_CACHED_TABLE_BYTES = 1 << 20
_MIN_SEQUENCES_PER_PASS = 4
_MAX_SEQUENCES_PER_PASS = 16

type _FourCells = tuple[Vector, Vector, Vector, Vector]
type _StripCells = tuple[_FourCells, _FourCells, _FourCells]


def scan_profiles(
    profiles: Sequence[NDArray[np.int8]],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    gap_penalty: int | None = None,
) -> NDArray[np.uint8]:
    """Compute the best local alignment score of every profile against every sequence.

    Args:
        profiles: Position-specific scores, each of shape (positions, alphabet size).
        residues: The residue codes of all sequences. Sequence k is ``residues[starts[k]:ends[k]]``.
        starts: Each sequence's start offset.
        ends: Each sequence's exclusive end offset.
        gap_penalty: The cost of each skipped position, or None to allow no gaps.

    Returns:
        Scores of shape (profiles, sequences), saturated at 255.
    """
    scores = np.empty((len(profiles), len(starts)), np.uint8)
    row_size = int((ends - starts).max(initial=0)) * BYTE_LANES
    boundary_rows = allocate_aligned(_MAX_SEQUENCES_PER_PASS * row_size, np.int8)
    boundary_rows = boundary_rows.reshape(_MAX_SEQUENCES_PER_PASS, row_size)
    for batch_start in range(0, len(profiles), BYTE_LANES):
        batch = slice(batch_start, batch_start + BYTE_LANES)
        table = _interleave_profiles(profiles[batch])
        biased_scores = np.full((len(starts), BYTE_LANES), BIASED_ZERO, np.int8)
        pass_size = _MIN_SEQUENCES_PER_PASS if table.size <= _MAX_CACHED_TABLE_BYTES else _MAX_SEQUENCES_PER_PASS
        _scan_sequences(table, residues, starts, ends, gap_penalty, boundary_rows[:pass_size], biased_scores)
        scores[batch] = biased_scores.view(np.uint8).T[: len(profiles) - batch_start] ^ 0x80  # Removes the bias.
    return scores


def _interleave_profiles(profiles: Sequence[NDArray[np.int8]]) -> NDArray[np.int8]:
    """Pack one profile into each lane of a table of shape (strips, alphabet size, _STRIP_ROWS, BYTE_LANES)."""
    strip_count = -(-max(map(len, profiles)) // _STRIP_ROWS)
    alphabet_size = profiles[0].shape[1]
    padded = np.full((BYTE_LANES, strip_count * _STRIP_ROWS, alphabet_size), BIASED_ZERO, np.int8)
    for lane, profile in enumerate(profiles):
        padded[lane, : len(profile)] = profile
    table = allocate_aligned(padded.size, np.int8).reshape(strip_count, alphabet_size, _STRIP_ROWS, BYTE_LANES)
    for strip in range(strip_count):
        table[strip] = padded[:, strip * _STRIP_ROWS : (strip + 1) * _STRIP_ROWS].transpose(2, 1, 0)
    return table


@jit_entry_point
def _scan_sequences(
    table: NDArray,
    residues: NDArray,
    starts: NDArray,
    ends: NDArray,
    gap_penalty: int | None,
    boundary_rows: NDArray,
    out: NDArray,
) -> None:
    """Write each sequence's best biased score against each lane's profile to ``out``.

    ``out`` has shape (sequences, BYTE_LANES), and must be filled with ``BIASED_ZERO``. ``boundary_rows`` is a
    temporary buffer with one row for each sequence of a pass, which holds the last matrix row of the previous strip.
    """
    for pass_start in range(0, len(starts), len(boundary_rows)):
        targets = range(pass_start, min(pass_start + len(boundary_rows), len(starts)))
        for target in targets:
            boundary_rows[target - pass_start, : (ends[target] - starts[target]) * BYTE_LANES] = BIASED_ZERO
        strip = 0
        while strip < len(table):
            # The gapless scan is limited by its loads, so it takes two strips at once if the registers can hold them.
            is_double = gap_penalty is None and BYTE_LANES == 64 and strip + 1 < len(table)
            for target in targets:
                sequence = residues[starts[target] : ends[target]]
                boundary_row = boundary_rows[target - pass_start]
                if is_double:
                    best = _scan_strips(table[strip], table[strip + 1], sequence, gap_penalty, boundary_row)
                else:
                    best = _scan_strips(table[strip], None, sequence, gap_penalty, boundary_row)
                store(out, target * BYTE_LANES, maximum(best, load(out, target * BYTE_LANES)))
            strip += 1 + is_double


@jit_inline
def _scan_strips(
    upper_strip: NDArray, lower_strip: NDArray | None, sequence: NDArray, gap_penalty: int | None, boundary_row: NDArray
) -> Vector:
    """Fill the matrix rows of one or two strips, update ``boundary_row``, and return each lane's highest cell."""
    best = above_left = full(BIASED_ZERO, np.int8)
    upper = lower = ((best, best, best, best), (best, best, best, best), (best, best, best, best))
    for column in range(len(sequence)):
        offset = np.int64(sequence[column]) * _STRIP_ROWS * BYTE_LANES
        above = load(boundary_row, column * BYTE_LANES)
        upper_left = upper[2][3]
        upper, column_best = _advance_strip(upper, above_left, above, upper_strip, offset, gap_penalty)
        last_cell = upper[2][3]
        if lower_strip is not None:
            lower, lower_best = _advance_strip(lower, upper_left, last_cell, lower_strip, offset, gap_penalty)
            column_best = maximum(column_best, lower_best)
            last_cell = lower[2][3]
        store(boundary_row, column * BYTE_LANES, last_cell)
        above_left = above
        best = maximum(best, column_best)
    return best


@jit_inline
def _advance_strip(
    left: _StripCells, above_left: Vector, above: Vector, strip: NDArray, offset: int, gap_penalty: int | None
) -> tuple[_StripCells, Vector]:
    """Like ``_advance_rows``, but for all rows of a strip."""
    top, top_best = _advance_rows(left[0], above_left, above, strip, offset, gap_penalty)
    middle, middle_best = _advance_rows(left[1], left[0][3], top[3], strip, offset + 4 * BYTE_LANES, gap_penalty)
    bottom, bottom_best = _advance_rows(left[2], left[1][3], middle[3], strip, offset + 8 * BYTE_LANES, gap_penalty)
    return (top, middle, bottom), maximum(top_best, maximum(middle_best, bottom_best))


@jit_inline
def _advance_rows(
    left: _FourCells, above_left: Vector, above: Vector, strip: NDArray, offset: int, gap_penalty: int | None
) -> tuple[_FourCells, Vector]:
    """Return the cells right of ``left``, whose scores start at ``offset`` in ``strip``, and their maximum."""
    c0 = _compute_cell(above_left, left[0], above, load(strip, offset), gap_penalty)
    c1 = _compute_cell(left[0], left[1], c0, load(strip, offset + BYTE_LANES), gap_penalty)
    c2 = _compute_cell(left[1], left[2], c1, load(strip, offset + 2 * BYTE_LANES), gap_penalty)
    c3 = _compute_cell(left[2], left[3], c2, load(strip, offset + 3 * BYTE_LANES), gap_penalty)
    return (c0, c1, c2, c3), maximum(maximum(c0, c1), maximum(c2, c3))


@jit_inline
def _compute_cell(diagonal: Vector, left: Vector, above: Vector, score: Vector, gap_penalty: int | None) -> Vector:
    match_score = add_saturating(diagonal, score)
    if gap_penalty is None:
        return match_score
    return maximum(match_score, add_saturating(maximum(left, above), -gap_penalty))
