"""Read a published split: one table with a split column, or one file for each split."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from catalog.errors import CatalogError, format_option
from catalog.formats.identifiers import IdResolver
from catalog.formats.table_formats import FASTA_SEQUENCE
from catalog.formats.table_header import ID_HEADER, SPLIT_HEADER
from catalog.formats.tables import Column, Table, read_table
from catalog.settings import SPLITS, ColumnOptions, assign_partition_splits
from catalog.support.limits import MAX_PARTITIONS

type Destination = str | int
"""train, val, test, excluded, or a partition's number."""

_SPLIT_WORDS = {
    split: re.compile(rf"(?<![a-z])(?:{words})(?:set|data|ids|list)?(?![a-z])")
    for split, words in {
        "train": "train(?:ing)?|tr",
        "val": "val(?:id(?:ation)?)?|dev",
        "test": "test(?:ing)?|te",
        "excluded": "excluded|not selected|removed|none",
    }.items()
}
_PARTITION = re.compile(r"(?:(?:split|fold|partition|part|cv|cluster)[ _-]?)?([0-9]{1,6})(?:[.,]0+)?")
_LIKE_ID = re.compile(r"\d\w*[A-Za-z]|[A-Za-z]\w*\d")
_DATA_HEADER = re.compile("(?i)seq|sequence|label|target|description")
_PRIMARY_HEADERS = ("split", "set", "subset", "partition")
_COLUMNS = {"domain_id": pl.String, "split": pl.String, "partition": pl.Int32, "given_id": pl.String}


class GivenSplit(NamedTuple):
    """An imported split, matched to the catalog."""

    members: pl.DataFrame
    """Rows of ``given_splits``, sorted by partition and then test, val, train. An id in two splits has two rows."""
    unknown_ids: list[str]
    """The ids that match no domain, as written and sorted."""
    notes: list[str]
    """Messages for the user that say how the files were interpreted."""


def match_split(rows: Sequence[tuple[str, str, int | None]], resolver: IdResolver, notes: list[str]) -> GivenSplit:
    """Resolve rows of (id as written, split, partition or None) to domains. An unknown id is kept as its domain_id."""
    matches = resolver.resolve(name for name, _, _ in rows)
    members = {
        (domain_id, split, number, name) for name, split, number in rows for domain_id in matches[name] or [name]
    }
    ordered = sorted(members, key=lambda row: (row[2] or 0, -SPLITS.index(row[1]), row[0], row[3]))
    frame = pl.DataFrame(ordered, _COLUMNS, orient="row").unique(list(_COLUMNS)[:3], keep="first", maintain_order=True)
    return GivenSplit(frame, sorted(name for name, domain_ids in matches.items() if not domain_ids), notes)


def read_split_files(
    files: Mapping[Path, ColumnOptions], resolver: IdResolver, sequences: Mapping[str, str]
) -> GivenSplit:
    """Read the files of one imported split, and match their ids to the catalog.

    Args:
        files: The column options of each file, by its path.
        resolver: The catalog's ids.
        sequences: The catalog's sequences by domain id, with which those in a FASTA file must agree.

    Raises:
        CatalogError: A file is invalid, or the files define fewer than two splits or name no domain.
    """
    rows: list[tuple[str, Destination]] = []
    notes: list[str] = []
    location = " and ".join(map(str, files))
    for path, options in files.items():
        table = read_table(path, resolver, options, json_value_name="split")
        _validate_sequences(table, sequences)
        rows += _read_rows_and_append_notes(table, options, _parse_path(path, list(files)), notes)
    counts = Counter(destination for _, destination in rows)
    if excluded_count := counts.pop("excluded", 0):
        notes.append(f"{excluded_count:,} ids are marked as excluded (-1 is such a mark), and were ignored.")
    numbers = sorted(destination for destination in counts if isinstance(destination, int))
    if len(counts) < 2:
        raise CatalogError(
            f"{location} has only {', '.join(map(str, counts)) or 'excluded ids'}, so there is no split."
        )
    if 0 < len(numbers) < len(counts):
        raise CatalogError(f"{location} has both named splits and numbered partitions. Use only names or only numbers.")
    if len(numbers) > MAX_PARTITIONS:
        raise CatalogError(f"{location} has {len(numbers):,} partitions, and the limit is {MAX_PARTITIONS}.")
    roles = assign_partition_splits(numbers, numbers[0]) if numbers else {}
    if numbers:
        notes.append(
            f"The split column has numbers, which are read as cross-validation partitions; {numbers[0]} is shown as "
            "test. If they stand for train, val and test, replace them with those words."
        )
    assigned = [
        (name, roles[destination], destination) if isinstance(destination, int) else (name, destination, None)
        for name, destination in rows
        if destination != "excluded"
    ]
    split = match_split(assigned, resolver, notes)
    if len(split.unknown_ids) == len({name for name, _, _ in assigned}):
        example = min(resolver.domain_ids, default="")
        raise CatalogError(f"{location} names no domain of this catalog, whose ids are like {example}.")
    return split


def parse_destination(text: str) -> Destination | None:
    """Parse a partition's number, or text that starts with one split's name, such as ``Training set``.

    ``-1`` means excluded. Return None for any other text.
    """
    text = text.lower()
    if match := _PARTITION.fullmatch(text):
        return int(match[1])
    splits = [split for split, pattern in _SPLIT_WORDS.items() if pattern.search(text)]
    if len(splits) == 1 and _SPLIT_WORDS[splits[0]].match(text):
        return splits[0]
    return "excluded" if re.fullmatch(r"-1([.,]0+)?", text) else None


def _parse_path(path: Path, paths: Sequence[Path]) -> Destination | None:
    """Return the one split name, or else the one number, that distinguishes ``path`` from the other ``paths``.

    Return None if there is no such word, or more than one.
    """
    words = {other: Counter(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", str(other.absolute()))) for other in paths}
    distinct = (word for word, count in words[path].items() if any(words[other][word] < count for other in paths))
    destinations = {parse_destination(word) for word in distinct} - {None, "excluded"}
    destinations = destinations.intersection(SPLITS) or destinations
    return destinations.pop() if len(destinations) == 1 else None


def _read_rows_and_append_notes(
    table: Table, options: ColumnOptions, path_destination: Destination | None, notes: list[str]
) -> list[tuple[str, Destination]]:
    """Return each id with its destination, and append to ``notes`` which columns were used.

    ``path_destination`` is the split or partition that the file's path implies, or None. An invalid row raises
    CatalogError.
    """
    is_list = path_destination is not None and not (table.has_header or options)
    if is_list and len(id_columns := table.find_id_columns()) > 1:  # Several ids on each line, known or not.
        id_columns += [
            column for column in table.columns if column not in id_columns and _LIKE_ID.search(" ".join(column.values))
        ]
    else:
        id_columns = table.select_id_columns(options.id_columns, 1, prefer_header=False)
    notes.append(table.describe_columns("ids", id_columns))
    if split_column := _select_split_column(table, options, id_columns, path_destination):
        notes.append(table.describe_columns("splits", [split_column]))
    else:
        if not options.id_columns:
            _reject_ambiguous_header(table, id_columns[0])
        notes.append(f"{table.path} is read as {path_destination}, because of its name.")
    texts = split_column.values if split_column else [str(path_destination)] * len(table.row_numbers)
    destinations = {text: parse_destination(text) for text in set(texts)}
    # The FLIP benchmark lists val rows as train, and flags them in a separate column named validation.
    flags = next((column.values for column in table.columns if column.name.lower() == "validation"), [""] * len(texts))
    rows: list[tuple[str, Destination]] = []
    for number, text, flag, *ids in zip(table.row_numbers, texts, flags, *map(table.get_ids, id_columns), strict=True):
        location = f"{table.path}, line {number}"
        destination = destinations[text]
        if destination is None:
            raise CatalogError(f"{location}: the split is {text!r}. Expected train, val, test, excluded or a number.")
        if path_destination in SPLITS and destination not in (path_destination, "excluded"):
            raise CatalogError(
                f"{location}: the split is {text!r}. Expected {path_destination}, as the file's name says."
            )
        if not (is_list or all(ids)):
            raise CatalogError(f"{location}: the row has no id.")
        is_val = destination == "train" and flag.lower() in ("true", "1", "1.0")
        rows += [(name, "val" if is_val else destination) for name in ids if name]
    return rows


def _select_split_column(
    table: Table, options: ColumnOptions, id_columns: list[Column], path_destination: Destination | None
) -> Column | None:
    """Return the split column, or None if the file's path gives the split.

    A numeric column qualifies only under a header such as split or fold. Raise CatalogError if several columns qualify,
    or if neither a column nor the path gives the split.
    """
    if options.split_column:
        return table.get_column(options.split_column, "split_column")
    columns = [column for column in table.columns if column not in id_columns]
    primary = [column for column in columns if column.name.lower() in _PRIMARY_HEADERS]
    named = [column for column in columns if _has_split_names(column, require_all=column not in primary)]
    if path_destination is not None:
        candidates = [column for column in named if column in primary] or named
    elif primary:
        # Beside numbered partitions, a column of train and test may be the split that is meant.
        candidates = primary + (named if all(column.is_numeric for column in primary) else [])
    else:
        candidates = [
            column
            for column in columns
            if (SPLIT_HEADER.fullmatch(column.name) or not column.is_numeric)
            and 2 * sum(parse_destination(text) is not None for text in column.values[:100]) >= len(column.values[:100])
        ]
    if len(candidates) > 1:
        raise table.describe_ambiguity(f"has {len(candidates)} columns of splits", "split_column", candidates)
    if not candidates and path_destination is None:
        advice = (
            f" Or pass {format_option('split_column')} with one of: {', '.join(map(str, columns))}." if columns else ""
        )
        raise CatalogError(
            f"{table.path} has ids but no splits. Give a table with a column 'split', or one file for each split, "
            f"such as train.txt or fold0.txt (for build, each after {format_option('from_files')}).{advice}"
        )
    return next(iter(candidates), None)


def _has_split_names(column: Column, *, require_all: bool) -> bool:
    """Return whether a cell is train, val or test; with ``require_all``, all others must be such a name or excluded."""
    texts = set(column.values) - {""}
    if require_all and all(len(text) <= 2 for text in texts):  # "tr" may mean TrEMBL instead of train.
        return False
    destinations = set(map(parse_destination, texts))
    return bool(destinations.intersection(SPLITS)) and (not require_all or destinations <= {*SPLITS, "excluded"})


def _reject_ambiguous_header(table: Table, id_column: Column) -> None:
    """Raise CatalogError if the first row of a table without a split column may be either a header or an unknown id."""
    is_evident = ID_HEADER.fullmatch(id_column.name) or any(
        column.is_numeric or _DATA_HEADER.fullmatch(column.name) for column in table.columns
    )
    if id_column.name and not is_evident:
        raise CatalogError(
            f"{table.path} starts with {id_column.name!r}, which is either a header or an id that the catalog lacks. "
            f"If it is a header, pass {format_option('id_column', id_column.name)}; otherwise ingest or remove that id."
        )


def _validate_sequences(table: Table, sequences: Mapping[str, str]) -> None:
    """Raise CatalogError if a FASTA record's sequence differs from that of the catalog's domain with its id.

    Otherwise an audit of the split would describe the catalog's sequences instead of the file's.
    """
    if FASTA_SEQUENCE not in (columns := {column.name: column.values for column in table.columns}):
        return
    matches = table.resolver.resolve(columns["id"])
    for name, sequence in zip(columns["id"], columns[FASTA_SEQUENCE], strict=True):
        if len(matches[name]) == 1 and sequences.get(matches[name][0], sequence) != sequence:
            raise CatalogError(
                f"{table.path} gives {name} another sequence than the catalog has. Build a catalog from these files, "
                "with a distinct id for each sequence."
            )
