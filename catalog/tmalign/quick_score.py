"""TM-align's fast approximation of an alignment's score, computed for one alignment in each SIMD lane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import Vector, ceil, full, load, maximum, minimum, pack_mask, where
from catalog.tmalign.geometry import (
    Moments,
    RigidTransform,
    accumulate_pair,
    apply_transform,
    compute_squared_distance,
    fit_transform,
    get_point,
    load_points,
    make_empty_moments,
)
from catalog.tmalign.parameters import DistanceScales
from catalog.tmalign.workspace import PADDING, Chain


class LaneAlignments(NamedTuple):
    """One alignment of ``y[y_start:y_end]`` in each lane.

    The partners of residue j of y are the vector that starts at column ``offset + j * stride``.
    """

    xyz: NDArray[np.float32]
    """The coordinates of the partners in x, of shape (3, columns)."""
    partners: NDArray[np.int32]
    """Indexed like a row of ``xyz``. Only the sign is used: negative where the residue of y is unaligned."""
    offset: int
    """The column at which the vector for residue 0 of y starts."""
    stride: int
    """The number of columns between the vectors for consecutive residues of y."""
    y_start: int
    y_end: int


@jit_kernel
def compute_quick_scores(alignments: LaneAlignments, y: Chain, scales: DistanceScales) -> Vector:
    """Return each alignment's best unnormalized TM-score under three superpositions.

    The first is fitted to all aligned pairs, and each of the others to the pairs that are close under the previous one.
    """
    all_pairs = make_empty_moments()
    for j in range(alignments.y_start, alignments.y_end):
        column = alignments.offset + j * alignments.stride
        is_aligned = load(alignments.partners, column) >= 0
        all_pairs = accumulate_pair(
            all_pairs, is_aligned, load_points(alignments.xyz, column), get_point(y.xyz, PADDING + j)
        )
    pair_count = all_pairs.pair_count
    squared_radius = scales.selection_radius**2
    first_score, first_selection = _select_close_pairs(
        alignments, y, fit_transform(all_pairs), pair_count, squared_radius, scales.d0
    )
    second_score, second_selection = _select_close_pairs(
        alignments, y, fit_transform(first_selection), pair_count, squared_radius + 1, scales.d0
    )
    third_score, _ = _score_and_select(alignments, y, fit_transform(second_selection), full(0, np.float32), scales.d0)
    best_score = maximum(first_score, maximum(second_score, third_score))
    return where(first_selection.pair_count == pair_count, first_score, best_score)


@jit_kernel
def _select_close_pairs(
    alignments: LaneAlignments,
    y: Chain,
    transform: RigidTransform,
    pair_count: Vector,
    squared_radius: float,
    d0: float,
) -> tuple[Vector, Moments]:
    """Call ``_score_and_select``, with ``squared_radius`` raised in steps of 0.5 until three pairs are selected."""
    squared_radii = full(squared_radius, np.float32)
    score, selection = _score_and_select(alignments, y, transform, squared_radii, d0)
    has_too_few = (selection.pair_count < 3) & (pair_count > 3)
    if pack_mask(has_too_few):
        step_count = ceil((_find_third_smallest_distance(alignments, y, transform) - squared_radii) * 2)
        raised_radii = where(has_too_few, squared_radii + step_count * 0.5, squared_radii)
        score, selection = _score_and_select(alignments, y, transform, raised_radii, d0)
    return score, selection


@jit_inline
def _score_and_select(
    alignments: LaneAlignments, y: Chain, transform: RigidTransform, squared_radii: Vector, d0: float
) -> tuple[Vector, Moments]:
    """Return the summed score of all aligned pairs, and the moments of the pairs within each lane's radius."""
    d0_squared = np.float32(d0 * d0)
    score = full(0, np.float32)
    selection = make_empty_moments()
    for j in range(alignments.y_start, alignments.y_end):
        column = alignments.offset + j * alignments.stride
        is_aligned = load(alignments.partners, column) >= 0
        x_point = load_points(alignments.xyz, column)
        y_point = get_point(y.xyz, PADDING + j)
        squared_distance = compute_squared_distance(apply_transform(transform, x_point), y_point)
        score = where(is_aligned, score + d0_squared / (d0_squared + squared_distance), score)
        selection = accumulate_pair(selection, is_aligned & (squared_distance <= squared_radii), x_point, y_point)
    return score, selection


@jit_inline
def _find_third_smallest_distance(alignments: LaneAlignments, y: Chain, transform: RigidTransform) -> Vector:
    """Return the third smallest squared distance among each lane's aligned pairs."""
    first = second = third = sentinel = full(1e30, np.float32)
    for j in range(alignments.y_start, alignments.y_end):
        column = alignments.offset + j * alignments.stride
        transformed_x = apply_transform(transform, load_points(alignments.xyz, column))
        squared_distance = compute_squared_distance(transformed_x, get_point(y.xyz, PADDING + j))
        squared_distance = where(load(alignments.partners, column) >= 0, squared_distance, sentinel)
        third = minimum(third, maximum(second, squared_distance))
        second = minimum(second, maximum(first, squared_distance))
        first = minimum(first, squared_distance)
    return third
