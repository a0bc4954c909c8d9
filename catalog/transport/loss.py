"""OTalign's loss: GenKL(Q, P) + 0.1 sum P on positive pairs, and 1.0 sum P on negative pairs.

P is the transport plan, Q the 0/1 reference alignment, and GenKL the generalised Kullback-Leibler divergence.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Loss(NamedTuple):
    """The weighted loss terms, each of shape (batch,).

    Attributes:
        alignment: GenKL(Q, P) for a positive pair; 0 for a negative.
        sparsity: The weighted plan mass of a positive pair; 0 for a negative.
        emptiness: The weighted plan mass of a negative pair; 0 for a positive.
    """

    alignment: Tensor
    sparsity: Tensor
    emptiness: Tensor

    @property
    def total(self) -> Tensor:
        """The sum of the terms, of shape (batch,)."""
        return self.alignment + self.sparsity + self.emptiness


def uot_loss(plan: Tensor, target: Tensor, label: Tensor, *, sparsity: float = 0.1, emptiness: float = 1.0) -> Loss:
    """Compute OTalign's loss for a batch of transport plans.

    The loss is ``GenKL(Q, P) + sparsity * sum P`` for a positive pair, and ``emptiness * sum P`` for a negative.

    Args:
        plan: P, of shape (batch, n, m), padded with zeros.
        target: Q, the 0/1 reference alignment, of the same shape. It may stay on the CPU, as may ``label``.
        label: 1 for a positive pair and 0 for a negative, of shape (batch,).
        sparsity: The weight of a positive pair's plan mass.
        emptiness: The weight of a negative pair's plan mass.

    Returns:
        Each term for each pair. ``loss.total.mean()`` is the usual objective.
    """
    return compute_sparse_loss(plan, target.nonzero(), label, sparsity, emptiness)


def compute_sparse_loss(plan: Tensor, target_cells: Tensor, label: Tensor, sparsity: float, emptiness: float) -> Loss:
    """Compute ``uot_loss`` from the target's nonzero cells: (pair, row, column) indices, of shape (cells, 3)."""
    non_blocking = not plan.is_cpu
    is_positive = label.to(plan.device, plan.dtype, non_blocking=non_blocking)
    mass = plan.sum((1, 2))
    # Q log Q is 0 for a 0/1 target, so only the aligned cells need a logarithm.
    pair_indices, rows, columns = target_cells.to(plan.device, non_blocking=non_blocking).unbind(1)
    cross_entropy = -plan[pair_indices, rows, columns].clamp_min(torch.finfo(plan.dtype).tiny).log() - 1
    divergence = mass.index_add(0, pair_indices, cross_entropy)
    return Loss(is_positive * divergence, is_positive * sparsity * mass, (1 - is_positive) * emptiness * mass)
