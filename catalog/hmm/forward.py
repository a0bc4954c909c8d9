"""The Forward and Backward algorithms on a striped profile (Eddy, 2011), in odds against the background.

A target is modelled as alternating flanks and domains. HMMER's N and J states are merged into one state, ``before``
(a flank that precedes a domain), and its C state is ``after`` (the flank that follows the last domain).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.profile import Stripes
from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import LANES, Vector, allocate_aligned, full, load, shift_lanes, store, sum_lanes

MULTIHIT = 0.5
"""The loop probability (that another domain follows a domain) for a target with any number of domains."""
UNIHIT = 1e-12
"""The loop probability for a single domain. It is not 0, so that no cell underflows relative to the others."""
MAX_DOMAIN_LENGTH = 10_000
"""The maximum number of target residues (rows) in the stored matrices; twice the length of the longest query."""

_RESCALE_THRESHOLD = 1e8  # A row is rescaled when the odds of its ``after`` state exceed this, to avoid overflow.

SPECIAL_STATES = np.dtype([(name, np.float64) for name in ("before", "after", "domain_end", "domain_begin", "scale")])
"""The values of the special states at one target residue, and the factor by which its row was rescaled.

After ``run_backward``, the first four fields are the posterior probabilities that the residue is before a domain, is
after the last domain, ends a domain, and begins a domain.
"""


class Workspace(NamedTuple):
    """Reusable dynamic programming buffers for one profile and one target, with nodes in striped order."""

    to_match: NDArray[np.float32]
    """For each node of the current row, the odds that pass to the next node's match state."""
    to_insert: NDArray[np.float32]
    """For each node of the current row, the odds that pass to its own insert state."""
    matches: NDArray[np.float32]
    """The flattened (residues, width) matrix of match states. ``run_backward`` leaves posterior probabilities."""
    insertions: NDArray[np.float32]
    """Like ``matches``, but for insert states."""
    special_states: NDArray[np.void]
    """One ``SPECIAL_STATES`` record per target residue."""

    @classmethod
    def allocate(cls, width: int, length: int) -> Workspace:
        """Allocate buffers for up to ``width`` padded nodes and ``length`` target residues."""
        cell_count = width * min(length, MAX_DOMAIN_LENGTH)
        buffers = (allocate_aligned(size, np.float32) for size in (width, width, cell_count, cell_count))
        return cls._make([*buffers, np.zeros(length, SPECIAL_STATES)])


@jit_inline
def compute_flank_exit(length: int, loop_probability: float) -> float:
    """Return the probability of leaving a flank state for which the expected total flank length is ``length``."""
    flank_count = 1 + 1 / (1 - loop_probability)
    return flank_count / (length + flank_count)


@jit_kernel
def run_forward(
    stripes: Stripes, target: NDArray, length: int, loop_probability: float, workspace: Workspace, store_matrices: bool
) -> float:
    """Fill ``workspace`` by the Forward algorithm, and return the score in bits, without the null model's length term.

    Args:
        stripes: The profile.
        target: The residue codes of a sequence, or of a slice of one.
        length: The length of the full sequence.
        loop_probability: ``MULTIHIT`` or ``UNIHIT``.
        workspace: Receives the Forward values of the special states.
        store_matrices: Whether to fill ``workspace.matches`` and ``workspace.insertions`` too.
    """
    width = len(stripes.local_entry)
    flank_exit = compute_flank_exit(length, loop_probability)
    zero = carry = full(0, np.float32)
    for offset in range(0, width, LANES):
        store(workspace.to_match, offset, zero)
        store(workspace.to_insert, offset, zero)
    before = 1.0
    after = bits = 0.0
    for position in range(len(target)):
        odds_start = np.int64(target[position]) * width
        domain_begin = full(before * flank_exit, np.float32)
        domain_end = deletion = zero
        # Deletions that crossed a lane boundary in the previous row are added lazily, as ``carry``.
        last_offset = width - LANES
        diagonal = shift_lanes(
            load(workspace.to_match, last_offset) + carry * load(stripes.lane_deletion, last_offset), 1
        )
        for offset in range(0, width, LANES):
            match = load(stripes.match_odds, odds_start + offset) * (
                diagonal + domain_begin * load(stripes.local_entry, offset)
            )
            diagonal = load(workspace.to_match, offset) + carry * load(stripes.lane_deletion, offset)
            insertion = load(workspace.to_insert, offset)
            if store_matrices:
                store(workspace.matches, position * width + offset, match)
                store(workspace.insertions, position * width + offset, insertion)
            store(workspace.to_match, offset, match + insertion + deletion)
            extended = insertion * load(stripes.extend_insertion, offset)
            store(workspace.to_insert, offset, match * load(stripes.open_insertion, offset) + extended)
            deletion = deletion * load(stripes.extend_deletion, offset) + match * load(stripes.open_deletion, offset)
            domain_end += match * load(stripes.local_exit, offset)
        carry = _propagate_deletions_forward(deletion, stripes.cross_lane_deletion)
        states = workspace.special_states[position]
        states.domain_begin = before * flank_exit
        states.domain_end = sum_lanes(domain_end)
        states.scale = 1.0
        states.before = before * (1 - flank_exit)
        states.after = after * (1 - flank_exit)
        before = states.before + loop_probability * states.domain_end
        after = states.after + (1 - loop_probability) * states.domain_end
        if after > _RESCALE_THRESHOLD:
            states.scale = 1 / after
            bits += math.log2(after)
            before = before * states.scale
            after = 1.0
            carry = carry * states.scale
            for offset in range(0, width, LANES):
                store(workspace.to_match, offset, load(workspace.to_match, offset) * states.scale)
                store(workspace.to_insert, offset, load(workspace.to_insert, offset) * states.scale)
    return bits + math.log2(after * flank_exit)


@jit_kernel
def run_backward(
    stripes: Stripes, target: NDArray, length: int, loop_probability: float, workspace: Workspace, store_matrices: bool
) -> None:
    """Run the Backward algorithm, and turn the Forward values in ``workspace`` into posterior probabilities.

    It must follow ``run_forward`` with the same arguments, and it takes each of that function's steps in reverse.
    """
    width = len(stripes.local_entry)
    flank_exit = compute_flank_exit(length, loop_probability)
    zero = full(0, np.float32)
    for offset in range(0, width, LANES):
        store(workspace.to_match, offset, zero)
        store(workspace.to_insert, offset, zero)
    last_states = workspace.special_states[len(target) - 1]
    before = 0.0
    after = 1 / ((last_states.after + (1 - loop_probability) * last_states.domain_end) * last_states.scale)
    for position in range(len(target) - 1, -1, -1):
        states = workspace.special_states[position]
        odds_start = np.int64(target[position]) * width
        before = before * states.scale
        after = after * states.scale
        scale = full(states.scale, np.float32)
        domain_end = loop_probability * before + (1 - loop_probability) * after
        domain_begin = deletion = diagonal = zero
        for offset in range(0, width, LANES):
            deletion += load(workspace.to_match, offset) * load(stripes.lane_deletion, offset)
        deletion = _propagate_deletions_backward(deletion * scale, stripes.cross_lane_deletion)
        for offset in range(width - LANES, -1, -LANES):
            to_match = load(workspace.to_match, offset) * scale
            to_insert = load(workspace.to_insert, offset) * scale
            match = (
                to_match
                + to_insert * load(stripes.open_insertion, offset)
                + load(stripes.local_exit, offset) * domain_end
            )
            match += deletion * load(stripes.open_deletion, offset)
            deletion = to_match + deletion * load(stripes.extend_deletion, offset)
            insertion = to_match + to_insert * load(stripes.extend_insertion, offset)
            if store_matrices:
                cell = position * width + offset
                store(workspace.matches, cell, load(workspace.matches, cell) * match)
                store(workspace.insertions, cell, load(workspace.insertions, cell) * insertion)
            store(workspace.to_match, offset, diagonal)
            store(workspace.to_insert, offset, insertion)
            diagonal = match * load(stripes.match_odds, odds_start + offset)
            domain_begin += diagonal * load(stripes.local_entry, offset)
        store(workspace.to_match, width - LANES, shift_lanes(diagonal, -1))
        begin_total = sum_lanes(domain_begin)
        states.before = states.before * before
        states.after = states.after * after
        states.domain_end = states.domain_end * domain_end
        states.domain_begin = states.domain_begin * begin_total
        before = before * (1 - flank_exit) + flank_exit * begin_total
        after = after * (1 - flank_exit)


@jit_inline
def _propagate_deletions_forward(outgoing: Vector, cross_lane_deletion: NDArray) -> Vector:
    """Return the deletion odds that enter each lane, as a parallel prefix scan of those that leave each lane."""
    carry = shift_lanes(outgoing, 1)
    carry += load(cross_lane_deletion, 0) * shift_lanes(carry, 1)
    carry += load(cross_lane_deletion, LANES) * shift_lanes(carry, 2)
    carry += load(cross_lane_deletion, 2 * LANES) * shift_lanes(carry, 4)
    return carry + load(cross_lane_deletion, 3 * LANES) * shift_lanes(carry, 8)


@jit_inline
def _propagate_deletions_backward(carry: Vector, cross_lane_deletion: NDArray) -> Vector:
    """Apply the transpose of ``_propagate_deletions_forward``."""
    carry += shift_lanes(load(cross_lane_deletion, 0) * carry, -1)
    carry += shift_lanes(load(cross_lane_deletion, LANES) * carry, -2)
    carry += shift_lanes(load(cross_lane_deletion, 2 * LANES) * carry, -4)
    carry += shift_lanes(load(cross_lane_deletion, 3 * LANES) * carry, -8)
    return shift_lanes(carry, -1)
