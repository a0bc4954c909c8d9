"""Read a table with a column of ids, whose other columns are labels."""

import re
from collections import Counter
from pathlib import Path

from catalog.errors import CatalogError, format_option
from catalog.formats.identifiers import IdResolver
from catalog.formats.table_formats import FASTA_SEQUENCE
from catalog.formats.tables import read_table
from catalog.settings import ColumnOptions

# Columns that hold a whole classification, whose first parts are the fold and the superfamily: SCOP's
# class.fold.superfamily.family, and ECOD's X-group.H-group.T-group.
_SCOP = re.compile(r"(?i)(?P<superfamily>(?P<fold>[a-z]\.\d+)\.\d+)(?:\.\d+)?")
_ECOD = re.compile(r"(?P<superfamily>(?P<fold>\d+)\.\d+)\.\d+(?:\.\d+)?")
_CLASSIFICATIONS = {"sccs": _SCOP, "f_id": _ECOD, "t_id": _ECOD}


def read_label_table(
    path: Path, resolver: IdResolver, options: ColumnOptions
) -> tuple[list[tuple[str, str, str]], str]:
    """Return rows of (id as written, lower-case label name, value), and a note that names the id column.

    Raises:
        CatalogError: The table is malformed, has no labels, or has no id that ``resolver`` knows.
    """
    table = read_table(path, resolver, options)
    if not (table.has_header or options.id_columns):
        raise CatalogError(
            f"{path} has no header. Add a row such as 'id,label', or pass {format_option('id_column', 1)}."
        )
    id_column, *extra_columns = table.select_id_columns(options.id_columns, 1, prefer_header=True)
    if extra_columns:
        raise CatalogError(
            f"A label table has one {format_option('id_column')}, but {len(extra_columns) + 1} were given."
        )
    ids = table.get_ids(id_column)
    if resolver.domain_ids and not any(name in resolver for name in ids):
        raise CatalogError(
            f"{path} names no sequence or structure of this catalog, whose ids are like {min(resolver.domain_ids)}. "
            f"Its ids were read from column {id_column}. Ingest the sequences first, or select another "
            f"column with {format_option('id_column')}."
        )
    columns = [column for column in table.columns if column is not id_column and column.name != FASTA_SEQUENCE]
    if table.has_header:
        # An unnamed first column is the index that pandas and R write.
        if unnamed := [column for column in columns if not column.name and column.number > 1 and any(column.values)]:
            number, value = next(cell for cell in zip(table.row_numbers, unnamed[0].values, strict=True) if cell[1])
            raise CatalogError(
                f"{path}, line {number}: {value!r} is in a column without a header. Name the column, or quote the "
                "value that contains a delimiter."
            )
        columns = [column for column in columns if column.name]
    names = [column.name.lower() or f"column {column.number}" for column in columns]
    if len(set(names)) < len(names):
        ((name, count),) = Counter(names).most_common(1)
        raise CatalogError(f"{path}: {count} columns are called {name!r}. Rename all but one.")
    labels = []
    for number, raw_id, *values in zip(table.row_numbers, ids, *(column.values for column in columns), strict=True):
        if not raw_id and any(values):
            raise CatalogError(f"{path}, line {number}: the row has labels but no id.")
        labels += [(raw_id, *label) for label in add_level_labels(list(zip(names, values, strict=True)))]
    if not any(value for *_, value in labels):
        raise CatalogError(f"{path} has no labels. Expected a column of ids and at least one other.")
    return labels, table.describe_columns("ids", [id_column])


def add_level_labels(labels: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return ``labels`` plus the fold and superfamily that a SCOPe or ECOD code implies, if those are missing.

    Each label is a (name, value) pair. The argument is not modified.
    """
    for name, value in labels:
        if name in _CLASSIFICATIONS and (match := _CLASSIFICATIONS[name].fullmatch(value)):
            return [*labels, *(level for level in match.groupdict().items() if level[0] not in dict(labels))]
    return labels
