"""Rank statistics for pair sampling and model evaluation."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_percentile_ranks(values: ArrayLike, reference: ArrayLike) -> NDArray[np.float64]:
    """Return, for each value, the fraction of ``reference`` that is smaller. A tie counts as one half."""
    sorted_reference = np.sort(np.asarray(reference))
    values = np.asarray(values)
    smaller_counts = np.searchsorted(sorted_reference, values, "left")
    smaller_or_equal_counts = np.searchsorted(sorted_reference, values, "right")
    return (smaller_counts + smaller_or_equal_counts) / (2 * len(sorted_reference))


def compute_auroc(positive_scores: ArrayLike, negative_scores: ArrayLike) -> float:
    """Return the area under the ROC curve: the probability that a positive outscores a negative, with ties as half."""
    return float(compute_percentile_ranks(positive_scores, negative_scores).mean())
