"""Parse each supported table format into rows of text."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from catalog.errors import CatalogError
from catalog.formats.fasta import parse_fasta
from catalog.formats.headers import parse_header_labels
from catalog.support.files import decode_text, read_file

type Rows = list[tuple[int, list[str]]]
"""For each row, its 1-based number (of the line, spreadsheet row or record) and its cells."""

FASTA_SEQUENCE = ">sequence"
"""The name of the column that holds a FASTA file's sequences. No header label can have this name."""
_PARQUET_SUFFIXES = (".parquet", ".pq")
_INGRAHAM_METADATA = "cath_nodes"  # The only key in Ingraham's chain_set_splits.json that is not a split.
# "|" is a delimiter only if a header line contains it, because ids such as sp|P69905| contain it too.
_PIPE_HEADER = re.compile(r"(?im)^(?!.*\d)(?=.*\|).*\b(id|entry|ac|split)\b")


def is_binary_table(file_name: str) -> bool:
    """Return whether ``file_name`` has the suffix of Parquet or of a workbook."""
    return file_name.lower().endswith((*_PARQUET_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".ods"))


def read_rows(path: Path, json_value_name: str) -> tuple[list[str] | None, Rows]:
    """Return a file's column names (None for delimited text or a workbook) and its rows, or raise CatalogError.

    ``json_value_name`` names the column of a JSON object's values, or of the keys under which it lists ids.
    """
    name, data = read_file(path)
    try:
        if name.lower().endswith(_PARQUET_SUFFIXES):
            return _tabulate_records(pl.read_parquet(data).to_dicts())
        if is_binary_table(name):
            return None, _read_workbook(data)
        text = decode_text(data, str(path)).replace("\N{NO-BREAK SPACE}", " ")
        if name.lower().endswith((".json", ".jsonl")) or text.lstrip().startswith(("{", "[")):
            return _tabulate_records(_parse_json(text, json_value_name))
    except (ValueError, RecursionError, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        raise CatalogError(f"{path} cannot be read as a table: {error}.") from error
    if re.match(r"(\s*[#;].*\n)*\s*>", text):
        records = parse_fasta(text, str(path))
        return _tabulate_records(
            [
                {**dict(parse_header_labels(title)), "id": title.split()[0], FASTA_SEQUENCE: residues}
                for title, residues, _ in records
            ]
        )
    return None, _parse_delimited(text, path)


def _parse_delimited(text: str, path: Path) -> Rows:
    """Split ``text`` into rows, at the delimiter that occurs in the most of its first 200 lines.

    A line with a space counts half as much as a line with another delimiter. A tie goes to the delimiter that comes
    first in the last of those lines.
    """
    lines = [line for line in text.split("\n", 200)[:200] if line.strip() and line[0] != "#"] or [""]
    delimiter = max(
        "\t;, |" if _PIPE_HEADER.search("\n".join(lines)) else "\t;, ",
        key=lambda mark: (sum(mark in line for line in lines) * (1 if mark == " " else 2), -lines[-1].find(mark)),
    )
    if delimiter == " ":
        text = re.sub(r"(?m) +(#.*)?$", "", text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise CatalogError(f"{path}, line {reader.line_num}: {error}.") from error


def _read_workbook(data: bytes) -> Rows:
    """Return the rows of the only sheet with data. Raise ValueError unless there is exactly one such sheet."""
    workbook = fastexcel.read_excel(data)
    sheets = [workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in workbook.sheet_names]
    if len(sheets := [sheet for sheet in sheets if sheet.width]) != 1:
        raise ValueError(f"expected one sheet with data, but found {[sheet.name for sheet in sheets]}")
    return [(number, list(map(_format_cell, row))) for number, row in enumerate(sheets[0].to_polars().rows(), start=1)]


def _parse_json(text: str, value_name: str) -> list[dict[str, Any]]:
    """Convert JSON Lines, an array, an object of columns, or an object of ids or of id lists into records."""
    decoder = json.JSONDecoder(object_pairs_hook=_reject_repeated_keys, parse_float=str)
    content, end = decoder.raw_decode(text := text.strip())
    if end < len(text):
        content = [decoder.decode(line) for line in text.split("\n") if line.strip()]
    if not isinstance(content, list | dict):
        raise ValueError("expected a JSON array or object")
    if isinstance(content, list):
        return list(map(_to_record, content))
    content.pop(_INGRAHAM_METADATA, None)
    if len(kinds := {type(value) if isinstance(value, list | dict) else str for value in content.values()}) > 1:
        key = next(key for key, value in content.items() if not isinstance(value, list if list in kinds else str))
        raise ValueError(f"the value of {key!r} has another type than the others; remove that key")
    if any(re.fullmatch(r"(?i)(?!train|val|test)(.*_)?(id|domain_a)", key) for key in content):
        if kinds == {str}:
            return [content]
        columns = [value.values() if isinstance(value, dict) else value for value in content.values()]
        return [dict(zip(content, row, strict=True)) for row in zip(*columns, strict=True)]
    if kinds == {list}:
        return [_to_record(item) | {value_name: key} for key, items in content.items() for item in items]
    return [{"id": key} | (value if kinds == {dict} else {value_name: value}) for key, value in content.items()]


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {pl.Series([key for key, _ in pairs]).mode().min()!r} is repeated")
    return content


def _to_record(item: Any) -> dict[str, Any]:
    if isinstance(item, list):
        return {f"item {number}": value for number, value in enumerate(item, start=1)}
    return item if isinstance(item, dict) else {"id": item}


def _tabulate_records(records: list[dict[str, Any]]) -> tuple[list[str], Rows]:
    names = list(dict.fromkeys(name for record in records for name in record))
    return names, [(k, [_format_cell(record.get(name)) for name in names]) for k, record in enumerate(records, start=1)]


def _format_cell(value: Any) -> str:
    """Convert a value to text. A list becomes ``a;b``, as in a label with several values. None and NaN become empty."""
    if isinstance(value, list):
        return ";".join(map(_format_cell, value))
    return "" if value is None or value != value else str(value).replace("\N{NO-BREAK SPACE}", " ").strip()
