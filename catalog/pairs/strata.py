"""Stratify pairs by length ratio and shorter length, at the quantiles of the positives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from catalog.support.sampling import LazyPermutation, apportion_total
from catalog.support.statistics import compute_percentile_ranks

_MAX_RATIO_BINS = 8  # The ratio predicts a TM-score better than the length does, so it has more bins.
_MAX_LENGTH_BINS = 5
_TAIL_QUANTILES = (0.005, 0.02, 0.06)  # Quantiles of the positives' length ratio that are additional bin edges.
_OUTER_MARGIN = 0.05  # The outermost strata extend beyond the range of the positives by this fraction.
_MIN_POSITIVES_PER_STRATUM = 4


def compute_length_features(lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """Convert domain lengths of shape (pairs, 2) to rows of (shorter length / longer length, shorter length)."""
    return np.column_stack([lengths.min(axis=1) / lengths.max(axis=1), lengths.min(axis=1)])


def compute_length_ranks(features: NDArray[np.float64], positive_features: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the percentile rank of each length feature among those of the positives, from -0.5 to 0.5.

    The result has shape (pairs, 2), and the mean of a column is that feature's AUROC minus 0.5.
    """
    return np.column_stack([compute_percentile_ranks(features[:, k], positive_features[:, k]) - 0.5 for k in (0, 1)])


@dataclass
class Stratum:
    """A rectangle in the space of length features."""

    lower_bounds: NDArray[np.float64]
    """Shape (2,): the inclusive lower bounds on the length ratio (shorter / longer) and on the shorter length."""
    upper_bounds: NDArray[np.float64]
    """Shape (2,): the exclusive upper bounds on the same two features."""
    quota: int = 0
    """The number of negatives to sample from the stratum."""
    mean_ranks: tuple[float, ...] = ()
    """The mean of ``compute_length_ranks`` over the stratum's positives: one value per feature, from -0.5 to 0.5."""

    def contains_features(self, features: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return whether each row of length features is within the bounds."""
        return np.asarray(((features >= self.lower_bounds) & (features < self.upper_bounds)).all(axis=1))


def build_strata(positive_features: NDArray[np.float64], requested_count: int) -> list[Stratum]:
    """Divide ``requested_count`` negatives among strata, in proportion to the positives in each.

    Returns:
        The strata that have a quota, in ascending order of length ratio.
    """
    ratios, shorter_lengths = positive_features.T
    stratum_budget = min(len(ratios), requested_count) // _MIN_POSITIVES_PER_STRATUM
    ratio_bin_count = int(np.clip(np.sqrt(stratum_budget * _MAX_RATIO_BINS / _MAX_LENGTH_BINS), 1, _MAX_RATIO_BINS))
    # Pairs of unequal length most often have a low TM-score, so a wide bin would overrepresent its lowest ratios.
    tail = [quantile for quantile in _TAIL_QUANTILES if quantile * stratum_budget * _MIN_POSITIVES_PER_STRATUM >= 1]
    strata = []
    for min_ratio, max_ratio in _compute_bins(ratios, [*tail, *np.arange(ratio_bin_count) / ratio_bin_count]):
        lengths = shorter_lengths[(ratios >= min_ratio) & (ratios < max_ratio)]
        length_bin_count = int(np.clip(stratum_budget * len(lengths) // len(ratios), 1, _MAX_LENGTH_BINS))
        for min_length, max_length in _compute_bins(lengths, list(np.arange(length_bin_count) / length_bin_count)):
            strata.append(Stratum(np.array([min_ratio, min_length]), np.array([max_ratio, max_length])))
    all_ranks = compute_length_ranks(positive_features, positive_features)
    ranks_by_stratum = [all_ranks[stratum.contains_features(positive_features)] for stratum in strata]
    quotas = apportion_total(requested_count, [len(ranks) for ranks in ranks_by_stratum])
    for stratum, ranks, quota in zip(strata, ranks_by_stratum, quotas, strict=True):
        stratum.quota = quota
        stratum.mean_ranks = tuple(ranks.mean(axis=0))
    return [stratum for stratum in strata if stratum.quota]


def _compute_bins(values: NDArray[np.float64], quantiles: list[float]) -> list[tuple[float, float]]:
    """Return the half-open intervals that start at the distinct ``quantiles`` of ``values``."""
    edges = np.unique(np.quantile(values, quantiles, method="lower")).tolist()
    lower_bounds = [(1 - _OUTER_MARGIN) * edges[0], *edges[1:]]
    upper_bounds = [*edges[1:], (1 + _OUTER_MARGIN) * values.max()]
    return list(zip(lower_bounds, upper_bounds, strict=True))


class StratumPairs:
    """Samples the pairs of domains in a stratum without replacement, and without listing them all."""

    def __init__(self, stratum: Stratum, lengths: NDArray[np.int64], random: np.random.Generator) -> None:
        min_ratio, min_length = stratum.lower_bounds
        max_ratio, max_length = stratum.upper_bounds
        self._length_order = np.argsort(lengths, kind="stable")
        sorted_lengths = lengths[self._length_order]
        # In length order, the longer partners of each domain form a contiguous range.
        partner_starts = np.searchsorted(sorted_lengths, sorted_lengths / max_ratio + 1e-9, "right")
        self._partner_starts = np.maximum(partner_starts, np.arange(len(lengths)) + 1)
        partner_ends = np.searchsorted(sorted_lengths, sorted_lengths / min_ratio + 1e-9, "right")
        is_in_bounds = (sorted_lengths >= min_length) & (sorted_lengths < max_length)
        partner_counts = np.where(is_in_bounds, (partner_ends - self._partner_starts).clip(0), 0)
        self._pair_offsets = np.r_[0, partner_counts.cumsum()]
        self._shuffle = LazyPermutation(int(self._pair_offsets[-1]), random)

    def __len__(self) -> int:
        """Return the number of pairs that have not been taken."""
        return len(self._shuffle)

    def take_pairs(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Remove up to ``count`` random pairs, and return the indices of their shorter and their longer domains."""
        flat_indices = np.sort(self._shuffle.take(count))
        shorter_ranks = np.searchsorted(self._pair_offsets, flat_indices, "right") - 1
        longer_ranks = self._partner_starts[shorter_ranks] + flat_indices - self._pair_offsets[shorter_ranks]
        return self._length_order[shorter_ranks], self._length_order[longer_ranks]
