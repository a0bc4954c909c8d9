"""Render the report on a scheme as one self-contained HTML page."""

from base64 import b64encode
from importlib import resources
from pathlib import Path

import jinja2

from catalog.audit.scheme_query import SchemeQuery, materialize_scheme
from catalog.errors import format_option, require_choice
from catalog.reporting import summary
from catalog.reporting.figures import (
    plot_distributions,
    plot_similarity_to_train,
    plot_sizes_and_balance,
    plot_tier_identities,
)
from catalog.reporting.suite import audit_scheme
from catalog.results.guarantees import CATH_CREDIT, LEAK_KINDS, TwinGuarantee, describe_split_guarantee
from catalog.results.inspecting import ReportSummary
from catalog.shards.manifest import compute_scheme_fingerprint, read_split_manifests
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.files import PathLike, write_text


def write_report(
    database: Database, scheme_name: str, output_path: Path, shard_directory: PathLike | None
) -> ReportSummary:
    """Audit a scheme, and write its report.

    Args:
        database: The open catalog.
        scheme_name: The scheme to report on.
        output_path: The ``.html`` or ``.htm`` file to write.
        shard_directory: An export to audit and count as well, or None.
    """
    require_choice(f"file extension for {format_option('out')}", output_path.suffix.lower(), (".html", ".htm"))
    scheme = database.load_scheme(scheme_name)
    with materialize_scheme(database, scheme_name) as scheme_query:
        audit_summary = audit_scheme(scheme_query, (), shard_directory)
        audit_rows = {audit.name: audit.rows for audit in audit_summary.audits}
        noun = database.fetch_row_noun()
        page = _load_template().render(
            scheme=scheme_name,
            settings=[{key: value for key, value in scheme.get_settings().items() if value is not None}],
            fingerprint=compute_scheme_fingerprint(scheme_query),
            promise=describe_split_guarantee(scheme.get_settings()),
            twins=TwinGuarantee.from_audit(scheme.get_settings(), audit_rows["twins"]),
            funnel=_count_rows_by_step(scheme_query, shard_directory),
            distributions=plot_distributions(scheme_query),
            summary=audit_summary,
            noun=noun,
            leak_kinds=LEAK_KINDS,
            composition=plot_sizes_and_balance(scheme_query, audit_rows, noun),
            similarity=plot_similarity_to_train(scheme_query, audit_rows["twins"]),
            tiers=plot_tier_identities(database, scheme_name) if scheme.tiers else None,
            credit=CATH_CREDIT if database.fetch_value(load_sql("steps/shards/is_from_cath")) else None,
            catalog=summary.summarize_catalog(database),
        )
    write_text(output_path, page)
    return ReportSummary(report=str(output_path), passed=audit_summary.passed)


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    return environment.from_string((resources.files("catalog.reporting") / "report.html").read_text(encoding="utf-8"))


def _count_rows_by_step(scheme_query: SchemeQuery, shard_directory: PathLike | None) -> dict[str, int]:
    """Return how many domains or pairs remain after each step, from ingestion to export. Zeros are omitted."""
    all_counts = scheme_query.fetch_rows(load_sql("steps/reporting/funnel"))[0]
    counts = {step: count for step, count in all_counts.items() if count}
    if shard_directory is not None:
        manifests = read_split_manifests(Path(shard_directory)).values()
        counts["rows_in_shards"] = sum(manifest.counts["rows"] for manifest in manifests)
    return counts
