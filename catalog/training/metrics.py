"""Metrics of alignment accuracy and homology detection, and the calibration of homology scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.support.statistics import compute_auroc

MIN_CALIBRATION_PAIRS = 10
"""The minimum number of positives, and of negatives, that a calibration is fitted on."""
_BOOTSTRAP_SAMPLE_COUNT = 1000
_CALIBRATION_ITERATIONS = 3000


class AlignmentAccuracy(NamedTuple):
    """The accuracy of one alignment's matches against a reference alignment."""

    precision: float
    recall: float
    f1: float


def score_alignment(matches: NDArray[np.int64], pair: dict[str, Any]) -> AlignmentAccuracy:
    """Score ``matches``, of shape (2, matches), against the pair's ``aligned_a`` and ``aligned_b``.

    Every match that is not in the reference is a false positive.
    """
    reference = set(zip(*(np.asarray(pair[f"aligned_{side}"]).tolist() for side in "ab"), strict=True))
    correct_count = len(reference.intersection(zip(*matches.tolist(), strict=True)))
    predicted_count = matches.shape[1]
    return AlignmentAccuracy(
        precision=correct_count / max(1, predicted_count),
        recall=correct_count / max(1, len(reference)),
        f1=2 * correct_count / max(1, predicted_count + len(reference)),
    )


def compute_mass_per_residue(plan: NDArray[np.floating]) -> float:
    """Return the plan's total mass divided by the length of the shorter sequence."""
    return float(plan.sum()) / min(plan.shape)


def compute_separation(
    positives: Sequence[float], negatives: Sequence[float], *, is_mass: bool = True
) -> dict[str, float | None]:
    """Return how well per-pair values separate ``positives`` from ``negatives``, as ``auroc`` and ``mass_ratio``.

    ``mass_ratio`` is the negatives' mean divided by the positives' mean. It is None unless ``is_mass`` says that the
    values are plan masses. Both results are None if either class is empty.
    """
    if not (len(positives) and len(negatives)):
        return {"auroc": None, "mass_ratio": None}
    return {
        "auroc": compute_auroc(positives, negatives),
        "mass_ratio": float(np.mean(negatives) / np.mean(positives)) if is_mass else None,
    }


def compute_bootstrap_interval(values: NDArray[np.float64], groups: NDArray) -> list[float] | None:
    """Return the 95% bootstrap interval of the mean of ``values``, or None for fewer than two groups.

    ``groups`` has one label per value. Entire groups are resampled, because a superfamily's pairs are correlated.
    """
    _, group_indices = np.unique(groups, return_inverse=True)
    group_sums = np.bincount(group_indices, values)
    group_sizes = np.bincount(group_indices)
    group_count = len(group_sums)
    if group_count < 2:
        return None
    samples = np.random.default_rng(0).integers(group_count, size=(_BOOTSTRAP_SAMPLE_COUNT, group_count))
    sample_means = group_sums[samples].sum(axis=1) / group_sizes[samples].sum(axis=1)
    return np.quantile(sample_means, [0.025, 0.975]).round(4).tolist()


def fit_calibration(positives: Sequence[float], negatives: Sequence[float]) -> list[float] | None:
    """Fit a logistic regression to homology scores, with both classes weighted equally.

    The labels are smoothed as in Platt (1999), so that separable classes give a finite slope.

    Returns:
        The slope and the intercept, or None if either class has fewer than ``MIN_CALIBRATION_PAIRS`` scores.
    """
    class_sizes = len(positives), len(negatives)
    if min(class_sizes) < MIN_CALIBRATION_PAIRS:
        return None
    design = np.c_[np.r_[positives, negatives], np.ones(sum(class_sizes))]
    labels = np.repeat([(len(positives) + 1) / (len(positives) + 2), 1 / (len(negatives) + 2)], class_sizes)
    weights = np.repeat([1 / size for size in class_sizes], class_sizes)
    # Steps under a fixed bound on the Hessian never overshoot, as Newton's can (Böhning and Lindsay, 1988).
    update_matrix = np.linalg.pinv(design.T * weights @ design / 4) @ (design.T * weights)
    coefficients = np.zeros(2)
    for _ in range(_CALIBRATION_ITERATIONS):
        coefficients += update_matrix @ (labels - _apply_sigmoid(design @ coefficients))
    return [float(coefficient) for coefficient in coefficients]


def compute_probability(score: float, calibration: list[float] | None) -> float | None:
    """Return the calibrated probability of homology for ``score``, or None without a ``calibration``."""
    if calibration is None:
        return None
    return float(_apply_sigmoid(calibration[0] * score + calibration[1]))


def compute_calibration_error(positives: Sequence[float | None], negatives: Sequence[float | None]) -> float | None:
    """Return the expected calibration error of the probabilities, over ten bins, with both classes weighted equally.

    The result is None if either class is empty or a probability is missing.
    """
    class_sizes = len(positives), len(negatives)
    probabilities = np.array([*positives, *negatives], float)
    if not min(class_sizes) or np.isnan(probabilities).any():
        return None
    weighted_residuals = (np.repeat([1, 0], class_sizes) - probabilities) / np.repeat(class_sizes, class_sizes) / 2
    bin_indices = np.minimum(9, 10 * probabilities).astype(int)
    return float(np.abs(np.bincount(bin_indices, weighted_residuals)).sum())


def _apply_sigmoid(logits: Any) -> Any:
    return (1 + np.tanh(logits / 2)) / 2
