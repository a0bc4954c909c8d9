"""Summarize the contents of a catalog. Each pipeline step returns the summary of the tables that it changed."""

from typing import Any

from catalog.audit.scheme_query import SchemeQuery
from catalog.results.building import (
    ClusterCount,
    EdgeCount,
    GraphSummary,
    HoldoutCount,
    IngestSummary,
    LabelCount,
    SchemeCount,
    SearchCount,
    SkipCount,
    SourceCount,
    SubsetCount,
)
from catalog.results.inspecting import CatalogSummary
from catalog.store.database import Database
from catalog.store.queries import load_sql


def summarize_domains(database: Database) -> IngestSummary:
    """Count the domains, and their sources, subsets, labels and skipped inputs."""
    subsets_query = """select subset, count(*) as domains
        from subsets semi join domains using (domain_id) group by all order by all"""
    labels_query = """select name as label, count(*) as domains, count(distinct value) as different_values
        from labels semi join domains using (domain_id) group by all order by all"""
    return IngestSummary(
        **database.fetch_rows(load_sql("steps/reporting/domain_counts"))[0],
        sources=database.fetch_records(SourceCount, "select source, kind, records from sources order by all"),
        subsets=database.fetch_records(SubsetCount, subsets_query),
        labels=database.fetch_records(LabelCount, labels_query),
        skipped=database.fetch_records(SkipCount, load_sql("audits/skipped_inputs")),
    )


def summarize_searches(database: Database) -> GraphSummary:
    """Count the sequences of each finished search, the edges of each engine and the clusters at each threshold."""
    searches_query = """select engine, rounds, parse_filename(profiles_from) as profiles_from, count(*) as sequences
        from searches join searched_sequences using (engine) group by all order by all"""
    edges_query = """select engine, count(*) as edges
        from (select engine from overlap_edges union all select 'custom' from custom_edges) group by all order by all"""
    clusters_query = "select threshold, count(distinct centre_id) as clusters from clusters group by all order by all"
    return GraphSummary(
        searches=database.fetch_records(SearchCount, searches_query),
        edges=database.fetch_records(EdgeCount, edges_query),
        clusters=database.fetch_records(ClusterCount, clusters_query),
    )


def summarize_holdouts(database: Database) -> list[HoldoutCount]:
    """Count each holdout's records, and the domains that it excludes."""
    return [HoldoutCount.from_json(row) for row in _fetch_holdout_rows(database)]


def describe_unused_holdout_records(database: Database) -> list[str]:
    """Return warnings about holdout records that exclude no domain, because they are not proteins or match none."""
    advice = "An undetected remote homolog may still be in train"
    if database.fetch_value("select count(superfamily) from domains"):
        advice += "; to exclude it, add the record's PDB entry or superfamily to a holdout"
    messages = {
        "not_protein": "are not proteins, and were skipped",
        "unmatched_records": f"have no detected homolog and name no id in the catalog. {advice}",
    }
    return [
        f"{row['holdout']}: {len(row[key]):,} of {row['records']:,} records (such as {', '.join(row[key][:3])}) {text}."
        for row in _fetch_holdout_rows(database)
        for key, text in messages.items()
        if row[key]
    ]


def _fetch_holdout_rows(database: Database) -> list[dict[str, Any]]:
    """Return each holdout's counts, with the lists ``not_protein`` and ``unmatched_records``."""
    overrides = {"unsearched_holdouts": load_sql("audits/unsearched_holdouts")}
    return SchemeQuery(database, "", overrides).fetch_rows(load_sql("steps/reporting/holdouts"))


def summarize_schemes(database: Database) -> list[SchemeCount]:
    """Count the domains in each split of each scheme."""
    return database.fetch_records(SchemeCount, load_sql("steps/reporting/schemes"))


def summarize_catalog(database: Database) -> CatalogSummary:
    """Return all counts, as ``info`` shows them."""
    return CatalogSummary(
        format_version=database.stored_format,
        **summarize_domains(database),
        alignments=database.fetch_value("select count(*) from alignments"),
        twins=database.fetch_value("select count(*) from structure_edges"),
        **summarize_searches(database),
        holdouts=summarize_holdouts(database),
        schemes=summarize_schemes(database),
    )
