import itertools
import math

import numpy as np
import ot
import pytest
import torch

from catalog import CatalogError, uot_loss, uot_plan


def make_random_cost(*shape, dtype=torch.float32):
    return 2 * torch.rand(*shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


def solve_with_pot(cost, epsilon, rho):
    a, b = (np.ones(size) for size in cost.shape)
    # Against a reference measure of ones, POT's KL term is the entropy term here, up to a constant.
    return ot.unbalanced.sinkhorn_knopp_unbalanced(
        a, b, cost.double().numpy(), epsilon, rho, c=np.ones(cost.shape), numItermax=100_000, stopThr=1e-13
    )


@pytest.mark.parametrize(("epsilon", "rho"), list(itertools.product([0.01, 0.03, 0.1, 1.0], [0.02, 0.3, 1.0, 5.0])))
@pytest.mark.parametrize("offset", [-0.05, 1.0])
def test_plan_matches_pot(epsilon, rho, offset):
    cost = make_random_cost(37, 52) + offset
    expected = solve_with_pot(cost, epsilon, rho)
    assert np.abs(uot_plan(cost, epsilon, rho).numpy() - expected).max() < 1e-3 * min(1, expected.max())


@pytest.mark.parametrize(("epsilon", "rho"), [(0.02, 0.1), (0.1, 1.0), (1.0, 0.05)])
@pytest.mark.slow
def test_cost_gradient_passes_gradcheck(epsilon, rho):
    cost = make_random_cost(2, 4, 5, dtype=torch.float64).requires_grad_()
    mask_a = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0]], dtype=torch.bool)
    assert torch.autograd.gradcheck(lambda cost: uot_plan(cost, epsilon, rho, mask_a=mask_a), cost)


@pytest.mark.parametrize("values", [(0.02, 0.1), (0.1, 1.0), (1.0, 0.05)])
@pytest.mark.parametrize("requires_grad", [(True, True), (True, False), (False, True)])
def test_epsilon_and_rho_gradients_pass_gradcheck(values, requires_grad):
    cost = make_random_cost(2, 4, 5, dtype=torch.float64)
    mask_a = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0]], dtype=torch.bool)
    cost[~mask_a] = math.nan
    inputs = [
        torch.tensor([value], dtype=cost.dtype, requires_grad=flag)
        for value, flag in zip(values, requires_grad, strict=True)
    ]
    assert torch.autograd.gradcheck(
        lambda epsilon, rho: uot_plan(cost, epsilon, rho, mask_a=mask_a), inputs, fast_mode=True
    )


def test_plan_and_gradients_stay_on_the_cost_device():
    """torch's lazy device simulates a non-CUDA accelerator: its tensors cannot be mixed with CPU tensors either."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    results = {}
    for device in ("cpu", "lazy"):
        cost, epsilon = (
            tensor.to(device).requires_grad_() for tensor in (make_random_cost(2, 4, 5), torch.tensor(0.1))
        )
        plan = uot_plan(cost, epsilon, mask_a=torch.arange(4) < torch.tensor([[4], [2]]))
        results[device] = plan, *torch.autograd.grad(plan.square().sum(), [cost, epsilon])
        assert {tensor.device.type for tensor in results[device]} == {device}
    torch.testing.assert_close([tensor.cpu() for tensor in results["lazy"]], results["cpu"])


def test_solver_ignores_the_default_device():
    cost = make_random_cost(2, 4, 5)
    with torch.device("meta"):
        plan = uot_plan(cost)
    assert torch.equal(plan, uot_plan(cost))


@pytest.mark.parametrize("epsilon", [0.01, 0.1])
@pytest.mark.parametrize("shape", [(12, 14), (300, 200)], ids=["one block", "cropped"])
def test_padding_does_not_change_plans_or_gradients(epsilon, shape):
    shapes = [(12, 7), (3, 14), (1, 1), (0, 5)]
    padded = torch.full((len(shapes), *shape), math.nan)
    for cost, (n, m) in zip(padded, shapes, strict=True):
        cost[:n, :m] = make_random_cost(n, m)
    masks = [torch.arange(shape[axis]) < torch.tensor(shapes)[:, axis, None] for axis in (0, 1)]
    grad_output = make_random_cost(*padded.shape)
    plans = uot_plan(padded.requires_grad_(), epsilon, mask_a=masks[0], mask_b=masks[1])
    (plans * grad_output).sum().backward()
    for index, (n, m) in enumerate(shapes[:-1]):
        unpadded_plan = uot_plan(cost := make_random_cost(n, m).requires_grad_(), epsilon)
        (unpadded_plan * grad_output[index, :n, :m]).sum().backward()
        assert torch.allclose(plans[index, :n, :m], unpadded_plan, atol=1e-4)
        assert torch.allclose(padded.grad[index, :n, :m], cost.grad, atol=1e-4 / epsilon)
    is_padding = ~(masks[0][:, :, None] & masks[1][:, None, :])
    assert not plans[is_padding].any()
    assert not padded.grad[is_padding].any()


def test_gradient_is_finite_for_zero_upstream_gradient_and_prohibitive_row_cost():
    cost = make_random_cost(2, 6, 6)
    cost[0, 2] = 1e4
    plan = uot_plan(cost.requires_grad_(), 0.05, 0.1)
    plan[0].sum().backward()
    assert plan[0, 2].sum() < 1e-20
    assert np.allclose(
        plan[0, [0, 1, 3, 4, 5]].detach(), solve_with_pot(cost[0, [0, 1, 3, 4, 5]].detach(), 0.05, 0.1), atol=1e-3
    )
    assert cost.grad.isfinite().all()
    assert not cost.grad[1].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": torch.ones(3)}, "shape"),
        ({"cost": torch.full((2, 2), math.nan)}, "not finite"),
        ({"cost": torch.ones(2, 2), "epsilon": 0}, "above 0"),
        ({"cost": torch.ones(2, 2), "rho": torch.ones(2)}, "one number"),
        ({"cost": torch.ones(1, 2, 3), "mask_b": torch.ones(1, 2)}, r"mask_b must have shape \(1, 3\)"),
    ],
)
def test_solver_rejects_invalid_arguments(arguments, message):
    with pytest.raises(CatalogError, match=message):
        uot_plan(**arguments)


def test_loss_matches_manual_calculation():
    plan = torch.tensor([[0.5, 0.1], [0.0, 0.25]]).expand(2, 2, 2)
    loss = uot_loss(plan, torch.eye(2).expand(2, 2, 2), torch.tensor([1, 0]))
    divergence = (math.log(1 / 0.5) - 1 + 0.5) + 0.1 + (math.log(1 / 0.25) - 1 + 0.25)
    assert loss.alignment.tolist() == pytest.approx([divergence, 0])
    assert loss.total.tolist() == pytest.approx([divergence + 0.1 * 0.85, 0.85])
    assert uot_loss(torch.eye(3)[None], torch.eye(3)[None], torch.ones(1), sparsity=0).total.item() == 0
