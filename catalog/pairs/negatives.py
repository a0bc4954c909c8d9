"""Sample dissimilar and hard negatives that neither lengths nor a few frequent domains distinguish from positives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from catalog.pairs.labeller import Labeller
from catalog.pairs.ranking import CandidateRanker, sample_pilot_pairs
from catalog.pairs.rule import NegativeRule
from catalog.pairs.strata import Stratum, StratumPairs, build_strata, compute_length_features, compute_length_ranks
from catalog.settings import PairSettings

# The sampler's guarantees. Hubs are the 1% of domains that occur in the most negatives.
_MAX_HUB_FRACTION = 0.24  # The maximum fraction of negatives that contain a hub: less than a quarter.
_MAX_HARMLESS_USES = 4  # If no domain occurs more often, a model cannot exploit hubs, whatever their fraction.
_AUROC_TOLERANCE = 0.08  # The maximum distance of either length AUROC from 0.5.
_MAX_UNCHECKED_COUNT = 12  # With this few negatives, the standard error of an AUROC exceeds the tolerance.

# The sampler's targets, which are stricter to allow for a shortfall.
_TARGET_HUB_FRACTION = 0.21
_TARGET_AUROC_TOLERANCE = 0.9 * _AUROC_TOLERANCE
_MIN_USE_LIMIT = 2  # Every sequence may occur in at least this many negatives.
_MAX_QUOTA_GROWTH = 2  # A stratum supplies up to this multiple of its quota when others are exhausted.

# The following constants only trade run time against the number of negatives that are found.
_RANKED_PER_NEGATIVE = 500  # Candidates that are ranked at once for each negative that a stratum lacks.
_RANKING_SIZE_RANGE = (250_000, 2_000_000)  # The minimum and maximum number of candidates in one ranking.
_BATCH_SIZE_RANGE = (32, 1024)  # The bounds on the candidates that one stratum proposes at once.
_LOOKAHEAD_FACTOR = 16  # Candidates read per proposal, since many have a sequence that has reached its use limit.
_MAX_FAILED_ATTEMPTS = 1000  # After this many consecutive failures, the rest of a ranking is discarded.
_REALLOCATION_STEPS = 2000  # A reallocation step moves one in this many negatives, and at least one.
_PRUNING_STEPS = 500  # A pruning step drops one in this many negatives, and at least one.


@dataclass
class _StratumState:
    """The sampling progress of one stratum."""

    stratum: Stratum
    candidate_pool: StratumPairs
    target_count: int
    """The number of negatives to accept: the stratum's quota, plus any shortfall that was reallocated to it."""
    accepted_count: int = 0
    ranking: NDArray[np.int32] = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """Shape (candidates, 2): the queue, most promising first, as indices of the shorter and the longer domain."""
    failed_attempts: int = 0
    """The number of consecutive candidates that were not negatives."""
    is_productive: bool = True
    """Whether the current ranking has produced a negative. If not, no further ranking is built."""


class NegativeSampler:
    """Samples negatives in strata that match the length distribution of the positives.

    The result depends only on the arguments, not on which scores the catalog has already stored. ``other_negatives``
    are the split's negatives of other kinds: they are not sampled again, and count in the total that limits the hubs.

    Attributes:
        use_limit: The maximum number of negatives in which one sequence may occur.
        attempt_count: The number of candidates that have been scored.
    """

    def __init__(
        self, labeller: Labeller, rule: NegativeRule, random: np.random.Generator, other_negatives: NDArray[np.int64]
    ) -> None:
        self.labeller = labeller
        self.domains = labeller.domains
        self.rule = rule
        self.random = random
        self.use_limit = _MIN_USE_LIMIT
        self.attempt_count = 0
        self._sequence_use_counts = np.zeros(len(self.domains), int)
        self._other_keys = rule.encode_sequence_pairs(other_negatives)
        self._accepted: list[tuple[int, int]] = []

    def sample_pairs(
        self, positives: NDArray[np.int64], requested_count: int, report_progress: Callable[[int], None]
    ) -> NDArray[np.int64]:
        """Sample up to ``requested_count`` negatives. The labeller stores the TM-align results in the catalog.

        1. Stratify the positives by length ratio and shorter length, and fill each stratum's quota.
        2. Reallocate the shortfall of exhausted strata to the others, while the lengths still match.
        3. Drop negatives until the guarantees on lengths and hubs hold.

        Returns:
            Shape (pairs, 2): domain indices, the lower first.
        """
        lengths = self.domains.lengths
        positive_features = compute_length_features(lengths[positives])
        total_count = requested_count + len(self._other_keys)
        self.use_limit = max(_MIN_USE_LIMIT, int(_TARGET_HUB_FRACTION * total_count / self._hub_count))
        ranker = self._fit_ranker()
        states = [
            _StratumState(stratum, StratumPairs(stratum, lengths, self.random), stratum.quota)
            for stratum in build_strata(positive_features, requested_count)
        ]
        # Negatives of equal length are the rarest, so strata are filled in descending order of length ratio.
        for _, ratio_group in groupby(reversed(states), key=lambda state: state.stratum.lower_bounds[0]):
            self._fill_strata(list(ratio_group), ranker, report_progress)
        while self._reallocate_quotas(states, positive_features, requested_count):
            self._fill_strata(states, ranker, report_progress)
        return self._drop_biased_pairs(self._accepted_pairs, positive_features)

    @property
    def _accepted_pairs(self) -> NDArray[np.int64]:
        return np.array(self._accepted, np.int64).reshape(-1, 2)

    @property
    def _hub_count(self) -> int:
        return math.ceil(len(self.domains) / 100)

    def _fit_ranker(self) -> CandidateRanker | None:
        """Fit a ranker on a pilot sample, or return None if the cutoff is looser than the default.

        Ranking biases the sample towards the easiest negatives, so it is only used for cutoffs that few pairs meet.
        """
        if self.rule.cutoffs.longer > PairSettings.negative_cutoff:
            return None
        pilot_pairs = sample_pilot_pairs(self.domains, self.random)
        pilot_pairs = pilot_pairs[self.rule.is_eligible(pilot_pairs)]
        relative_scores = (self.labeller.screen_without_cache(pilot_pairs) / self.rule.cutoffs).max(axis=1)
        return CandidateRanker(self.domains, pilot_pairs, relative_scores, self.labeller.workers)

    def _compute_length_ranks(
        self, pairs: NDArray[np.int64], positive_features: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return compute_length_ranks(compute_length_features(self.domains.lengths[pairs]), positive_features)

    def _fill_strata(
        self, states: list[_StratumState], ranker: CandidateRanker | None, report_progress: Callable[[int], None]
    ) -> None:
        """Score and accept candidates until each stratum is full or exhausted."""
        while proposals := [(state, pairs) for state in states if len(pairs := self._pop_candidates(state, ranker))]:
            candidates = np.concatenate([pairs for _, pairs in proposals])
            is_negative = self.rule.is_negative(candidates, self.labeller.score_pairs(candidates, screen=True))
            is_negative &= ~np.isin(self.rule.encode_sequence_pairs(candidates), self._other_keys)
            masks = np.split(is_negative, np.cumsum([len(pairs) for _, pairs in proposals]))
            self.attempt_count += len(candidates)
            for (state, pairs), mask in zip(proposals, masks, strict=False):
                state.failed_attempts = 0 if mask.any() else state.failed_attempts + len(pairs)
                state.is_productive |= bool(mask.any())
                self._accept_pairs(state, pairs[mask])
            states = [state for state, _ in proposals]
            report_progress(len(self._accepted))

    def _reallocate_quotas(
        self, states: list[_StratumState], positive_features: NDArray[np.float64], requested_count: int
    ) -> bool:
        """Move the shortfall of exhausted strata to full ones, and return whether any target count increased.

        Each step picks the stratum that minimizes the length bias, and is taken only while the lengths still match.
        """
        full_states = [state for state in states if state.accepted_count == state.target_count]
        mean_ranks = np.array([state.stratum.mean_ranks for state in full_states]).reshape(-1, 2)
        capacities = np.array([_MAX_QUOTA_GROWTH * state.stratum.quota - state.target_count for state in full_states])
        planned_count = len(self._accepted)
        rank_sums = self._compute_length_ranks(self._accepted_pairs, positive_features).sum(axis=0)
        step_size = 1 + requested_count // _REALLOCATION_STEPS
        while planned_count < requested_count and (capacities > 0).any():
            squared_biases = np.square(rank_sums + step_size * mean_ranks).sum(axis=1)
            best_index = int(np.where(capacities > 0, squared_biases, np.inf).argmin())
            increment = min(step_size, requested_count - planned_count, capacities[best_index])
            new_rank_sums = rank_sums + increment * mean_ranks[best_index]
            bias_limit = max(_TARGET_AUROC_TOLERANCE, np.abs(rank_sums).max() / max(planned_count, 1))
            if np.abs(new_rank_sums).max() / (planned_count + increment) > bias_limit:
                break
            full_states[best_index].target_count += increment
            capacities[best_index] -= increment
            planned_count += increment
            rank_sums = new_rank_sums
        return planned_count > len(self._accepted)

    def _pop_candidates(self, state: _StratumState, ranker: CandidateRanker | None) -> NDArray[np.int64]:
        """Remove and return the next candidates of ``state.ranking``, which is refilled when it runs out.

        The result has shape (pairs, 2). It is empty once the stratum is full or exhausted.
        """
        missing_count = state.target_count - state.accepted_count
        batch_size = int(np.clip(missing_count + state.failed_attempts // 2, *_BATCH_SIZE_RANGE))
        while missing_count:
            if not len(state.ranking) or state.failed_attempts >= _MAX_FAILED_ATTEMPTS:
                if not (state.candidate_pool and state.is_productive):
                    break
                self._replace_ranking(state, ranker, missing_count)
            pairs = state.ranking[: _LOOKAHEAD_FACTOR * batch_size].astype(np.int64)
            is_under_limit = (self._sequence_use_counts[self.domains.sequence_indices[pairs]] < self.use_limit).all(
                axis=1
            )
            usable_indices = np.flatnonzero(is_under_limit & self.rule.is_eligible(pairs))[:batch_size]
            consumed_count = usable_indices[-1] + 1 if len(usable_indices) == batch_size else len(pairs)
            state.ranking = state.ranking[consumed_count:]
            if len(usable_indices):
                return np.sort(pairs[usable_indices], axis=1)
        return np.empty((0, 2), np.int64)

    def _replace_ranking(self, state: _StratumState, ranker: CandidateRanker | None, missing_count: int) -> None:
        """Queue new candidates from the stratum's pool, in the ranker's order or else in random order."""
        sample_size = int(np.clip(_RANKED_PER_NEGATIVE * missing_count, *_RANKING_SIZE_RANGE))
        shorter, longer = state.candidate_pool.take_pairs(sample_size)
        if ranker:
            order = ranker.rank_pairs(shorter, longer)[: _RANKING_SIZE_RANGE[0]]
        else:
            order = self.random.permutation(np.flatnonzero(self.rule.is_eligible(np.c_[shorter, longer])))
        state.ranking = np.stack([shorter[order], longer[order]], axis=1, dtype=np.int32)
        state.failed_attempts = 0
        state.is_productive = False

    def _accept_pairs(self, state: _StratumState, pairs: NDArray[np.int64]) -> None:
        """Accept each pair unless the stratum is full or either sequence has reached its use limit."""
        for a, b in pairs.tolist():
            sequence_indices = self.domains.sequence_indices[[a, b]]
            is_under_limit = self._sequence_use_counts[sequence_indices].max() < self.use_limit
            if state.accepted_count < state.target_count and is_under_limit:
                self._accepted.append((a, b))
                self._sequence_use_counts[sequence_indices] += 1
                state.accepted_count += 1

    def _drop_biased_pairs(self, pairs: NDArray[np.int64], positive_features: NDArray[np.float64]) -> NDArray[np.int64]:
        """Return ``pairs`` without those that contribute most to a length or hub bias.

        Such a bias arises when some strata are exhausted before others.
        """
        ranks = self._compute_length_ranks(pairs, positive_features)
        while len(pairs) > _MAX_UNCHECKED_COUNT:
            bias = ranks.mean(axis=0)
            use_counts = np.bincount(pairs.ravel())
            hub_use_count = np.sort(use_counts)[-self._hub_count :].sum()
            total_count = len(pairs) + len(self._other_keys)
            if np.abs(bias).max() > _AUROC_TOLERANCE:
                contributions = ranks @ bias
            elif use_counts.max() > _MAX_HARMLESS_USES and hub_use_count > _MAX_HUB_FRACTION * total_count:
                contributions = use_counts[pairs].max(axis=1) + np.arange(len(pairs)) / len(pairs)
            else:
                break
            retained_indices = np.sort(np.argsort(-contributions, kind="stable")[1 + len(pairs) // _PRUNING_STEPS :])
            pairs = pairs[retained_indices]
            ranks = ranks[retained_indices]
        return pairs
