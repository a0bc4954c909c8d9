"""TM-align's initial alignments that need a search: gapless threading and fragment superposition.

Each public function writes its best alignment to ``out``. ``mask`` and ``fragment_pairs`` are the temporary buffers
``Workspace.threading_mask`` and ``Workspace.fragment_pairs``.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_inline, jit_kernel, jit_single_use
from catalog.kernels.simd import LANES, Vector, get_lane, get_lane_indices, transpose_block, where
from catalog.tmalign.chains import find_longest_segment
from catalog.tmalign.dynamic_programming import align_per_lane
from catalog.tmalign.geometry import accumulate_pair, fit_transform, load_points, make_empty_moments
from catalog.tmalign.parameters import DistanceScales
from catalog.tmalign.quick_score import LaneAlignments, compute_quick_scores
from catalog.tmalign.workspace import PADDING, Chain, DpBuffers

type Segment = tuple[int, int]
"""A half-open range of residue indices."""


@jit_single_use
def thread_full_chains(x: Chain, y: Chain, scales: DistanceScales, mask: NDArray, out: NDArray) -> None:
    """Set ``out`` to the best gapless alignment that covers at least half of the shorter chain."""
    min_overlap = max(5, min(x.length, y.length) // 2)
    x_segment = np.int64(0), x.length
    y_segment = np.int64(0), y.length
    _thread_segments(x, y, x_segment, y_segment, min_overlap, np.float64(-1), scales, mask, out)


@jit_single_use
def thread_longest_segment(
    x: Chain, y: Chain, raw_x: NDArray, raw_y: NDArray, scales: DistanceScales, mask: NDArray, out: NDArray
) -> None:
    """Set ``out`` to the best gapless alignment of one chain's longest segment with the other chain.

    A segment has no chain break. Of the two chains' longest segments, the shorter segment is used. In a tie, that of
    the shorter chain is used, and if the chain lengths tie too, both segments are tried. ``raw_x`` and ``raw_y`` are
    the float64 input coordinates, of shape (3, n).
    """
    x_longest = find_longest_segment(raw_x)
    y_longest = find_longest_segment(raw_y)
    x_key = x_longest[1] - x_longest[0], x.length
    y_key = y_longest[1] - y_longest[0], y.length
    best_score = np.float64(-1)
    for is_from_x in (True, False):
        if x_key == y_key or (x_key < y_key) == is_from_x:
            start, end = x_longest if is_from_x else y_longest
            length = end - start
            if length == min(x.length, y.length):  # Trim both ends, or this would repeat thread_full_chains.
                start, end = start + int(length * 0.1), start + int(length * 0.89) + 1
            x_segment, y_segment = ((start, end), (0, y.length)) if is_from_x else ((0, x.length), (start, end))
            min_overlap = max(3, int(min(x_segment[1] - x_segment[0], y_segment[1] - y_segment[0]) / 2.5))
            best_score = _thread_segments(x, y, x_segment, y_segment, min_overlap, best_score, scales, mask, out)


@jit_kernel
def _thread_segments(
    x: Chain,
    y: Chain,
    x_segment: Segment,
    y_segment: Segment,
    min_overlap: int,
    best_score: float,
    scales: DistanceScales,
    mask: NDArray,
    out: NDArray,
) -> float:
    """Set ``out`` to the best gapless alignment of two segments, if that scores at least ``best_score``.

    Each lane scores one shift, which aligns residue j of y with residue j + shift of x. The last shift wins a tie.
    Return the updated ``best_score``.
    """
    x_start, x_end = x_segment
    y_start, y_end = y_segment
    mask[: x.length + 2 * PADDING] = -1
    mask[PADDING + x_start : PADDING + x_end] = 0
    min_shift = x_start - y_end + min_overlap
    max_shift = x_end - y_start - min_overlap
    best_shift = max_shift + 1  # Out of range until a shift is accepted.
    for shift in range(min_shift, max_shift + 1, LANES):
        overlap_start = max(y_start, x_start - shift - LANES + 1)
        overlap_end = min(y_end, x_end - shift)
        alignments = LaneAlignments(x.xyz, mask, PADDING + shift, 1, overlap_start, overlap_end)
        scores = compute_quick_scores(alignments, y, scales)
        for lane in range(min(LANES, max_shift + 1 - shift)):
            if get_lane(scores, lane) >= best_score:
                best_score = get_lane(scores, lane)
                best_shift = shift + lane
    if best_shift <= max_shift:
        for j in range(y.length):
            i = j + best_shift
            out[j] = i if y_start <= j < y_end and x_start <= i < x_end else -1
    return best_score


@jit_single_use
def align_by_fragments(
    x: Chain, y: Chain, scales: DistanceScales, buffers: DpBuffers, fragment_pairs: NDArray, out: NDArray
) -> None:
    """Set ``out`` to the best alignment under a superposition of a fragment of x on a fragment of y.

    Each lane superposes one pair of fragments, and aligns the full chains under that superposition.
    """
    shorter_length = min(x.length, y.length)
    x_stride = _compute_fragment_stride(x.length)
    y_stride = _compute_fragment_stride(y.length)
    count = 0
    for length in (min(20, shorter_length // 3), min(100, shorter_length // 2)):
        for i in range(0, x.length - length + 1, x_stride):
            for j in range(0, y.length - length + 1, y_stride):
                fragment_pairs[0, count] = i
                fragment_pairs[1, count] = j
                fragment_pairs[2, count] = length
                count += 1
    best_score = 0.0
    for batch_start in range(0, count, LANES):
        x_starts, y_starts, lengths = load_points(fragment_pairs, batch_start)
        lengths = where(get_lane_indices() < count - batch_start, lengths, 0)
        moments = make_empty_moments()
        for k in range(fragment_pairs[2, min(batch_start + LANES, count) - 1]):  # A batch's last pair is its longest.
            is_in_fragment = lengths > k
            column = k % LANES * LANES
            if column == 0:  # Buffer the next LANES residues of every fragment.
                _transpose_residues(x, where(is_in_fragment, x_starts + k, 0), buffers.partner_xyz, 0)
                _transpose_residues(y, where(is_in_fragment, y_starts + k, 0), buffers.partner_xyz, LANES**2)
            x_points = load_points(buffers.partner_xyz, column)
            y_points = load_points(buffers.partner_xyz, column + LANES**2)
            moments = accumulate_pair(moments, is_in_fragment, x_points, y_points)
        align_per_lane(x, y, fit_transform(moments), scales.d0 + 1.5, buffers)
        alignments = LaneAlignments(buffers.partner_xyz, buffers.partners, 0, LANES, 0, y.length)
        scores = compute_quick_scores(alignments, y, scales)
        for lane in range(min(LANES, count - batch_start)):
            if get_lane(scores, lane) > best_score:
                best_score = get_lane(scores, lane)
                for j in range(y.length):
                    out[j] = buffers.partners[j * LANES + lane]


@jit_inline
def _transpose_residues(chain: Chain, starts: Vector, out: NDArray, offset: int) -> None:
    """Write LANES vectors to each row of ``out`` from column ``offset``: vector k has the residues ``starts + k``."""
    for axis in range(3):
        transpose_block(chain.xyz, starts + (PADDING + axis * chain.xyz.shape[1]), out, offset + axis * out.shape[1])


@jit_inline
def _compute_fragment_stride(length: int) -> int:
    """Return the number of residues between the starts of consecutive fragments in a chain of this length."""
    return min(length // 3, 45 if length > 250 else 35 if length > 200 else 25 if length > 150 else 15)
