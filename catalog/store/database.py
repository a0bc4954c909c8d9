"""A connection to a catalog file, with helpers for parameterized queries and transactions."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from catalog.errors import CatalogError, format_command, format_option, require_choice
from catalog.results.guarantees import get_row_noun
from catalog.results.record import Record
from catalog.store.connection import open_connection
from catalog.store.migrations import attach_translated_catalog, upgrade_catalog
from catalog.store.views import has_current_views
from catalog.support.versions import CATALOG_FORMAT, require_known_format

if TYPE_CHECKING:
    import polars as pl

    from catalog.store.tables.base import Table
    from catalog.store.tables.schemes import Scheme


class Database:
    """An open catalog that always presents the current format and the current views.

    An older file is migrated when it is opened for writing, and translated in memory when it is opened read-only.
    Values are passed to SQL only as parameters: ``$name`` in the query, and the keyword ``name`` in the call.

    Attributes:
        stored_format: The format version of the file on disk.
    """

    def __init__(self, path: Path, *, read_only: bool, threads: int | None = None) -> None:
        self.path = path
        self.connection = open_connection(path, read_only)
        self.has_ingested = False  # Set by ingest. After that, a failed command no longer deletes a new file.
        self._cleanup_statement = ""
        try:
            if threads is not None:
                self.run_query(f"set threads = {max(1, int(threads))}")
            self.stored_format = self._read_format_version()
            if self.stored_format == CATALOG_FORMAT and has_current_views(self.connection):
                return
            if read_only:
                self._cleanup_statement = attach_translated_catalog(self.connection, self.stored_format)
                return
            with self.open_transaction():
                upgrade_catalog(self.connection, self.stored_format)
            self.stored_format = CATALOG_FORMAT
        except BaseException:
            self.close()
            raise

    def _read_format_version(self) -> int:
        """Return the file's format version. Reject a file that is not a catalog, or has a newer format."""
        try:
            version: int = self.fetch_value("select max(format_version) from catalog_info")
        except duckdb.CatalogException as error:
            raise CatalogError(
                f"{self.path} is a DuckDB file but not a catalog. Choose another with {format_option('path')}."
            ) from error
        require_known_format(self.path, version, CATALOG_FORMAT)
        return version

    def close(self) -> None:
        """Detach the in-memory translation, if there is one, and close the connection."""
        with closing(self.connection), suppress(duckdb.Error):
            self.run_query(self._cleanup_statement)

    def run_query(self, query: str, /, **parameters: Any) -> duckdb.DuckDBPyConnection:
        """Execute ``query``, and return the connection from which its result can be fetched."""
        return self.connection.execute(query, parameters or None)

    def build_relation(self, query: str, /, **parameters: Any) -> duckdb.DuckDBPyRelation:
        """Return ``query`` as a DuckDB relation."""
        return self.connection.sql(query, params=parameters or None)

    def fetch_frame(self, query: str, /, **parameters: Any) -> pl.DataFrame:
        """Return the result of ``query`` as a Polars frame."""
        return self.build_relation(query, **parameters).pl()

    def fetch_rows(self, query: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """Return the result of ``query`` as one dictionary per row, keyed by column name."""
        result = self.run_query(query, **parameters)
        column_names = [column[0] for column in result.description]
        return [dict(zip(column_names, row, strict=True)) for row in result.fetchall()]

    def fetch_records[Result: Record](
        self, record_type: type[Result], query: str, /, **parameters: Any
    ) -> list[Result]:
        """Return the result of ``query`` as one ``record_type`` per row. Column names become field names."""
        return [record_type(**row) for row in self.fetch_rows(query, **parameters)]

    def fetch_column(self, query: str, /, **parameters: Any) -> list[Any]:
        """Return the first column of the result of ``query``."""
        return [row[0] for row in self.run_query(query, **parameters).fetchall()]

    def fetch_value(self, query: str, /, **parameters: Any) -> Any:
        """Return the first column of the first row of ``query``, or None if there are no rows."""
        return next(iter(self.fetch_column(query, **parameters)), None)

    @contextmanager
    def register_frames(self, **frames: Any) -> Iterator[None]:
        """Register each frame as a SQL view, named after its keyword, for the duration of the block."""
        for name, frame in frames.items():
            self.connection.register(name, frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
        yield
        for name in frames:
            self.connection.unregister(name)

    def insert_frame(self, table: str, frame: Any, /, **constants: Any) -> None:
        """Append the rows of ``frame`` to ``table``, by column name. Each keyword adds a constant column."""
        constant_columns = "".join(f", ${name} as {name}" for name in constants)
        with self.register_frames(new_rows=frame):
            self.run_query(f"insert into {table} by name select *{constant_columns} from new_rows", **constants)

    def get_row[Row: Table](self, table: type[Row], /, **key: Any) -> Row | None:
        """Return the first row of ``table`` whose columns equal ``key``, or None if there is none."""
        rows = self.fetch_rows(f"from {table.__tablename__} where {_build_equality_filter(key)} limit 1", **key)
        return table.model_validate(rows[0]) if rows else None

    def upsert_row(self, row: Table) -> None:
        """Insert ``row``, replacing any row with the same primary key."""
        values = row.model_dump()
        table_name = str(row.__tablename__)
        self.delete_rows(
            table_name, **{column.name: values[column.name] for column in row.metadata.tables[table_name].primary_key}
        )
        placeholders = ", ".join(f"${column_name}" for column_name in values)
        self.run_query(f"insert into {table_name} ({', '.join(values)}) values ({placeholders})", **values)

    def delete_rows(self, *tables: str, **filters: Any) -> None:
        """Delete the rows whose columns equal ``filters`` from each of ``tables``; without filters, all rows."""
        for table in tables:
            self.run_query(f"delete from {table} where {_build_equality_filter(filters)}", **filters)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Run the block in a transaction, which is committed on success and rolled back on any exception."""
        self.connection.begin()
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):  # A fatal error has already aborted the transaction.
                self.connection.rollback()
            raise
        self.connection.commit()

    @contextmanager
    def open_rollback_transaction(self) -> Iterator[None]:
        """Run the block in a transaction that is always rolled back."""
        self.connection.begin()
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self.connection.rollback()

    @contextmanager
    def open_user_query(self, query: str, /, **parameters: Any) -> Iterator[duckdb.DuckDBPyRelation]:
        """Yield the relation of a user's ``query``. Parameters that it does not use are ignored.

        DuckDB's errors become ``CatalogError``, including those raised while the block reads the relation.
        """
        try:
            statements = self.connection.extract_statements(query)
            used_names = {name for statement in statements for name in statement.named_parameters}
            relation = self.build_relation(query, **{name: parameters[name] for name in used_names & parameters.keys()})
            if relation is None:
                raise CatalogError("The statement returns no result. Expected a query, such as: select * from leaks")
            yield relation
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            is_unknown_name = isinstance(error, duckdb.CatalogException | duckdb.BinderException)
            hint = "\nThe query `show tables` lists the tables and views." if is_unknown_name else ""
            raise CatalogError(f"{error}{hint}") from error

    def require_subset(self, subset: str) -> None:
        """Raise ``CatalogError`` unless the catalog has a subset named ``subset``."""
        if not (subset_names := self.fetch_column("select distinct subset from subsets order by all")):
            raise CatalogError(
                f"There is no subset {subset!r}. Ingest its .list file first, or leave {format_option('subset')} out."
            )
        require_choice("subset", subset, subset_names)

    def fetch_row_noun(self) -> str:
        """Return what messages call the rows of ``domains``: "domains" if any is classified, and else "proteins"."""
        return get_row_noun(self.fetch_value("select count(superfamily) from domains"))

    def has_custom_edges(self) -> bool:
        """Return whether a file of custom edges has been imported."""
        return bool(self.fetch_value("select count(*) from custom_coverage"))

    def list_partitions(self, scheme: str) -> list[int]:
        """Return the sorted indices of the scheme's non-empty partitions."""
        query = "select distinct partition from assignments where scheme = $scheme and partition >= 0 order by all"
        return self.fetch_column(query, scheme=scheme)

    def load_scheme(self, name: str) -> Scheme:
        """Return the stored scheme ``name``, or raise ``CatalogError`` with the available names."""
        from catalog.store.tables.schemes import Scheme

        if (scheme := self.get_row(Scheme, scheme=name)) is None:
            if scheme_names := self.fetch_column("select scheme from schemes order by scheme"):
                require_choice("scheme", name, scheme_names)
            raise CatalogError(f"The catalog has no split yet. Run {format_command('split')} first.")
        return scheme


def _build_equality_filter(values: dict[str, Any]) -> str:
    """Return the SQL condition ``a = $a and b = $b`` for the keys of ``values``."""
    return " and ".join(f"{name} = ${name}" for name in values) or "true"
