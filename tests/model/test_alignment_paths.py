"""Compare the posterior and the decoder with an exhaustive enumeration of alignments."""

import itertools
import sys
from importlib.util import find_spec
from pathlib import Path
from subprocess import run

import numpy as np
import pytest
import torch

from catalog.model.decode import decode_matches, find_best_local_alignment
from catalog.model.posterior import compute_log_posteriors


def compute_unbatched_posterior(*inputs):
    return [output[0] for output in compute_log_posteriors(*(tensor[None] for tensor in inputs), None)]


def generate_scores(*shape, seed=0):
    """Return random match scores of ``shape``, and the gap scores of both sequences."""
    generator = torch.Generator().manual_seed(seed)
    *batch_shape, n, m = shape
    sizes = shape, (*batch_shape, n, 2), (*batch_shape, m, 2)
    return [torch.rand(size, generator=generator, dtype=torch.float64).sub(1).requires_grad_() for size in sizes]


def enumerate_alignments(n, m):
    for match_count in range(1, min(n, m) + 1):
        for indices_a, indices_b in itertools.product(
            itertools.combinations(range(n), match_count), itertools.combinations(range(m), match_count)
        ):
            yield list(zip(indices_a, indices_b, strict=True))


def test_posterior_equals_sum_over_all_alignments():
    score, gaps_a, gaps_b = generate_scores(5, 4)
    match_weights = torch.zeros_like(score)
    total_weight = 0
    for alignment in enumerate_alignments(5, 4):
        log_weight = sum(score[cell] for cell in alignment)
        for (i, j), (next_i, next_j) in itertools.pairwise(alignment):
            if (next_i, next_j) != (i + 1, j + 1):
                log_weight += (
                    gaps_a[[i, next_i], 0].sum()
                    + gaps_b[[j, next_j], 0].sum()
                    + gaps_a[i + 1 : next_i, 1].sum()
                    + gaps_b[j + 1 : next_j, 1].sum()
                )
        total_weight += log_weight.exp()
        for cell in alignment:
            match_weights[cell] += log_weight.exp()
    assert torch.allclose(compute_unbatched_posterior(score, gaps_a, gaps_b)[0].exp(), match_weights / total_weight)
    assert torch.autograd.gradcheck(compute_unbatched_posterior, generate_scores(5, 4))


def test_posterior_of_long_identical_sequences_does_not_overflow():
    score = (6 * torch.eye(1000) - 1).requires_grad_()
    gaps = torch.tensor([-1.0, -0.1]).expand(1000, 2)
    log_posterior, _ = compute_unbatched_posterior(score, gaps, gaps)
    log_posterior.diagonal().sum().backward()
    assert log_posterior.diagonal().exp().min() > 0.98
    assert score.grad.isfinite().all()


def test_padding_does_not_change_posteriors_or_gradients():
    def compute_loss(outputs):
        return sum(log_posterior.exp().square().sum() + log_total for log_posterior, log_total in outputs)

    inputs = generate_scores(3, 7, 9)
    score, gaps_a, gaps_b = inputs
    lengths = [(7, 2), (1, 9), (4, 5)]
    padding = torch.ones(3, 7, 9, dtype=torch.bool)
    for pair_padding, (n, m) in zip(padding, lengths, strict=True):
        pair_padding[:n, :m] = False
    log_posteriors, log_totals = compute_log_posteriors(*inputs, padding)
    unbatched_outputs = [
        compute_unbatched_posterior(score[index, :n, :m], gaps_a[index, :n], gaps_b[index, :m])
        for index, (n, m) in enumerate(lengths)
    ]
    expected = torch.cat([log_posterior.flatten() for log_posterior, _ in unbatched_outputs])
    torch.testing.assert_close(log_posteriors[~padding], expected)
    assert not log_posteriors[padding].exp().any()
    batched_loss = compute_loss(zip(log_posteriors, log_totals, strict=True))
    unbatched_loss = compute_loss(unbatched_outputs)
    torch.testing.assert_close(torch.autograd.grad(batched_loss, inputs), torch.autograd.grad(unbatched_loss, inputs))


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
def test_triton_kernels_match_numba_kernels():
    """This needs a subprocess: without a GPU, Triton's interpreter must be selected before Triton is imported."""
    run([sys.executable, Path(__file__).with_name("triton_kernels.py")], check=True)


@pytest.mark.parametrize("seed", range(10))
def test_decoder_finds_highest_scoring_alignment(seed):
    score = np.random.default_rng(seed).normal(size=(5, 6))

    def score_alignment(alignment):
        gap_lengths = [next_i - i + next_j - j - 2 for (i, j), (next_i, next_j) in itertools.pairwise(alignment)]
        gap_penalty = sum(0.5 + 0.2 * (length - 1) for length in gap_lengths if length)
        return sum(score[cell] for cell in alignment) - gap_penalty

    decoded = list(zip(*find_best_local_alignment(score, 0.5, 0.2), strict=True))
    assert score_alignment(decoded) == pytest.approx(max(map(score_alignment, enumerate_alignments(5, 6))))


def test_decoding_is_invariant_to_transport_plan_scale():
    plan = np.eye(6, 8, 2) + 0.001
    assert (
        decode_matches(plan, 0.25).tolist()
        == decode_matches(plan * 1e-4, 0.25).tolist()
        == [[0, 1, 2, 3, 4, 5], [2, 3, 4, 5, 6, 7]]
    )
