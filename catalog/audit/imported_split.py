"""Audit an imported split (``audit --assignments``) against the catalog's edges and labels.

Nothing is stored: the split is presented as a temporary scheme, so the audits of stored schemes run on it unchanged.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from catalog.audit.audits import AuditDefinition, is_applicable, run_audit, summarize_audits
from catalog.audit.leak_table import write_leak_table
from catalog.audit.scheme_query import SchemeQuery
from catalog.errors import CatalogError, format_option, require_choice
from catalog.formats.split_files import GivenSplit
from catalog.graph.peptide_edges import find_nearest_across_splits, find_pairs_over_threshold
from catalog.options import MaxTm
from catalog.regions.step import find_missing_regions
from catalog.results.guarantees import describe_edge, describe_group_level
from catalog.results.inspecting import AuditSummary
from catalog.settings import parse_max_identity, parse_max_tm, reject_unused_options
from catalog.split.levels import choose_default_grouping, resolve_group_level, resolve_grouping
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.twins.step import find_crossing_structure_edges

_SCHEME_NAME = "assignments"
_SUPPORTED_AUDITS = (
    *("leaks", "sizes", "partitions", "nearest_identity", "twins", "chain_balance"),
    *("label_shares", "architecture_distance", "class_balance", "largest_superfamilies", "spanning_chains"),
)
_UNKNOWN_IDS_AUDIT = AuditDefinition("unknown_ids", "Which of the file's ids cannot be checked?", is_invariant=True)
# Replacements for the tables and views that the audits read. The views at the end keep their definitions, and are
# listed so that they read the replacements before them.
_OVERRIDES = {
    "schemes": load_sql("steps/audit/given_scheme"),
    "given_splits": "select scheme, given_split.* from given_split cross join schemes",
    "scheme_clusters": "from scheme_clusters limit 0",
    "splits": """select *, null::integer as tier, null::text as role, null::text as reason,
        format_partition_name(split, partition) as partition_name from given_splits""",
    "split_pairs": "from split_pairs limit 0",
    "structure_edges": "from structure_edges union from given_structure_edges",
    "region_edges": "from region_edges union from given_region_edges",
    "regions": "from regions union all from given_regions",
    "searched_structures": load_sql("steps/audit/given_coverage"),
    "peptide_edges": "from given_peptide_edges",
    "searched_peptides": "select representative as domain_id, 0 as min_identity from given_peptides",
    "similarity_edges": load_sql("views/similarity_edges"),
    "twins": load_sql("views/twins"),
    "train_identities": load_sql("views/train_identities"),
    "leaks": load_sql("views/leaks"),
}


class SplitConstraints(NamedTuple):
    """The constraints that an imported split is audited against, as the keywords of ``Catalog.split``."""

    by: str | None
    max_tm: MaxTm | None
    max_identity: float | str | None


def audit_imported_split(
    database: Database,
    audit_names: Sequence[str],
    split: GivenSplit,
    constraints: SplitConstraints,
    leak_table_path: Path | None,
    workers: Workers,
    progress: Progress,
) -> AuditSummary:
    """Run audits on an imported split.

    If the catalog has not been searched, only labels and identical sequences are checked, and every domain is
    reported as unsearched.

    Args:
        database: The open catalog.
        audit_names: The audits to run. If it is empty, all supported audits that apply are run.
        split: The imported assignments, with their unknown ids and the warnings from reading them.
        constraints: The groups and similarities that must not span two splits.
        leak_table_path: A CSV or TSV file to write all leaks to, or None.
        workers: The workers for the structure search.
        progress: The progress callback of the structure search.

    Returns:
        The ``unknown_ids`` audit, followed by the requested audits.
    """
    for name in audit_names:
        require_choice(f"audit for {format_option('assignments')}", name, _SUPPORTED_AUDITS)
    if audit_names and "leaks" not in audit_names and leak_table_path is None:
        reject_unused_options("to the audit leaks", max_identity=constraints.max_identity)
    by = resolve_grouping(database, constraints.by) if constraints.by else choose_default_grouping(database)
    if by == "tiers":
        raise CatalogError(
            f"Only a scheme has tiers, and an imported split does not. Choose another {format_option('by')}."
        )
    max_tm = parse_max_tm(constraints.max_tm, by_default=by != "superfamily")
    level = resolve_group_level(database, by, _SCHEME_NAME)
    all_assignments, unknown_ids, warnings = split
    assignments = all_assignments.filter(~all_assignments["given_id"].is_in(unknown_ids))
    needs_structure_edges = not audit_names or leak_table_path is not None or bool({"leaks", "twins"} & {*audit_names})
    searches_structures = bool(
        max_tm and needs_structure_edges and database.fetch_value("select count(*) from coverage")
    )

    with database.register_frames(given_split=assignments):
        structures = database.fetch_frame(load_sql("steps/audit/given_structures"), level=level)
        peptides = database.fetch_frame(load_sql("steps/audit/given_peptides"))
    peptide_edges = find_nearest_across_splits(peptides.filter("is_unclassified"))
    if (max_identity := parse_max_identity(constraints.max_identity)) is not None:
        distinct_peptides = peptides.unique("representative", maintain_order=True)
        peptide_edges = pl.concat([peptide_edges, find_pairs_over_threshold(distinct_peptides, max_identity)])
    structures_to_search = structures if searches_structures else structures.clear()
    new_regions = find_missing_regions(database, structures_to_search, workers, progress)
    twin_rows = find_crossing_structure_edges(database, structures_to_search, new_regions, workers, progress)

    constraint_row = pl.DataFrame(
        [(level, max_tm if searches_structures else None, max_identity)],
        {"group_level": str, "max_tm": float, "max_identity": float},
        orient="row",
    )
    scheme_query = SchemeQuery(database, _SCHEME_NAME, _OVERRIDES)
    with database.register_frames(
        given_split=assignments,
        given_constraints=constraint_row,
        given_structure_edges=twin_rows.structure_edges,
        given_region_edges=twin_rows.region_edges,
        given_regions=new_regions,
        given_groups=structures,
        given_peptides=peptides,
        given_peptide_edges=peptide_edges,
    ):
        write_leak_table(scheme_query, leak_table_path)
        audits = [run_audit(scheme_query, name) for name in audit_names or _SUPPORTED_AUDITS]
        unknown_id_rows = [{"ids": len(unknown_ids), "example": unknown_ids[0][:80]}] if unknown_ids else []
        applicable_audits = [audit for audit in audits if audit_names or is_applicable(audit)]
        summary = summarize_audits(scheme_query, [_UNKNOWN_IDS_AUDIT.build_result(unknown_id_rows), *applicable_audits])
    if any(audit.name == "leaks" for audit in audits):
        twin_threshold = max_tm if searches_structures and len(structures) else None
        warnings = [*warnings, _describe_criteria(database, level, max_identity, twin_threshold)]
    return AuditSummary(**summary, notes=warnings)


def _describe_criteria(database: Database, group_level: str, max_identity: float | None, max_tm: float | None) -> str:
    """Return the sentence that says what counts as a leak."""
    criteria = [describe_edge(max_identity)]
    if not group_level.startswith("scheme:"):
        criteria.append(describe_group_level(group_level))
    if max_tm:
        criteria.append(f"pair of structural twins (both TM-scores {max_tm:g} or more)")
    has_holdouts = database.fetch_value("select count(*) from holdouts")
    holdout_clause = ", or any homolog of a holdout in train or val" if has_holdouts else ""
    return f"A leak is any {' or '.join(criteria)} that spans two splits{holdout_clause}."
