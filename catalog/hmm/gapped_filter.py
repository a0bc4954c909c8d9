"""The filter between the gapless scan and Forward: Smith-Waterman with affine gaps, in saturating 8-bit integers.

It has the role of HMMER's Viterbi filter. Each SIMD lane holds a different target, and gap penalties are the same at
every node, so it is several times as fast as Forward.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.priors import ALPHABET_SIZE
from catalog.kernels.compilation import jit_borrowing_entry_point, jit_inline
from catalog.kernels.scan import BIASED_ZERO
from catalog.kernels.simd import (
    BYTE_LANES,
    Vector,
    add_saturating,
    allocate_aligned,
    full,
    load,
    look_up,
    maximum,
    store,
)

# In the units of ``quantize_match_scores``. They are below a profile's usual penalties, because Forward sums over all
# the positions that a gap could have.
_GAP_OPEN_PENALTY = 15
_GAP_EXTENSION_PENALTY = 2
_PADDING_CODE = ALPHABET_SIZE  # Follows the end of a target, and has the lowest score.


def compute_gapped_scores(
    match_scores: NDArray[np.int8], residues: NDArray[np.uint8], starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Return the best local alignment score of one profile against each target, saturated at 255.

    Args:
        match_scores: The profile's scores, of shape (nodes, ALPHABET_SIZE).
        residues: The residue codes of all sequences. Target k is ``residues[starts[k]:ends[k]]``.
        starts: Each target's start offset.
        ends: Each target's exclusive end offset.
    """
    table = np.full((len(match_scores) + 1, BYTE_LANES), BIASED_ZERO, np.int8)  # Nodes are processed in pairs.
    table[:-1, :ALPHABET_SIZE] = match_scores
    order = np.argsort(starts - ends)  # Targets of similar length share a vector.
    row_size = int((ends - starts).max(initial=0)) * BYTE_LANES
    biased_scores = np.empty(len(starts) + BYTE_LANES, np.int8)
    _align_targets(table, residues, starts[order], ends[order], allocate_aligned(3 * row_size, np.int8), biased_scores)
    scores = np.empty(len(starts), np.uint8)
    scores[order] = biased_scores[: len(starts)].view(np.uint8) ^ 0x80  # Removes the bias.
    return scores


@jit_borrowing_entry_point
def _align_targets(
    table: NDArray, residues: NDArray, starts: NDArray, ends: NDArray, columns: NDArray, out: NDArray
) -> None:
    """Write the biased score of each target to ``out``. The targets must be in descending order of length.

    ``columns`` is a temporary buffer with three vectors for each target position: the residue codes, the best scores
    in the previous node's row, and the scores of the deletions that leave that row.
    """
    zero = full(BIASED_ZERO, np.int8)
    for first in range(0, len(starts), BYTE_LANES):
        end_offset = 3 * BYTE_LANES * (ends[first] - starts[first])
        for offset in range(0, end_offset, 3 * BYTE_LANES):
            store(columns, offset, full(_PADDING_CODE, np.int8))
            store(columns, offset + BYTE_LANES, zero)
            store(columns, offset + 2 * BYTE_LANES, zero)
        for target in range(first, min(first + BYTE_LANES, len(starts))):
            for position in range(ends[target] - starts[target]):
                code = residues[np.uint64(starts[target] + position)]
                columns[np.uint64(3 * BYTE_LANES * position + target - first)] = code
        best = zero
        for node in range(0, len(table) - 1, 2):
            upper_scores, lower_scores = load(table, node * BYTE_LANES), load(table, (node + 1) * BYTE_LANES)
            above_left = upper = upper_insertion = lower_insertion = zero
            for offset in range(0, end_offset, 3 * BYTE_LANES):
                codes = load(columns, offset)
                upper_match = add_saturating(above_left, look_up(upper_scores, codes))
                lower_match = add_saturating(upper, look_up(lower_scores, codes))
                above_left = load(columns, offset + BYTE_LANES)
                deletion = load(columns, offset + 2 * BYTE_LANES)
                upper, upper_insertion, deletion = _update_cell(upper_match, upper_insertion, deletion)
                lower, lower_insertion, deletion = _update_cell(lower_match, lower_insertion, deletion)
                store(columns, offset + BYTE_LANES, lower)
                store(columns, offset + 2 * BYTE_LANES, deletion)
                best = maximum(best, maximum(upper_match, lower_match))
        store(out, first, best)


@jit_inline
def _update_cell(match: Vector, insertion: Vector, deletion: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the best of a cell's three scores, and the scores of the insertion and the deletion that leave it."""
    opened = add_saturating(match, -_GAP_OPEN_PENALTY)
    return (
        maximum(match, maximum(insertion, deletion)),
        maximum(opened, add_saturating(insertion, -_GAP_EXTENSION_PENALTY)),
        maximum(opened, add_saturating(deletion, -_GAP_EXTENSION_PENALTY)),
    )
