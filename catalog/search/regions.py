"""Reduce the hits of external sequences to edges, and to the regions that determine their superfamilies.

In every record here, ``query`` is the index of an external sequence and ``target`` that of a catalog sequence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.search.hits import MIN_OVERLAP


class Region(NamedTuple):
    """A range of the query whose best hit is the target; 0-based and half-open."""

    query: int
    target: int
    region_start: int
    region_end: int


@dataclass
class Edge:
    """The merged hits between one query and one target."""

    query: int
    target: int
    identity: float
    """The highest identity, from 0 to 1, among the hits that qualify by themselves, or else among all hits."""
    overlap_length: int
    """The column count of the hit that gives ``identity``. If no hit qualifies by itself, the covered residue count."""
    evalue: float | None
    """The lowest E-value of the hits, or None if the sequences are linked only by exact matching or edit distance."""
    query_positions: NDArray[np.int64]
    """The distinct 0-based positions of the query that the hits cover, in any order."""


def merge_hits_into_edges(hits: pl.DataFrame) -> list[Edge]:
    """Merge the hits of each query and target into at most one edge.

    A pair has an edge if one hit qualifies by itself, or if its short hits together cover enough residues of both
    sequences, because a chain may contain a domain in several segments.

    Args:
        hits: The columns of ``Hit``, and ``min_covered_residues``: how many residues short hits must cover.

    Returns:
        The edges, sorted by query and target.
    """
    is_sufficient = (pl.col("overlap_length") >= MIN_OVERLAP) | pl.col("evalue").is_null()
    covered_positions = {
        side: pl.int_ranges(f"{side}_start", f"{side}_end", dtype=pl.Int32).explode().unique()
        for side in ("query", "target")
    }
    merged = (
        hits.sort(is_sufficient, "identity", "overlap_length")
        .group_by("query", "target")
        .agg(
            pl.col("identity", "overlap_length").last(),
            pl.col("evalue").min(),
            query_positions=covered_positions["query"],
            target_coverage=covered_positions["target"].len(),
            has_sufficient_hit=is_sufficient.any(),
            min_coverage=pl.col("min_covered_residues").min(),
        )
        .with_columns(coverage=pl.min_horizontal("target_coverage", pl.col("query_positions").list.len()))
        .filter(pl.col("has_sufficient_hit") | (pl.col("coverage") >= pl.col("min_coverage")))
        .with_columns(overlap_length=pl.when("has_sufficient_hit").then("overlap_length").otherwise("coverage"))
        .sort("query", "target")
    )
    rows = merged.select("query", "target", "identity", "overlap_length", "evalue").iter_rows(named=True)
    return [
        Edge(**row, query_positions=positions.to_numpy())
        for row, positions in zip(rows, merged["query_positions"], strict=True)
    ]


def find_best_regions(sorted_edges: list[Edge]) -> set[Region]:
    """Return the regions of each query's best edges: the union of a ranking by E-value and a ranking by identity.

    By E-value alone, a long remote homolog would mask a short close one. By identity alone, the short one would mask
    the long one. A peptide that is linked only by edit distance is no evidence of a superfamily, so it gets no region.

    Args:
        sorted_edges: Edges that are sorted by query.
    """
    informative_edges = [edge for edge in sorted_edges if edge.evalue is not None or edge.overlap_length >= MIN_OVERLAP]
    sort_keys = (
        lambda edge: (1.0 if edge.evalue is None else edge.evalue, -edge.identity, -edge.overlap_length),
        lambda edge: (-edge.identity,),
    )
    return {
        Region(edge.query, edge.target, int(edge.query_positions.min()), int(edge.query_positions.max()) + 1)
        for query_edges in (list(group) for _, group in groupby(informative_edges, key=lambda edge: edge.query))
        for key in sort_keys
        for edge in _select_best_edges([list(ties) for _, ties in groupby(sorted(query_edges, key=key), key=key)])
    }


def _select_best_edges(tie_groups: list[list[Edge]]) -> Iterator[Edge]:
    """Yield each edge with ``MIN_OVERLAP`` positions, or half of its positions, that no better selected edge covers.

    ``tie_groups`` holds the edges of one query, grouped by equal rank, the best first.
    """
    is_covered = np.zeros(max(edge.query_positions.max() for ties in tie_groups for edge in ties) + 1, bool)
    for ties in tie_groups:
        uncovered_counts = [np.count_nonzero(~is_covered[edge.query_positions]) for edge in ties]
        for edge, uncovered_count in zip(ties, uncovered_counts, strict=True):
            if uncovered_count >= min(MIN_OVERLAP, len(edge.query_positions) / 2):
                is_covered[edge.query_positions] = True
                yield edge
