"""The choice between a trained epoch and the untrained encoder."""

import numpy as np
import pytest

from catalog.training.selection import compute_gain_interval, select_best_epoch

UNTRAINED_F1 = 0.8


def build_history(mean_gains, superfamily_count):
    """Return one epoch per mean gain, on 40 pairs whose gains have a standard deviation of about 0.05."""
    noise = np.random.default_rng(0).normal(0, 0.05, 40)
    positives = [{"superfamily_a": f"1.10.10.{index % superfamily_count}"} for index in range(40)]
    return [
        {
            "epoch": epoch,
            "val_f1": UNTRAINED_F1 + mean_gain,
            "val_gain_interval": compute_gain_interval(noise - noise.mean() + mean_gain, positives),
        }
        for epoch, mean_gain in enumerate(mean_gains, 1)
    ]


@pytest.mark.parametrize("superfamily_count", [1, 10])
@pytest.mark.parametrize(
    ("mean_gains", "expected_epoch"), [([-0.005], 1), ([-0.05], 0), ([-0.05, -0.005, -0.008], 2), ([0.01, 0.03, 0], 2)]
)
def test_run_falls_back_only_if_the_difference_is_beyond_the_interval(mean_gains, expected_epoch, superfamily_count):
    epoch, f1 = select_best_epoch(build_history(mean_gains, superfamily_count), UNTRAINED_F1)
    assert (epoch, f1) == (expected_epoch, UNTRAINED_F1 + [0, *mean_gains][expected_epoch])


def test_epoch_of_a_format_2_run_has_no_interval_and_keeps_its_verdict():
    assert select_best_epoch([{"epoch": 1, "val_f1": 0.795}], UNTRAINED_F1) == (0, UNTRAINED_F1)
    assert select_best_epoch([{"epoch": 1, "val_f1": 0.8}], UNTRAINED_F1) == (1, UNTRAINED_F1)
