"""Print the result of ``audit``: the verdict, then what failed, then the warnings."""

from catalog.results.guarantees import LEAK_KINDS
from catalog.results.inspecting import Audit, AuditSummary

from .output import print_line, print_notes, print_rows

_MAX_ROWS_PER_AUDIT = 12
_PAIRWISE_LEAK_KINDS = ("edge", "twin", "custom")
_HEADERS = {
    "linked_to_train": "with an edge to train",
    "median_identity": "median identity (if above 0)",
    "closest": "id with the highest",
}


def print_audit(result: AuditSummary, *, noun: str, is_selection: bool, show_all: bool) -> None:
    """Print the verdict and the findings. Without any, that is one line.

    Args:
        result: The audits, with their verdict and warnings.
        noun: The plural noun for the rows of ``domains``.
        is_selection: Whether the user named the audits. All of their rows are then printed.
        show_all: Whether to print the first rows of every audit that has any.
    """
    print_line(result.verdict)
    for audit in result.audits:
        if audit.status == "failed":
            _print_rows_of_audit(audit, noun, None if is_selection else _MAX_ROWS_PER_AUDIT)
    if result.warnings:
        print("\nWarnings (for the rows behind one, add its name to the command):")
    for warning in result.warnings:
        print_line(f"- {warning.audit}: {warning.message}")
    for audit in result.audits:
        if audit.status == "observation" and (is_selection or (show_all and audit.rows)):
            _print_rows_of_audit(audit, noun, None if is_selection else _MAX_ROWS_PER_AUDIT)
    print_notes(result.notes)


def _print_rows_of_audit(audit: Audit, noun: str, row_limit: int | None) -> None:
    print_line(f"\n{audit.name}: {audit.question.replace('domain', noun.removesuffix('s'))}")
    rows = audit.rows[:row_limit]
    if audit.name == "leaks":
        rows = [
            {
                "kind": row["kind"],
                "count": row["leaks"],
                "description": LEAK_KINDS[row["kind"]],
                f"held-out {noun} affected": row["affected"] if row["kind"] in _PAIRWISE_LEAK_KINDS else None,
                "examples": row["examples"],
            }
            for row in rows
        ]
    print_rows(rows, headers={"domains": noun, **_HEADERS}, omit_if_zero=("superfamilies", "folds"))
    if not rows:
        print("No rows.")
    elif len(rows) < len(audit.rows):
        print(f"For all {len(audit.rows):,} rows, add {audit.name} to the command.")
