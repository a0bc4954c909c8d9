"""Find the sequences that are exact substrings of others. These hits need no significance test."""

from collections.abc import Iterator, Sequence

import polars as pl

_PREFIX_LENGTH = 24  # The number of leading residues of each query that are matched to find candidate targets.
_TARGETS_PER_BATCH = 2000


def find_substring_hits(queries: Sequence[str], targets: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield frames of ``Hit`` rows, with one row for the first occurrence of each query in each target."""
    needles = pl.DataFrame({"needle": queries}, schema={"needle": pl.String}).with_row_index("query")
    needles = needles.with_columns(prefix=pl.col("needle").str.head(_PREFIX_LENGTH))
    haystacks = pl.DataFrame({"haystack": targets}, schema={"haystack": pl.String}).with_row_index("target")
    # One Aho-Corasick pass finds every prefix. The few candidates are then compared at full length.
    prefixes = pl.lit(needles["prefix"].unique()).implode()
    haystacks = haystacks.with_columns(
        prefix=pl.col("haystack").str.extract_many(prefixes, overlapping=True).list.unique()
    )
    length = pl.col("needle").str.len_bytes()
    start = pl.col("start")
    for batch in haystacks.iter_slices(_TARGETS_PER_BATCH):
        candidates = batch.explode("prefix").join(needles, on="prefix")
        yield (
            candidates.with_columns(start=pl.col("haystack").str.find(pl.col("needle"), literal=True))
            .drop_nulls("start")
            .select(
                pl.col("query", "target").cast(pl.Int64),
                identity=1.0,
                overlap_length=length,
                evalue=0.0,
                query_start=0,
                query_end=length,
                target_start=start,
                target_end=start + length,
            )
        )
