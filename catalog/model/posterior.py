"""Posterior match probabilities over all gapped local alignments, by a differentiable forward-backward algorithm.

Optimal transport alone ignores the order of residues, so its matches may cross. The cost of a cell is therefore
derived from the fraction of the total weight of all order-preserving local alignments that passes through it.
"""

import math
import warnings
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from catalog.model import prefixes_cpu

# The batch that a backend is checked on: (pairs, n, m). A row spans several warps, and does not fill the last one.
_CHECK_SHAPE = (2, 19, 101)
_CHECK_TOLERANCE = 1e-4  # The maximum relative error. Rounding to float32 gives about 1e-7.


def compute_log_posteriors(
    score: Tensor, gaps_a: Tensor, gaps_b: Tensor, padding: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Compute the log-probability that each cell is a match. Unaligned residues at either end cost nothing.

    Args:
        score: The score of each match, of shape (pairs, n, m).
        gaps_a: Of shape (pairs, n, 2): the score that a residue of sequence a adds when it is matched next to a gap
            (its flank score), and when a gap skips it (its skip score).
        gaps_b: The same for sequence b, of shape (pairs, m, 2).
        padding: Of shape (pairs, n, m); true for cells that no alignment may match. None if there are none.

    Returns:
        The log-probabilities, of shape (pairs, n, m), and the log of the total weight of all alignments (the
        partition function), of shape (pairs,).
    """
    masked_score = score if padding is None else score.masked_fill(padding, -math.inf)
    # Suffix sums are the prefix sums of the reversed sequences, so both directions run as one batch.
    inputs = [
        torch.cat([tensor, tensor.flip(axes)])
        for tensor, axes in ((masked_score, (1, 2)), (gaps_a, (1,)), (gaps_b, (1,)))
    ]
    if (backend := _select_backend(score.device)) is prefixes_cpu:
        inputs = [tensor.cpu() for tensor in inputs]
    log_prefixes, log_suffixes = LogPrefixSums.apply(backend, *inputs).to(score.device, non_blocking=True).chunk(2)
    log_partition = log_prefixes.logsumexp((1, 2))
    # A cell's prefix and suffix both include its score.
    return log_prefixes + log_suffixes.flip(1, 2) - score - log_partition[:, None, None], log_partition


class LogPrefixSums(torch.autograd.Function):
    """The forward algorithm: for each cell, the log of the summed weight of the alignments that end with that match."""

    @staticmethod
    def forward(context: Any, backend: ModuleType, score: Tensor, gaps_a: Tensor, gaps_b: Tensor) -> Tensor:
        """Return the sums, of shape (pairs, n, m). ``backend`` is ``prefixes_cpu`` or ``prefixes_gpu``."""
        tables = _allocate_tables(score, gaps_a, gaps_b)
        backend.run_forward(*tables)
        context.backend = backend
        context.save_for_backward(*tables)
        *_, states, row_scales = tables
        # Take the match state, and undo the cumulative row scaling.
        return states[:, 0, 1:, 1:].log().sub_(row_scales[:, :-1, None].log().cumsum(1)).to(score.dtype)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of ``score``, ``gaps_a`` and ``gaps_b``, after None for ``backend``."""
        tables = context.saved_tensors
        gradients = [torch.zeros_like(weights) for weights in tables[:3]]
        context.backend.run_backward(*tables, grad_output.contiguous(), *gradients)
        return None, *gradients


def _allocate_tables(score: Tensor, gaps_a: Tensor, gaps_b: Tensor) -> list[Tensor]:
    """Return the arguments of a backend's ``run_forward``: the exponentiated scores, then its two output buffers."""
    pair_count, n, m = score.shape
    weights = [tensor.detach().exp().contiguous() for tensor in (score, gaps_a, gaps_b)]
    states = score.new_zeros(pair_count, 3, n + 1, m + 1, dtype=torch.float64)
    row_scales = states.new_ones(pair_count, n + 1)
    return [*weights, states, row_scales]


@cache
def _select_backend(device: torch.device) -> ModuleType:
    """Return ``prefixes_gpu`` if its results on ``device`` equal those of ``prefixes_cpu``, and otherwise the latter.

    Triton comes with torch for Linux only, and needs a C compiler and a supported GPU.
    """
    if device.type != "cuda":
        return prefixes_cpu
    try:
        from catalog.model import prefixes_gpu

        verify_backend(prefixes_gpu, device)
    except Exception as error:
        warnings.warn(
            f"Triton is not usable here, so the forward-backward pass runs on the CPU, which is slower: {error}",
            stacklevel=1,
        )
        return prefixes_cpu
    return prefixes_gpu


def verify_backend(backend: ModuleType, device: torch.device) -> None:
    """Raise ``ArithmeticError`` unless ``backend`` gives the sums and gradients of ``prefixes_cpu`` on one batch."""
    actual_results = _run_check_batch(backend, device)
    expected_results = _run_check_batch(prefixes_cpu, torch.device("cpu"))
    for name, expected in expected_results.items():
        relative_error = float((actual_results[name].cpu() - expected).norm() / expected.norm())
        if not relative_error <= _CHECK_TOLERANCE:
            raise ArithmeticError(f"its {name} differ from the CPU's, with a relative error of {relative_error:.2g}.")


@torch.inference_mode(False)
@torch.enable_grad()
def _run_check_batch(backend: ModuleType, device: torch.device) -> dict[str, Tensor]:
    """Return the results of ``backend`` for a fixed random batch, by name."""
    pair_count, n, m = _CHECK_SHAPE
    generator = torch.Generator().manual_seed(0)
    score, grad_output = torch.randn(2, pair_count, n, m, generator=generator)
    gaps_a, gaps_b = (-torch.rand(pair_count, length, 2, generator=generator) for length in (n, m))
    inputs = [tensor.to(device).requires_grad_() for tensor in (score, gaps_a, gaps_b)]
    sums = LogPrefixSums.apply(backend, *inputs)
    gradients = torch.autograd.grad(sums, inputs, grad_output.to(device))
    names = ("sums", "gradients of score", "gradients of gaps_a", "gradients of gaps_b")
    return dict(zip(names, (sums.detach(), *gradients), strict=True))
