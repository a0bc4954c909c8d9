"""Summarize a scheme's splits and pairs, with warnings where they fall short of the request."""

from collections.abc import Sequence
from shlex import quote
from typing import Any, cast

from catalog.audit.findings import AuditContext, find_warnings
from catalog.audit.scheme_query import materialize_scheme
from catalog.holdouts.registration import load_holdout_digests
from catalog.results.building import (
    ExclusionCount,
    PairCount,
    PairSummary,
    PartitionSize,
    SplitSize,
    SplitSummary,
    TierSize,
)
from catalog.results.guarantees import TwinGuarantee, describe_group_level, describe_split_guarantee
from catalog.settings import CLASSIFICATION_LEVELS, Method
from catalog.split.outcome import TOLERANCE_POINTS, describe_cause, measure_outcome
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.pairs import PairRule
from catalog.store.tables.schemes import Scheme


def summarize_split(database: Database, scheme_name: str, warnings: Sequence[str] = ()) -> SplitSummary:
    """Return the sizes and exclusions of a scheme. Its ``notes`` are ``warnings``, then any about unmet requests."""
    scheme = database.load_scheme(scheme_name)
    audit_names = ["sizes", "partitions", "twins", "exclusions", "architecture_distance", "spanning_chains"]
    if scheme.tiers:
        audit_names.append("tiers")
    if scheme.stratify:
        audit_names.append("label_shares")
    with materialize_scheme(database, scheme_name, include_pairs=bool(scheme.tiers)) as scheme_query:
        audit_rows = {name: scheme_query.fetch_rows(load_sql(f"audits/{name}")) for name in audit_names}
    sizes = [SplitSize(**row) for row in audit_rows["sizes"]]
    tiers = [TierSize(**row) for row in audit_rows.get("tiers", [])]
    partitions = [PartitionSize(**row) for row in audit_rows["partitions"]]
    noun = database.fetch_row_noun()
    tier_warnings = [
        f"Tier {tier.tier} has {tier.entries} of {scheme.tier_size} entries: no more clusters can be "
        "sampled without halving train or removing another entry's nearest neighbour."
        for tier in tiers
        if tier.entries < (scheme.tier_size or 0)
    ]
    label_warnings = [
        f"{row['domains']:,} {noun} have no {describe_group_level(scheme.group_level)}, and are "
        "excluded. To include them, pass `--by cluster --replace`."
        for row in audit_rows["exclusions"]
        if row["reason"] == "no label"
    ]
    context = AuditContext(noun, scheme.group_level, {"label_shares": audit_rows.get("label_shares", [])})
    stratification_warnings = [
        f"{warning.message} Stratification cannot divide a group of related {noun}."
        for warning in find_warnings(context)
    ]
    guarantee = TwinGuarantee.from_audit(scheme.get_settings(), audit_rows["twins"])
    is_fully_compared = scheme.max_tm and guarantee.structure_count == guarantee.domain_count
    twin_guarantees = [str(guarantee)] if is_fully_compared else []  # A partial guarantee is a warning.
    return SplitSummary(
        scheme=scheme_name,
        method=cast(Method, scheme.method),
        guarantees=[describe_split_guarantee(scheme.get_settings()), *twin_guarantees],
        max_tm=scheme.max_tm,
        compared_by_structure=guarantee.structure_count if scheme.max_tm else None,
        sizes=sizes,
        architecture_distances={row["split"]: row["distance"] for row in audit_rows["architecture_distance"]},
        partitions=partitions,
        tiers=tiers,
        excluded=[ExclusionCount(**row) for row in audit_rows["exclusions"]],
        notes=[
            *warnings,
            *_describe_size_problems(database, scheme, sizes, partitions),
            *tier_warnings,
            *label_warnings,
            *stratification_warnings,
            *_describe_twin_limits(scheme, guarantee),
            *_describe_missing_region_rule(database, scheme),
            *_describe_divided_entries(database, audit_rows["spanning_chains"]),
        ],
    )


def summarize_pairs(database: Database, scheme_name: str, warnings: list[str]) -> PairSummary:
    """Return the pair counts of a scheme. Its ``notes`` are ``warnings``, then any about omitted or missing pairs."""
    if database.fetch_value("select count(*) from given_pairs where scheme = $name", name=scheme_name):
        warnings = warnings + [
            f"{row['pairs']:,} given pairs are left out: they {row['reason']}, such as {row['example']}."
            for row in database.fetch_rows(load_sql("steps/reporting/given_left_out"), scheme=scheme_name)
        ]
    elif database.fetch_value("select positives = 0 from pair_requests where scheme = $name", name=scheme_name):
        warnings = [*warnings, "The scheme's stored request is for no positives. Pass --positives to sample some."]
    counts = database.fetch_records(PairCount, load_sql("audits/label_balance"), scheme=scheme_name)
    rules = (database.get_row(PairRule, scheme=scheme_name, split=count.split) for count in counts)
    return PairSummary(
        scheme=scheme_name,
        pairs=counts,
        tiers=_fetch_tier_sizes(database, database.load_scheme(scheme_name)),
        notes=warnings + [f"{rule.split}: {rule.shortfall}" for rule in rules if rule and rule.shortfall],
    )


def describe_holdout_changes(database: Database) -> list[str]:
    """Return a warning for each scheme whose groups were assigned before the holdouts last changed."""
    query = "select scheme from schemes where method <> 'given' and group_holdouts <> $digests order by scheme"
    scheme_names = database.fetch_column(query, digests=load_holdout_digests(database))
    return [_describe_holdout_change(database.load_scheme(name)) for name in scheme_names]


def _describe_twin_limits(scheme: Scheme, guarantee: TwinGuarantee) -> list[str]:
    """Return a warning if structural twins may span splits, where the user would expect them to be separated."""
    if scheme.max_tm:
        expects_structures = scheme.group_level in CLASSIFICATION_LEVELS or guarantee.structure_count > 0
        if expects_structures and guarantee.structure_count < guarantee.domain_count:
            return [str(guarantee)]
    elif scheme.group_level == "fold" and guarantee.structure_count > 0:
        return [f"{guarantee} `--max-tm 0.5 --replace` assigns the groups again, and separates them."]
    return []


def _describe_missing_region_rule(database: Database, scheme: Scheme) -> list[str]:
    """Return a warning if the scheme is from before release 0.3.0, and ignores the catalog's regions."""
    if not scheme.max_tm or "region" in scheme.edge_kinds or not database.fetch_value("select count(*) from regions"):
        return []
    return [
        "The scheme compares whole structures, so two splits may share a domain inside longer chains. `--replace` "
        "assigns the groups again, and separates those too."
    ]


def _describe_divided_entries(database: Database, audit_rows: list[dict[str, Any]]) -> list[str]:
    """Return a warning if chains of val or test have another chain of their entry in train."""
    chain_count = sum(row["domains"] for row in audit_rows)
    if not chain_count or not database.fetch_value("select count(*) from labels where name = 'entry'"):
        return []
    example = next(row["example"] for row in audit_rows if row["domains"])
    return [
        f"Val and test have {chain_count:,} chains with another chain of their entry in train, such as {example}. "
        "`--by entry --replace` never divides an entry."
    ]


def _describe_holdout_change(scheme: Scheme) -> str:
    effect = "the holdout's homologs are excluded from every partition" if scheme.partitions else "test is unchanged"
    return (
        f"The holdouts have changed since the scheme {scheme.scheme!r} was created. Its groups stay in their splits, "
        f"and {effect}. `catalog split --scheme {quote(scheme.scheme)} --replace` would restore the ratios, but it "
        "reassigns every group, including those in test."
    )


def _fetch_tier_sizes(database: Database, scheme: Scheme) -> list[TierSize]:
    return database.fetch_records(TierSize, load_sql("audits/tiers"), scheme=scheme.scheme) if scheme.tiers else []


def _describe_size_problems(
    database: Database, scheme: Scheme, sizes: list[SplitSize], partitions: list[PartitionSize]
) -> list[str]:
    """Return warnings about sizes that miss the requested ratios, and about holdouts that changed after the split."""
    if scheme.method == "given":
        return []
    deviations = [
        f"{size.split} has {size.percent:g}% for the {size.requested_percent:g}% requested"
        for size in sizes
        if size.requested_percent
        and (abs(size.percent - size.requested_percent) > TOLERANCE_POINTS or not size.domains)
    ]
    if scheme.partitions:
        target_percent = 100 / scheme.partitions
        percents = dict.fromkeys(range(scheme.partitions), 0.0) | {size.partition: size.percent for size in partitions}
        deviations = [
            f"partition {partition} has {percent:g}% for {target_percent:.3g}%"
            for partition, percent in percents.items()
            if abs(percent - target_percent) > TOLERANCE_POINTS or not percent
        ]
    ratio_warning = f"The ratios were not met: {'; '.join(deviations)}."
    if scheme.group_holdouts != load_holdout_digests(database):
        holdout_warning = _describe_holdout_change(scheme)
        return [ratio_warning, holdout_warning] if deviations else [holdout_warning]
    if not deviations:
        return []
    outcome = measure_outcome(database, scheme)
    advice = f"Try {'fewer --partitions' if scheme.partitions else 'other --ratios'}, a --subset, or more data."
    if scheme.group_level.startswith("scheme:"):
        has_twins = database.fetch_value("select count(*) from scheme_twins where scheme = $name", name=scheme.scheme)
        advice = "Try --max-identity, which lets edges below that identity span splits."
        if has_twins:
            advice += " With --max-tm none, twins may span them too."
    return [
        f"{ratio_warning} {describe_cause(database, outcome)} The split keeps {outcome.kept_fraction:.1%} of the "
        f"eligible {database.fetch_row_noun()}. {advice}"
    ]
