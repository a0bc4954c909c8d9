"""Parse CATH's line-oriented files: domain lists, names, superfamily lists and subset lists.

Each parser takes the file's ``text`` and its ``location`` for error messages. A malformed line raises CatalogError.
"""

import re
from pathlib import PurePath

import polars as pl

from catalog.errors import CatalogError
from catalog.support.limits import MAX_DOMAINS

_DOMAIN_ROW = r"^\w[\w.-]*(?:[ \t]+[0-9]+){10}[ \t]+[0-9]+(?:\.[0-9]*)?$"
_REDUNDANCY_LEVEL = re.compile(r"(?i)[-._]S\d{2,3}(?![0-9a-z])")
_CATH_SUBSET = re.compile(
    r"(?i)cath(?:-dataset-nonredundant|-?domain-?list)?[-.](S\d{2,3})(?:[-.]v?\d+(?:[._]\d+){1,2})?(?:\.list|\.txt)?"
)


def parse_labels(text: str, location: str) -> pl.DataFrame:
    """Parse a domain list into the columns domain_id, superfamily, fold and resolution."""
    expected_format = "12 columns (id, C, A, T, H, S35, S60, S95, S100, count, length, resolution)"
    fields = _read_data_lines(text, location, _DOMAIN_ROW, expected_format).str.extract_all(r"\S+")
    get_field = pl.col("line").list.get
    levels = [get_field(index).str.replace("^0+(.)", "$1") for index in range(1, 5)]  # Without leading zeros.
    return fields.to_frame().select(
        domain_id=get_field(0),
        superfamily=pl.concat_str(levels, separator="."),
        fold=pl.concat_str(levels[:3], separator="."),
        resolution=get_field(11).cast(pl.Float64),
    )


def parse_names(text: str, location: str) -> pl.DataFrame:
    """Parse a names file into the columns node and name."""
    pattern = r"^(?<node>[0-9]+(?:\.[0-9]+){0,3})\s+[^\s:]*\s*:\s*(?<name>.*)$"
    lines = _read_data_lines(text, location, pattern, "a node, a representative, a colon and a name")
    return lines.str.extract_groups(pattern).struct.unnest()


def parse_superfamilies(text: str, location: str) -> pl.DataFrame:
    """Parse a superfamily list into the columns node and name."""
    pattern = r"^(?<node>[0-9]+(?:\.[0-9]+){3})\s+[0-9]+\s+[0-9]+(?:\s+|$)(?<name>.*)$"
    lines = _read_data_lines(text, location, pattern, "a superfamily, two counts and a name")
    return lines.str.extract_groups(pattern).struct.unnest()


def parse_subset(text: str, location: str) -> pl.DataFrame:
    """Parse a list with one id on each line into the column domain_id."""
    return _read_data_lines(text, location, r"^[\w.-]+$", "one domain id").to_frame("domain_id")


def derive_subset_name(file_name: str) -> str:
    """Return the redundancy level, such as S40, for a file that CATH publishes, and otherwise the file's stem."""
    match = _CATH_SUBSET.fullmatch(file_name)
    return match[1].upper() if match else PurePath(file_name).stem


def has_redundancy_level(file_name: str) -> bool:
    """Return whether ``file_name`` contains a redundancy level such as S40."""
    return bool(_REDUNDANCY_LEVEL.search(file_name))


def _read_data_lines(text: str, location: str, pattern: str, expected_format: str) -> pl.Series:
    """Return the lines that are neither blank nor comments. Raise CatalogError unless all match ``pattern``."""
    if text.count("\n") > 2 * MAX_DOMAINS:
        raise CatalogError(f"{location} has too many lines: a catalog holds up to {MAX_DOMAINS:,} domains.")
    line = pl.col("line")
    lines = (
        pl.DataFrame({"line": text.split("\n")})
        .with_columns(line.str.strip_chars())
        .with_row_index("line_number", offset=1)
        .filter((line != "") & ~line.str.starts_with("#"))
    )
    invalid_lines = lines.filter(~line.str.contains(pattern))
    if not invalid_lines.is_empty():
        line_number, content = invalid_lines.row(0)
        raise CatalogError(f"{location}, line {line_number}: expected {expected_format}, but found {content[:100]!r}.")
    return lines["line"]
