"""Register, load and remove holdouts: external data whose homologs are excluded from train and val."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from catalog.errors import CatalogError, format_command, format_option, require_choice
from catalog.formats.holdout_files import HoldoutRecord, HoldoutRecords, read_holdout
from catalog.holdouts.structure_records import is_structure_source, read_structure_holdout
from catalog.settings import ColumnOptions
from catalog.store.aliases import load_resolver, match_holdout_names
from catalog.store.checksums import load_column_options, record_input, store_column_options
from catalog.store.database import Database
from catalog.store.tables.holdouts import Holdout
from catalog.support.columns import build_list_column
from catalog.support.files import strip_compression_suffix

SEARCH_RESULT_TABLES = (
    "holdout_edges",
    "holdout_regions",
    "holdout_twins",
    "holdout_peptide_edges",
    "holdout_coverage",
)
_RECORD_TABLES = ("holdout_sequences", "holdout_names", "holdout_matches", "holdout_structures")


def derive_holdout_names(paths: Sequence[Path]) -> dict[str, Path]:
    """Derive a unique holdout name for each distinct file, and return the paths by name.

    The name is the file name without its extension. While names collide, they are extended by the extension or by
    parent directories: ``a/test.fa`` and ``b/test.fa`` become ``a/test`` and ``b/test``.
    """
    distinct_paths = {path.resolve(): path for path in paths}.values()
    candidates = {path: _list_candidate_names(path.absolute()) for path in distinct_paths}
    while True:
        name_counts = Counter(names[0] for names in candidates.values())
        if len(name_counts) == len(candidates):
            return {names[0]: path for path, names in candidates.items()}
        candidates = {path: names[1:] if name_counts[names[0]] > 1 else names for path, names in candidates.items()}


def _list_candidate_names(path: Path) -> list[str]:
    """Return names in the order of preference: ``test``, ``test.fa``, ``a/test``, ``a/test.fa`` and so on."""
    without_extension = path.with_name(Path(strip_compression_suffix(path.name)).stem)
    depths = range(1, len(path.parts) + 1)
    return ["/".join(variant.parts[-depth:]) for depth in depths for variant in (without_extension, path)]


def register_holdouts(
    database: Database, files: dict[str, Path], replace: bool, columns: ColumnOptions, *, has_other_tables: bool = False
) -> list[str]:
    """Register all ``files`` in one transaction. Until it is searched, a new or changed holdout excludes every domain.

    Args:
        database: A catalog that is open for writing.
        files: The path of each holdout, by its name.
        replace: Whether a stored holdout of the same name may be replaced by different records.
        columns: The column options for the files that are tables. It is an error if they apply to no file.
        has_other_tables: Whether the command reads another table to which ``columns`` apply, which avoids that error.

    Returns:
        For each file that is a table, a note that names the columns that were read.
    """
    column_notes = []
    with database.open_transaction():
        for name, path in files.items():
            if not name.strip():
                raise CatalogError(
                    f"The holdout name {name!r} for {path} is blank. Pass {format_option('name', 'NAME')}."
                )
            options = load_column_options(database, "holdout", path, columns)
            records = _read_records(database, path, options)
            if records.column_note:
                column_notes.append(records.column_note)
                store_column_options(database, "holdout", path, options)
            stored_records = load_records(database, name) if database.get_row(Holdout, holdout=name) else None
            if stored_records and not replace:
                _require_same_records(name, records, stored_records)
                records.names |= stored_records.names
            record_input(database, "holdout", name, path)
            if not stored_records or records.digest != stored_records.digest:
                database.delete_rows(*SEARCH_RESULT_TABLES, holdout=name)
                holdout = Holdout(holdout=name, digest=records.digest, not_protein=[], search_version=None)
                store_records(database, holdout, records)
        if columns and not (column_notes or has_other_tables):
            raise CatalogError(
                f"{format_option('id_column')} applies only to a table, and none of the input files is one. "
                "Remove the option."
            )
    return column_notes


def _read_records(database: Database, path: Path, options: ColumnOptions) -> HoldoutRecords:
    if is_structure_source(path):
        return read_structure_holdout(path, database.path)
    hierarchy_nodes = set(database.fetch_column("select distinct unnest([superfamily, fold]) from domains"))
    return read_holdout(path, load_resolver(database.connection), hierarchy_nodes, options)


def _require_same_records(name: str, records: HoldoutRecords, stored_records: HoldoutRecords) -> None:
    """Raise ``CatalogError`` if the sequences or structures differ. For a list of ids, compare its items instead."""
    has_same_content = (records.sequences, records.structures) == (stored_records.sequences, stored_records.structures)
    has_same_items = {item for item, _ in records.names} == {item for item, _ in stored_records.names}
    if not has_same_content or not (records.sequences or has_same_items):
        raise CatalogError(
            f"The holdout {name!r} already exists with other records. "
            f"Pass {format_option('replace', True)} to replace it, "
            "or register the file under another name."
        )


def remove_holdout(database: Database, name: str) -> None:
    """Delete the holdout ``name`` with its records and search results, or raise ``CatalogError`` if it is unknown."""
    stored_names = database.fetch_column("select holdout from holdouts order by holdout")
    if not stored_names:
        raise CatalogError(f"Cannot remove the holdout {name!r}, because the catalog has no holdout.")
    require_choice("holdout", name, stored_names)
    with database.open_transaction():
        database.delete_rows("holdouts", *_RECORD_TABLES, *SEARCH_RESULT_TABLES, holdout=name)
        record_input(database, "holdout", name, None)


def load_holdout_digests(database: Database) -> list[str]:
    """Return the distinct content hashes of the registered holdouts, sorted."""
    return database.fetch_column("select distinct digest from holdouts order by digest")


def require_searched_holdouts(database: Database) -> None:
    """Raise ``CatalogError`` unless every holdout has been searched against every searched domain.

    Call it before assigning groups or sampling pairs, because an unsearched holdout leaves train empty.
    """
    query = """select min(holdout) from holdout_exclusions semi join coverage using (domain_id)
        where reason = 'not searched against holdout'"""
    if name := database.fetch_value(query):
        raise CatalogError(f"The holdout {name!r} is unsearched. Run {format_command('graph')} first.")


def load_records(database: Database, name: str) -> HoldoutRecords:
    """Load the records of the holdout ``name``, validated as if this version had read them from its file.

    The validation matters for catalog format 1, which stored no names and accepted any sequence as a protein.
    """
    sequences = database.run_query(
        "select sequence_id, sequence from holdout_sequences where holdout = $name", name=name
    )
    records = HoldoutRecords.from_records(HoldoutRecord(*row) for row in sequences.fetchall())
    records.names.update(
        database.run_query("select record, name from holdout_names where holdout = $name", name=name).fetchall()
    )
    query = "select sequence_id, coordinates, plddt from holdout_structures where holdout = $name"
    for record, coordinates, plddt in database.fetch_frame(query, name=name).rows():
        records.structures[record] = np.array(coordinates, np.float32).tobytes()
        if plddt is not None:
            records.plddts[record] = plddt
    return records


def store_records(database: Database, holdout: Holdout, records: HoldoutRecords) -> None:
    """Store ``holdout`` and replace its records, marked as unsearched, and rebuild ``holdout_matches``.

    This modifies the argument ``holdout``: the names in ``records.not_protein`` are added to ``holdout.not_protein``.
    """
    name = holdout.holdout
    holdout.not_protein = sorted({*holdout.not_protein, *records.not_protein})
    database.delete_rows(*_RECORD_TABLES, holdout=name)
    database.upsert_row(holdout)
    sequence_schema = {"sequence_id": pl.String, "sequence": pl.String}
    sequences = pl.DataFrame(list(records.sequences.items()), sequence_schema, orient="row")
    database.insert_frame("holdout_sequences", sequences, holdout=name, searched=False)
    names = pl.DataFrame(sorted(records.names), {"record": pl.String, "name": pl.String}, orient="row")
    database.insert_frame("holdout_names", names, holdout=name)
    match_holdout_names(database.connection)
    database.insert_frame("holdout_structures", build_structure_frame(records), holdout=name)


def build_structure_frame(records: HoldoutRecords) -> pl.DataFrame:
    """Build a frame in the columns of ``holdout_structures`` but holdout, sorted by sequence_id."""
    names = sorted(records.structures)
    traces = [np.frombuffer(records.structures[name], np.float32).reshape(-1, 3) for name in names]
    return pl.DataFrame(
        {
            "sequence_id": pl.Series(names, dtype=pl.String),
            "coordinates": build_list_column(traces, (3,)),
            "plddt": pl.Series([records.plddts.get(name) for name in names], dtype=pl.List(pl.Float32)),
        }
    )
