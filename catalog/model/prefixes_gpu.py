"""The forward algorithm and its gradient in Triton. ``prefixes_cpu`` documents the recurrence and the arguments.

One program processes one pair, row by row, with one lane per column. A gap along the row is an associative scan over
the lanes. A lane reads its neighbours' values from global memory, after a barrier. All tensors must be contiguous.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_MIN_LANE_COUNT = 128  # A kernel is compiled once per lane count, which is a power of two of at least this.
_LANES_PER_WARP = 32
_MAX_WARP_COUNT = 16


def run_forward(*tables: Tensor) -> None:
    """Fill the states and row scales of every pair, as ``prefixes_cpu.run_forward`` does."""
    _launch_kernel(_forward_kernel, *tables)


def run_backward(*tables: Tensor) -> None:
    """Fill the score gradients of every pair, as ``prefixes_cpu.run_backward`` does."""
    weights, _, _, states, *_ = tables
    pair_count, _, m = weights.shape
    _launch_kernel(_backward_kernel, *tables, states.new_zeros(pair_count, 2, 2, m + 2))


def _launch_kernel(kernel: Any, *tables: Tensor) -> None:
    pair_count, n, m = tables[0].shape
    lane_count = max(_MIN_LANE_COUNT, triton.next_power_of_2(m))
    warp_count = min(lane_count // _LANES_PER_WARP, _MAX_WARP_COUNT)
    with torch.cuda.device_of(tables[0]):
        kernel[(pair_count,)](*tables, n, m, lane_count, num_warps=warp_count, num_stages=1, enable_fp_fusion=True)


@triton.jit
def _load_float64(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Load as float64, with 0 where ``mask`` is false."""
    return tl.load(pointers, mask, 0.0).to(tl.float64)


@triton.jit
def _compose_affine(factor: tl.tensor, term: tl.tensor, next_factor: tl.tensor, next_term: tl.tensor) -> Any:
    """Compose two maps of the form ``x = factor * x + term`` into one."""
    return factor * next_factor, term * next_factor + next_term


@triton.jit(do_not_specialize=["n", "m"])
def _forward_kernel(
    weights: tl.tensor,
    gaps_a: tl.tensor,
    gaps_b: tl.tensor,
    states: tl.tensor,
    row_scales: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    lane_count: tl.constexpr,
) -> None:
    """Fill ``states`` and ``row_scales`` for one pair.

    A pointer into ``states`` addresses a cell's match state. Its two skip states follow, ``state_stride`` apart.
    """
    pair_index = tl.program_id(0).to(tl.int64)
    j = tl.arange(0, lane_count)
    state_stride = (n + 1) * (m + 1).to(tl.int64)
    in_bounds = j < m
    has_next = j + 1 < m
    gaps_b += (pair_index * m + j) * 2
    flank_b = _load_float64(gaps_b, in_bounds)
    next_skip_weight = _load_float64(gaps_b + 3, has_next)  # The skip weight of column j + 1.
    match = tl.zeros([lane_count], tl.float64)
    skip_a = tl.zeros([lane_count], tl.float64)
    start_weight = tl.full([], 1, tl.float64)
    row_scale = tl.full([], 1, tl.float64)
    flank_above = tl.full([], 0, tl.float64)
    for i in range(n):
        row_index = pair_index * n + i
        diagonal_pointer = states + (pair_index * 3 * (n + 1) + i) * (m + 1) + j
        flank_a = tl.load(gaps_a + row_index * 2).to(tl.float64)
        skip_weight_a = tl.load(gaps_a + row_index * 2 + 1).to(tl.float64)
        start_weight = tl.maximum(start_weight * row_scale, tl.full([], 1e-200, tl.float64))
        flank = flank_a * flank_b
        diagonal_match = _load_float64(diagonal_pointer, in_bounds)
        diagonal_skip_a = _load_float64(diagonal_pointer + state_stride, in_bounds)
        diagonal_skip_b = _load_float64(diagonal_pointer + 2 * state_stride, in_bounds)
        from_diagonal = diagonal_match + flank * (diagonal_skip_a + diagonal_skip_b)
        skip_a = skip_weight_a * row_scale * (flank_above * flank_b * match + skip_a)
        match = _load_float64(weights + row_index * m + j, in_bounds) * (start_weight + row_scale * from_diagonal)
        gap_entry = flank * match + skip_a
        _, next_skip_b = tl.associative_scan((next_skip_weight, next_skip_weight * gap_entry), 0, _compose_affine)
        row_scale = 1 / tl.maximum(tl.max(match + gap_entry), 1)
        flank_above = flank_a
        cell_pointer = diagonal_pointer + m + 2
        tl.store(cell_pointer, match, in_bounds)
        tl.store(cell_pointer + state_stride, skip_a, in_bounds)
        tl.store(cell_pointer + 2 * state_stride + 1, next_skip_b, has_next)
        tl.store(row_scales + row_index + pair_index + 1, row_scale)  # row_scales[pair_index, i + 1]
        tl.debug_barrier()


@triton.jit(do_not_specialize=["n", "m"])
def _backward_kernel(
    weights: tl.tensor,
    gaps_a: tl.tensor,
    gaps_b: tl.tensor,
    states: tl.tensor,
    row_scales: tl.tensor,
    grad_output: tl.tensor,
    grad_score: tl.tensor,
    grad_gaps_a: tl.tensor,
    grad_gaps_b: tl.tensor,
    diagonal_buffer: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    lane_count: tl.constexpr,
) -> None:
    """Fill the three gradients for one pair. The lanes and the scan run from the last column to the first.

    ``diagonal_buffer`` is a double buffer of shape (pairs, 2, 2, m + 2), with one half for even rows and one for odd
    rows. Each row writes the gradients of its diagonal predecessors there: of the match state, then of the skip states.
    """
    pair_index = tl.program_id(0).to(tl.int64)
    j = m - 1 - tl.arange(0, lane_count)
    state_stride = (n + 1) * (m + 1).to(tl.int64)
    in_bounds = j >= 0
    gaps_b_offset = (pair_index * m + j) * 2
    buffer_stride = m + 2
    flank_b = _load_float64(gaps_b + gaps_b_offset, in_bounds)
    next_skip_weight = _load_float64(gaps_b + gaps_b_offset + 3, in_bounds & (j + 1 < m))
    grad_gap_open_partial = tl.zeros([lane_count], tl.float64)  # It lacks the factor flank_a of the row above.
    grad_from_above = tl.zeros([lane_count], tl.float64)
    grad_flank_b = tl.zeros([lane_count], tl.float64)
    grad_skip_score_b = tl.zeros([lane_count], tl.float64)
    for iteration in range(n):
        i = n - 1 - iteration
        row_index = pair_index * n + i
        diagonal_pointer = states + (pair_index * 3 * (n + 1) + i) * (m + 1) + j
        read_pointer = diagonal_buffer + (pair_index * 2 + 1 - i % 2) * 2 * buffer_stride + j
        write_pointer = diagonal_buffer + (pair_index * 2 + i % 2) * 2 * buffer_stride + j
        flank_a = tl.load(gaps_a + row_index * 2).to(tl.float64)
        skip_weight_a = tl.load(gaps_a + row_index * 2 + 1).to(tl.float64)
        cell_pointer = diagonal_pointer + m + 2
        flank = flank_a * flank_b
        row_scale = tl.load(row_scales + row_index + pair_index)
        cell_match = _load_float64(cell_pointer, in_bounds)
        grad_gap_open = grad_gap_open_partial * flank_a  # From the gap that opens below this cell's match.
        scan_terms = next_skip_weight * _load_float64(read_pointer + buffer_stride + 2, in_bounds)
        _, grad_gap_entry = tl.associative_scan((next_skip_weight, scan_terms), 0, _compose_affine)
        grad_log_match = _load_float64(grad_output + row_index * m + j, cell_match != 0)
        grad_direct = grad_log_match / tl.where(cell_match != 0, cell_match, 1)
        grad_match = _load_float64(read_pointer + 1, in_bounds) + grad_gap_open + grad_gap_entry * flank + grad_direct
        grad_skip_b = _load_float64(read_pointer + buffer_stride + 1, in_bounds) + grad_gap_entry
        grad_skip_a = grad_skip_b + grad_from_above
        grad_from_diagonal = grad_match * _load_float64(weights + row_index * m + j, in_bounds) * row_scale
        diagonal_skip_a = _load_float64(diagonal_pointer + state_stride, in_bounds)
        diagonal_skips = diagonal_skip_a + _load_float64(diagonal_pointer + 2 * state_stride, in_bounds)
        grad_flank = (
            flank * (grad_gap_entry * cell_match + grad_from_diagonal * diagonal_skips) + grad_gap_open * cell_match
        )
        grad_from_above = grad_skip_a * skip_weight_a * row_scale
        grad_gap_open_partial = grad_from_above * flank_b
        grad_flank_b += grad_flank
        grad_skip_score_b += grad_skip_b * _load_float64(cell_pointer + 2 * state_stride, in_bounds)
        tl.store(grad_score + row_index * m + j, grad_match * cell_match, in_bounds)
        tl.store(grad_gaps_a + row_index * 2, tl.sum(grad_flank))
        tl.store(
            grad_gaps_a + row_index * 2 + 1, tl.sum(grad_skip_a * _load_float64(cell_pointer + state_stride, in_bounds))
        )
        tl.store(write_pointer, grad_from_diagonal, in_bounds)
        tl.store(write_pointer + buffer_stride, grad_from_diagonal * flank, in_bounds)
        tl.debug_barrier()
    tl.store(grad_gaps_b + gaps_b_offset, grad_flank_b, in_bounds)
    tl.store(grad_gaps_b + gaps_b_offset + 1, grad_skip_score_b, in_bounds)
