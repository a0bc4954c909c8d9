"""Per-chain preprocessing for TM-align: centring, secondary structure and chain breaks."""

import math

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point, jit_inline, jit_kernel
from catalog.tmalign.geometry import (
    add_points,
    compute_squared_distance,
    dot,
    get_point,
    scale_point,
    set_point,
    subtract_points,
)
from catalog.tmalign.workspace import PADDING, Chain

COIL, HELIX, STRAND, TURN = range(4)


@jit_borrowing_entry_point
def measure_extent_and_line_rmsd(trace: NDArray) -> tuple[float, float]:
    """Measure how large and how nearly collinear the C-alpha coordinates ``trace``, of shape (n, 3), are.

    Returns:
        The largest absolute coordinate after centring, and the approximate RMS distance from the best-fitting line.
    """
    total = (0.0, 0.0, 0.0)
    for i in range(len(trace)):
        total = add_points(total, (trace[i, 0], trace[i, 1], trace[i, 2]))
    centroid = total[0] / len(trace), total[1] / len(trace), total[2] / len(trace)
    row0 = row1 = row2 = (0.0, 0.0, 0.0)  # The scatter matrix.
    max_coordinate = 0.0
    for i in range(len(trace)):
        point = subtract_points((trace[i, 0], trace[i, 1], trace[i, 2]), centroid)
        row0 = add_points(row0, scale_point(point, point[0]))
        row1 = add_points(row1, scale_point(point, point[1]))
        row2 = add_points(row2, scale_point(point, point[2]))
        for coordinate in point:
            if abs(coordinate) > max_coordinate or math.isnan(coordinate):
                max_coordinate = abs(coordinate)
    # The sum of the eigenvalues' pairwise products, divided by the sum of the eigenvalues. For nearly collinear points
    # this approximates the sum of the two smaller eigenvalues.
    eigenvalue_sum = row0[0] + row1[1] + row2[2]
    if eigenvalue_sum == 0:  # All points coincide.
        return 0.0, 0.0
    squared_norm = dot(row0, row0) + dot(row1, row1) + dot(row2, row2)
    mean_squared_distance = (eigenvalue_sum**2 - squared_norm) / (2 * eigenvalue_sum * len(trace))
    return max_coordinate, np.sqrt(max(0.0, mean_squared_distance))


@jit_kernel
def load_chain(coordinates: NDArray, chain: Chain) -> None:
    """Fill ``chain`` from float64 coordinates of shape (3, n), and assign each residue's secondary structure.

    The coordinates are centred, which minimizes the rounding error of the conversion to float32.
    """
    length = coordinates.shape[1]
    centroid = coordinates[0].sum() / length, coordinates[1].sum() / length, coordinates[2].sum() / length
    for i in range(length):
        x, y, z = get_point(coordinates, i)
        set_point(chain.xyz, PADDING + i, (x - centroid[0], y - centroid[1], z - centroid[2]))
        chain.secondary_structure[PADDING + i] = _classify_residue(coordinates, i) if 2 <= i < length - 2 else COIL


@jit_inline
def _classify_residue(coordinates: NDArray, i: int) -> int:
    """Return residue i's secondary structure by TM-align's rule, from the distances among residues i - 2 to i + 2."""
    # The distances are grouped by sequence separation.
    separation_2 = (
        _compute_distance(coordinates, i - 2, i),
        _compute_distance(coordinates, i - 1, i + 1),
        _compute_distance(coordinates, i, i + 2),
    )
    separation_3 = _compute_distance(coordinates, i - 2, i + 1), _compute_distance(coordinates, i - 1, i + 2)
    separation_4 = _compute_distance(coordinates, i - 2, i + 2)
    helix_deviation = max(
        _compute_max_deviation(separation_2, 5.45), _compute_max_deviation(separation_3, 5.18), abs(separation_4 - 6.37)
    )
    if helix_deviation < 2.1:
        return HELIX
    strand_deviation = max(
        _compute_max_deviation(separation_2, 6.1), _compute_max_deviation(separation_3, 10.4), abs(separation_4 - 13)
    )
    if strand_deviation < 1.42:
        return STRAND
    return TURN if separation_4 < 8 else COIL


@jit_inline
def _compute_distance(coordinates: NDArray, i: int, j: int) -> float:
    return np.sqrt(compute_squared_distance(get_point(coordinates, i), get_point(coordinates, j)))


@jit_inline
def _compute_max_deviation(distances: tuple[float, ...], ideal_distance: float) -> float:
    return max(max(distances) - ideal_distance, ideal_distance - min(distances))


@jit_kernel
def find_longest_segment(coordinates: NDArray) -> tuple[int, int]:
    """Return the half-open range of the first longest segment without a chain break.

    A break is a distance of 4.25 angstroms or more between consecutive residues. That threshold is raised by 10% at a
    time until a segment has 4 residues, or a third of the chain if that is fewer.
    """
    length = coordinates.shape[1]
    relaxation_count = 0
    while True:
        break_distance = 4.25 * 1.1**relaxation_count
        best_start = best_end = start = 0
        for i in range(1, length + 1):
            if i == length or _compute_distance(coordinates, i - 1, i) >= break_distance:
                if i - start > best_end - best_start:
                    best_start, best_end = start, i
                start = i
        if best_end - best_start >= min(4, length // 3):
            return best_start, best_end
        relaxation_count += 1
