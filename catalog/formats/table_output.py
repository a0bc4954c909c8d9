"""Write CSV and TSV files that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from catalog.errors import format_option, require_choice

DELIMITERS_BY_SUFFIX = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![0-9.]*$)")


def escape_formula(value: str) -> str:
    """Prefix ``value`` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


def validate_table_suffix(output_path: Path) -> None:
    """Raise CatalogError unless ``output_path`` ends in .csv or .tsv."""
    require_choice(f"file extension for {format_option('out')}", output_path.suffix.lower(), DELIMITERS_BY_SUFFIX)


def format_table(output_path: Path, column_names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table as CSV or TSV text, according to the suffix of ``output_path``, with formulas escaped."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=DELIMITERS_BY_SUFFIX[output_path.suffix.lower()], lineterminator="\n")
    for row in chain([column_names], rows):
        writer.writerow(escape_formula(value) if isinstance(value, str) else value for value in row)
    return buffer.getvalue()
