"""Check the primary and foreign keys that the table classes declare. The database has no indexes to enforce them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from catalog.store.database import Database


class _KeyCheck(NamedTuple):
    table: str
    problem: str
    query: str
    """Selects the violating values, in a column named ``key``."""


def find_key_violations(database: Database) -> list[dict[str, Any]]:
    """Return one row for each violated key, with the columns ``table``, ``problem``, ``rows`` and ``example``."""
    checks = list(_generate_key_checks())
    count_queries = (
        f"select {index} as check_index, count(*) as rows, min(key::text) as example from ({check.query}) "
        "having rows > 0"
        for index, check in enumerate(checks)
    )
    return [
        {"table": checks[index].table, "problem": checks[index].problem, "rows": row_count, "example": example}
        for index, row_count, example in sorted(database.run_query(" union all ".join(count_queries)).fetchall())
    ]


def _generate_key_checks() -> Iterator[_KeyCheck]:
    """Yield a check for each foreign key, and for each primary key unless its table allows duplicates."""
    from catalog.store.tables.registry import TABLE_MODELS

    for table_name, model in TABLE_MODELS.items():
        table = model.metadata.tables[table_name]
        if not table.info.get("repeats"):
            key = ", ".join(column.name for column in table.primary_key)
            query = f"select concat_ws(' ', {key}) as key from {table_name} group by {key} having count(*) > 1"
            yield _KeyCheck(table_name, f"repeats ({key})", query)
        for foreign_key in sorted(table.foreign_keys, key=lambda foreign_key: foreign_key.parent.name):
            column_name = foreign_key.parent.name
            target = foreign_key.column
            target_query = f"select {target.name} from {target.table.name}"
            query = f"select {column_name} as key from {table_name} where key not in ({target_query})"
            yield _KeyCheck(table_name, f"{column_name} is not in {target.table.name}", query)
