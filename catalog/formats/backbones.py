"""Match each C-alpha to the N, C and O atoms of its residue. An invalid N, C or O is reported as missing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point

BACKBONE_ATOM_NAMES = ("N", "C", "O")
# In angstroms from the C-alpha. The O is at 2.4, so an atom beyond this distance is a placeholder or a water.
_MAX_DISTANCE = 4.0


class AtomSites(NamedTuple):
    """Parallel arrays with one element for each atom record of a file."""

    residue_key: NDArray[np.int64]
    """Equal for all atoms of a residue, and also for residues that the file does not distinguish."""
    altloc: NDArray[np.uint8]
    """The character code of the alternate location indicator, which identifies the conformer."""
    position: NDArray[np.float64]
    """Shape (atoms, 3)."""
    occupancy: NDArray[np.float64]


def match_backbone_atoms(alpha_carbons: AtomSites, candidates: AtomSites, name_indices: NDArray) -> NDArray[np.float32]:
    """Select the N, C and O for each C-alpha, by binary search in the candidates sorted by residue.

    Among a residue's candidates with the same name, one in the C-alpha's conformer is preferred, then the one with the
    highest occupancy, then the first in the file.

    Args:
        alpha_carbons: The C-alpha atoms.
        candidates: The atoms named N, C or O.
        name_indices: For each candidate, the index of its name in ``BACKBONE_ATOM_NAMES``.

    Returns:
        The x, y and z of N, C and O as float32, shape (C-alphas, 9), with NaN for a missing atom.
    """
    coordinates = np.full((len(alpha_carbons.residue_key), 3 * len(BACKBONE_ATOM_NAMES)), np.nan, np.float32)
    order = np.argsort(candidates.residue_key, kind="stable")
    starts = np.searchsorted(candidates.residue_key[order], alpha_carbons.residue_key)
    best_priorities = np.empty(len(BACKBONE_ATOM_NAMES))
    _fill_backbones(alpha_carbons, candidates, name_indices, order, starts, best_priorities, coordinates)
    return coordinates


@jit_borrowing_entry_point
def _fill_backbones(
    alpha_carbons: AtomSites,
    candidates: AtomSites,
    name_indices: NDArray,
    order: NDArray,
    starts: NDArray,
    best_priorities: NDArray,
    coordinates: NDArray,
) -> None:
    """Write the selected atoms to ``coordinates``. ``best_priorities`` is a temporary buffer.

    ``order`` sorts the candidates by residue, and those of C-alpha k's residue begin at ``order[starts[k]]``.
    """
    for alpha_index, start in enumerate(starts):
        best_priorities[:] = -1.0
        for sorted_index in range(start, len(order)):
            candidate = order[sorted_index]
            if candidates.residue_key[candidate] != alpha_carbons.residue_key[alpha_index]:
                break
            squared_distance = 0.0
            for axis in range(3):
                offset = candidates.position[candidate, axis] - alpha_carbons.position[alpha_index, axis]
                squared_distance += offset**2
            occupancy = candidates.occupancy[candidate] if candidates.occupancy[candidate] > 0 else 0.0
            priority = min(occupancy, 1.0) + 2 * (candidates.altloc[candidate] == alpha_carbons.altloc[alpha_index])
            name_index = name_indices[candidate]
            if squared_distance < _MAX_DISTANCE**2 and priority > best_priorities[name_index]:
                best_priorities[name_index] = priority
                for axis in range(3):
                    coordinates[alpha_index, 3 * name_index + axis] = candidates.position[candidate, axis]
