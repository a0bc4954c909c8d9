"""Create the views and macros from their SQL files.

A catalog file stores a copy of the views for other DuckDB clients. This package uses that copy only if its digest
matches the packaged definitions.
"""

import re

import duckdb

from catalog.store.queries import list_sql_files, load_sql
from catalog.support.files import compute_digest

VIEWS = (
    "coverage",
    "similarity_edges",
    "similarity_nodes",
    "groupings",
    "similarity_coverage",
    "scheme_rules",
    "sequence_edges",
    "links",
    "twins",
    "scheme_domains",
    "scheme_edges",
    "scheme_twins",
    "assignments",
    "strata",
    "holdout_domains",
    "holdout_peptides",
    "holdout_exclusions",
    "splits",
    "train_identities",
    "scheme_pairs",
    "split_pairs",
    "leaks",
)
"""The view names in dependency order: each view reads only earlier ones."""

_COLUMN_COMMENT = re.compile(r"^-- - (\w+): (.+)$", re.MULTILINE)


def create_views(connection: duckdb.DuckDBPyConnection) -> None:
    """Create or replace all macros and views, with comments.

    The first line of a view's SQL file becomes its comment, and says what one row represents. Each line of the form
    ``-- - column: description`` becomes a column comment.
    """
    for name in list_sql_files("macros"):
        connection.execute(load_sql(f"macros/{name}"))
    for name in VIEWS:
        text = load_sql(f"views/{name}")
        connection.execute(f"create or replace view {name} as\n{text}")
        write_comment(connection, f"view {name}", text.partition("\n")[0].removeprefix("-- "))
        for column, description in _COLUMN_COMMENT.findall(text):
            write_comment(connection, f"column {name}.{column}", description)


def store_views(connection: duckdb.DuckDBPyConnection) -> None:
    """Create the views in the file, and record their digest in ``catalog_info``."""
    create_views(connection)
    connection.execute("update catalog_info set views_digest = $digest", {"digest": _compute_views_digest(connection)})


def has_current_views(connection: duckdb.DuckDBPyConnection) -> bool:
    """Return whether the stored digest matches the packaged SQL, and the names and comments of the stored views."""
    return connection.execute("select views_digest from catalog_info").fetchall() == [
        (_compute_views_digest(connection),)
    ]


def write_comment(connection: duckdb.DuckDBPyConnection, target: str, text: str) -> None:
    """Set the comment of ``target``, such as ``table domains`` or ``column domains.fold``."""
    connection.execute(f"comment on {target} is {duckdb.ConstantExpression(text)}")


def _compute_views_digest(connection: duckdb.DuckDBPyConnection) -> str:
    """Hash the packaged SQL together with the names and comments of the stored views.

    A replaced view is detected by the loss of its comment. Its SQL cannot be compared, because DuckDB normalizes it.
    """
    stored_views = connection.execute(
        "select view_name, comment from duckdb_views() where database_name = current_database() and not internal"
    ).fetchall()
    sql_names = [f"macros/{name}" for name in list_sql_files("macros")] + [f"views/{name}" for name in VIEWS]
    return compute_digest(
        [load_sql(name) for name in sql_names], sorted(view for view in stored_views if view[0] in VIEWS)
    )
