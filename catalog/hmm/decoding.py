"""Posterior decoding: domain envelopes, the composition bias of each domain, and its alignment."""

import math

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.forward import Workspace
from catalog.hmm.priors import UNKNOWN
from catalog.hmm.profile import Stripes
from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import LANES, accumulate_maximum, full, load, maximum, shift_in, store, sum_lanes

# HMMER's thresholds on the posterior probability that a residue is in a domain. A region has a residue that reaches
# the peak probability, and extends on both sides until the probability falls below the boundary probability.
_REGION_PEAK_PROBABILITY = 0.25
_REGION_BOUNDARY_PROBABILITY = 0.10
_BIAS_PRIOR = 1 / 256  # The prior probability that a significant score is due to composition alone; HMMER's omega.


@jit_kernel
def fill_envelopes(special_states: NDArray, envelopes: NDArray) -> int:
    """Write to ``envelopes`` the target ranges that each contain one domain, found by HMMER's posterior heuristics.

    Args:
        special_states: One ``SPECIAL_STATES`` record per target residue, after ``run_backward``.
        envelopes: Shape (at least residues + 1, 2). Receives the start and exclusive end of each envelope.

    Returns:
        The number of envelopes.
    """
    count = start = 0
    is_in_region = False
    for position in range(len(special_states)):
        states = special_states[position]
        in_domain = 1 - states.before - states.after
        if not is_in_region:
            start = position if in_domain - states.domain_begin < _REGION_BOUNDARY_PROBABILITY else start
            is_in_region = in_domain >= _REGION_PEAK_PROBABILITY
        elif in_domain - states.domain_end < _REGION_BOUNDARY_PROBABILITY:
            count = _append_region_envelopes(special_states, start, position + 1, envelopes, count)
            start = position + 1
            is_in_region = False
    return count


@jit_inline
def _append_region_envelopes(special_states: NDArray, start: int, end: int, envelopes: NDArray, count: int) -> int:
    """Append a region's envelopes to ``envelopes[:count]``, and return the new count.

    The region is cut midway between the position where one more domain has probably ended and the position where one
    more has probably begun. HMMER clusters sampled alignments instead, which dominates its time on repeat proteins.
    """
    expected_begins = expected_ends = 0.0
    cut_count = 0
    last_end = -1
    for position in range(start, end):
        expected_begins += special_states[position].domain_begin
        if last_end >= 0 and expected_begins >= cut_count + 1.5:
            cut = (last_end + position + 1) // 2
            envelopes[count, 0], envelopes[count, 1] = start, cut
            start = cut
            count += 1
            cut_count += 1
            last_end = -1
        expected_ends += special_states[position].domain_end
        if last_end < 0 and expected_ends >= cut_count + 0.5:
            last_end = position
    envelopes[count, 0], envelopes[count, 1] = start, end
    return count + 1


@jit_kernel
def run_null2_model(stripes: Stripes, target: NDArray, workspace: Workspace, residue_bits: NDArray) -> float:
    """Return a domain's null2 score in bits, overwriting ``workspace.to_match`` and ``residue_bits``.

    HMMER's null2 model emits the mean residue composition of the states that the domain uses.

    Args:
        stripes: The profile.
        target: The residue codes of the domain.
        workspace: Holds the posterior matrices from ``run_backward``.
        residue_bits: Shape (ALPHABET_SIZE,). A buffer for the log-odds score of each residue code.
    """
    width = len(stripes.local_entry)
    match_usage = workspace.to_match
    total_usage = full(0, np.float32)
    for offset in range(0, width, LANES):
        store(match_usage, offset, total_usage)
    for position in range(len(target)):
        for offset in range(0, width, LANES):
            store(match_usage, offset, load(match_usage, offset) + load(workspace.matches, position * width + offset))
    for offset in range(0, width, LANES):
        total_usage += load(match_usage, offset)
    mean_odds = 0.0
    for code in range(UNKNOWN):
        weighted_odds = full(0, np.float32)
        for offset in range(0, width, LANES):
            weight = load(match_usage, offset) * load(stripes.inverse_scale, offset)
            weighted_odds += weight * load(stripes.match_odds, code * width + offset)
        odds = 1 + sum_lanes(weighted_odds - total_usage) / len(target)
        residue_bits[code] = math.log2(odds)
        mean_odds += odds / UNKNOWN
    residue_bits[UNKNOWN] = math.log2(mean_odds)
    bits = 0.0
    for code in target:
        bits += residue_bits[code]
    return bits


@jit_inline
def compute_bias_correction(null2_bits: float) -> float:
    """Return the bits to subtract from a score: ``log2(1 + _BIAS_PRIOR * 2**null2_bits)``, without overflow."""
    bits = null2_bits + math.log2(_BIAS_PRIOR)
    return max(bits, 0) + math.log2(1 + 2 ** -abs(bits))


@jit_kernel
def align_domain(width: int, workspace: Workspace, nodes: NDArray) -> None:
    """Write the optimal accuracy alignment to ``nodes``, overwriting part of the posteriors in ``workspace``.

    The alignment maximizes the expected number of correctly aligned residues, which is called the accuracy sum here
    (Holmes and Durbin, J Comput Biol 5:493, 1998).

    Args:
        width: The padded node count of the striped profile.
        workspace: Holds the posterior matrices from ``run_backward``. The accuracy sums overwrite ``insertions``, and
            those of the leading flank overwrite the ``before`` field of ``special_states``.
        nodes: Shape (domain length,). Receives the node of each residue, or -1 if it is unaligned.
    """
    sums = workspace.insertions
    row_sums = workspace.to_match
    last_offset = width - LANES
    flank_sum = np.float32(0)
    best_sum = -1.0
    last_position = 0
    for offset in range(0, width, LANES):
        store(row_sums, offset, full(0, np.float32))
    for position in range(len(nodes)):
        states = workspace.special_states[position]
        row_start = position * width
        diagonal = shift_in(load(row_sums, last_offset), full(flank_sum, np.float32))
        states.before = flank_sum = np.float32(flank_sum + states.before)
        prefix_maximum = full(flank_sum, np.float32)
        for offset in range(0, width, LANES):
            above = load(row_sums, offset)
            match_sum = diagonal + load(workspace.matches, row_start + offset)
            prefix_maximum = maximum(prefix_maximum, maximum(match_sum, above + load(sums, row_start + offset)))
            store(row_sums, offset, prefix_maximum)
            diagonal = above
        # Deletions cost nothing, so the maximum of each lane propagates to all later lanes.
        prefix_maximum = shift_in(accumulate_maximum(prefix_maximum), full(0, np.float32))
        for offset in range(0, width, LANES):
            store(row_sums, offset, maximum(prefix_maximum, load(row_sums, offset)))
            store(sums, row_start + offset, load(row_sums, offset))
        best_sum += states.after
        if row_sums[width - 1] > best_sum:
            best_sum = row_sums[width - 1]
            last_position = position
    _trace_back(width, workspace, last_position, nodes)


@jit_inline
def _trace_back(width: int, workspace: Workspace, position: int, nodes: NDArray) -> None:
    """Fill ``nodes`` from the accuracy sums, starting at the last node and the target residue at ``position``."""
    sums = workspace.insertions
    node = offset = width - 1  # ``offset`` is the index of ``node`` in the striped layout.
    nodes[:] = -1
    while position >= 0 and node >= 0:
        row_start = position * width
        previous_offset = offset - LANES if offset >= LANES else offset + width - LANES - 1
        cell_sum = sums[row_start + offset]
        if cell_sum <= workspace.special_states[position].before:
            break
        if node and cell_sum == sums[row_start + previous_offset]:
            node -= 1
            offset = previous_offset
            continue
        diagonal = np.float32(0)
        if position and node:
            diagonal = sums[row_start - width + previous_offset]
        elif position:
            diagonal = np.float32(workspace.special_states[position - 1].before)
        if cell_sum == diagonal + workspace.matches[row_start + offset]:
            nodes[position] = node
            node -= 1
            offset = previous_offset
        position -= 1
