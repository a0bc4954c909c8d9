"""Merge the records of input files into the catalog. The result does not depend on the order of the files."""

from collections.abc import Sequence
from pathlib import Path

from catalog.errors import CatalogError, format_command, format_option
from catalog.ingest.id_matching import stage_superseded_ids, store_subsets
from catalog.ingest.labels import store_labels
from catalog.ingest.staging import stage_sources
from catalog.settings import ColumnOptions
from catalog.store.aliases import match_holdout_names
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.limits import MAX_DOMAINS
from catalog.support.progress import Progress


def ingest_sources(
    database: Database,
    sources: Sequence[Path],
    label_tables: Sequence[Path],
    columns: ColumnOptions,
    progress: Progress,
) -> list[str]:
    """Ingest all inputs in one transaction, so that an error leaves the catalog unchanged.

    Args:
        database: The catalog, open for writing.
        sources: Files, directories and archives.
        label_tables: Tables of labels by id.
        columns: The columns of the label tables that the user selected.
        progress: Called with the number of files read.

    Returns:
        For each label table, a note that names its id column.
    """
    if not sources and not label_tables:
        raise CatalogError("Name at least one file, directory or archive to ingest.")
    with database.open_transaction():
        database.run_query(f"create or replace temp table old_groups as\n{load_sql('steps/ingest/scheme_groups')}")
        stage_sources(database, sources, label_tables, progress)
        database.run_query(load_sql("steps/ingest/domain_lists"))
        stage_superseded_ids(database)
        notes = store_labels(database, label_tables, columns)
        database.run_query(load_sql("steps/ingest/rank_sequences"))
        _reject_catalog_conflicts(database)
        database.run_query(load_sql("steps/ingest/choose_records"))
        if (domain_count := database.fetch_value("select count(*) from chosen_ids")) > MAX_DOMAINS:
            raise CatalogError(
                f"The ingest would give {domain_count:,} domains, and a catalog holds up to {MAX_DOMAINS:,}."
            )
        for name in ("invalidate_searches", "store_domains", "invalidate_edges", "store_names"):
            database.run_query(load_sql(f"steps/ingest/{name}"))
        database.run_query(load_sql("steps/ingest/store_structure_labels"))
        database.run_query(load_sql("steps/ingest/store_full_sequences"))
        store_subsets(database)
        database.run_query(load_sql("steps/ingest/store_sources"))
        match_holdout_names(database.connection)
        _reject_group_changes(database)
        for table in database.fetch_column("select table_name from duckdb_tables() where temporary"):
            database.run_query(f'drop table temp."{table}"')
    database.has_ingested = True
    return notes


def _reject_catalog_conflicts(database: Database) -> None:
    """Raise CatalogError if a new file gives a stored domain a different sequence or superfamily."""
    if conflicts := database.fetch_rows(load_sql("steps/ingest/first_conflict")):
        row = conflicts[0]
        raise CatalogError(
            f"{row['new_source']} gives {row['domain_id']} another {row['field']} than the catalog has from "
            f"{row['stored_source']} ({row['conflict_count']:,} such records). Nothing was changed. Use a separate "
            f"catalog for each release ({format_option('path')})."
        )


def _reject_group_changes(database: Database) -> None:
    """Raise CatalogError if the ingest has changed the group of a domain in an existing scheme."""
    query = f"from old_groups except (\n{load_sql('steps/ingest/scheme_groups')}) order by all limit 1"
    if changes := database.fetch_rows(query):
        row = changes[0]
        raise CatalogError(
            f"The ingest would take {row['domain_id']} out of its group {row['group_id']!r} in the scheme "
            f"{row['scheme']!r}, and could move it out of test. Nothing was changed. "
            f"Run {format_command('split', remove=row['scheme'])} first, or choose another {format_option('path')}."
        )
