"""Split sequences that are too long to align into overlapping windows."""

from collections.abc import Iterable

import polars as pl

from catalog.support.limits import MAX_ALIGNED_LENGTH

_WINDOW_OVERLAP = 1500  # Residues that consecutive windows share; more than the length of CATH's longest domain.


def split_into_windows(sequences: Iterable[str]) -> pl.DataFrame:
    """Split each sequence into windows of at most ``MAX_ALIGNED_LENGTH`` residues. A short sequence is one window.

    Returns:
        The columns ``sequence_index`` (into ``sequences``), ``offset`` (the window's start) and ``sequence``. Rows are
        sorted by descending length, so that the profiles of one search task have similar sizes.
    """
    rows = [
        (index, offset, sequence[offset : offset + MAX_ALIGNED_LENGTH])
        for index, sequence in enumerate(sequences)
        for offset in range(0, max(1, len(sequence) - _WINDOW_OVERLAP), MAX_ALIGNED_LENGTH - _WINDOW_OVERLAP)
    ]
    rows.sort(key=lambda row: -len(row[2]))
    return pl.DataFrame(rows, schema=["sequence_index", "offset", "sequence"], orient="row")
