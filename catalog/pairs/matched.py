"""Sample matched negatives, by swapping partners among the positive pairs.

Each domain then occurs as often in negatives as in positives, so no property of a single domain predicts the label. A
randomized local search swaps domains of similar length until every pair spans two folds, and has about the length ratio
of the positive that it came from. TM-align then checks the pairs, and those that fail are swapped again.

``endpoints`` is the flattened pair array: pair ``k`` has the domains at indices ``2 * k`` and ``2 * k + 1``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64
from numba.typed import Dict
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point, jit_inline, jit_kernel
from catalog.pairs.labeller import Labeller
from catalog.pairs.rule import NegativeRule
from catalog.pairs.strata import compute_length_features, compute_length_ranks
from catalog.support.sampling import compute_evenly_spaced_indices

_MAX_ROUNDS = 8  # A round is one local search, followed by TM-align on its result.
# A round attempts swaps in proportion to its failed pairs, up to a budget that is proportional to all pairs.
_ATTEMPTS_PER_FAILED_PAIR = 3000
_ATTEMPT_BUDGET_PER_PAIR = 150
_MIN_ATTEMPT_BUDGET = 300_000
_MIN_PAIR_COUNT = 32  # The minimum number of pairs to swap among, however few are requested.
_RATIO_STEPS = 1000  # Length ratios are quantized to this many steps.
# Weights of the squared terms of the cost function, in which a pair that cannot be a negative costs 1.
_RATIO_ERROR_WEIGHT = 0.2  # For the difference between the ratio ranks of a pair and its positive, on a scale of 1.
_BIAS_WEIGHT = 8.0  # For the distance of each length AUROC from 0.5.
_EXCESS_BIAS_WEIGHT = 300.0  # For the part of that distance above _BIAS_TOLERANCE.
_BIAS_TOLERANCE = 0.024  # A distance of a length AUROC from 0.5.
# Indices of a pair's cost terms. All are 0 for a pair that cannot be a negative.
_ELIGIBLE, _RATIO_ERROR, _RATIO_RANK, _SHORTER_RANK = range(4)


class _SwapProblem(NamedTuple):
    """The constant inputs of the local search. The first three fields have one value per domain."""

    fold_indices: NDArray[np.int64]
    sequence_indices: NDArray[np.int64]
    lengths: NDArray[np.int64]
    ratio_ranks: NDArray[np.float64]
    """Indexed by ``round(length ratio * _RATIO_STEPS)``: the percentile rank among the positives, from -0.5 to 0.5."""
    shorter_ranks: NDArray[np.float64]
    """Indexed by the shorter domain's length: that length's percentile rank, on the same scale."""
    target_ranks: NDArray[np.float64]
    """For each pair, the ratio rank of the positive that it came from."""


def sample_matched_negatives(
    labeller: Labeller,
    rule: NegativeRule,
    random: np.random.Generator,
    positives: NDArray[np.int64],
    excluded_pairs: NDArray[np.int64],
    requested_count: int,
    report_progress: Callable[[int], None],
) -> NDArray[np.int64]:
    """Sample up to ``requested_count`` negatives from the domains of ``positives``, avoiding ``excluded_pairs``.

    ``labeller`` stores the candidates' TM-align results in the catalog.

    Returns:
        Shape (pairs, 2): domain indices, the lower first.
    """
    domains = labeller.domains
    features = compute_length_features(domains.lengths[positives])
    # Systematic sampling in order of length ratio, so that a subset of the positives keeps their length distribution.
    ratio_order = np.lexsort((random.random(len(positives)), features[:, 0]))
    pair_count = max(requested_count, min(len(positives), _MIN_PAIR_COUNT))
    pairs = positives[ratio_order[compute_evenly_spaced_indices(pair_count, len(positives))]]
    steps = np.arange(max(_RATIO_STEPS, int(domains.lengths.max())) + 1)
    quantized_features = np.column_stack([np.rint(features[:, 0] * _RATIO_STEPS), features[:, 1]])
    ratio_ranks, shorter_ranks = compute_length_ranks(np.column_stack([steps, steps]), quantized_features).T.copy()
    ratio_steps = np.rint(compute_length_features(domains.lengths[pairs])[:, 0] * _RATIO_STEPS).astype(int)
    problem = _SwapProblem(
        domains.fold_indices,
        domains.sequence_indices,
        domains.lengths,
        ratio_ranks,
        shorter_ranks,
        ratio_ranks[ratio_steps],
    )
    forbidden_keys = np.concatenate([rule.linked_keys, rule.encode_sequence_pairs(excluded_pairs)])
    attempt_budget = max(_ATTEMPT_BUDGET_PER_PAIR * pair_count, _MIN_ATTEMPT_BUDGET)
    is_accepted = np.zeros(pair_count, bool)
    for round_index in range(_MAX_ROUNDS):
        failed_indices = np.flatnonzero(~is_accepted)
        attempt_count = min(_ATTEMPTS_PER_FAILED_PAIR * len(failed_indices), attempt_budget)
        only_repairs = round_index > 0
        length_order = np.argsort(domains.lengths[pairs.reshape(-1)], kind="stable")
        is_eligible = _swap_partners(
            pairs, length_order, failed_indices, problem, forbidden_keys, attempt_count, only_repairs, random
        )
        candidates = np.sort(pairs[is_eligible], axis=1)
        previous_count = int(is_accepted.sum())
        scores = labeller.score_pairs(
            candidates, screen=True, report_progress=lambda count: report_progress(min(count, requested_count))
        )
        is_accepted = is_eligible.copy()
        is_accepted[is_eligible] = is_negative = rule.is_negative(candidates, scores)
        if is_accepted.sum() >= requested_count or (is_negative.all() and is_accepted.sum() == previous_count):
            break
        forbidden_keys = np.concatenate([forbidden_keys, rule.encode_sequence_pairs(candidates[~is_negative])])
    accepted = pairs[is_accepted]
    return np.sort(accepted[compute_evenly_spaced_indices(min(requested_count, len(accepted)), len(accepted))], axis=1)


@jit_entry_point
def _swap_partners(
    pairs: NDArray,
    length_order: NDArray,
    failed_indices: NDArray,
    problem: _SwapProblem,
    forbidden_keys: NDArray,
    attempt_count: int,
    only_repairs: bool,
    random: np.random.Generator,
) -> NDArray:
    """Improve ``pairs`` in place: swap an endpoint of a failed pair with another, unless that increases the cost.

    Args:
        pairs: Shape (pairs, 2). It is modified in place.
        length_order: The flat indices of ``pairs``, sorted by domain length. It is modified in place.
        failed_indices: The indices of the pairs that are not yet accepted.
        problem: The constant inputs.
        forbidden_keys: The keys of the sequence pairs that must not be formed.
        attempt_count: The number of swaps to propose.
        only_repairs: Require each swap to increase the number of eligible pairs, since changed pairs are realigned.
        random: The source of the proposals.

    Returns:
        For each pair, whether it is eligible: a negative, provided that its TM-scores are low enough.
    """
    used_keys = Dict.empty(int64, int64)  # Used as a set.
    for key in forbidden_keys:
        used_keys[key] = 1
    endpoints = pairs.reshape(-1)
    pair_count = len(pairs)
    terms = np.zeros((pair_count, 4))
    totals = np.zeros(4)
    proposed_totals = np.zeros(4)
    for index in range(pair_count):
        new_terms = _claim_pair(endpoints, index, problem, used_keys)
        for k in range(len(totals)):
            terms[index, k] = new_terms[k]
            totals[k] += new_terms[k]
    length_ranks = np.empty(len(length_order), np.int64)
    for rank in range(len(length_order)):
        length_ranks[length_order[rank]] = rank
    for _ in range(attempt_count):
        pair = failed_indices[int(random.random() * len(failed_indices))]
        endpoint = 2 * pair + (random.random() < 0.5)
        # The distance in length order is log-uniform, from adjacent endpoints to the full range.
        distance = int(len(endpoints) ** random.random()) * (1 if random.random() < 0.5 else -1)
        other_endpoint = length_order[min(max(length_ranks[endpoint] + distance, 0), len(endpoints) - 1)]
        other_pair = other_endpoint // 2
        if other_pair == pair or (only_repairs and terms[pair, _ELIGIBLE]):
            continue
        for index in (pair, other_pair):
            _release_pair(endpoints, index, terms[index, _ELIGIBLE], problem, used_keys)
        endpoints[endpoint], endpoints[other_endpoint] = endpoints[other_endpoint], endpoints[endpoint]
        new_terms = _claim_pair(endpoints, pair, problem, used_keys)
        other_new_terms = _claim_pair(endpoints, other_pair, problem, used_keys)
        for k in range(len(totals)):
            proposed_totals[k] = totals[k] + new_terms[k] + other_new_terms[k] - terms[pair, k] - terms[other_pair, k]
        is_no_worse = _compute_cost(proposed_totals, pair_count) <= _compute_cost(totals, pair_count)
        if is_no_worse and (proposed_totals[_ELIGIBLE] > totals[_ELIGIBLE] or not only_repairs):
            for k in range(len(totals)):
                terms[pair, k] = new_terms[k]
                terms[other_pair, k] = other_new_terms[k]
                totals[k] = proposed_totals[k]
            length_order[length_ranks[endpoint]], length_order[length_ranks[other_endpoint]] = other_endpoint, endpoint
            length_ranks[endpoint], length_ranks[other_endpoint] = length_ranks[other_endpoint], length_ranks[endpoint]
            continue
        # Undo the swap.
        _release_pair(endpoints, pair, new_terms[_ELIGIBLE], problem, used_keys)
        _release_pair(endpoints, other_pair, other_new_terms[_ELIGIBLE], problem, used_keys)
        endpoints[endpoint], endpoints[other_endpoint] = endpoints[other_endpoint], endpoints[endpoint]
        for index in (pair, other_pair):
            if terms[index, _ELIGIBLE]:
                used_keys[_encode_sequence_pair(endpoints, index, problem)] = 1
    return terms[:, _ELIGIBLE] > 0


@jit_kernel
def _compute_cost(totals: NDArray, pair_count: int) -> float:
    """Return the cost of a pairing, from the sums of its pairs' cost terms."""
    cost = _RATIO_ERROR_WEIGHT * totals[_RATIO_ERROR] - totals[_ELIGIBLE]
    for bias in (totals[_RATIO_RANK] / pair_count, totals[_SHORTER_RANK] / pair_count):
        cost += pair_count * (_BIAS_WEIGHT * bias**2 + _EXCESS_BIAS_WEIGHT * max(0.0, abs(bias) - _BIAS_TOLERANCE) ** 2)
    return cost


@jit_entry_point
def _claim_pair(
    endpoints: NDArray, index: int, problem: _SwapProblem, used_keys: dict[int, int]
) -> tuple[float, float, float, float]:
    """Add the key of the pair at ``index`` to ``used_keys`` if the pair is eligible, and return its cost terms."""
    a, b = endpoints[2 * index], endpoints[2 * index + 1]
    key = _encode_sequence_pair(endpoints, index, problem)
    if (
        problem.fold_indices[a] == problem.fold_indices[b]
        or problem.sequence_indices[a] == problem.sequence_indices[b]
        or key in used_keys
    ):
        return 0.0, 0.0, 0.0, 0.0
    used_keys[key] = 1
    shorter = min(problem.lengths[a], problem.lengths[b])
    longer = max(problem.lengths[a], problem.lengths[b])
    ratio_rank = problem.ratio_ranks[round(shorter / longer * _RATIO_STEPS)]
    return 1.0, (ratio_rank - problem.target_ranks[index]) ** 2, ratio_rank, problem.shorter_ranks[shorter]


@jit_entry_point
def _release_pair(
    endpoints: NDArray, index: int, is_eligible: float, problem: _SwapProblem, used_keys: dict[int, int]
) -> None:
    """Remove the key of the pair at ``index`` from ``used_keys``, if ``_claim_pair`` added it (``is_eligible``)."""
    if is_eligible:
        used_keys.pop(_encode_sequence_pair(endpoints, index, problem))


@jit_inline
def _encode_sequence_pair(endpoints: NDArray, index: int, problem: _SwapProblem) -> int:
    """Return the same key as ``NegativeRule.encode_sequence_pairs``, for the pair at ``index``."""
    a, b = problem.sequence_indices[endpoints[2 * index]], problem.sequence_indices[endpoints[2 * index + 1]]
    return min(a, b) * len(problem.sequence_indices) + max(a, b)
