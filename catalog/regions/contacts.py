"""Describe a C-alpha trace by its contacts and its secondary structure."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point

# Distances are in angstroms. A contact's weight falls smoothly from 1 to 0 between these distances of the side chains.
_FULL_CONTACT_DISTANCE = 4.5
_NO_CONTACT_DISTANCE = 11.5
_SIDE_CHAIN_OFFSET = 1.5  # The distance from a C-alpha to the point that stands for its side chain.
_MIN_SEPARATION = 3  # Residues that are closer along the chain have no contact.
_MAX_HELIX_SPAN = 7.2  # The distance between residues i - 2 and i + 2 in a helix is below this.
_MIN_STRAND_SPAN = 11.0  # In an extended chain it is above this.
_MAX_STRAND_PAIR_DISTANCE = 5.7  # The distance between facing C-alphas of adjacent strands is below this.

HELIX, STRAND, BURIAL, BREAK = range(4)
"""The columns of ``ContactGraph.properties``."""


class ContactGraph(NamedTuple):
    """The residues of a chain or of a part of it, in chain order, and their contacts."""

    indices: NDArray[np.int64]
    """Shape (residues,): each residue's index in the chain."""
    points: NDArray[np.float64]
    """Shape (residues, 3): the C-alpha coordinates."""
    properties: NDArray[np.float64]
    """Shape (residues, 4): whether the residue is helical, whether it is paired in a sheet, the total weight of its
    contacts in the whole chain, and whether a chain break precedes it."""
    endpoints: NDArray[np.int64]
    """Shape (contacts, 2): two rows of ``points``, the lower first."""
    weights: NDArray[np.float64]
    """Shape (contacts, 2): the contact's weight, and whether it pairs two strands of a sheet."""

    def select_residues(self, mask: NDArray[np.bool_]) -> ContactGraph:
        """Return the subgraph of the residues for which ``mask`` is true."""
        is_inside = mask[self.endpoints[:, 0]] & mask[self.endpoints[:, 1]]
        endpoints = (np.cumsum(mask) - 1)[self.endpoints[is_inside]]
        return ContactGraph(
            self.indices[mask], self.points[mask], self.properties[mask], endpoints, self.weights[is_inside]
        )


def build_contact_graph(trace: NDArray[np.float64]) -> ContactGraph:
    """Return the graph of all residues of ``trace``, which has shape (residues, 3)."""
    padded = np.concatenate([trace[[0, 0]], trace, trace[[-1, -1]]])
    outward = 2 * trace - padded[1:-3] - padded[3:-1]
    side_chains = trace + _SIDE_CHAIN_OFFSET * outward / (_compute_norms(outward)[:, None] + 1e-9)
    spans = _compute_norms(padded[4:] - padded[:-4])
    endpoints, weights = _find_contacts(trace, side_chains, spans > _MIN_STRAND_SPAN)
    burial, strand_pair_counts = (
        np.bincount(endpoints.ravel(), np.repeat(column, 2), len(trace)) for column in weights.T
    )
    follows_break = _compute_norms(trace - padded[1:-3]) > _FULL_CONTACT_DISTANCE
    properties = np.column_stack([spans < _MAX_HELIX_SPAN, strand_pair_counts > 0, burial, follows_break]).astype(float)
    return ContactGraph(np.arange(len(trace)), trace, properties, endpoints, weights)


def _compute_norms(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sqrt((vectors * vectors).sum(axis=1))


@jit_entry_point
def _find_contacts(trace: NDArray, side_chains: NDArray, is_extended: NDArray) -> tuple[NDArray, NDArray]:
    """Return the fields ``endpoints`` and ``weights`` of ``ContactGraph``. The first pass only counts the contacts."""
    count = 0
    for is_second_pass in range(2):
        endpoints = np.empty((count, 2), np.int64)
        weights = np.empty((count, 2))
        count = 0
        for i in range(len(trace)):
            for j in range(i + _MIN_SEPARATION, len(trace)):
                squared_distance = 0.0
                for axis in range(3):
                    squared_distance += (side_chains[i, axis] - side_chains[j, axis]) ** 2
                if squared_distance >= _NO_CONTACT_DISTANCE**2:
                    continue
                if is_second_pass:
                    gap = _NO_CONTACT_DISTANCE - np.sqrt(squared_distance)
                    closeness = min(1.0, gap / (_NO_CONTACT_DISTANCE - _FULL_CONTACT_DISTANCE))
                    squared_backbone_distance = 0.0
                    for axis in range(3):
                        squared_backbone_distance += (trace[i, axis] - trace[j, axis]) ** 2
                    is_adjacent = squared_backbone_distance < _MAX_STRAND_PAIR_DISTANCE**2
                    endpoints[count, 0] = i
                    endpoints[count, 1] = j
                    weights[count, 0] = closeness * closeness * (3 - 2 * closeness)
                    weights[count, 1] = is_adjacent and is_extended[i] and is_extended[j]
                count += 1
    return endpoints, weights
