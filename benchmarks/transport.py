"""Compare ``uot_plan`` with POT under autograd, forward and backward, in float32 at epsilon 0.1 and rho 1.

Costs are cosine distances of ESM-2 8M embeddings of cath/5k's domains. POT solves each plan without padding, with the
fewest iterations that reach the error of ``uot_plan``. Errors are measured against POT's converged float64 result.
"""

import time
import warnings

import numpy as np
import ot
import torch
from common import parse_arguments, print_table

import catalog
from catalog.formats.fasta import parse_fasta
from catalog.model.encoder import Encoder
from catalog.shards.datasets import build_length_mask
from catalog.support.files import read_text

MAX_POT_ITERATIONS = 150

options = parse_arguments(__doc__, threads=1, batches=5, seed=2027)
torch.set_num_threads(options.threads)
warnings.simplefilter("ignore")
rng = np.random.default_rng(options.seed)
sequences = [sequence for _, sequence, _ in parse_fasta(read_text(options.data / "cath/5k/cath-domain-seqs.fa"), "5k")]
encoder = Encoder("facebook/esm2_t6_8M_UR50D", torch.device("cpu"), use_float32=True)


def compute_cosine_cost(*pair):
    with torch.no_grad():
        a, b = (torch.nn.functional.normalize(encoder([sequence])[sequence][:, -encoder.width :]) for sequence in pair)
    return 1 - a @ b.T


def solve_with_pot(costs, grad_outputs, iteration_count, tolerance=0.0):
    """Return each cost's plan and gradient."""
    results = []
    for cost, grad_output in zip(costs, grad_outputs, strict=True):
        cost = cost.detach().requires_grad_()
        a, b = (cost.new_ones(size) for size in cost.shape)
        plan = ot.unbalanced.sinkhorn_knopp_unbalanced(
            a, b, cost, 0.1, 1.0, numItermax=iteration_count, stopThr=tolerance
        )
        plan.backward(grad_output.to(plan))
        results.append((plan.detach(), cost.grad))
    return results


def solve_with_uot_plan(padded_cost, grad_output, masks):
    """Return the padded plans and gradients."""
    padded_cost = padded_cost.detach().requires_grad_()
    plan = catalog.uot_plan(padded_cost, 0.1, 1.0, mask_a=masks[0], mask_b=masks[1])
    plan.backward(grad_output)
    return plan.detach(), padded_cost.grad


def compute_max_errors(results, references):
    """Return the maximum error of the plans and that of the gradients, relative to the largest reference entry."""
    errors = [
        [
            float((actual - expected).abs().max() / expected.abs().max())
            for actual, expected in zip(result, reference, strict=True)
        ]
        for result, reference in zip(results, references, strict=True)
    ]
    return np.max(errors, axis=0)


def measure_median_ms(function, *function_arguments):
    durations = []
    for _ in range(9):
        start = time.perf_counter()
        function(*function_arguments)
        durations.append(1000 * (time.perf_counter() - start))
    return float(np.median(durations))


def compare_solvers(costs):
    """Return POT's milliseconds, those of ``uot_plan``, POT's iteration count, and the error of ``uot_plan``."""
    masks = [build_length_mask([cost.shape[axis] for cost in costs]) for axis in (0, 1)]
    padded_cost = torch.zeros(len(costs), masks[0].shape[1], masks[1].shape[1])
    padded_grad_output = torch.rand_like(padded_cost)

    def crop_padding(batch):
        return [matrix[: len(cost), : cost.shape[1]] for matrix, cost in zip(batch, costs, strict=True)]

    for view, cost in zip(crop_padding(padded_cost), costs, strict=True):
        view.copy_(cost)
    grad_outputs = [view.contiguous() for view in crop_padding(padded_grad_output)]
    references = solve_with_pot([cost.double() for cost in costs], grad_outputs, 2000, 1e-12)
    plans, gradients = map(crop_padding, solve_with_uot_plan(padded_cost, padded_grad_output, masks))
    max_error = compute_max_errors(list(zip(plans, gradients, strict=True)), references).max()

    def is_accurate_enough(iteration_count):
        errors = compute_max_errors(solve_with_pot(costs, grad_outputs, iteration_count), references)
        return (errors <= np.maximum(max_error, 1e-5)).all()

    iteration_count = next(filter(is_accurate_enough, range(10, MAX_POT_ITERATIONS, 5)), MAX_POT_ITERATIONS)
    return (
        measure_median_ms(solve_with_pot, costs, grad_outputs, iteration_count),
        measure_median_ms(solve_with_uot_plan, padded_cost, padded_grad_output, masks),
        iteration_count,
        max_error,
    )


def make_square_cost(length):
    """Return the cost of two sequences of ``length`` residues, each a concatenation of random domains."""
    return compute_cosine_cost(*("".join(rng.choice(sequences, 40))[:length] for _ in range(2)))


cases = {
    "16 real pairs": [
        [compute_cosine_cost(*rng.choice(sequences, 2)) for _ in range(16)] for _ in range(options.batches)
    ],
    "One of 50 x 50": [[make_square_cost(50)] for _ in range(options.batches)],
    "One of 1,000 x 1,000": [[make_square_cost(1000)]],
}
rows = []
for name, batches in cases.items():
    pot_ms, uot_plan_ms, iterations, error = np.mean([compare_solvers(costs) for costs in batches], axis=0).tolist()
    rows.append(
        {
            "Plans": name,
            "POT, ms": pot_ms,
            "Ours, ms": uot_plan_ms,
            "Times as fast": pot_ms / uot_plan_ms,
            "POT's iterations": iterations,
            "Error": f"{error:.0e}",
        }
    )
print_table(rows)
