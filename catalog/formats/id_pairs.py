"""Read the user's own pairs from a table with two columns of ids."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from catalog.errors import CatalogError, format_option
from catalog.formats.identifiers import IdResolver
from catalog.formats.tables import read_table
from catalog.settings import ColumnOptions


def read_id_pairs(path: Path, resolver: IdResolver, options: ColumnOptions) -> tuple[list[tuple[str, str]], str]:
    """Return the pairs of ids as written, and a note that names their columns."""
    if len(options.id_columns) == 1:
        raise CatalogError(f"A table of pairs has two columns of ids. Pass {format_option('id_column')} twice.")
    table = read_table(path, resolver, options)
    columns = sorted(table.select_id_columns(options.id_columns, 2, prefer_header=True))
    pairs = list(zip(columns[0].values, columns[1].values, strict=True))
    for line_number, (id_a, id_b) in zip(table.row_numbers, pairs, strict=True):
        if not (id_a and id_b):
            raise CatalogError(
                f"{path}, line {line_number}: expected an id in each of the columns {columns[0]} and {columns[1]}."
            )
    return pairs, table.describe_columns("ids", columns)


def expand_id_pairs(id_pairs: Sequence[tuple[str, str]], matches: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Return the distinct pairs of two different domains that ``id_pairs`` refer to, in sorted order.

    Args:
        id_pairs: The pairs of ids as written.
        matches: The domains of each id. An id with several, such as a chain's, yields one pair for each of them.

    Returns:
        A frame with the columns ``domain_a`` and ``domain_b``, of which the first is the lesser id.
    """
    rows = [(name, domain_id) for name, domain_ids in matches.items() for domain_id in domain_ids]
    domains = pl.DataFrame(rows, {"name": pl.String, "domain_id": pl.String}, orient="row")
    endpoints = ("domain_id", "domain_id_right")
    return (
        pl.DataFrame(id_pairs, {"name_a": pl.String, "name_b": pl.String}, orient="row")
        .join(domains, left_on="name_a", right_on="name")
        .join(domains, left_on="name_b", right_on="name")
        .select(domain_a=pl.min_horizontal(endpoints), domain_b=pl.max_horizontal(endpoints))
        .filter(pl.col("domain_a") != pl.col("domain_b"))
        .unique()
        .sort("domain_a", "domain_b")
    )
