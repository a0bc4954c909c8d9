"""Find options that turn an unusable split into a usable one. Each is tried before it is suggested."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from catalog.errors import format_option
from catalog.split.levels import load_label_names, resolve_group_level
from catalog.split.outcome import Outcome
from catalog.split.request import SchemeRequest
from catalog.store.database import Database


def find_advice(
    database: Database, request: SchemeRequest, try_request: Callable[[SchemeRequest], Outcome | None]
) -> str:
    """Run trial splits, and return a sentence that suggests options with which the split meets its ratios.

    If the options include ``max_identity``, it is the lowest value that meets the ratios.

    Args:
        database: The catalog.
        request: The request that gave an unusable split.
        try_request: Returns a request's outcome, or None if that needs too many peptide edges. It stores nothing.
    """
    settings = request.settings
    # The trials disable the TM-score threshold: the structure search has not covered their groups, and the close
    # homologs that they separate would also be structural neighbours.
    has_twins = settings.tm_threshold and database.fetch_value("select bool_or(has_structure) from domains")
    relaxed_options: dict[str, Any] = {"max_tm": "none"} if has_twins else {}
    candidates = [] if settings.by == "tiers" else [relaxed_options]
    if settings.by != "cluster":
        candidates.append(relaxed_options | {"by": "cluster"})
    for changes in candidates:
        level = resolve_group_level(database, changes["by"], request.name) if "by" in changes else request.level
        trial_request = replace(request, settings=replace(settings, **changes), level=level)
        outcome = try_request(trial_request) if changes else None
        if outcome is None or not outcome.meets_ratios:
            percent, outcome = _find_lowest_threshold(trial_request, try_request)
            changes = changes | {"max_identity": percent}
        if outcome is not None:
            if "by" in changes and "cluster" in load_label_names(database):
                changes["by"] = "edges"
            threshold_note = " The next lower threshold does not." if "max_identity" in changes else ""
            options = " ".join(format_option(*change) for change in changes.items())
            if settings.by == "tiers":
                options += " and without the tier options"
            return (
                f"With {options}, the split meets the ratios and keeps "
                f"{outcome.kept_fraction:.1%} of the {database.fetch_row_noun()}.{threshold_note}"
            )
    return f"No {format_option('max_identity')} meets the ratios. Add data, or request other ratios or fewer splits."


def _find_lowest_threshold(
    request: SchemeRequest, try_request: Callable[[SchemeRequest], Outcome | None]
) -> tuple[int, Outcome | None]:
    """Return an integer percentage that meets the ratios while the next lower one does not, and its outcome.

    If no percentage meets the ratios, the result is (100, None).

    The search descends from 100 in doubling steps before it bisects, because low thresholds give the most edges.
    """

    @cache
    def try_threshold(percent: int) -> Outcome | None:
        outcome = try_request(replace(request, settings=replace(request.settings, max_identity=percent)))
        return outcome if outcome is not None and outcome.meets_ratios else None

    failing_percent = int(request.settings.max_identity or 1)
    passing_percent = 100
    step = 2
    if failing_percent == passing_percent or try_threshold(passing_percent) is None:
        return passing_percent, None
    while passing_percent - failing_percent > 1:
        percent = max(passing_percent - step, (failing_percent + passing_percent) // 2)
        if try_threshold(percent) is None:
            failing_percent = percent
        else:
            passing_percent = percent
            step *= 2
    return passing_percent, try_threshold(passing_percent)
