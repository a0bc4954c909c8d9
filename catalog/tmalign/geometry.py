"""Points, rigid transforms and least-squares superposition, with an independent problem in each SIMD lane.

A point is a tuple of three SIMD vectors or three scalars. Coordinate arrays (``xyz``) have shape (3, residues).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import Vector, absolute, convert, full, load, maximum, sqrt, store, where

type Point = tuple[Any, Any, Any]
type Matrix = tuple[Point, Point, Point]
"""A 3x3 matrix, as a tuple of rows."""

# The largest root of 4c^3 - 3c = 2s^2 - 1 is cos(2 acos(s) / 3), which is smooth for s in [0, 1]. These are the
# coefficients of its Chebyshev interpolant in s, highest degree first.
_ROOT_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.cos(2 * np.arccos(s) / 3), 13, domain=(0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


class RigidTransform(NamedTuple):
    """The map x -> rotation @ x + translation."""

    rotation: Matrix
    translation: Point


class Moments(NamedTuple):
    """Sums over selected point pairs (x, y): the sufficient statistics of their least-squares superposition."""

    pair_count: Vector
    sum_x: Point
    sum_y: Point
    sum_yx: Matrix
    """The sum of the outer products: element (i, j) sums y[i] * x[j]."""


@jit_inline
def add_points(a: Point, b: Point) -> Point:
    """Return a + b."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@jit_inline
def subtract_points(a: Point, b: Point) -> Point:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit_inline
def scale_point(a: Point, factor: Any) -> Point:
    """Return a * factor."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@jit_inline
def dot(a: Point, b: Point) -> Any:
    """Return the dot product, like ``numpy.dot``."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_inline
def cross(a: Point, b: Point) -> Point:
    """Return the cross product, like ``numpy.cross``."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_inline
def select_point(mask: Vector, a: Point, b: Point) -> Point:
    """Return ``a`` in the lanes where ``mask`` is set, and ``b`` in the others."""
    return where(mask, a[0], b[0]), where(mask, a[1], b[1]), where(mask, a[2], b[2])


@jit_inline
def compute_squared_distance(a: Point, b: Point) -> Any:
    """Return |a - b|^2."""
    difference = subtract_points(a, b)
    return dot(difference, difference)


@jit_inline
def get_point(xyz: NDArray, index: int) -> Point:
    """Return column ``index`` as three scalars."""
    column = np.uint64(index)  # Unsigned, so that Numba omits its check for a negative index.
    return xyz[0, column], xyz[1, column], xyz[2, column]


@jit_inline
def load_points(xyz: NDArray, start: int) -> Point:
    """Load LANES consecutive columns from ``start``, one into each lane."""
    return load(xyz, start), load(xyz, xyz.shape[1] + start), load(xyz, 2 * xyz.shape[1] + start)


@jit_inline
def set_point(xyz: NDArray, index: int, point: Point) -> None:
    """Write three scalars to column ``index``."""
    column = np.uint64(index)
    xyz[0, column], xyz[1, column], xyz[2, column] = point


@jit_inline
def apply_transform(transform: RigidTransform, point: Point) -> Point:
    """Return rotation @ point + translation."""
    rotation, translation = transform
    return (
        _apply_row(rotation[0], translation[0], point),
        _apply_row(rotation[1], translation[1], point),
        _apply_row(rotation[2], translation[2], point),
    )


@jit_inline
def _apply_row(row: Point, translation: Vector, point: Point) -> Vector:
    return translation + row[0] * point[0] + row[1] * point[1] + row[2] * point[2]


@jit_inline
def store_transforms(array: NDArray, slot: int, transform: RigidTransform) -> None:
    """Store lane k's transform in column ``slot + k`` of an array of shape (12, slots), for all lanes."""
    values = (*transform.rotation[0], *transform.rotation[1], *transform.rotation[2], *transform.translation)
    for row in range(len(values)):
        store(array, row * array.shape[1] + slot, values[row])


@jit_inline
def load_transform(array: NDArray, slot: int) -> RigidTransform:
    """Broadcast the transform in column ``slot`` of an array of shape (12, slots) to all lanes."""
    rotation = _broadcast_point(array, slot, 0), _broadcast_point(array, slot, 3), _broadcast_point(array, slot, 6)
    return RigidTransform(rotation, _broadcast_point(array, slot, 9))


@jit_inline
def _broadcast_point(array: NDArray, slot: int, first_row: int) -> Point:
    column = np.uint64(slot)
    return (
        full(array[first_row, column], np.float32),
        full(array[first_row + 1, column], np.float32),
        full(array[first_row + 2, column], np.float32),
    )


@jit_inline
def make_identity_transform() -> RigidTransform:
    """Return the identity transform in every lane."""
    zero = full(0, np.float32)
    one = full(1, np.float32)
    return RigidTransform(((one, zero, zero), (zero, one, zero), (zero, zero, one)), (zero, zero, zero))


@jit_inline
def make_empty_moments() -> Moments:
    """Return the moments of zero pairs in every lane."""
    zero = full(0, np.float32)
    origin = (zero, zero, zero)
    return Moments(zero, origin, origin, (origin, origin, origin))


@jit_inline
def accumulate_pair(moments: Moments, mask: Vector, x: Point, y: Point) -> Moments:
    """Return ``moments`` with the pair (x, y) added in the lanes where ``mask`` is set."""
    weight = where(mask, full(1, np.float32), 0)
    masked_x = scale_point(x, weight)
    sum_yx = (
        add_points(moments.sum_yx[0], scale_point(masked_x, y[0])),
        add_points(moments.sum_yx[1], scale_point(masked_x, y[1])),
        add_points(moments.sum_yx[2], scale_point(masked_x, y[2])),
    )
    return Moments(
        moments.pair_count + weight,
        add_points(moments.sum_x, masked_x),
        add_points(moments.sum_y, scale_point(y, weight)),
        sum_yx,
    )


@jit_kernel
def fit_transform(moments: Moments) -> RigidTransform:
    """Return the transform that minimizes the squared distances from the selected x to their y (Kabsch, 1976).

    The rotation maps the right singular vectors of the covariance matrix (a0, a1, a2, in the frame of x) to its left
    singular vectors (b0, b1, b2, in the frame of y). An axis that collinear points leave undetermined is completed by
    a fixed rule, so the result is always a proper rotation. It is solved in float64 and returned in float32.
    """
    inverse_count = 1.0 / maximum(convert(moments.pair_count, np.float64), 1.0)
    sum_y = _to_float64(moments.sum_y)
    mean_x = scale_point(_to_float64(moments.sum_x), inverse_count)
    # The rows of the unnormalized covariance matrix.
    c0 = subtract_points(_to_float64(moments.sum_yx[0]), scale_point(mean_x, sum_y[0]))
    c1 = subtract_points(_to_float64(moments.sum_yx[1]), scale_point(mean_x, sum_y[1]))
    c2 = subtract_points(_to_float64(moments.sum_yx[2]), scale_point(mean_x, sum_y[2]))
    a0, a1 = _compute_principal_axes((c0, c1, c2))
    b0 = dot(c0, a0), dot(c1, a0), dot(c2, a0)
    b0 = select_point(dot(b0, b0) > 1e-24 * dot(a0, a0), b0, a0)
    b1 = _orthogonalize((dot(c0, a1), dot(c1, a1), dot(c2, a1)), b0)
    # Normalization comes last, so that the four square roots have no data dependency on one another.
    a0, a1, b0, b1 = _normalize(a0), _normalize(a1), _normalize(b0), _normalize(b1)
    x_axes = (a0, a1, cross(a0, a1))
    b2 = cross(b0, b1)
    # The rows of the rotation matrix.
    r0 = _combine_rows(x_axes, (b0[0], b1[0], b2[0]))
    r1 = _combine_rows(x_axes, (b0[1], b1[1], b2[1]))
    r2 = _combine_rows(x_axes, (b0[2], b1[2], b2[2]))
    mean_y = scale_point(sum_y, inverse_count)
    translation = subtract_points(mean_y, (dot(r0, mean_x), dot(r1, mean_x), dot(r2, mean_x)))
    return RigidTransform((_to_float32(r0), _to_float32(r1), _to_float32(r2)), _to_float32(translation))


@jit_inline
def _compute_principal_axes(matrix: Matrix) -> tuple[Point, Point]:
    """Return the unnormalized eigenvectors of ``matrix.T @ matrix`` for its largest and its middle eigenvalue.

    The eigenvalues come from the trigonometric solution of the characteristic cubic.
    """
    gram0 = _combine_rows(matrix, (matrix[0][0], matrix[1][0], matrix[2][0]))
    gram1 = _combine_rows(matrix, (matrix[0][1], matrix[1][1], matrix[2][1]))
    gram2 = _combine_rows(matrix, (matrix[0][2], matrix[1][2], matrix[2][2]))
    # Scale the Gram matrix to a mean eigenvalue of 1, then subtract that mean from the diagonal.
    factor = 3.0 / (gram0[0] + gram1[1] + gram2[2] + 1e-30)
    scaled = scale_point(gram0, factor), scale_point(gram1, factor), scale_point(gram2, factor)
    traceless = _subtract_from_diagonal(scaled, 1.0)
    row0, row1, row2 = traceless
    radius = sqrt((dot(row0, row0) + dot(row1, row1) + dot(row2, row2)) * (1 / 6))
    skew = dot(row0, cross(row1, row2)) / (2.0 * radius * radius * radius + 1e-30)
    largest = _compute_eigenvector(traceless, 2.0 * radius * _solve_cubic(skew))
    smallest = _compute_eigenvector(traceless, -2.0 * radius * _solve_cubic(0.0 - skew))
    # The eigenvalue that is further from the middle one has the better-conditioned eigenvector.
    is_largest_isolated = skew > 0.0
    zero = full(0, np.float64)
    isolated = select_point(is_largest_isolated, largest, smallest)
    isolated = select_point(dot(isolated, isolated) > 1e-24, isolated, (zero + 1.0, zero, zero))
    opposite = _orthogonalize(select_point(is_largest_isolated, smallest, largest), isolated)
    first_axis = select_point(is_largest_isolated, isolated, opposite)
    return first_axis, cross(select_point(is_largest_isolated, opposite, isolated), first_axis)


@jit_inline
def _solve_cubic(skew: Vector) -> Vector:
    """Return the largest root c of 4c^3 - 3c = skew, for skew in [-1, 1].

    The polynomial's even and odd terms are summed separately in s^2, so that they do not depend on the square root.
    """
    s_squared = maximum(0.5 + 0.5 * skew, 0.0)
    even_terms = odd_terms = full(0, np.float64)
    for k in range(0, len(_ROOT_COEFFICIENTS), 2):
        odd_terms = odd_terms * s_squared + _ROOT_COEFFICIENTS[k]
        even_terms = even_terms * s_squared + _ROOT_COEFFICIENTS[k + 1]
    return even_terms + odd_terms * sqrt(s_squared)


@jit_inline
def _compute_eigenvector(matrix: Matrix, eigenvalue: Vector) -> Point:
    """Return an unnormalized eigenvector: the longest column of the adjugate of ``matrix - eigenvalue * I``."""
    rows = _subtract_from_diagonal(matrix, eigenvalue)
    c0, c1, c2 = cross(rows[1], rows[2]), cross(rows[2], rows[0]), cross(rows[0], rows[1])
    d0, d1, d2 = absolute(c0[0]), absolute(c1[1]), absolute(c2[2])
    return select_point(maximum(d0, d1) < d2, c2, select_point(d0 >= d1, c0, c1))


@jit_inline
def _subtract_from_diagonal(matrix: Matrix, value: Any) -> Matrix:
    return (
        (matrix[0][0] - value, matrix[0][1], matrix[0][2]),
        (matrix[1][0], matrix[1][1] - value, matrix[1][2]),
        (matrix[2][0], matrix[2][1], matrix[2][2] - value),
    )


@jit_inline
def _combine_rows(rows: Matrix, weights: Point) -> Point:
    """Return the linear combination ``weights @ rows``."""
    partial_sum = add_points(scale_point(rows[0], weights[0]), scale_point(rows[1], weights[1]))
    return add_points(partial_sum, scale_point(rows[2], weights[2]))


@jit_inline
def _normalize(a: Point) -> Point:
    return scale_point(a, 1.0 / sqrt(dot(a, a)))


@jit_inline
def _orthogonalize(a: Point, axis: Point) -> Point:
    """Return a multiple of the component of ``a`` orthogonal to ``axis``, or a fixed orthogonal vector if that is 0."""
    axis_squared = dot(axis, axis)
    residual = subtract_points(scale_point(a, axis_squared), scale_point(axis, dot(a, axis)))
    # The fallback is the cross product of ``axis`` with the coordinate axis that it is least parallel to.
    zero = full(0, np.float64)
    x, y, z = absolute(axis[0]), absolute(axis[1]), absolute(axis[2])
    cross_x_or_y = select_point(y <= x, (axis[2], zero, zero - axis[0]), (zero, zero - axis[2], axis[1]))
    fallback = select_point((z <= x) & (z <= y), (zero - axis[1], axis[0], zero), cross_x_or_y)
    is_nonzero = dot(residual, residual) > (1e-12 * dot(a, a) + 1e-60) * axis_squared * axis_squared + 1e-250
    return select_point(is_nonzero, residual, fallback)


@jit_inline
def _to_float64(a: Point) -> Point:
    return convert(a[0], np.float64), convert(a[1], np.float64), convert(a[2], np.float64)


@jit_inline
def _to_float32(a: Point) -> Point:
    return convert(a[0], np.float32), convert(a[1], np.float32), convert(a[2], np.float32)
