"""Convert a model to a search profile: a striped SIMD layout, and the parameters of its score distributions."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.model import Model
from catalog.hmm.priors import ALPHABET_SIZE, BACKGROUND, DD, DM, II, IM, MD, MI, MM, UNKNOWN
from catalog.kernels.compilation import jit_borrowing_entry_point, jit_entry_point
from catalog.kernels.simd import LANES, allocate_aligned

UNITS_PER_BIT = 3
"""The integer gapless score that represents one bit, as in HMMER."""

_MIN_DELETION_PROBABILITY = 1e-10  # Less probable runs of deletions are set to 0, which avoids subnormal numbers.
_MIN_INFORMATIVE_BITS = 0.05  # A node with less relative entropy represents an unknown residue.
_SLOPE_CORRECTION = 1.44  # For the finite length of a model (Eddy, PLoS Comput Biol 4:e1000069, 2008).
# HMMER finds the two location parameters by simulation for each model. These least-squares fits to 1,463 simulations,
# each five times as long as HMMER's, are typically within 0.14 bits of the simulated values.
_FORWARD_LOCATION_COEFFICIENTS = np.array([1.413, -0.957, -1.556, -7.709])
_GAPLESS_LOCATION_COEFFICIENTS = np.array([-2.825, -0.975, 0.259, -6.286])


class Stripes(NamedTuple):
    """The parameters of a profile in striped order, where each SIMD lane holds consecutive nodes (Farrar, 2007).

    Unless stated otherwise, each array has shape (width,): the node count, padded to a multiple of ``LANES``. The
    dynamic programming stores the value of each state multiplied by the probability of its transition to the next
    match state, and the factors here include that scaling.
    """

    match_odds: NDArray[np.float32]
    """Scaled emission odds, of shape (ALPHABET_SIZE, width)."""
    inverse_scale: NDArray[np.float32]
    """The factor that converts ``match_odds`` to unscaled odds."""
    local_entry: NDArray[np.float32]
    """The probability that a domain begins at the node."""
    local_exit: NDArray[np.float32]
    """The factor for ending a domain after the node's match state, directly or through delete states."""
    open_insertion: NDArray[np.float32]
    """The factor for the transition from the node's match state to its insert state."""
    extend_insertion: NDArray[np.float32]
    """The factor for staying in the node's insert state."""
    open_deletion: NDArray[np.float32]
    """The factor for the transition from the node's match state to the next node's delete state."""
    extend_deletion: NDArray[np.float32]
    """The factor for the transition from the node's delete state to the next node's delete state."""
    lane_deletion: NDArray[np.float32]
    """The factor for a deletion that runs from the first node of the lane to this node."""
    cross_lane_deletion: NDArray[np.float32]
    """Shape (4 * LANES,): for each lane, the factors for deleting the preceding 1, 2, 4 and 8 lanes."""


class Profile(NamedTuple):
    """A model that is configured for local alignment."""

    stripes: Stripes
    match_bits: NDArray[np.float32]
    """Log-odds match scores in bits, of shape (nodes, ALPHABET_SIZE)."""
    composition_odds: NDArray[np.float64]
    """Shape (ALPHABET_SIZE,): each residue code's odds under the model's mean composition, against the background."""
    slope: float
    """The decay per bit: a Forward score of ``s`` bits has the P-value ``exp(-slope * (s - forward_location))``."""
    forward_location: float
    """The location, in bits, of the exponential tail of the Forward score's distribution."""
    gapless_location: float
    """The location, in bits, of the Gumbel distribution of the best gapless score, which has the same slope."""


def configure_profile(model: Model) -> Profile:
    """Configure ``model`` for local alignment, and estimate its score distributions."""
    node_count = len(model.emissions)
    match_bits = np.empty((node_count, ALPHABET_SIZE), np.float32)
    match_bits[:, :UNKNOWN] = np.log2((model.emissions / BACKGROUND).astype(np.float32))
    match_bits[:, UNKNOWN] = np.einsum("nl,l", match_bits[:, :UNKNOWN], BACKGROUND)

    width = -(-node_count // LANES) * LANES
    row_count = ALPHABET_SIZE + len(Stripes._fields) - 2  # One row for each field but the first and the last.
    buffer = allocate_aligned(row_count * width + 4 * LANES, np.float32)
    rows = buffer[: -4 * LANES].reshape(-1, width)
    stripes = Stripes._make([rows[:ALPHABET_SIZE], *rows[ALPHABET_SIZE:], buffer[-4 * LANES :]])
    composition_odds = np.zeros(ALPHABET_SIZE)
    occupancy = _compute_occupancy(model.transitions)
    _fill_stripes(np.exp2(match_bits), model.transitions[1:], occupancy, stripes, composition_odds)

    node_entropies = np.einsum("nl,nl->n", model.emissions, match_bits[:, :UNKNOWN])
    entropy = max(1, float(node_entropies.sum()))
    informative_count = max(1, int((node_entropies > _MIN_INFORMATIVE_BITS).sum()))
    features = np.array([1, math.log2(node_count), math.log2(entropy / informative_count), 1 / entropy])
    return Profile(
        stripes,
        match_bits,
        composition_odds,
        slope=math.log(2) + _SLOPE_CORRECTION / entropy,
        forward_location=float(features @ _FORWARD_LOCATION_COEFFICIENTS),
        gapless_location=float(features @ _GAPLESS_LOCATION_COEFFICIENTS),
    )


def quantize_match_scores(profile: Profile) -> NDArray[np.int8]:
    """Return the match scores for the gapless filter, of shape (nodes, ALPHABET_SIZE), scaled by ``UNITS_PER_BIT``."""
    return np.rint(profile.match_bits * UNITS_PER_BIT).astype(np.int8)


@jit_entry_point
def _compute_occupancy(transitions: NDArray) -> NDArray:
    """Return, for each node, the probability that a path through the entire model uses its match state."""
    occupancy = np.empty(len(transitions) - 1)
    previous = 1.0
    for node in range(len(occupancy)):
        previous = occupancy[node] = previous * (1 - transitions[node, MD]) + (1 - previous) * transitions[node, DM]
    return occupancy


@jit_borrowing_entry_point
def _fill_stripes(
    odds: NDArray, transitions: NDArray, occupancy: NDArray, stripes: Stripes, composition_odds: NDArray
) -> None:
    """Fill the zeroed ``stripes`` and ``composition_odds`` from arrays that have one row per node."""
    node_count = len(odds)
    nodes_per_lane = len(stripes.local_entry) // LANES
    entry_normalizer = expected_length = 0.0
    for node in range(node_count):
        expected_insertions = occupancy[node] * transitions[node, MI] / transitions[node, IM]
        entry_normalizer += occupancy[node] * (node_count - node)
        expected_length += occupancy[node] + expected_insertions
        for code in range(UNKNOWN):
            composition_odds[code] += occupancy[node] * odds[node, code] + expected_insertions
    for code in range(ALPHABET_SIZE):
        composition_odds[code] = composition_odds[code] / expected_length if code < UNKNOWN else 1

    delete_exit = 0.0  # The total weight of the exits that are reachable from the next node's delete state.
    for node in range(node_count - 1, -1, -1):
        offset = node % nodes_per_lane * LANES + node // nodes_per_lane
        outgoing = transitions[node]
        for code in range(ALPHABET_SIZE):
            stripes.match_odds[code, offset] = odds[node, code] * outgoing[MM]
        stripes.inverse_scale[offset] = 1 / outgoing[MM]
        stripes.local_entry[offset] = occupancy[node] / entry_normalizer
        stripes.local_exit[offset] = (1 + outgoing[MD] * delete_exit) / outgoing[MM]
        delete_exit = 1 + outgoing[DD] * delete_exit
        if node + 1 < node_count:
            stripes.open_insertion[offset] = outgoing[MI] * outgoing[IM] / outgoing[MM]
            stripes.extend_insertion[offset] = outgoing[II]
            stripes.open_deletion[offset] = outgoing[MD] / outgoing[MM] * transitions[node + 1, DM]
            stripes.extend_deletion[offset] = outgoing[DD] / outgoing[DM] * transitions[node + 1, DM]

    cross_lane = stripes.cross_lane_deletion
    for lane in range(LANES):
        product = 1.0
        for offset in range(lane, len(stripes.local_entry), LANES):
            stripes.lane_deletion[offset] = product
            product *= stripes.extend_deletion[offset]
            product *= product > _MIN_DELETION_PROBABILITY
        if lane + 1 < LANES:
            cross_lane[lane + 1] = product
    for step in range(3):  # Each step doubles the number of deleted lanes.
        for offset in range(step * LANES + (1 << step), (step + 1) * LANES):
            product = cross_lane[offset] * cross_lane[offset - (1 << step)]
            cross_lane[offset + LANES] = product * (product > _MIN_DELETION_PROBABILITY)
