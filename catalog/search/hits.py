"""The hit record that every search engine returns, and the thresholds at which a hit is an edge."""

from typing import NamedTuple

import polars as pl

# An edge of the sequence graph is an alignment of at least MIN_OVERLAP columns, with an E-value of at most MAX_EVALUE.
MIN_OVERLAP = 30  # The length of the shortest domain that a scheme accepts by default.
MAX_EVALUE = 1e-3  # jackhmmer's inclusion threshold.
WEAK_EVALUE = 1.0
"""A hit up to this E-value that is not an edge is a weak edge. Each S40 query is expected to have one by chance."""


class Hit(NamedTuple):
    """One local alignment. ``query`` and ``target`` are sequence indices; ranges are 0-based and half-open."""

    query: int
    target: int
    identity: float
    """The fraction of the alignment's columns that have identical residues, from 0 to 1."""
    overlap_length: int
    """The number of alignment columns, including gaps. It is 0 for a weak hit that was not aligned."""
    evalue: float
    query_start: int
    query_end: int
    target_start: int
    target_end: int


def build_hit_frame(hits: list[Hit]) -> pl.DataFrame:
    """Build a frame with one column per field of ``Hit``. An empty list gives an empty frame with that schema."""
    return pl.DataFrame(hits, schema=Hit.__annotations__, orient="row")
