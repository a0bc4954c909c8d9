"""Define and run the audits: one for each file in ``sql/audits``, and ``keys``, which checks the tables' keys.

The first line of an SQL file is the audit's question. A file with the line ``-- Promise: ...`` checks an invariant,
and fails if it returns any row. Any other file is an observation, which never fails.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from catalog.audit.findings import AuditContext, describe_verdict, find_warnings
from catalog.audit.keys import find_key_violations
from catalog.audit.scheme_query import SchemeQuery
from catalog.results.inspecting import Audit, AuditSummary
from catalog.store.queries import list_sql_files, load_sql


@dataclass(frozen=True)
class AuditDefinition:
    """The name and question of an audit, and how its rows are interpreted."""

    name: str
    question: str
    """The question that the audit answers, as shown to the user."""
    is_invariant: bool
    """Whether the audit checks an invariant, so that any row is a violation."""
    needs_scheme: bool = False
    """Whether the query has the parameter ``$scheme``."""

    def build_result(self, rows: list[dict[str, Any]]) -> Audit:
        """Return the audit's result, with the status that follows from ``rows``."""
        if not self.is_invariant:
            return Audit(name=self.name, question=self.question, status="observation", rows=rows)
        return Audit(name=self.name, question=self.question, status="failed" if rows else "passed", rows=rows)


# These have no rows if the scheme lacks tiers, partitions, labels, regions or CATH ids.
_OPTIONAL_AUDITS = (
    *("tiers", "partitions", "label_shares", "chain_balance"),
    *("architecture_distance", "class_balance", "largest_superfamilies", "spanning_chains"),
)
_KEYS_AUDIT = AuditDefinition(
    "keys", "Does any table have a duplicate key, or refer to a missing domain or scheme?", is_invariant=True
)


@cache
def load_audit_definitions() -> dict[str, AuditDefinition]:
    """Return the audit definitions by name: the invariants, then the observations, each in alphabetical order."""
    definitions = [_KEYS_AUDIT]
    for name in list_sql_files("audits"):
        query = load_sql(f"audits/{name}")
        first_comment = query.partition("\n")[0].removeprefix("-- ")
        definitions.append(AuditDefinition(name, first_comment, "\n-- Promise:" in query, "$scheme" in query))
    definitions.sort(key=lambda definition: (not definition.is_invariant, definition.name))
    return {definition.name: definition for definition in definitions}


def run_audit(scheme_query: SchemeQuery, name: str) -> Audit:
    """Run the audit ``name`` on a scheme."""
    if name == _KEYS_AUDIT.name:
        rows = find_key_violations(scheme_query.database)
    else:
        rows = scheme_query.fetch_rows(load_sql(f"audits/{name}"))
    return load_audit_definitions()[name].build_result(rows)


def is_applicable(audit: Audit) -> bool:
    """Return false for an optional audit without rows, which is shown only if the user names it."""
    return bool(audit.rows) or audit.name not in _OPTIONAL_AUDITS


def find_failed_invariants(scheme_query: SchemeQuery) -> list[Audit]:
    """Run all invariant audits, and return those that fail."""
    audits = (
        run_audit(scheme_query, name)
        for name, definition in load_audit_definitions().items()
        if definition.is_invariant
    )
    return [audit for audit in audits if audit.status == "failed"]


def summarize_audits(scheme_query: SchemeQuery, audits: list[Audit]) -> AuditSummary:
    """Return ``audits`` with their verdict and warnings. The summary passes if none of them failed."""
    group_level = scheme_query.fetch_value("select group_level from schemes where scheme = $scheme")
    database = scheme_query.database
    holdouts = database.fetch_column("select holdout from holdouts order by holdout")
    rows_by_audit = {audit.name: audit.rows for audit in audits}
    context = AuditContext(database.fetch_row_noun(), group_level, rows_by_audit, database.has_custom_edges())
    warnings = find_warnings(context)
    return AuditSummary(
        passed=all(audit.status != "failed" for audit in audits),
        verdict=describe_verdict(audits, len(warnings), holdouts),
        warnings=warnings,
        audits=audits,
    )
