"""Record the input files of a catalog, with their checksums and column options, so that it can be reproduced."""

from pathlib import Path

from catalog.settings import ColumnOptions
from catalog.store.database import Database
from catalog.support.files import compute_checksum, escape_file_name


def record_input(database: Database, role: str, used_by: str, *paths: Path | None) -> None:
    """Store the names and checksums of ``paths``, replacing the earlier rows for ``role`` and ``used_by``.

    Args:
        database: A catalog that is open for writing.
        role: The purpose of the files, as in the column ``input_checksums.role``.
        used_by: The holdout, engine or scheme that read them.
        *paths: Files or directories. None is skipped, so passing only None deletes the earlier rows.
    """
    database.delete_rows("input_checksums", role=role, used_by=used_by)
    for path in filter(None, paths):
        database.run_query(
            "insert into input_checksums select $role, $used_by, $name, $sha256 except from input_checksums",
            role=role,
            used_by=used_by,
            name=escape_file_name(path.absolute().name),
            sha256=compute_checksum(path),
        )


def load_column_options(database: Database, role: str, path: Path, requested: ColumnOptions) -> ColumnOptions:
    """Return ``requested``, completed by the columns that were last named for a file of this name and ``role``."""
    query = "select id_columns, split_column from input_columns where role = $role and name = $name"
    id_columns, split_column = database.run_query(query, role=role, name=escape_file_name(path.name)).fetchone() or (
        (),
        None,
    )
    return ColumnOptions(requested.id_columns or tuple(id_columns), requested.split_column or split_column)


def store_column_options(database: Database, role: str, path: Path, options: ColumnOptions) -> None:
    """Replace the file's row of ``input_columns`` with ``options``. Empty ``options`` leave the row unchanged."""
    if options:
        key = {"role": role, "name": escape_file_name(path.name)}
        database.delete_rows("input_columns", **key)
        query = "insert into input_columns values ($role, $name, $id_columns, $split_column)"
        database.run_query(query, **key, id_columns=list(options.id_columns), split_column=options.split_column)
