"""The table reader that every command uses.

A column gets its role from an option, from a known header, or from being the only candidate. Anything else is an
error that lists the candidates.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from catalog.errors import CatalogError, format_option
from catalog.formats.identifiers import IdResolver
from catalog.formats.table_formats import read_rows
from catalog.formats.table_header import ID_HEADER, NUMBER, separate_header
from catalog.settings import ColumnOptions

SINGLE_CHAIN_ID = re.compile("[0-9A-Za-z]{0,4}")  # Or an empty cell, but not a list such as "A,B".
_SAMPLE_ROWS = 2000
_ENDPOINT_MARK = re.compile(r"[12]|(?<![A-Za-z])[abAB](?![A-Za-z])|(?<=[a-z])[AB]$")  # As in id_a, protein1, geneB.


class Column(NamedTuple):
    """One column: its 1-based position, its header (empty if it has none), and its cells."""

    number: int
    name: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.number)

    @property
    def is_numeric(self) -> bool:
        """Whether every cell is a number or empty."""
        return all(map(NUMBER.fullmatch, self.values))

    @property
    def has_short_values(self) -> bool:
        """Whether any cell has fewer than 4 characters, as labels and lengths have."""
        return any(len(value) < 4 for value in self.values)


@dataclass
class Table:
    """A table of text, with the resolver by which its id columns are recognized."""

    path: Path
    columns: list[Column]
    row_numbers: list[int]
    resolver: IdResolver

    @property
    def has_header(self) -> bool:
        """Whether any column has a name."""
        return any(column.name for column in self.columns)

    def get_column(self, name: str, keyword: str) -> Column:
        """Return the column that the option ``keyword`` names, by its header or else by its position."""
        matches = [column for column in self.columns if column.name.lower() == name.strip().lower()]
        if len(matches := matches or [column for column in self.columns if str(column.number) == name]) != 1:
            raise self.describe_ambiguity(f"has {len(matches)} columns called {name!r}", keyword, self.columns)
        return matches[0]

    def describe_ambiguity(self, problem: str, keyword: str, candidates: Iterable[Column]) -> CatalogError:
        """Return the error for a column role that the option ``keyword`` must settle."""
        listed = ", ".join(map(str, list(candidates)[:20]))
        return CatalogError(
            f"{self.path} {problem}. Pass {format_option(keyword)} with one of these columns: {listed}."
        )

    def describe_columns(self, role: str, columns: Sequence[Column]) -> str:
        """Return the sentence that tells the user which ``columns`` were read."""
        return f"The {role} in {self.path.name} were read from column {' and '.join(map(str, columns))}."

    def find_id_columns(self) -> list[Column]:
        """Return the columns that refer to catalog domains, most specific first.

        A column is omitted if it only repeats an earlier one, as a PDB entry beside a domain id does.
        """
        for rows in (slice(None, None, 1 + len(self.row_numbers) // _SAMPLE_ROWS), slice(None)):
            matches = {column.number: self.resolver.resolve(column.values[rows]) for column in self.columns}
            counts = {number: sum(map(bool, by_name.values())) for number, by_name in matches.items()}
            if best_count := max(counts.values()):
                break
        candidates = [
            column
            for column in self.columns
            # Where ids are numbers, so are a 0/1 label and the unnamed index that pandas and R write.
            if counts[column.number] > (best_count / 2 if column.is_numeric and column.has_short_values else 0)
            and not (self.has_header and not column.name and column.is_numeric)
        ]
        candidates.sort(key=lambda column: -len(self.resolver.domain_ids.intersection(matches[column.number])))

        def differs(column: Column, other: Column) -> bool:
            cells = zip(column.values[rows], other.values[rows], strict=True)
            domains = ((matches[column.number][a], matches[other.number][b]) for a, b in cells)
            return any(a and b and set(a).isdisjoint(b) for a, b in domains)

        return [
            column for k, column in enumerate(candidates) if all(differs(column, other) for other in candidates[:k])
        ]

    def select_id_columns(self, requested: Sequence[str], count: int, *, prefer_header: bool) -> list[Column]:
        """Return the ``requested`` columns, or else the ``count`` columns that hold ids.

        With ``prefer_header``, a known header decides among further candidates.
        """
        if requested:
            return [self.get_column(name, "id_column") for name in requested]
        candidates = self.find_id_columns() or [column for column in self.columns if ID_HEADER.fullmatch(column.name)]
        # An id column can consist of ids that the catalog lacks: id beside best_hit, or id_b beside id_a.
        stems = {_ENDPOINT_MARK.sub("", column.name) for column in candidates if _ENDPOINT_MARK.search(column.name)}
        candidates += [
            column
            for column in self.columns
            if column not in candidates
            and (
                (_ENDPOINT_MARK.search(column.name) and _ENDPOINT_MARK.sub("", column.name) in stems)
                or (count == 1 and column.name.lower() == "id" and not self._is_numeric_or_known(column))
            )
        ]
        for header in (re.compile("(?i)id|domain_[ab]"), ID_HEADER) if prefer_header else ():
            if len(named := [column for column in candidates if header.fullmatch(column.name)]) == count:
                return named
        if len(candidates) > count:
            problem = f"has {len(candidates)} columns of ids (repeat the option if each row is a pair)"
            raise self.describe_ambiguity(problem, "id_column", candidates)
        if len(candidates) < count:
            example = min(self.resolver.domain_ids, default="none yet")
            problem = f"has {len(candidates)} columns with catalog ids (such as {example}), but needs {count}"
            raise self.describe_ambiguity(problem, "id_column", self.columns)
        return candidates

    def _is_numeric_or_known(self, column: Column) -> bool:
        return column.is_numeric or any(self.resolver.resolve(column.values).values())

    def get_ids(self, column: Column) -> Sequence[str]:
        """Return a column's ids. A column headed ``pdb`` is combined with one headed ``chain``."""
        chains = [other.values for other in self.columns if re.fullmatch("(?i)chain([ _]?id)?", other.name)]
        if not (chains and re.fullmatch("(?i)pdb([ _]?(id|code))?", column.name)):
            return column.values
        ids = []
        for number, entry, chain in zip(self.row_numbers, column.values, chains[0], strict=True):
            if not SINGLE_CHAIN_ID.fullmatch(chain):
                raise CatalogError(f"{self.path}, line {number}: the chain is {chain!r}. Give each chain its own row.")
            ids.append(f"{entry}_{chain}" if len(entry) in (4, 12) and chain else entry)
        return ids


def read_table(path: Path, resolver: IdResolver, options: ColumnOptions, json_value_name: str = "label") -> Table:
    """Read CSV, TSV, Parquet, xlsx, JSON, JSON Lines or FASTA headers, without titles, comments and empty rows."""
    header, rows = read_rows(path, json_value_name)
    rows = [(number, cells) for number, cells in rows if any(cells)]
    if header is None:
        names = (*options.id_columns, options.split_column or "")
        header, rows = separate_header(rows, resolver, {name.lower() for name in names if not name.isdecimal()})
    if not rows:
        raise CatalogError(f"{path} has no records.")
    values = zip_longest(header, *(cells for _, cells in rows), fillvalue="")
    columns = [Column(number, name.lstrip("# "), tuple(cells)) for number, (name, *cells) in enumerate(values, start=1)]
    return Table(path, columns, [number for number, _ in rows], resolver)
