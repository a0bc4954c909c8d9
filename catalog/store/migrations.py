"""Open catalogs of earlier formats: migrate the file for writing, or translate it in memory for reading.

``sql/migrations/N/TABLE.sql`` selects, in the current format, the rows of a table that is new or has changed since
format N. It is omitted if the query in a later directory also works for format N. A query reads the stored version of
any changed table as ``old_TABLE``. Migration and translation both run the queries in alphabetical order, so a query may
read the new version of a table whose name sorts before its own.
"""

import uuid
from contextlib import suppress

import duckdb

from catalog.store.aliases import match_holdout_names
from catalog.store.queries import list_sql_files, load_sql
from catalog.store.views import VIEWS, create_views, store_views
from catalog.support.versions import CATALOG_FORMAT


def upgrade_catalog(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    """Migrate a file of format ``version`` to the current tables and views. The caller must hold a transaction."""
    if migration_queries := _load_migration_queries(version):
        from catalog.store.schema import create_table, write_table_comments
        from catalog.store.tables.registry import TABLE_MODELS

        for name in sorted(TABLE_MODELS.keys() - migration_queries.keys()):
            write_table_comments(connection, name)  # An earlier release may have worded them differently.
        replaced_tables = [name for name in _list_relations(connection) if name in migration_queries]
        for name in replaced_tables:
            connection.execute(f"alter table {name} rename to old_{name}")
        for name, query in migration_queries.items():
            create_table(connection, name)
            connection.execute(f"insert into {name} by name\n{query}")
        for name in replaced_tables:
            connection.execute(f"drop table old_{name}")
        match_holdout_names(connection)
    store_views(connection)


def attach_translated_catalog(connection: duckdb.DuckDBPyConnection, version: int) -> str:
    """Switch the connection to an in-memory database that presents a file of format ``version`` in the current format.

    Returns:
        The SQL statement that switches back to the file and detaches the in-memory database.
    """
    ((file_database,),) = connection.execute("select current_database()").fetchall()
    file_schema = f"{_quote_identifier(file_database)}.main"
    stored_relations = _list_relations(connection)
    migration_queries = _load_migration_queries(version)
    # The name is unique because all connections of a process to one file share their attached databases.
    memory_database = f"translated_{uuid.uuid4().hex}"
    connection.execute(f"attach ':memory:' as {memory_database} (read_write); use {memory_database}")
    for name in set(stored_relations) - set(VIEWS):
        with suppress(duckdb.BinderException, duckdb.CatalogException):  # A user-defined view may be invalid.
            quoted_name = _quote_identifier(name)
            connection.execute(f"create view {quoted_name} as from {file_schema}.{quoted_name}")
    old_table_ctes = ", ".join(
        f"old_{name} as (from {file_schema}.{name})" for name in stored_relations if name in migration_queries
    )
    for name, query in migration_queries.items():
        relation_type = "table" if name == "holdout_matches" else "view"
        connection.execute(f"create or replace {relation_type} {name} as with {old_table_ctes} from (\n{query})")
    if "holdout_matches" in migration_queries:
        match_holdout_names(connection)
    create_views(connection)
    return f"use {file_schema}; detach {memory_database}"


def _load_migration_queries(version: int) -> dict[str, str]:
    """Return the migration query of each table that has changed since format ``version``, sorted by table name."""
    directories = [f"migrations/{source_version}" for source_version in reversed(range(version, CATALOG_FORMAT))]
    queries = {name: load_sql(f"{directory}/{name}") for directory in directories for name in list_sql_files(directory)}
    return dict(sorted(queries.items()))


def _list_relations(connection: duckdb.DuckDBPyConnection) -> list[str]:
    return [name for (name,) in connection.execute("show tables").fetchall()]


def _quote_identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
