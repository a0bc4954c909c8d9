"""Find the index of each observed residue in its chain's full sequence, or determine that no index is certain.

An aligner such as gemmi's returns one best alignment, even if it has mismatches or another one is equally good. Here
every residue must match, and a tie gives no result.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.formats.spacing import MAX_BONDED_DISTANCE

_MAX_TRANSITIONS = 10_000_000  # Bounds time and memory. Only a fragmented chain of low complexity has more.


class ObservedResidues(NamedTuple):
    """The residues of a chain that have a C-alpha."""

    sequence: str
    conformer_codes: list[str]
    """For each residue, the one-letter codes of all of its conformers."""
    residue_numbers: NDArray[np.int32]
    stated_indices: NDArray[np.int32]
    """mmCIF's ``label_seq_id`` minus 1, or -1 where the file has none."""
    distances: NDArray[np.float64]
    """The distance in angstroms from each C-alpha to the next."""


class FullSequence(NamedTuple):
    """A chain's row of the table ``full_sequences``."""

    sequence: str
    indices: NDArray[np.int32]
    """The strictly increasing 0-based index in ``sequence`` of each observed residue."""


def map_to_full_sequence(observed: ObservedResidues, full_codes: list[str]) -> FullSequence:
    """Return the full sequence and the observed residues' indices. At those indices it has the observed codes.

    Args:
        observed: The chain's residues, of which there must be at least one.
        full_codes: For each position of the full sequence, its possible one-letter codes.

    Raises:
        ValueError: The residues fit nowhere, or in several ways. The message is a clause for ``skipped_inputs.detail``.
    """
    indices = observed.stated_indices
    residue_codes = [codes[0] for codes in full_codes]
    if not _are_stated_indices_valid(observed, full_codes):
        indices = _infer_indices(observed, "".join(residue_codes))
    for index, code in zip(indices.tolist(), observed.sequence, strict=True):
        residue_codes[index] = code
    return FullSequence("".join(residue_codes), indices.astype(np.int32))


def _are_stated_indices_valid(observed: ObservedResidues, full_codes: list[str]) -> bool:
    """Return whether ``label_seq_id`` increases and selects matching residues. Some programs write other numbers."""
    indices = observed.stated_indices.tolist()
    return all(previous < index for previous, index in pairwise([-1, *indices, len(full_codes)])) and all(
        not set(codes).isdisjoint(full_codes[index])
        for index, codes in zip(indices, observed.conformer_codes, strict=True)
    )


def _infer_indices(observed: ObservedResidues, full_sequence: str) -> NDArray[np.int32]:
    """Return the indices of the only mapping of lowest cost, or raise ValueError.

    1. Split the chain into fragments: maximal runs of bonded residues whose numbers increase by 0 or 1.
    2. Find each fragment's exact occurrences in ``full_sequence``.
    3. Choose one occurrence for each fragment by dynamic programming, and count the optimal choices.
    """
    number_steps = np.diff(observed.residue_numbers)
    is_fragment_end = (observed.distances >= MAX_BONDED_DISTANCE) | (number_steps < 0) | (number_steps > 1)
    bounds = [0, *(np.flatnonzero(is_fragment_end) + 1).tolist(), len(observed.sequence)]
    lengths = np.diff(bounds)
    occurrences = []
    transition_count = 0
    for start, end in pairwise(bounds):
        occurrences.append(_find_occurrences(observed.conformer_codes[start:end], full_sequence))
        if not len(occurrences[-1]):
            first_number, last_number = observed.residue_numbers[[start, end - 1]]
            raise ValueError(f"residues {first_number} to {last_number} do not match it")
        transition_count += len(occurrences[-2]) * len(occurrences[-1]) if start else 0
        if transition_count > _MAX_TRANSITIONS:
            raise ValueError("the observed residues match it at too many offsets")

    costs = np.zeros(len(occurrences[0]))
    is_tied = np.zeros(len(costs), bool)  # Whether several optimal paths lead to an occurrence.
    predecessors = []
    for fragment, end in enumerate(bounds[1:-1]):
        gap_lengths = occurrences[fragment + 1] - (occurrences[fragment] + lengths[fragment])[:, None]
        totals = costs[:, None] + _compute_gap_costs(gap_lengths, number_steps[end - 1], observed.distances[end - 1])
        predecessors.append(totals.argmin(axis=0))
        costs = totals.min(axis=0)
        is_tied = is_tied[predecessors[-1]] | ((totals == costs).sum(axis=0) > 1)

    choices = [costs.argmin()]
    if np.isinf(costs.min()):
        raise ValueError("the observed residues do not match it in their order")
    if is_tied[choices[0]] or np.count_nonzero(costs == costs.min()) > 1:
        raise ValueError("the observed residues match it in several ways")
    for predecessor in reversed(predecessors):
        choices.append(predecessor[choices[-1]])
    offsets = [starts[choice] for starts, choice in zip(occurrences, reversed(choices), strict=True)]
    return np.concatenate([offset + np.arange(length) for offset, length in zip(offsets, lengths, strict=True)])


def _find_occurrences(conformer_codes: list[str], full_sequence: str) -> NDArray[np.intp]:
    """Return every offset in ``full_sequence`` at which each residue of a fragment has a matching conformer."""
    pattern = "".join(codes if len(codes) == 1 else f"[{codes}]" for codes in conformer_codes)
    return np.array([match.start() for match in re.finditer(f"(?={pattern})", full_sequence)], np.intp)


def _compute_gap_costs(gap_lengths: NDArray[np.intp], number_step: int, distance: float) -> NDArray[np.float64]:
    """Return the cost of each possible count of unobserved residues between two fragments.

    The cost is 0 for the count that the residue numbers imply, if that many residues can span ``distance``. Any other
    count costs 1 at a chain break. Bonded fragments may instead be adjacent, since some numbering schemes skip numbers.
    """
    is_implied = (gap_lengths == max(number_step - 1, 0)) & ((gap_lengths + 1) * MAX_BONDED_DISTANCE > distance)
    if distance < MAX_BONDED_DISTANCE:
        return np.where(is_implied | (gap_lengths == 0), 0.0, np.inf)
    return np.where(is_implied, 0.0, np.where(gap_lengths >= 0, 1.0, np.inf))
