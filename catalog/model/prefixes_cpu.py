"""The forward algorithm of ``posterior.LogPrefixSums`` and its reverse-mode gradient, in Numba.

Each cell has three states, which sum the weights of the alignments that end there: with a match, by skipping a residue
of sequence a, or by skipping one of sequence b. A skipped residue multiplies in its skip weight, and a match next to a
gap multiplies in the flank weights of both its residues. Within a gap, residues of a are skipped before those of b, so
that each alignment is counted once.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from catalog.kernels.compilation import jit_entry_point

_MATCH, _SKIP_A, _SKIP_B = range(3)
_FLANK, _SKIP = range(2)  # The columns of gaps_a and gaps_b.


def run_forward(*tables: Tensor) -> None:
    """Fill the states and row scales in place. ``tables`` are ``_forward_kernel``'s arguments, batched on axis 0."""
    for arguments in zip(*(table.numpy() for table in tables), strict=True):
        _forward_kernel(*arguments)


def run_backward(*tables: Tensor) -> None:
    """Fill the three gradients in place. ``tables`` are ``_backward_kernel``'s arguments, batched on axis 0."""
    for arguments in zip(*(table.numpy() for table in tables), strict=True):
        _backward_kernel(*arguments)


@jit_entry_point
def _forward_kernel(weights: NDArray, gaps_a: NDArray, gaps_b: NDArray, states: NDArray, row_scales: NDArray) -> None:
    """Fill ``states`` and ``row_scales`` for one pair.

    Args:
        weights: The exponentiated match scores, of shape (n, m).
        gaps_a: The exponentiated flank and skip scores of sequence a, of shape (n, 2).
        gaps_b: The same for sequence b, of shape (m, 2).
        states: Zeros, as float64 of shape (3, n + 1, m + 1). Residues (i, j) get the cell (i + 1, j + 1).
        row_scales: Ones, as float64 of shape (n + 1,). Row i + 1 is computed from row i times ``row_scales[i]``,
            which prevents overflow.
    """
    match, skip_a, skip_b = states[_MATCH], states[_SKIP_A], states[_SKIP_B]
    start_weight = 1.0  # The weight of the empty alignment, in the current row's scale.
    for i in range(len(weights)):
        start_weight = max(start_weight * row_scales[i], 1e-200)
        row_maximum = 1.0
        flank_above = gaps_a[max(i - 1, 0), _FLANK]
        gap_entry = 0.0  # The weight that enters a gap along the row from the cell on the left.
        for j in range(weights.shape[1]):
            flank = gaps_a[i, _FLANK] * gaps_b[j, _FLANK]
            from_diagonal = match[i, j] + flank * (skip_a[i, j] + skip_b[i, j])
            match[i + 1, j + 1] = weights[i, j] * (start_weight + row_scales[i] * from_diagonal)
            from_above = flank_above * gaps_b[j, _FLANK] * match[i, j + 1] + skip_a[i, j + 1]
            skip_a[i + 1, j + 1] = gaps_a[i, _SKIP] * row_scales[i] * from_above
            skip_b[i + 1, j + 1] = gaps_b[j, _SKIP] * (gap_entry + skip_b[i + 1, j])
            gap_entry = flank * match[i + 1, j + 1] + skip_a[i + 1, j + 1]
            row_maximum = max(row_maximum, match[i + 1, j + 1] + gap_entry)
        row_scales[i + 1] = 1 / row_maximum


@jit_entry_point
def _backward_kernel(
    weights: NDArray,
    gaps_a: NDArray,
    gaps_b: NDArray,
    states: NDArray,
    row_scales: NDArray,
    grad_output: NDArray,
    grad_score: NDArray,
    grad_gaps_a: NDArray,
    grad_gaps_b: NDArray,
) -> None:
    """Fill the three gradients for one pair. The first five arguments are as ``_forward_kernel`` left them.

    ``grad_output``, of shape (n, m), is the gradient of the log of the match states. The last three arguments start
    as zeros, and receive the gradients of the scores, which are the logs of ``weights``, ``gaps_a`` and ``gaps_b``.
    """
    match, skip_a, skip_b = states[_MATCH], states[_SKIP_A], states[_SKIP_B]
    # The gradients of the states in the current row and in the row above it.
    grad_row = np.zeros((3, match.shape[1]))
    grad_row_above = np.zeros((3, match.shape[1]))
    for i in range(len(weights) - 1, -1, -1):
        i_above = max(i - 1, 0)
        grad_gap_entry = 0.0
        for j in range(weights.shape[1] - 1, -1, -1):
            flank = gaps_a[i, _FLANK] * gaps_b[j, _FLANK]
            cell_match = match[i + 1, j + 1]
            grad_direct = grad_output[i, j] / cell_match if cell_match else 0.0
            grad_match = grad_row[_MATCH, j + 1] + grad_gap_entry * flank + grad_direct
            grad_skip_a = grad_row[_SKIP_A, j + 1] + grad_gap_entry
            grad_skip_b = grad_row[_SKIP_B, j + 1] + grad_gap_entry
            grad_from_diagonal = grad_match * weights[i, j] * row_scales[i]
            grad_from_above = grad_skip_a * gaps_a[i, _SKIP] * row_scales[i]
            grad_match_above = grad_from_above * gaps_a[i_above, _FLANK] * gaps_b[j, _FLANK]
            grad_flank = flank * (grad_gap_entry * cell_match + grad_from_diagonal * (skip_a[i, j] + skip_b[i, j]))
            grad_score[i, j] = grad_match * cell_match
            grad_gaps_a[i, _FLANK] += grad_flank
            grad_gaps_a[i_above, _FLANK] += grad_match_above * match[i, j + 1]
            grad_gaps_b[j, _FLANK] += grad_flank + grad_match_above * match[i, j + 1]
            grad_gaps_a[i, _SKIP] += grad_skip_a * skip_a[i + 1, j + 1]
            grad_gaps_b[j, _SKIP] += grad_skip_b * skip_b[i + 1, j + 1]
            grad_row_above[_MATCH, j + 1] += grad_match_above
            grad_row_above[_SKIP_A, j + 1] += grad_from_above
            grad_row_above[_MATCH, j] = grad_from_diagonal
            grad_row_above[_SKIP_A, j] = grad_from_diagonal * flank
            grad_row_above[_SKIP_B, j] = grad_from_diagonal * flank
            grad_gap_entry = grad_skip_b * gaps_b[j, _SKIP]
        grad_row, grad_row_above = grad_row_above, grad_row
        grad_row_above[:, -1] = 0
