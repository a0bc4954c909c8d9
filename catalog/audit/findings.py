"""Turn the rows of audits into a verdict, and into warnings that state their thresholds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from catalog.results.building import SUPERSEDED_REASONS
from catalog.results.inspecting import Audit, AuditWarning
from catalog.settings import SPLITS
from catalog.split.outcome import TOLERANCE_POINTS

type Rows = list[dict[str, Any]]

# These thresholds are judgments of what a reader of a paper would want to be told. docs/audits.md lists them.
_MAX_BALANCE_POINTS = 10
_MIN_RELATIVE_SHARE = 0.25  # Of a label value's overall percentage, so that a rare class can be reported too.
_MIN_RARE_VALUE_COUNT = 10  # A value with fewer domains, or under 1% of them, may be missing from a split.
_MAX_LOSS_PERCENT = 10  # For excluded rows, missing pairs, duplicates, weak positives and shared chains.
_MAX_DOMINANCE_PERCENT = 25  # For one superfamily in a split, and for the most used domains in the negatives.
_MAX_LENGTH_DEVIATION_PERCENT = 10
_MIN_CHAINS_FOR_BALANCE = 100  # With fewer, chance alone often exceeds the thresholds.
_MAX_AUROC_DEVIATION = 0.2  # From 0.5.
_MIN_NEGATIVES_FOR_AUROC = 30  # With fewer, chance alone exceeds that deviation.

_CROSSING_REASON_ENDINGS = (" test", " val", " another partition")  # As in "linked to test" and "twin in val".
_HARMLESS_SKIP_REASONS = (*SUPERSEDED_REASONS, "file not recognised")
_SHORTCUT_FEATURES = {
    "length_ratio_auroc": "the ratio of a pair's lengths",
    "shorter_length_auroc": "a pair's shorter length",
    "compactness_auroc": "the compactness of either member of a pair",
    "composition_auroc": "the amino acid composition of either member of a pair",
    "class_auroc": "the CATH class of either member of a pair",
    "domain_auroc": "how often each domain occurs in either class",
}
_FAILURES = {
    "keys": "the catalog has duplicate or dangling keys",
    "unsearched_holdouts": "a holdout has not been searched",
    "shards": "the export does not match the catalog",
    "unknown_ids": "some ids are not in the catalog, so they cannot be checked",
}


class AuditContext(NamedTuple):
    """What a warning needs to know besides the rows of its own audit."""

    noun: str
    """The plural noun for the rows of ``domains``."""
    group_level: str | None
    """What the scheme never divides, such as ``fold`` or ``label:family``; None if no scheme is audited."""
    rows_by_audit: dict[str, Rows]
    """The rows of the audits that were run."""
    has_custom_edges: bool = False


def describe_verdict(audits: list[Audit], warning_count: int, holdouts: list[str]) -> str:
    """Return one line on the outcome of ``audits``. It says "Passed" only if ``leaks`` is among them."""
    warnings = f"{warning_count or 'no'} warning{'' if warning_count == 1 else 's'}"
    if failures := [_describe_failure(audit) for audit in audits if audit.status == "failed"]:
        return f"Failed: {'; '.join(failures)}."
    if any(audit.name == "leaks" for audit in audits):
        scope = f" between the splits or with the holdouts ({', '.join(holdouts)})" if holdouts else ""
        return f"Passed: no leaks were detected{scope}, with {warnings}."
    return f"Ran only {', '.join(audit.name for audit in audits)}, with {warnings}. Leaks were not checked."


def _describe_failure(audit: Audit) -> str:
    if audit.name != "leaks":
        return _FAILURES[audit.name]
    return "; ".join(sorted({_describe_leak_kind(row["kind"]) for row in audit.rows}, reverse=True))


def _describe_leak_kind(kind: str) -> str:
    if kind.endswith("unsearched"):
        return "leaks cannot be ruled out, because a search is incomplete"
    return "a holdout leaks into train or val" if kind.startswith("holdout") else "the splits leak"


def find_warnings(context: AuditContext) -> list[AuditWarning]:
    """Return a warning for each observation that is beyond its threshold, the most consequential first."""
    return [
        AuditWarning(audit=name, message=message)
        for name, check in _CHECKS.items()
        for message in check(context.rows_by_audit.get(name, []), context)
    ]


def describe_pending_domains(exclusion_rows: Rows, noun: str, has_custom_edges: bool) -> list[str]:
    """Return warnings about domains that are excluded only because a pipeline step has not processed them yet."""
    commands = {
        "not searched": f"`catalog graph{' --from FILE' if has_custom_edges else ''}`, then `catalog split`,",
        "group not assigned": "`catalog split`",
    }
    return [
        f"{row['domains']:,} {noun} are left out as '{row['reason']}'. Run {commands[row['reason']]} to include them."
        for row in exclusion_rows
        if row["reason"] in commands
    ]


def _check_exclusions(rows: Rows, context: AuditContext) -> Iterator[str]:
    yield from describe_pending_domains(rows, context.noun, context.has_custom_edges)
    lost_count = sum(row["domains"] for row in rows if row["reason"].endswith(_CROSSING_REASON_ENDINGS))
    if kept_count := sum(row["domains"] for row in context.rows_by_audit.get("sizes", [])):
        percent = 100 * lost_count / (lost_count + kept_count)
        if percent > _MAX_LOSS_PERCENT and not context.rows_by_audit.get("tiers"):
            yield (
                f"{percent:.0f}% of the {context.noun} are excluded to keep the splits apart "
                f"(threshold: {_MAX_LOSS_PERCENT}%)."
            )


def _check_skipped_inputs(rows: Rows, context: AuditContext) -> Iterator[str]:
    for row in rows:
        if row["reason"] not in _HARMLESS_SKIP_REASONS:
            yield f"Ingest reported '{row['reason']}' for {row['inputs']:,} of its inputs, such as {row['example']}."


def _check_twins(rows: Rows, context: AuditContext) -> Iterator[str]:
    for row in rows:
        if count := row["with_a_twin_in_train"]:
            yield f"{count:,} of {row['domains']:,} {context.noun} in {row['split']} have a structural twin in train."
    total, structure_count = (sum(row[column] for row in rows) for column in ("domains", "with_coordinates"))
    if 0 < structure_count < total:
        yield f"{total - structure_count:,} {context.noun} have no coordinates, so their twins cannot be detected."


def _check_sizes(rows: Rows, context: AuditContext) -> Iterator[str]:
    if context.rows_by_audit.get("partitions"):
        return
    deviations = [
        f"{row['split']} has {row['percent']:g}% instead of {row['requested_percent']:g}%"
        for row in rows
        if row["requested_percent"] and abs(row["percent"] - row["requested_percent"]) > TOLERANCE_POINTS
    ]
    if deviations:
        yield f"The ratios are not met: {', '.join(deviations)} (threshold: {TOLERANCE_POINTS:g} percentage points)."


def _check_partitions(rows: Rows, context: AuditContext) -> Iterator[str]:
    percents = [row["percent"] for row in rows]
    if any(abs(percent - 100 / len(rows)) > TOLERANCE_POINTS for percent in percents):
        yield (
            f"The partitions have from {min(percents):g}% to {max(percents):g}% of the {context.noun} "
            f"(threshold: {TOLERANCE_POINTS:g} percentage points from equal)."
        )


def _check_label_shares(rows: Rows, context: AuditContext) -> Iterator[str]:
    def compute_deviation(row: dict[str, Any]) -> float:
        return float(max(row["highest"] - row["overall"], row["overall"] - row["lowest"]))

    def describe_threshold(row: dict[str, Any]) -> str | None:
        """Return the threshold that the value of ``row`` is beyond, or None if it is balanced."""
        if compute_deviation(row) > _MAX_BALANCE_POINTS:
            return f"{_MAX_BALANCE_POINTS} percentage points"
        is_common = row["domains"] >= _MIN_RARE_VALUE_COUNT and row["overall"] >= 1
        return (
            "a quarter of its overall percentage"
            if is_common and row["lowest"] < _MIN_RELATIVE_SHARE * row["overall"]
            else None
        )

    for label in dict.fromkeys(row["label"] for row in rows):
        unbalanced_rows = [row for row in rows if row["label"] == label and describe_threshold(row)]
        is_separated_on_purpose = context.group_level in (label, f"label:{label}")
        if unbalanced_rows and not is_separated_on_purpose:
            worst = max(unbalanced_rows, key=lambda row: compute_deviation(row) / max(1, row["overall"]))
            yield (
                f"{label}={worst['value']} is {worst['overall']:g}% of all {context.noun}, but ranges from "
                f"{worst['lowest']:g}% in one split to {worst['highest']:g}% in another "
                f"(threshold: {describe_threshold(worst)})."
            )


def _check_class_balance(rows: Rows, context: AuditContext) -> Iterator[str]:
    class_rows = [row for row in rows if row["level"] == "class"]
    candidates = [(row, split) for split in SPLITS if any(row[split] for row in class_rows) for row in class_rows]
    if candidates:
        row, split = max(candidates, key=lambda candidate: abs(candidate[0][candidate[1]] - candidate[0]["overall"]))
        if abs(row[split] - row["overall"]) > _MAX_BALANCE_POINTS:
            yield (
                f"Structural class {row['node']} is {row['overall']:g}% of all domains, but {row[split]:g}% of {split} "
                f"(threshold: {_MAX_BALANCE_POINTS} percentage points)."
            )


def _check_largest_superfamilies(rows: Rows, context: AuditContext) -> Iterator[str]:
    row = max(rows, key=lambda row: row["percent_of_domains"], default=None)
    if row and row["percent_of_domains"] > _MAX_DOMINANCE_PERCENT:
        yield (
            f"Superfamily {row['superfamily']} is {row['percent_of_domains']:g}% of {row['split']} "
            f"(threshold: {_MAX_DOMINANCE_PERCENT}%)."
        )


def _check_duplicates(rows: Rows, context: AuditContext) -> Iterator[str]:
    percents = {row["split"]: 100 * row["duplicates"] / (row["duplicates"] + row["sequences"]) for row in rows}
    if listed := _list_excessive(percents, _MAX_LOSS_PERCENT):
        yield f"Repeats of another sequence in the same split make up {listed}."


def _check_spanning_chains(rows: Rows, context: AuditContext) -> Iterator[str]:
    if listed := _list_excessive({row["split"]: row["percent"] for row in rows}, _MAX_LOSS_PERCENT):
        yield (
            f"{context.noun.capitalize()} with another part of their chain or entry in train make up {listed}. This "
            "matters only to a model that reads whole chains or complexes."
        )


def _check_chain_balance(rows: Rows, context: AuditContext) -> Iterator[str]:
    chain_count = sum(row["chains"] for row in rows)
    large_rows = [row for row in rows if row["chains"] >= _MIN_CHAINS_FOR_BALANCE]
    for row in large_rows:
        mean_length, multi_domain_percent = (
            sum(other[column] * other["chains"] for other in rows) / chain_count
            for column in ("mean_length", "percent_multi_domain")
        )
        if 100 * abs(row["mean_length"] / mean_length - 1) > _MAX_LENGTH_DEVIATION_PERCENT:
            yield (
                f"The mean length is {mean_length:.0f} overall, but {row['mean_length']:.0f} in {row['split']} "
                f"(threshold: {_MAX_LENGTH_DEVIATION_PERCENT}%)."
            )
        if abs(row["percent_multi_domain"] - multi_domain_percent) > _MAX_BALANCE_POINTS:
            yield (
                f"Multi-domain chains are {multi_domain_percent:.0f}% of all, but {row['percent_multi_domain']:.0f}% "
                f"of {row['split']} (threshold: {_MAX_BALANCE_POINTS} percentage points)."
            )


def _check_label_balance(rows: Rows, context: AuditContext) -> Iterator[str]:
    for kind in ("positives", "negatives"):
        shortfalls = [
            f"{row['split']} has {row[kind]:,} of {requested_count:,}"
            for row in rows
            if row[kind] < (requested_count := row[f"requested_{kind}"] or 0) * (1 - _MAX_LOSS_PERCENT / 100)
        ]
        if shortfalls:
            yield (
                f"There are fewer {kind} than requested: {', '.join(shortfalls)} "
                f"(threshold: {_MAX_LOSS_PERCENT}% missing)."
            )


def _check_shortcuts(rows: Rows, context: AuditContext) -> Iterator[str]:
    negative_counts = {row["split"]: row["negatives"] for row in context.rows_by_audit.get("label_balance", [])}
    aurocs = [
        (row[column], feature, row)
        for row in rows
        for column, feature in _SHORTCUT_FEATURES.items()
        if row.get(column) is not None
        and row.get("negatives", negative_counts.get(row["split"], _MIN_NEGATIVES_FOR_AUROC))
        >= _MIN_NEGATIVES_FOR_AUROC
    ]
    if aurocs:
        auroc, feature, row = max(aurocs, key=lambda candidate: abs(candidate[0] - 0.5))
        if abs(auroc - 0.5) > _MAX_AUROC_DEVIATION:
            yield (
                f"In {row['split']}, a model could tell positives from {row.get('kind', 'all')} negatives without "
                f"aligning them, from {feature}. That shortcut's AUROC is {auroc:.2f} "
                f"(expected: {0.5 - _MAX_AUROC_DEVIATION:g} to {0.5 + _MAX_AUROC_DEVIATION:g})."
            )


def _check_busiest_domains(rows: Rows, context: AuditContext) -> Iterator[str]:
    percents = {
        row["split"]: row["percent_touching_busiest"] for row in rows if row["negatives"] >= _MIN_NEGATIVES_FOR_AUROC
    }
    if listed := _list_excessive(percents, _MAX_DOMINANCE_PERCENT, "the negatives in "):
        yield f"The most used 1% of the {context.noun} occur in {listed}."


def _check_weak_positives(rows: Rows, context: AuditContext) -> Iterator[str]:
    percents = {row["split"]: row["percent"] for row in rows}
    if listed := _list_excessive(percents, _MAX_LOSS_PERCENT, "the positives in "):
        yield f"Unreliable alignments, with both TM-scores under 0.4, make up {listed}."


def _list_excessive(percents: dict[str, float], threshold: float, prefix: str = "") -> str:
    """Return text such as ``30% of val and 12% of test (threshold: 10%)``, or "" if no percentage is over it."""
    items = [f"{percent:.0f}% of {prefix}{split}" for split, percent in percents.items() if percent > threshold]
    return f"{' and '.join(items)} (threshold: {threshold:g}%)" if items else ""


_CHECKS: dict[str, Callable[[Rows, AuditContext], Iterator[str]]] = {
    "exclusions": _check_exclusions,
    "skipped_inputs": _check_skipped_inputs,
    "twins": _check_twins,
    "sizes": _check_sizes,
    "partitions": _check_partitions,
    "label_shares": _check_label_shares,
    "class_balance": _check_class_balance,
    "chain_balance": _check_chain_balance,
    "largest_superfamilies": _check_largest_superfamilies,
    "duplicates": _check_duplicates,
    "spanning_chains": _check_spanning_chains,
    "label_balance": _check_label_balance,
    "length_shortcut": _check_shortcuts,
    "one_sided_shortcuts": _check_shortcuts,
    "busiest_domains": _check_busiest_domains,
    "weak_positives": _check_weak_positives,
}
