"""Write the result of a query as a table, CSV, JSON or Parquet."""

import csv
import json
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from catalog.errors import CatalogError
from catalog.formats.table_output import escape_formula
from catalog.support.files import write_atomically

from .output import format_cell, print_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

FORMATS = ("table", "csv", "json", "parquet")
_MAX_TERMINAL_ROWS = 100
_MAX_CELL_WIDTH = 60


def write_result(relation: DuckDBPyRelation, output_format: str, output_path: Path | None) -> None:
    """Write ``relation`` in one of ``FORMATS`` to ``output_path``, or to stdout if that is None."""
    write_text_format = {"csv": _write_csv, "json": _write_json}.get(output_format)
    if output_path is None and output_format == "parquet":
        raise CatalogError("Parquet needs a file: pass --out FILE.parquet.")
    if output_path is None:
        if write_text_format:
            write_text_format(relation, sys.stdout)
        else:
            _print_relation(relation)
        return
    if output_format == "table":
        raise CatalogError("A table is for the terminal. With --out, choose --format csv, json or parquet.")
    with write_atomically(output_path) as temporary_path:
        if write_text_format is None:
            relation.write_parquet(str(temporary_path))
            return
        with open(temporary_path, "w", encoding="utf-8", newline="") as stream:
            write_text_format(relation, stream)


def _iterate_rows(relation: Any) -> Iterator[tuple[Any, ...]]:
    """Iterate over the rows without loading them all. DuckDB 2 replaces ``fetchone`` with ``iter_rows``."""
    return relation.iter_rows() if hasattr(type(relation), "iter_rows") else iter(relation.fetchone, None)


def _print_relation(relation: DuckDBPyRelation) -> None:
    """Print a table: truncated on a terminal, and complete in a pipe."""
    if not sys.stdout.isatty():
        _print_plain_table(
            relation.columns,
            [["" if value is None else format_cell(str(value)) for value in row] for row in _iterate_rows(relation)],
        )
        return
    rows = relation.limit(_MAX_TERMINAL_ROWS + 1).fetchall()
    print_table(relation.columns, [tuple(map(_truncate_cell, row)) for row in rows[:_MAX_TERMINAL_ROWS]])
    if len(rows) > _MAX_TERMINAL_ROWS:
        print(
            f"These are the first {_MAX_TERMINAL_ROWS} rows. For all, use --format csv or a pipe.",
            file=sys.stderr,
        )


def _print_plain_table(column_names: list[str], rows: list[list[str]]) -> None:
    """Print space-aligned columns without Rich or truncation, which takes seconds for a million rows."""
    widths = [max(map(len, column)) for column in zip(column_names, *rows, strict=True)]
    for row in (column_names, *rows):
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _truncate_cell(value: Any) -> Any:
    text = format_cell(value)
    return f"{text[:_MAX_CELL_WIDTH]}…" if len(text) > _MAX_CELL_WIDTH else value


def _write_csv(relation: DuckDBPyRelation, stream: IO[str]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    for row in chain([relation.columns], _iterate_rows(relation)):
        writer.writerow(map(_format_csv_cell, row))


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(_to_json_value(value), default=str)
    return escape_formula(value) if isinstance(value, str) else value


def _write_json(relation: DuckDBPyRelation, stream: IO[str]) -> None:
    column_names = relation.columns
    if len(set(column_names)) < len(column_names):
        raise CatalogError("Two columns have the same name, and JSON would keep only one. Rename it with AS.")
    stream.write("[")
    for row_index, row in enumerate(_iterate_rows(relation)):
        if row_index:
            stream.write(",\n")
        stream.write(json.dumps(dict(zip(column_names, map(_to_json_value, row), strict=True)), default=str))
    stream.write("]\n")


def _to_json_value(value: Any) -> Any:
    """Convert a DuckDB value recursively for JSON. Decimals become floats, and NaN and infinity become None."""
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value
