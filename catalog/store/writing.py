"""Open a catalog for writing under an exclusive lock, creating the file if necessary."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from catalog.errors import CatalogError, format_option
from catalog.store.connection import require_catalog_file, require_utf8_path, supervise_queries
from catalog.store.database import Database
from catalog.store.schema import create_catalog_file
from catalog.support.files import TEMPORARY_PREFIX
from catalog.support.locks import acquire_lock


@contextmanager
def open_for_writing(path: Path, *, threads: int | None = None, may_create: bool = False) -> Iterator[Database]:
    """Lock the catalog at ``path``, and yield it open for writing.

    Args:
        path: The catalog file.
        threads: The number of DuckDB threads; by default DuckDB's choice.
        may_create: Create a missing file. It is deleted again if the block fails before anything is ingested.

    Raises:
        CatalogError: Another command holds the lock, or the file cannot be written.
    """
    if not may_create:
        require_catalog_file(path)
    require_utf8_path(path)
    resolved_path = path.resolve()
    if not resolved_path.parent.is_dir():
        raise CatalogError(
            f"Cannot create {path.name}: there is no directory {path.parent}. Check {format_option('path')}."
        )
    if "?" in str(resolved_path.parent if resolved_path.exists() else resolved_path):
        raise CatalogError(
            f"DuckDB cannot write {resolved_path}, because it parses a '?' in a path as the start of a URL query. "
            "Rename the file or directory."
        )
    # DuckDB's lock covers neither the time before the file exists nor other threads of this process.
    with acquire_lock(resolved_path.with_name(f".{resolved_path.name}.lock"), path):
        wal_path = resolved_path.with_name(f"{resolved_path.name}.wal")
        is_new = may_create and not resolved_path.exists()
        database = None
        try:
            if is_new:
                # The write-ahead log of a deleted catalog must not be replayed into the new one.
                for stale_path in (wal_path, *_find_temporary_files(resolved_path)):
                    stale_path.unlink(missing_ok=True)
                create_catalog_file(resolved_path)
            database = Database(path, read_only=False, threads=threads)
            with closing(database), supervise_queries(database.connection):
                yield database
        except BaseException as error:
            if is_new and not (database and database.has_ingested):
                resolved_path.unlink(missing_ok=True)
                wal_path.unlink(missing_ok=True)
            if isinstance(error, duckdb.IOException | duckdb.TransactionException | duckdb.FatalException):
                raise CatalogError(
                    f"{path} could not be written: {error}\nIf the disk is full, free some space and run the same "
                    "command again; finished work is kept."
                ) from error
            raise


def _find_temporary_files(catalog_path: Path) -> list[Path]:
    """Return the temporary files that interrupted attempts to create ``catalog_path`` have left."""
    names = (catalog_path.name, f"{catalog_path.name}.wal")
    return [path for path in catalog_path.parent.glob(f"{TEMPORARY_PREFIX}*") if path.name.split("-", 2)[-1] in names]
