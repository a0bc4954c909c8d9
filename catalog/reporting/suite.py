"""Select and run the audits of a stored scheme and its export."""

from collections.abc import Sequence
from pathlib import Path

from catalog.audit.audits import is_applicable, load_audit_definitions, run_audit, summarize_audits
from catalog.audit.leak_table import write_leak_table
from catalog.audit.scheme_query import SchemeQuery, materialize_scheme
from catalog.errors import CatalogError, format_option, require_choice
from catalog.results.inspecting import AuditSummary
from catalog.shards.checks import audit_shards
from catalog.store.database import Database
from catalog.support.files import PathLike


def run_audits(
    database: Database,
    audit_names: Sequence[str],
    scheme: str,
    shard_directory: PathLike | None,
    leak_table_path: Path | None,
) -> AuditSummary:
    """Validate the audit names, and run the audits.

    Args:
        database: The open catalog.
        audit_names: The audits to run. If it is empty, all audits that apply are run.
        scheme: The name of the scheme. It need not exist if only audits of the catalog as a whole are requested.
        shard_directory: An export to check with the ``shards`` audit, or None.
        leak_table_path: A CSV or TSV file to write all leaks to, or None.
    """
    if "shards" in audit_names and shard_directory is None:
        raise CatalogError(f"The audit shards needs the export's directory. Pass {format_option('shards', 'DIR')}.")
    for name in audit_names:
        require_choice("audit", name, [*load_audit_definitions(), "shards"])
    needs_scheme = (
        not audit_names
        or shard_directory is not None
        or leak_table_path is not None
        or any(load_audit_definitions()[name].needs_scheme for name in audit_names)
    )
    if not needs_scheme:
        return audit_scheme(SchemeQuery(database, scheme), audit_names, None)
    with materialize_scheme(database, database.load_scheme(scheme).scheme) as scheme_query:
        write_leak_table(scheme_query, leak_table_path)
        return audit_scheme(scheme_query, audit_names, shard_directory)


def audit_scheme(
    scheme_query: SchemeQuery, audit_names: Sequence[str], shard_directory: PathLike | None
) -> AuditSummary:
    """Run the named audits, or all that apply if none is named. With ``shard_directory``, run ``shards`` first."""
    shard_audits = [] if shard_directory is None else [audit_shards(scheme_query, Path(shard_directory))]
    audits = [run_audit(scheme_query, name) for name in audit_names or load_audit_definitions() if name != "shards"]
    applicable_audits = [audit for audit in audits if audit_names or is_applicable(audit)]
    return summarize_audits(scheme_query, shard_audits + applicable_audits)
