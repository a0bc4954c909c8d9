"""Entropic unbalanced optimal transport, batched and masked, with an implicit gradient.

The plan is ``P = exp(u + v - C / epsilon)``. Sinkhorn scaling iterations find the row potentials u and the column
potentials v, with the translation step of Sejourne, Vialard and Peyre (2022). The gradient comes from the optimality
conditions, by conjugate gradients, so no iteration is stored.

Throughout, a kernel is the matrix ``exp(-C / epsilon)``, possibly with potentials multiplied in, and ``damping`` is
``rho / (rho + epsilon)``.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from catalog.errors import CatalogError
from catalog.transport.layout import BatchLayout, MatrixVectorProduct, Vectors

_DEFAULT_TOLERANCE = {torch.float32: 5e-4, torch.float64: 1e-10}
_MAX_ITERATIONS = 100_000
# The lower bound on the log of a kernel entry. Smaller entries would give denormal products, which are slow.
_LOG_FLOOR = {torch.float32: -60.0, torch.float64: -600.0}
_MAX_SAFE_EXPONENT = 25.0  # If every |C / epsilon| is below this, exp(-C / epsilon) needs no stabilization.
# The kernel is recomputed once a potential differs by more than this from the value that is multiplied into the kernel.
_MAX_DRIFT = 15.0
_SUPPORTED_DEVICE_TYPES = ("cpu", "cuda")  # The potentials need float64, which others, such as Apple's, may lack.


def uot_plan(
    cost: Tensor,
    epsilon: float | Tensor = 0.1,
    rho: float | Tensor = 1.0,
    *,
    mask_a: Tensor | None = None,
    mask_b: Tensor | None = None,
    tolerance: float | None = None,
) -> Tensor:
    """Compute the plan P that minimises ``<C,P> + epsilon sum P (log P - 1) + rho KL(P1 | 1) + rho KL(P'1 | 1)``.

    The plan is differentiable once in ``cost``, ``epsilon`` and ``rho``. Half precision is solved in float32.
    A cost on an accelerator other than CUDA is solved on the CPU, and its plan is moved back.

    Args:
        cost: C, of shape (batch, n, m) or (n, m).
        epsilon: The weight of the entropy term: a positive number, or a tensor with one entry.
        rho: The weight of the marginal terms, which penalize a mass other than 1 per residue. A positive number,
            or a tensor with one entry.
        mask_a: Of shape (batch, n); true for residues and false for padding. The plan is 0 on padding, whatever the
            cost there.
        mask_b: The same for the columns, of shape (batch, m).
        tolerance: A bound on an entry's relative error; by default 5e-4, or 1e-10 in float64.

    Returns:
        P, with the shape and device of ``cost``.
    """
    if not isinstance(cost, Tensor) or cost.ndim not in (2, 3):
        actual = f"shape {tuple(cost.shape)}" if isinstance(cost, Tensor) else type(cost).__name__
        raise CatalogError(f"cost must be a torch tensor of shape (batch, n, m) or (n, m); got {actual}.")
    epsilon = _to_positive_scalar("epsilon", epsilon)
    rho = _to_positive_scalar("rho", rho)
    batched_cost = (cost if cost.ndim == 3 else cost[None]).to(torch.promote_types(cost.dtype, torch.float32))
    masks = []
    for name, mask, axis in (("mask_a", mask_a, -2), ("mask_b", mask_b, -1)):
        expected_shape = (*cost.shape[:-2], cost.shape[axis])
        if mask is not None and mask.shape != expected_shape:
            raise CatalogError(f"{name} must have shape {expected_shape}, not {tuple(mask.shape)}.")
        mask = cost.new_ones(expected_shape, dtype=torch.bool) if mask is None else mask.bool()
        masks.append(mask.reshape(len(batched_cost), expected_shape[-1]))
    if not cost.numel():
        return cost.clone()
    device = cost.device if cost.device.type in _SUPPORTED_DEVICE_TYPES else torch.device("cpu")
    tolerance = tolerance or _DEFAULT_TOLERANCE[batched_cost.dtype]
    with torch.autocast(device.type, enabled=False):
        layout = BatchLayout(*(mask.to(device, non_blocking=device.type != "cpu") for mask in masks))
        plan = _UnbalancedTransport.apply(batched_cost.to(device), epsilon, rho, layout, tolerance)
    return plan.to(cost.device).reshape(cost.shape)


def _to_positive_scalar(name: str, value: float | Tensor) -> Tensor:
    """Validate the parameter ``name``, and return it as a float64 CPU scalar that stays in the autograd graph."""
    scalar = (
        value.cpu().double() if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64, device="cpu")
    )
    if scalar.numel() != 1:
        raise CatalogError(f"{name} must be one number for the whole batch, not of shape {tuple(scalar.shape)}.")
    if not 0 < scalar.item() < math.inf:
        raise CatalogError(f"{name} must be finite and above 0, not {scalar.item()}.")
    return scalar.reshape(())


class _UnbalancedTransport(torch.autograd.Function):
    """The map from cost to plan, differentiated implicitly at the optimum."""

    @staticmethod
    def forward(
        context: Any, cost: Tensor, epsilon: Tensor, rho: Tensor, layout: BatchLayout, tolerance: float
    ) -> Tensor:
        rho_over_epsilon = rho.item() / epsilon.item()
        log_kernels, is_exp_safe = _compute_log_kernels(cost, layout, epsilon.item())
        kernels, row_scales, column_scales = _run_sinkhorn(
            log_kernels, is_exp_safe, layout, rho_over_epsilon, tolerance
        )
        plan = cost.new_zeros(cost.shape)
        scales = layout.slice_vectors(
            layout.as_tensor(row_scales, cost.dtype), layout.as_tensor(column_scales, cost.dtype)
        )
        for kernel, (row_scale, column_scale), block in zip(kernels, scales, layout.slice_matrices(plan), strict=True):
            block.copy_(kernel.mul_(row_scale).mul_(column_scale))  # Each kernel becomes its plan, in place.
        context.save_for_backward(cost if context.needs_input_grad[1] else None, *kernels)
        damping = rho_over_epsilon / (1 + rho_over_epsilon)
        context.settings = layout, epsilon.item(), rho.item(), damping, tolerance
        return plan

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad_plan: Tensor) -> tuple[Tensor | None, ...]:
        layout, epsilon, rho, damping, tolerance = context.settings
        cost, *plans = context.saved_tensors
        # Where the plan is 0, grad_plan may be infinite, as the gradient of log P is.
        grad_log_plans = [
            (plan * grad_block).nan_to_num_(0.0)
            for plan, grad_block in zip(plans, layout.slice_matrices(grad_plan), strict=True)
        ]
        alpha, beta = map(layout.as_tensor, _solve_adjoint_system(plans, grad_log_plans, layout, damping, tolerance))
        grad_cost = grad_plan.new_zeros(grad_plan.shape)
        adjoints = layout.slice_vectors(alpha.to(grad_plan.dtype), beta.to(grad_plan.dtype))
        for plan, grad_log_plan, (block_alpha, block_beta), block in zip(
            plans, grad_log_plans, adjoints, layout.slice_matrices(grad_cost), strict=True
        ):
            torch.mul(grad_log_plan.addcmul_(plan, block_alpha + block_beta, value=-1), -1 / epsilon, out=block)
        grad_epsilon = grad_rho = None
        if any(context.needs_input_grad[1:3]):
            # At the optimum u = -(rho / epsilon) log P1, and likewise for v. Differentiate that in rho.
            row_mask, column_mask = layout.mask_vectors
            row_mass = layout.as_tensor(MatrixVectorProduct(layout, plans)(column_mask))
            column_mass = layout.as_tensor(MatrixVectorProduct(layout, plans, transpose=True)(row_mask))
            row_term = (alpha * row_mass.xlogy(row_mass)).sum()
            column_term = (beta * column_mass.xlogy(column_mass)).sum()
            grad_rho = -(row_term + column_term).cpu() / rho
            if cost is not None:
                # The plan is invariant under scaling cost, epsilon and rho together. Masked costs may be NaN.
                grad_cost_scale = (grad_cost * cost).nan_to_num_(0.0).sum(dtype=torch.float64).cpu()
                grad_epsilon = -(grad_cost_scale + rho * grad_rho) / epsilon
        return grad_cost, grad_epsilon, grad_rho, None, None


def _compute_log_kernels(cost: Tensor, layout: BatchLayout, epsilon: float) -> tuple[list[Tensor], bool]:
    """Return -C / epsilon for each block, with -inf on padding, and whether it can be exponentiated directly.

    Raises:
        CatalogError: A cost outside the padding is not finite.
    """
    log_kernels = [block * (-1 / epsilon) for block in layout.slice_matrices(cost)]
    padding_masks = [
        None if row_mask.is_cpu and row_mask.all() and column_mask.all() else ~(row_mask & column_mask)
        for row_mask, column_mask in layout.slice_vectors(layout.row_mask, layout.column_mask)
    ]
    for log_kernel, padding in zip(log_kernels, padding_masks, strict=True):
        if padding is not None:
            log_kernel.masked_fill_(padding, 0)
    bounds = torch.stack([bound for log_kernel in log_kernels for bound in torch.aminmax(log_kernel)])
    max_magnitude = bounds.abs().max().item()
    if not math.isfinite(max_magnitude):
        raise CatalogError(
            "cost has entries that are not finite. Use a large number, or exclude those residues with mask_a or mask_b."
        )
    for log_kernel, padding in zip(log_kernels, padding_masks, strict=True):
        if padding is not None:
            log_kernel.masked_fill_(padding, -math.inf)
    return log_kernels, max_magnitude < _MAX_SAFE_EXPONENT


@np.errstate(all="ignore")
def _run_sinkhorn(
    log_kernels: list[Tensor], is_exp_safe: bool, layout: BatchLayout, rho_over_epsilon: float, tolerance: float
) -> tuple[list[Tensor], Vectors, Vectors]:
    """Run the scaling iterations until every plan has converged. Raise ``CatalogError`` after ``_MAX_ITERATIONS``.

    ``absorbed_u`` and ``absorbed_v`` are the potentials that are already multiplied into the kernels. Only the
    differences from them are exponentiated, which keeps all products in range.

    Returns:
        The kernels, and the row scales and column scales that turn them into the plans.
    """
    xp = layout.xp
    dtype = log_kernels[0].dtype
    damping = rho_over_epsilon / (1 + rho_over_epsilon)
    min_log_sum = 0.75 * _LOG_FLOOR[dtype]
    row_mask, column_mask = layout.mask_vectors
    # The target marginals: 1 for a residue, and 0 for padding.
    a = layout.as_vectors(layout.row_mask.double())
    b = layout.as_vectors(layout.column_mask.double())
    # Each iteration contracts the error by at least damping squared, so an update's size bounds the error.
    update_tolerance = max(tolerance * (1 - damping**2), 8 * torch.finfo(dtype).eps)
    u = absorbed_u = xp.zeros_like(a)
    v = absorbed_v = xp.zeros_like(b)
    kernels = [log_kernel.exp() for log_kernel in log_kernels] if is_exp_safe else None
    products = None
    is_active = is_unconverged = row_mask.any(1)[:, None]
    for iteration in range(1, _MAX_ITERATIONS):
        if kernels is None:
            kernels, absorbed_u, absorbed_v = _absorb_potentials(log_kernels, layout, v, damping)
            u, v = absorbed_u, absorbed_v
            products = None
        products = products or _create_products(layout, kernels)
        multiply, multiply_transposed = products

        # Scaling step. A row or column whose total mass is near the floor keeps its potential.
        log_sums = xp.log(multiply(xp.exp(v - absorbed_v) * b))
        new_u = xp.where(is_active & row_mask & (log_sums > min_log_sum), damping * (absorbed_u - log_sums), u)
        log_sums = xp.log(multiply_transposed(xp.exp(new_u - absorbed_u) * a))
        new_v = xp.where(is_active & column_mask & (log_sums > min_log_sum), damping * (absorbed_v - log_sums), v)

        # Translation step: shift u and v in opposite directions until both marginals have the same total mass.
        row_mass = _sum_per_plan(xp.exp(new_u / -rho_over_epsilon) * a) + 1e-300
        column_mass = _sum_per_plan(xp.exp(new_v / -rho_over_epsilon) * b) + 1e-300
        shift = xp.where(is_active, rho_over_epsilon / 2 * xp.log(row_mass / column_mass), 0)
        update_size = xp.amax(abs(new_v - v), 1)[:, None]
        u = new_u + shift * a
        v = new_v - shift * b
        is_unconverged = xp.where(is_active, update_size > update_tolerance, is_unconverged)
        absorbed_u = absorbed_u + shift * a
        absorbed_v = absorbed_v - shift * b

        # A plan whose potentials have drifted is not updated again until the next check absorbs them.
        max_drift = _MAX_DRIFT + _MAX_SAFE_EXPONENT if is_exp_safe else _MAX_DRIFT
        has_drifted = xp.amax(abs(v - absorbed_v), 1)[:, None] > max_drift
        is_active = is_unconverged & ~has_drifted
        if iteration % layout.check_interval:
            continue
        any_unconverged, any_drifted = xp.concatenate([is_unconverged, has_drifted], 1).any(0).tolist()
        if not any_unconverged:
            return kernels, xp.exp(u - absorbed_u) * a, xp.exp(v - absorbed_v) * b
        if any_drifted:
            kernels = None
            is_exp_safe = False
            is_active = is_unconverged
    raise CatalogError(
        f"The plan did not converge with rho / epsilon = {rho_over_epsilon:g}. Raise epsilon or lower rho."
    )


def _absorb_potentials(
    log_kernels: list[Tensor], layout: BatchLayout, v: Vectors, damping: float
) -> tuple[list[Tensor], Vectors, Vectors]:
    """Run one exact iteration in the log domain. Return kernels with the new u and v multiplied in, then u and v."""
    dtype = log_kernels[0].dtype
    u = torch.zeros_like(layout.row_mask, dtype=dtype)
    v = layout.as_tensor(v, dtype).clone()
    kernels = []
    for log_kernel, (block_u, block_v) in zip(log_kernels, layout.slice_vectors(u, v), strict=True):
        block_u.copy_((-damping * (log_kernel + block_v).logsumexp(2, keepdim=True)).nan_to_num(posinf=0))
        block_v.copy_((-damping * (log_kernel + block_u).logsumexp(1, keepdim=True)).nan_to_num(posinf=0))
        kernels.append((log_kernel + block_u + block_v).clamp_min_(_LOG_FLOOR[dtype]).exp_())
    return kernels, layout.as_vectors(u.double()), layout.as_vectors(v.double())


@np.errstate(all="ignore")
def _solve_adjoint_system(
    plans: list[Tensor], grad_log_plans: list[Tensor], layout: BatchLayout, damping: float, tolerance: float
) -> tuple[Vectors, Vectors]:
    """Solve for the adjoints alpha (per row) and beta (per column) by conjugate gradients.

    The system is ``[[diag(P1) / damping, P], [P', diag(P'1) / damping]] (alpha, beta) = (G1, G'1)``, where G is
    ``grad_log_plans``. With alpha eliminated and a diagonal preconditioner, the spectrum lies in [1 - damping^2, 1].
    """
    xp = layout.xp
    dtype = plans[0].dtype
    row_mask, column_mask = layout.mask_vectors
    multiply, multiply_transposed = _create_products(layout, plans)
    row_sums = MatrixVectorProduct(layout, grad_log_plans)(column_mask)
    column_sums = MatrixVectorProduct(layout, grad_log_plans, transpose=True)(row_mask)
    tiny = torch.finfo(dtype).tiny ** 0.75
    inverse_row_diagonal = damping / (multiply(column_mask) + tiny)
    inverse_column_diagonal = damping / (multiply_transposed(row_mask) + tiny)
    preconditioner = xp.sqrt(inverse_column_diagonal) * column_mask
    residual = preconditioner * (column_sums - multiply_transposed(inverse_row_diagonal * row_sums))
    solution = xp.zeros_like(residual)
    direction = residual
    squared_norm = _sum_per_plan(residual**2)
    target_squared_norm = squared_norm * max(tolerance * (1 - damping**2), 8 * torch.finfo(dtype).eps) ** 2
    for iteration in range(1, 2 * residual.shape[1] + 50):
        is_active = squared_norm > target_squared_norm
        if iteration % layout.check_interval == 0 and not is_active.any():
            break
        coupling = multiply_transposed(inverse_row_diagonal * multiply(preconditioner * direction))
        matrix_times_direction = direction - preconditioner * coupling
        step_size = xp.where(is_active, squared_norm / _sum_per_plan(direction * matrix_times_direction), 0)
        solution = solution + step_size * direction
        residual = residual - step_size * matrix_times_direction
        previous_squared_norm = squared_norm
        squared_norm = _sum_per_plan(residual**2)
        direction = residual + xp.where(is_active, squared_norm / previous_squared_norm, 0) * direction
    beta = preconditioner * solution
    alpha = inverse_row_diagonal * (row_sums - multiply(beta)) * row_mask
    return alpha, beta


def _create_products(layout: BatchLayout, blocks: list[Tensor]) -> tuple[MatrixVectorProduct, MatrixVectorProduct]:
    """Return the products with ``blocks`` and with their transposes."""
    return MatrixVectorProduct(layout, blocks), MatrixVectorProduct(layout, blocks, transpose=True)


def _sum_per_plan(vectors: Vectors) -> Vectors:
    """Return each plan's sum, of shape (batch, 1)."""
    return vectors.sum(axis=1, keepdims=True)
