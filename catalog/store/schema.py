"""Create an empty catalog file from the table models and the views."""

from pathlib import Path
from typing import Any

import duckdb
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateColumn

from catalog.store.tables.base import Table
from catalog.store.tables.registry import TABLE_MODELS
from catalog.store.views import store_views, write_comment
from catalog.support.files import write_atomically
from catalog.support.versions import CATALOG_FORMAT

_STORAGE_CONFIG: dict[str, Any] = {"storage_compatibility_version": "v1.4.0"}  # The oldest supported client.


def create_catalog_file(path: Path) -> None:
    """Create an empty catalog of the current format at ``path``, atomically."""
    with write_atomically(path) as temporary_path, duckdb.connect(temporary_path, config=_STORAGE_CONFIG) as connection:
        connection.begin()
        for name in TABLE_MODELS:
            create_table(connection, name)
        connection.execute(f"insert into catalog_info values ({CATALOG_FORMAT}, '')")
        store_views(connection)
        connection.commit()
        connection.execute("checkpoint")


def create_table(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    """Create the table ``name`` from its model, with comments."""
    table = Table.metadata.tables[name]
    column_definitions = [str(CreateColumn(column).compile(dialect=postgresql.dialect())) for column in table.columns]
    # Key constraints are omitted because their indexes would slow bulk writes. The audit "keys" checks them instead.
    connection.execute(f"create table {name} ({', '.join(column_definitions)})")
    write_table_comments(connection, name)


def write_table_comments(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    """Store the docstring and the field descriptions of a table's model as comments in the database."""
    model = TABLE_MODELS[name]
    write_comment(connection, f"table {name}", model.__doc__ or "")
    for column, field in model.model_fields.items():
        write_comment(connection, f"column {name}.{column}", field.description or "")
