"""Import the user's own edges, such as the hits of BLAST, MMseqs2 or Foldseek."""

from pathlib import Path

from catalog.errors import CatalogError, format_option
from catalog.formats.id_pairs import expand_id_pairs, read_id_pairs
from catalog.settings import ColumnOptions
from catalog.store.aliases import load_resolver
from catalog.store.checksums import load_column_options, record_input, store_column_options
from catalog.store.database import Database


def store_custom_edges(database: Database, path: Path | None, columns: ColumnOptions) -> list[str]:
    """Replace the catalog's custom edges by those in ``path``, or with None remove them. Returns notes for the user."""
    if path is None:
        if not database.has_custom_edges():
            raise CatalogError(f"The catalog has no custom edges for {format_option('from_file', 'none')} to remove.")
        with database.open_transaction():
            database.delete_rows("custom_edges", "custom_coverage")
            record_input(database, "edges", "")
        return []
    resolver = load_resolver(database.connection)
    columns = load_column_options(database, "edges", path, columns)
    name_pairs, column_note = read_id_pairs(path, resolver, columns)
    matches = resolver.resolve(name for pair in name_pairs for name in pair)
    if (edges := expand_id_pairs(name_pairs, matches)).is_empty():
        raise CatalogError(f"{path} has no edge between two different domains of this catalog.")
    with database.open_transaction():
        database.delete_rows("custom_edges", "custom_coverage")
        database.insert_frame("custom_edges", edges)
        database.run_query("insert into custom_coverage select domain_id from domains where length is not null")
        record_input(database, "edges", "", path)
        store_column_options(database, "edges", path, columns)
    notes = [column_note]
    if unknown := sorted(name for name, domain_ids in matches.items() if not domain_ids):
        notes.append(
            f"{len(unknown):,} ids, such as {unknown[0][:80]}, are not in the catalog; their edges were skipped."
        )
    if database.fetch_value("select count(*) from schemes"):
        notes.append(
            "Where one of these edges spans two splits of a stored scheme, one of its ends is now excluded. To lose "
            "fewer, run `catalog split --replace`."
        )
    return notes
