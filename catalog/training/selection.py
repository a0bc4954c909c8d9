"""Choose the epoch that a run keeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog.training.metrics import compute_bootstrap_interval
from catalog.training.scores import find_resampling_groups


def compute_gain_interval(gains: NDArray[np.float64], positives: list[dict[str, Any]]) -> list[float] | None:
    """Return the 95% interval of the mean of ``gains``, which are paired differences in F1, one per positive.

    If all ``positives`` belong to one resampling group, single pairs are resampled. For one pair the result is None.
    """
    group_interval = compute_bootstrap_interval(gains, find_resampling_groups(positives))
    return group_interval or compute_bootstrap_interval(gains, np.arange(len(gains)))


def select_best_epoch(history: list[dict[str, Any]], untrained_f1: float) -> tuple[int, float]:
    """Return the epoch with the highest F1 on val, and that F1. ``history`` has each finished epoch's metrics.

    An epoch is ineligible if the whole interval of its gain over the untrained encoder is negative, or if it has no
    interval and a lower F1. If no epoch is eligible, the result is epoch 0, the untrained encoder.
    """
    eligible = [
        (metrics["epoch"], metrics["val_f1"])
        for metrics in history
        if max(metrics.get("val_gain_interval") or [metrics["val_f1"] - untrained_f1]) >= 0
    ]
    return max(eligible, key=lambda candidate: candidate[1], default=(0, untrained_f1))
