"""List the splits or numbered partitions to which a scheme assigns its groups."""

import polars as pl

from catalog.settings import SPLITS, assign_partition_splits
from catalog.store.tables.schemes import Scheme

MIN_SIZE_RATIO = 0.25
"""A split or partition is nearly empty if it keeps less than this fraction of the domains requested for it."""


def list_partitions(scheme: Scheme) -> pl.DataFrame:
    """Return the scheme's splits or numbered partitions in ascending priority, so test comes last.

    The columns are part (the display name), split, partition (its number; null without numbered partitions) and
    fraction (the target fraction of the domains, from 0 to 1). In a tier scheme, val's fraction goes to train, from
    which val is sampled later.
    """
    rows: list[tuple[str, str, int | None, float]]
    if count := scheme.partitions:
        roles = assign_partition_splits(range(count), 0)
        rows = [(f"partition {index}", roles[index], index, 1 / count) for index in reversed(range(count))]
    else:
        train, val, test = scheme.train_percent, scheme.val_percent, scheme.test_percent
        percents = [train + val, 0, test] if scheme.tiers else [train, val, test]
        rows = [(split, split, None, percent / 100) for split, percent in zip(SPLITS, percents, strict=True)]
    return pl.DataFrame(rows, {"part": str, "split": str, "partition": pl.Int32, "fraction": float}, orient="row")
