"""Measure a stored scheme's sizes against its request, and explain why they fall short."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from catalog.results.guarantees import describe_group_level
from catalog.split.partitions import MIN_SIZE_RATIO, list_partitions
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme

RATIO_TOLERANCE = 0.02
"""A split meets its ratio if its fraction of the kept domains is this close to the request."""
TOLERANCE_POINTS = 100 * RATIO_TOLERANCE
"""The same tolerance in percentage points."""


@dataclass(frozen=True)
class Outcome:
    """The sizes of a scheme's splits or partitions."""

    scheme: Scheme
    requested_fractions: dict[str, float]
    """The target fraction of the domains, from 0 to 1, by split or partition name. Only those that must not be empty
    are listed. In a tier scheme, val is listed with 0."""
    kept_counts: dict[str, int]
    """The number of domains that are kept, by split or partition name. Domains that thinning or tiers remove from train
    count as kept."""
    excluded_count: int
    """The number of domains that an edge, a structural neighbour or a label excludes, without ``holdout_count``."""
    holdout_count: int
    """The number of domains that a holdout excludes."""
    twin_count: int
    """How many of ``excluded_count`` are excluded by a structural neighbour in another split."""
    custom_count: int
    """How many of ``excluded_count`` are excluded by a custom edge to another split."""

    @property
    def kept_fraction(self) -> float:
        """The fraction of the domains that is kept, not counting those that holdouts exclude."""
        return sum(self.kept_counts.values()) / max(1, sum(self.kept_counts.values()) + self.excluded_count)

    @property
    def is_usable(self) -> bool:
        """Whether no split or partition is empty or nearly empty."""
        available_count = sum(self.kept_counts.values()) + self.excluded_count
        return all(
            self.kept_counts[name] >= max(1, MIN_SIZE_RATIO * fraction * available_count)
            for name, fraction in self.requested_fractions.items()
        )

    @property
    def meets_ratios(self) -> bool:
        """Whether ``is_usable`` holds, and every size is within ``RATIO_TOLERANCE`` or one domain of its target.

        An imported split has no ratios, so it only has to be usable.
        """
        if not self.is_usable or self.scheme.method == "given":
            return self.is_usable
        total = sum(self.kept_counts.values())
        return all(
            abs(self.kept_counts[name] - fraction * total) <= max(1, RATIO_TOLERANCE * total)
            for name, fraction in self.requested_fractions.items()
        )

    def describe_sizes(self) -> str:
        """Return text such as ``train: 0, val: 0, test: 1, excluded: 299``."""
        counts = self.kept_counts | {"excluded": self.excluded_count + self.holdout_count}
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def measure_outcome(database: Database, scheme: Scheme) -> Outcome:
    """Count the domains that the views keep in each of the scheme's splits or partitions."""
    counts = database.fetch_frame(load_sql("steps/split/outcome"), scheme=scheme.scheme)
    if scheme.method == "given":
        query = """select distinct format_partition_name(split, partition) from given_splits
            where scheme = $scheme order by all desc"""
        assigned_counts = dict(counts.select("partition_name", pl.col("kept_count") + pl.col("excluded_count")).rows())
        total = max(1, sum(assigned_counts.values()))
        fractions = {
            name: assigned_counts.get(name, 0) / total for name in database.fetch_column(query, scheme=scheme.scheme)
        }
    else:
        targets = list_partitions(scheme).select("part", "fraction").rows()
        fractions = {name: fraction for name, fraction in targets if fraction or (scheme.tiers and name == "val")}
    kept_counts = dict.fromkeys(fractions, 0) | dict(counts.select("partition_name", "kept_count").rows())
    totals = (int(counts[name].sum()) for name in ("excluded_count", "holdout_count", "twin_count", "custom_count"))
    return Outcome(scheme, fractions, kept_counts, *totals)


def describe_cause(database: Database, outcome: Outcome) -> str:
    """Return one sentence on what prevents the requested sizes: holdouts, few or large groups, twins or edges."""
    from catalog.graph.adjacency import Adjacency  # Imports Numba, which audits and exports do not need.

    scheme = outcome.scheme
    query = """select domain_id, group_id from assignments semi join coverage using (domain_id)
        where scheme = $scheme and assigned is not null"""
    domains = database.fetch_frame(query, scheme=scheme.scheme)
    eligible_count = len(domains)
    partition_count = len(outcome.requested_fractions)
    noun = database.fetch_row_noun()
    eligible_text = f"{eligible_count:,} eligible {noun}"
    if 2 * outcome.holdout_count > eligible_count:
        return f"Holdouts exclude {outcome.holdout_count:,} of the {eligible_text}."
    if scheme.method == "given":
        return (
            f"Removing leaks from the imported split excludes {outcome.excluded_count:,} of the {eligible_count:,} "
            f"listed {noun} that are in the catalog."
        )
    graph = Adjacency.load(database, domains.select("domain_id"), scheme.max_identity)
    if len(graph) < partition_count:
        return f"There are only {len(graph)} distinct eligible sequences for {partition_count} splits."
    if scheme.tiers and graph.domains["is_peptide"].all():
        return (
            "All eligible sequences are peptides. Tiers never contain peptides, because a peptide's identity to train "
            "cannot be kept under a tier's threshold."
        )
    if not scheme.group_level.startswith("scheme:"):
        groups = domains["group_id"].value_counts().sort("count", "group_id", descending=[True, False])
        largest_id, largest_size = groups.row(0)
        if largest_size > outcome.excluded_count:
            return (
                f"A {describe_group_level(scheme.group_level)} is never divided, and the largest of {len(groups):,} "
                f"groups, {largest_id}, holds {largest_size / eligible_count:.1%} of the eligible {noun}."
            )
    if scheme.method == "label":
        query = "select unnest(split_label_values(group_id)) as value from grouped"
        with database.register_frames(grouped=domains):
            value_counts = (
                database.fetch_frame(query)["value"].value_counts().sort("count", "value", descending=[True, False])
            )
        value, value_count = value_counts.row(0)
        if 2 * value_count > outcome.excluded_count:
            return (
                f"Each value of the label stays in one split, and {value_count / eligible_count:.1%} of "
                f"the eligible {noun} have the value {value!r}."
            )
    if 2 * outcome.twin_count > outcome.excluded_count:
        return f"Structural twins in another split exclude {outcome.twin_count:,} of the {eligible_text}."
    if 2 * outcome.custom_count > outcome.excluded_count:
        return f"Custom edges to another split exclude {outcome.custom_count:,} of the {eligible_text}."
    sizes = np.bincount(graph.find_components(scheme.max_identity or 0)[graph.domains["node"].to_numpy()])
    edges = "edges" if scheme.max_identity is None else f"edges of {scheme.max_identity:g}% identity or more"
    component_count = np.count_nonzero(sizes)
    if component_count == 1:
        return f"Sequence {edges} join all {eligible_text} into one connected component."
    return (
        f"Sequence {edges} join the {eligible_text} into {component_count:,} connected components, "
        f"and the largest holds {sizes.max() / eligible_count:.1%} of them."
    )
