"""The default assignment gives val and test the architectures of the whole set, and no dominant fold."""

import numpy as np
import pytest
from helpers import create_classified_catalog, generate_sequence


@pytest.mark.slow
def test_held_out_splits_have_all_architectures_and_no_dominant_fold():
    rng = np.random.default_rng(0)
    # One class, so that only the architectures can guide the assignment. A fold of 60 fits into val or test.
    fold_sizes = {(architecture, fold): 60 if fold < 2 else 5 for architecture in range(5) for fold in range(22)}
    labels = {
        f"{architecture + 1}{fold:02d}{index % 10}A{index // 10:02d}": f"3.{architecture + 1}.{fold}.1"
        for (architecture, fold), size in fold_sizes.items()
        for index in range(size)
    }
    database = create_classified_catalog(
        {name: generate_sequence(rng, 50) for name in labels}, labels, [("1000A00", "1001A00", 0.3)]
    )
    for seed in range(3):
        summary = database.split(seed=seed, replace=True)
        rows = database.audit("architecture_distance").audits[0].rows
        assert summary.architecture_distances == {row["split"]: row["distance"] for row in rows}
        assert max(summary.architecture_distances.values()) < 0.2
        assert max(row["percent_in_largest_fold"] for row in rows) < 12
