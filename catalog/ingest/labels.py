"""Store the labels from tables and FASTA headers, and derive folds and superfamilies from them."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from catalog.errors import CatalogError
from catalog.formats.label_tables import read_label_table
from catalog.settings import ColumnOptions
from catalog.store.aliases import load_resolver
from catalog.store.checksums import load_column_options, record_input, store_column_options
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.files import escape_file_name

LABEL_COLUMNS = dict.fromkeys(("given_id", "name", "value"), pl.String)


def store_labels(database: Database, table_paths: Sequence[Path], columns: ColumnOptions) -> list[str]:
    """Read the label tables, and rebuild the table ``labels`` from them and from the staged and stored labels.

    Call this after staging. All ids are resolved again, so the result does not depend on the order of ingestion.
    This removes the structure files' labels. ``store_structure_labels.sql`` adds them again.

    Args:
        database: The catalog, with the staging tables filled.
        table_paths: The label tables to read.
        columns: The columns that the user selected.

    Returns:
        For each table, a note that names its id column.

    Raises:
        CatalogError: Tables give a domain two values for one label, or the labels put a superfamily in two folds.
    """
    database.run_query("delete from labels")
    if not table_paths and not database.fetch_value("select exists (from given_labels) or exists (from staged_labels)"):
        return []
    resolver = load_resolver(database.connection, load_sql("steps/ingest/catalog_ids"))
    notes = []
    for path in {path.resolve(): path for path in table_paths}.values():
        options = load_column_options(database, "labels", path, columns)
        rows, note = read_label_table(path, resolver, options)
        notes.append(note)
        store_column_options(database, "labels", path, options)
        labels = pl.DataFrame(rows, LABEL_COLUMNS, orient="row")
        name = escape_file_name(path.name)
        absolute_path = escape_file_name(str(path.resolve()))
        database.insert_frame("staged_labels", labels, source=name, path=absolute_path)
        insert_source = "insert into new_sources values ($name, 'label table', $records)"
        database.run_query(insert_source, name=name, records=labels.n_unique("given_id"))
        record_input(database, "labels", absolute_path, path)
    database.run_query(load_sql("steps/ingest/store_given_labels"))
    ids_by_file = database.fetch_column("select list(distinct given_id) from given_labels group by path")
    id_pairs = {
        (name, domain_id) for names in ids_by_file for name, ids in resolver.resolve(names).items() for domain_id in ids
    }
    with database.register_frames(
        resolved_ids=pl.DataFrame(list(id_pairs), {"given_id": str, "domain_id": str}, orient="row")
    ):
        database.run_query(load_sql("steps/ingest/merge_labels"))
    if conflicts := database.fetch_rows(
        "from merged_labels where from_table and value <> other_value order by all limit 1"
    ):
        row = conflicts[0]
        sources = " and ".join(dict.fromkeys((row["source"], row["other_source"])))
        raise CatalogError(
            f"In {sources}, {row['domain_id']} has two values of {row['name']!r}: {row['value']!r} and "
            f"{row['other_value']!r}. Keep only one of them. Nothing was changed."
        )
    database.run_query(load_sql("steps/ingest/store_labels"))
    if database.fetch_value("select count(*) from domain_lists"):
        return notes
    if conflicts := database.fetch_rows(load_sql("steps/ingest/superfamily_in_two_folds")):
        row = conflicts[0]
        raise CatalogError(
            f"In {row['source']}, the superfamily {row['superfamily']!r} is in the folds {row['first_fold']!r} and "
            f"{row['last_fold']!r}. Give each superfamily a unique name; or, if the label 'fold' is not the level "
            "above superfamily, rename that label. Nothing was changed."
        )
    return notes
