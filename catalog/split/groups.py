"""Assign each of a scheme's groups, undivided, to a split or a numbered partition.

The balanced features are the counts of domains, of superfamilies that can form pairs, of domains in each CATH class
and architecture, of residues and of multi-domain chains among the parsed structures, and of domains with each value of
a stratified label. A domain that a holdout excludes from train and val counts only when its group is in test, and with
numbered partitions it counts in none.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.errors import CatalogError, format_option
from catalog.settings import CLASSIFICATION_LEVELS
from catalog.split.annealing import (
    SIZE_FEATURE,
    AssignmentProblem,
)
from catalog.split.optimizer import Optimizer, compute_assignment
from catalog.split.partitions import list_partitions
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme

# The weights of the balanced features in the imbalance. A stratum is one value of a stratified label.
_SIZE_WEIGHT = 20.0  # An error of one percentage point in a split's size costs as much as excluding 2% of the domains.
_CLASS_WEIGHT = 5.0
_PAIRABLE_WEIGHT = 1.0
_CHAIN_WEIGHTS = (2.0, 0.2)  # For the residues of parsed structures, and for those with several regions.
_MIN_BALANCED_CHAIN_COUNT = 200  # Among fewer, one long chain would outweigh the sizes and the edges.
_STRATUM_WEIGHT = 10.0
# A fold or superfamily dominates a split if it exceeds both this fraction of the split and this number of domains.
_MAX_GROUP_FRACTION = 0.11
_MIN_DOMINANT_SIZE = 50
_DOMINANCE_COST = 3.0  # Relative to excluding such a group. It does not apply in the largest partition.
# Architectures and dominant groups are considered only if every split is to have this many domains.
_MIN_REPRESENTATIVE_SIZE = 100
_MOVE_COST = 0.1  # When an assignment is revised: the cost of moving a domain, relative to excluding it.


class TwinPrediction(NamedTuple):
    """What is known about the twins while the structure search covers only the pairs that an assignment separates."""

    pairs: pl.DataFrame
    """The columns domain_a and domain_b of predicted or confirmed twins. They replace the stored structure edges."""
    searched_assignment: pl.DataFrame | None = None
    """The last result of ``assign_groups``, if any. ``pairs`` includes all twins that it separates."""


NO_TWIN_PAIRS = pl.DataFrame(schema={"domain_a": pl.String, "domain_b": pl.String})


def assign_groups(database: Database, scheme: Scheme, prediction: TwinPrediction | None = None) -> pl.DataFrame:
    """Compute, without storing it, an assignment for the groups that have none. The other groups stay fixed.

    Args:
        database: The catalog, which holds the scheme and its groups.
        scheme: The scheme.
        prediction: Replaces the stored twins, which are otherwise assumed to be complete. Its ``searched_assignment``
            is changed only where that outweighs the risk of separating unknown twins.

    Returns:
        The columns group_id, split and partition, for the newly assigned groups only.

    Raises:
        CatalogError: No domain is eligible.
    """
    domains = database.fetch_frame(load_sql("steps/split/eligible"), scheme=scheme.scheme)
    if domains.is_empty():
        raise CatalogError(
            f"No domain is eligible. Lower {format_option('min_length')} (now {scheme.min_length:,}), raise "
            f"{format_option('max_length')} (now {scheme.max_length:,}), or choose another {format_option('subset')}."
        )
    domains = domains.with_columns(group_index=pl.col("group_id").rank("dense").cast(pl.Int32) - 1)
    groups = domains.select("group_id", "partition_name").unique().sort("group_id")
    partitions = list_partitions(scheme)
    stored_indices = groups["partition_name"].replace_strict(
        partitions["part"], range(len(partitions)), default=-1, return_dtype=pl.Int64
    )
    fixed_assignment = stored_indices.fill_null(-1).to_numpy()
    is_new = fixed_assignment < 0
    assignment = fixed_assignment.copy()
    if is_new.any():
        previous_assignment = None
        if prediction and prediction.searched_assignment is not None:
            indexed_partitions = partitions.with_row_index()
            previous_assignment = fixed_assignment.copy()
            previous_assignment[is_new] = prediction.searched_assignment.join(
                indexed_partitions, on=["split", "partition"], nulls_equal=True, maintain_order="left"
            )["index"]
        problem, stratum_count, has_twins = _build_problem(database, scheme, domains, prediction, previous_assignment)
        optimizer = Optimizer(scheme, has_twins, fixed_assignment, previous_assignment)
        assignment = compute_assignment(problem, stratum_count, optimizer)
    columns = [groups.select("group_id"), partitions.select("split", "partition")[assignment]]
    return pl.concat(columns, how="horizontal").filter(is_new)


def _build_problem(
    database: Database,
    scheme: Scheme,
    domains: pl.DataFrame,
    prediction: TwinPrediction | None,
    previous_assignment: NDArray | None,
) -> tuple[AssignmentProblem, int, bool]:
    """Return the problem, how many of its last features are strata, and whether twins link any groups."""
    grouped_domains = domains.select(
        "group_index", "domain_id", "representative", exclusion_cost=(~pl.col("is_holdout")).cast(pl.Int32)
    )
    predicted_twins = prediction.pairs if prediction else NO_TWIN_PAIRS
    with database.register_frames(grouped_domains=grouped_domains, predicted_twins=predicted_twins):
        query = load_sql("steps/split/group_links")
        links = database.build_relation(query, scheme=scheme.scheme, is_predicted=bool(prediction)).fetchnumpy()
        if prediction:
            has_twins = not predicted_twins.is_empty()
        else:
            has_twins = database.fetch_value(load_sql("steps/split/has_twins"), scheme=scheme.scheme)
    target_fractions = list_partitions(scheme)["fraction"].to_numpy().copy()
    strata = _load_strata(database, scheme, domains)
    features, weights, architecture_fractions = _compute_features(domains, strata, scheme)
    is_large = len(domains) * target_fractions[target_fractions > 0].min() >= _MIN_REPRESENTATIVE_SIZE
    group_sizes = features[:, 1, SIZE_FEATURE, None]
    assignment_costs = np.zeros((len(features), len(target_fractions)))
    if is_large and scheme.group_level in CLASSIFICATION_LEVELS:
        is_dominant = group_sizes > np.maximum(
            _MAX_GROUP_FRACTION * target_fractions, _MIN_DOMINANT_SIZE / len(domains)
        )
        assignment_costs += _DOMINANCE_COST * group_sizes * (is_dominant & (target_fractions < target_fractions.max()))
    if previous_assignment is not None:
        assignment_costs += (
            _MOVE_COST * group_sizes * (previous_assignment[:, None] != np.arange(len(target_fractions)))
        )
    problem = AssignmentProblem(
        features,
        weights,
        architecture_fractions * is_large,
        target_fractions=target_fractions,
        is_test=np.zeros(len(target_fractions), np.int64) if scheme.partitions else np.array([0, 0, 1]),
        link_offsets=np.searchsorted(links["source_group"], np.arange(len(features) + 1)),
        link_targets=np.array(links["target_group"], np.int64),
        link_costs=np.column_stack([links["source_cost"], links["target_cost"], links["excluded"]]) / len(domains),
        assignment_costs=assignment_costs,
        domain_fraction=1 / len(domains),
    )
    return problem, len(strata), has_twins


def _load_strata(database: Database, scheme: Scheme, domains: pl.DataFrame) -> list[pl.Expr]:
    """Return a filter on ``domains`` for each value of each stratified label, and for the domains that lack one."""
    filters = []
    for name in scheme.stratify.split(";") if scheme.stratify else ():
        strata = database.fetch_frame("select domain_id, stratum from strata where name = $name", name=name)
        strata = domains.select("domain_id").join(strata, on="domain_id", how="left").sort("stratum")
        for stratum in strata.partition_by("stratum", maintain_order=True):
            filters.append(pl.col("domain_id").is_in(stratum["domain_id"].implode()))
    return filters


def _compute_features(domains: pl.DataFrame, strata: list[pl.Expr], scheme: Scheme) -> tuple[NDArray, NDArray, NDArray]:
    """Return the first three fields of ``AssignmentProblem``. The last features are the strata."""
    group_count = domains["group_index"].n_unique()
    has_structures = domains["has_structure"].any()
    is_pairable = pl.col("has_structure") if has_structures else pl.lit(True)
    classes, architectures = (
        [pl.col(level) == name for name in domains[level].drop_nulls().unique().sort()]
        for level in ("class", "architecture")
    )

    chain_values = [pl.col("length") * (pl.col("region_count") > 0), pl.col("region_count") > 1]
    if (domains["region_count"] > 0).sum() < _MIN_BALANCED_CHAIN_COUNT:
        chain_values = []
    first_class_index = 2 + len(chain_values)

    def count_features(subset: pl.DataFrame) -> NDArray:
        superfamilies = (
            subset.filter(is_pairable).group_by("group_index", "superfamily").agg(pl.col("representative").n_unique())
        )
        frames = [
            subset,
            superfamilies.filter(pl.col("representative") > 1),
            *map(subset.filter, classes + architectures + strata),
        ]
        counts = [np.bincount(frame["group_index"], minlength=group_count) for frame in frames]
        chain_counts = [
            np.bincount(subset["group_index"], subset.select(value).to_series(), group_count) for value in chain_values
        ]
        return np.column_stack([*counts[:2], *chain_counts, *counts[2:]])

    test_counts = count_features(domains)
    training_counts = count_features(domains.filter(~pl.col("is_holdout")))
    totals = test_counts.sum(axis=0)
    class_totals, architecture_totals, stratum_totals = np.split(
        totals[first_class_index:], np.cumsum([len(classes), len(architectures)])
    )
    weights = np.array(
        [
            _SIZE_WEIGHT,
            _PAIRABLE_WEIGHT if has_structures or scheme.group_level in CLASSIFICATION_LEVELS else 0.0,
            *_CHAIN_WEIGHTS[: len(chain_values)],
            *(_CLASS_WEIGHT * class_totals / len(domains)),
            *np.zeros(len(architectures)),
            *(_STRATUM_WEIGHT * stratum_totals / len(domains)),
        ]
    )
    architecture_fractions = np.pad(architecture_totals, (first_class_index + len(classes), len(strata))).astype(float)
    architecture_fractions /= architecture_fractions.sum() or 1
    return np.stack([training_counts, test_counts], axis=1) / totals.clip(1), weights, architecture_fractions
