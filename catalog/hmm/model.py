"""Estimate a profile HMM from a sequence or an alignment, with one node for each residue of the query."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.hmm import priors
from catalog.hmm.priors import DD, DM, GAP, II, IM, MD, MIXTURE, MM, UNKNOWN
from catalog.kernels.compilation import jit_borrowing_entry_point, jit_single_use

# HMMER's targets for the relative entropy of a profile.
_TARGET_BITS_PER_NODE = 0.59
_TARGET_TOTAL_BITS = 45
# The coefficients of the power law in ``estimate_effective_count``. They are a least-squares fit to HMMER's effective
# sequence numbers for CATH families, and the fit is typically within 15%.
_FIT_FACTOR = 0.36
_FIT_DIVERSITY_EXPONENT = 1.10
_FIT_OCCUPANCY_EXPONENT = 0.61

# The terms of each Dirichlet component's marginal likelihood that do not depend on the counts.
_CONCENTRATIONS = MIXTURE.sum(1)
_LOG_GAMMAS = np.vectorize(math.lgamma)(MIXTURE)
_LOG_COMPONENT_CONSTANTS = np.log(priors.MIXTURE_WEIGHTS) + np.vectorize(math.lgamma)(_CONCENTRATIONS)


class Model(NamedTuple):
    """The probabilities of a profile HMM."""

    emissions: NDArray[np.float64]
    """Shape (nodes, 20): the probability that each node's match state emits each amino acid."""
    transitions: NDArray[np.float64]
    """Shape (1 + nodes, 7): transition probabilities, with columns ``MM`` to ``DD``. Row 0 is the begin state."""


def build_sequence_model(sequence: NDArray[np.uint8]) -> Model:
    """Build a model from the residue codes of one sequence, with BLOSUM62 emissions and fixed transitions."""
    return Model(
        priors.SUBSTITUTION_PROBABILITIES[sequence], np.tile(priors.SINGLE_SEQUENCE_TRANSITIONS, (1 + len(sequence), 1))
    )


def build_alignment_model(alignment: NDArray[np.uint8]) -> Model:
    """Build a model from a multiple alignment of shape (sequences, nodes), which holds residue codes and ``GAP``.

    Every row must have a residue, and at least one residue must be a standard one.
    """
    node_count = alignment.shape[1]
    residue_counts = np.zeros((node_count, GAP + 1), np.int32)
    weights = np.zeros(len(alignment))
    _fill_counts_and_weights(alignment, residue_counts, np.zeros(residue_counts.shape), weights)
    model = Model(np.zeros((node_count, UNKNOWN)), np.zeros((1 + node_count, len(priors.TRANSITION_PRIOR))))
    weights *= estimate_effective_count(residue_counts) / weights.sum()
    _fill_probabilities(alignment, weights, np.zeros(residue_counts.shape), np.empty(len(MIXTURE)), *model)
    return model


def estimate_effective_count(residue_counts: NDArray[np.int32]) -> float:
    """Estimate the effective number of independent sequences in an alignment.

    HMMER finds this number by bisection, which takes five times as long as the rest of building a model, so this
    function evaluates a fitted power law instead.

    Args:
        residue_counts: Shape (nodes, GAP + 1). The number of occurrences of each code in each column.
    """
    node_count = len(residue_counts)
    sequence_count = residue_counts[0].sum()
    diversity = max(1.0, np.count_nonzero(residue_counts[:, :UNKNOWN]) / node_count)
    target_bits = _TARGET_TOTAL_BITS + math.log2(node_count * (node_count + 1) / 2)
    entropy_factor = max(1.0, target_bits / node_count / _TARGET_BITS_PER_NODE)
    occupancy = 1 - residue_counts[:, GAP].mean() / sequence_count
    estimate = _FIT_FACTOR * diversity**_FIT_DIVERSITY_EXPONENT * entropy_factor / occupancy**_FIT_OCCUPANCY_EXPONENT
    return float(min(sequence_count, estimate))


@jit_borrowing_entry_point
def _fill_counts_and_weights(
    alignment: NDArray, residue_counts: NDArray, residue_weights: NDArray, weights: NDArray
) -> None:
    """Fill ``residue_counts``, and fill ``weights`` with each row's mean position-based weight per known residue.

    The weights are those of Henikoff and Henikoff, J Mol Biol 243:574, 1994. ``residue_weights`` is a zeroed buffer
    with the shape of ``residue_counts``.
    """
    for row in alignment:
        for node in range(len(row)):
            residue_counts[node, row[node]] += 1
    for node in range(len(residue_counts)):
        distinct_count = 0
        for code in range(UNKNOWN):
            distinct_count += residue_counts[node, code] > 0
        for code in range(UNKNOWN):
            residue_weights[node, code] = 1 / max(1, distinct_count * residue_counts[node, code])
    for index, row in enumerate(alignment):
        weight = 0.0
        known_count = 0
        for node in range(len(row)):
            weight += residue_weights[node, row[node]]
            known_count += row[node] < UNKNOWN
        weights[index] = weight / max(1, known_count)


@jit_borrowing_entry_point
def _fill_probabilities(
    alignment: NDArray, weights: NDArray, counts: NDArray, posteriors: NDArray, emissions: NDArray, transitions: NDArray
) -> None:
    """Fill the zeroed ``emissions`` and ``transitions`` with their posterior means under the Dirichlet priors.

    ``counts`` is a zeroed buffer of shape (nodes, GAP + 1), and ``posteriors`` has an element per mixture component.
    """
    for index, row in enumerate(alignment):
        _add_row_counts(row, weights[index], counts, transitions)
    for node in range(len(emissions)):
        _fill_emissions(counts[node], posteriors, emissions[node])
    for node_transitions in transitions:
        for first, last in ((MM, MD), (IM, II), (DM, DD)):
            total_count = 0.0
            for transition in range(first, last + 1):
                node_transitions[transition] += priors.TRANSITION_PRIOR[transition]
                total_count += node_transitions[transition]
            for transition in range(first, last + 1):
                node_transitions[transition] /= total_count


@jit_single_use
def _add_row_counts(row: NDArray, weight: float, counts: NDArray, transitions: NDArray) -> None:
    """Add the residues of one alignment row to ``counts`` and its state path to ``transitions``."""
    residue_count = 0
    for node in range(len(row)):
        counts[node, row[node]] += weight
        residue_count += row[node] != GAP
    start, end = 0, len(row)
    if 2 * residue_count <= len(row):  # The terminal gaps of a fragment are missing data, not deletions.
        while row[start] == GAP:
            start += 1
        while row[end - 1] == GAP:
            end -= 1
    is_in_deletion = False
    for node in range(start + (start > 0), end):
        is_gap = row[node] == GAP
        transitions[node, DM + is_gap if is_in_deletion else MD if is_gap else MM] += weight
        is_in_deletion = is_gap


@jit_single_use
def _fill_emissions(counts: NDArray, posteriors: NDArray, emissions: NDArray) -> None:
    """Fill one node's zeroed ``emissions`` with their posterior means, and modify ``counts`` in place.

    The prior is the Dirichlet mixture (Sjölander et al., 1996). In ``counts``, the count of ``UNKNOWN`` is distributed
    evenly over the 20 residues. ``posteriors`` is a buffer for each mixture component's unnormalized probability.
    """
    total_count = 0.0
    for code in range(UNKNOWN):
        counts[code] += counts[UNKNOWN] / UNKNOWN
        total_count += counts[code]
    max_log_posterior = -np.inf
    for component in range(len(MIXTURE)):
        log_posterior = _LOG_COMPONENT_CONSTANTS[component] - math.lgamma(_CONCENTRATIONS[component] + total_count)
        for code in range(UNKNOWN):
            if counts[code]:
                log_posterior += math.lgamma(MIXTURE[component, code] + counts[code]) - _LOG_GAMMAS[component, code]
        posteriors[component] = log_posterior
        max_log_posterior = max(max_log_posterior, log_posterior)
    normalizer = 0.0
    for component in range(len(MIXTURE)):
        posteriors[component] = math.exp(posteriors[component] - max_log_posterior)
        normalizer += posteriors[component]
    for component in range(len(MIXTURE)):
        factor = posteriors[component] / normalizer / (_CONCENTRATIONS[component] + total_count)
        for code in range(UNKNOWN):
            emissions[code] += factor * (MIXTURE[component, code] + counts[code])
