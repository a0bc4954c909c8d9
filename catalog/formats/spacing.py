"""Detect chain breaks and invalid coordinates from the distances between consecutive C-alphas.

The loop is compiled because ingest runs it for every structure file.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point

# In angstroms. The C-alphas of bonded residues are 3.8 apart, or 2.9 across a cis peptide. The margins are heuristic.
MIN_BONDED_DISTANCE = 2.0
MAX_BONDED_DISTANCE = 4.3
_CLASH_DISTANCE = 1.0  # In angstroms; shorter than any carbon-carbon bond.
_UNKNOWN_COORDINATE = 9999.0  # X-PLOR and CHARMM write this for an atom without a position.
_MIN_DISTANCES_FOR_SCALE_CHECK = 10  # Heuristic: in a shorter chain, most distances may span gaps.


class Spacing(NamedTuple):
    """The distances between a chain's consecutive C-alphas, and the defects that they reveal."""

    distances: NDArray[np.float64]
    """The distance in angstroms from each C-alpha to the next, shape (residues - 1,)."""
    break_indices: NDArray[np.int32]
    """The 0-based indices of the residues that follow a chain break."""
    placeholder_indices: NDArray[np.int64]
    """The indices of residues that coincide with a neighbour, lie at 9999 on every axis, or are unbonded at the origin.

    A bonded residue at the origin is valid, since a modelled chain may start there.
    """
    is_finite: bool
    """Whether no coordinate is NaN or infinite."""
    has_protein_scale: bool
    """Whether most distances are plausible. The range admits rough models, but not other units such as nanometres."""
    first_clash_index: int
    """The index of the first residue that is closer than ``_CLASH_DISTANCE`` to the next, or -1 if there is none."""


def measure_spacing(positions: NDArray[np.float64]) -> Spacing:
    """Measure the chain whose C-alphas are at ``positions``, shape (residues, 3), in angstroms."""
    distances = np.empty(max(0, len(positions) - 1))
    break_indices = np.empty(len(positions), np.int32)
    placeholder_indices = np.empty(len(positions), np.int64)
    break_count, placeholder_count, *scalar_fields = _scan_positions(
        np.ascontiguousarray(positions), distances, break_indices, placeholder_indices
    )
    return Spacing(
        distances, break_indices[:break_count].copy(), placeholder_indices[:placeholder_count], *scalar_fields
    )


@jit_borrowing_entry_point
def _scan_positions(
    positions: NDArray, distances: NDArray, break_indices: NDArray, placeholder_indices: NDArray
) -> tuple[int, int, bool, bool, int]:
    """Fill the three arrays of ``Spacing`` in one pass over ``positions``.

    Returns:
        The numbers of ``break_indices`` and ``placeholder_indices`` written, and the scalar fields of ``Spacing``.
    """
    break_count = placeholder_count = 0
    previous_distance = np.inf
    is_finite = True
    plausible_count = 0
    first_clash_index = -1
    for index in range(len(positions)):
        x, y, z = positions[index, 0], positions[index, 1], positions[index, 2]
        next_distance = np.inf
        if index < len(distances):
            dx, dy, dz = positions[index + 1, 0] - x, positions[index + 1, 1] - y, positions[index + 1, 2] - z
            distances[index] = next_distance = np.sqrt(dx * dx + dy * dy + dz * dz)
            if next_distance >= MAX_BONDED_DISTANCE:
                break_indices[break_count] = index + 1
                break_count += 1
        nearest_distance = min(previous_distance, next_distance)
        previous_distance = next_distance
        is_sentinel = abs(x) >= _UNKNOWN_COORDINATE or (x == 0 and nearest_distance > MAX_BONDED_DISTANCE)
        if nearest_distance == 0 or (x == y == z and is_sentinel):
            placeholder_indices[placeholder_count] = index
            placeholder_count += 1
        is_finite &= np.isfinite(x + y + z)
        plausible_count += MIN_BONDED_DISTANCE < next_distance < 2 * MAX_BONDED_DISTANCE
        if next_distance < _CLASH_DISTANCE and first_clash_index < 0:
            first_clash_index = index
    has_protein_scale = len(distances) < _MIN_DISTANCES_FOR_SCALE_CHECK or 2 * plausible_count > len(distances)
    return break_count, placeholder_count, is_finite, has_protein_scale, first_clash_index
