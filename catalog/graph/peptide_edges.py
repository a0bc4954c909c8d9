"""Compute the rows of ``peptide_edges``: edit-distance identities between peptides, even those without a sequence edge.

Each public function takes a frame of distinct peptides, sorted by its columns representative and sequence.
"""

import numpy as np
import polars as pl

from catalog.errors import CatalogError
from catalog.search.peptides import find_nearest, iterate_identities

_MAX_PEPTIDE_EDGES = 20_000_000
_COLUMNS = {"domain_a": pl.String, "domain_b": pl.String, "identity": pl.Float64}


class TooManyPeptideEdgesError(CatalogError):
    """An identity threshold is so low that the peptide pairs that reach it cannot be stored."""


def find_pairs_over_threshold(peptides: pl.DataFrame, min_percent: float) -> pl.DataFrame:
    """Return every pair with at least ``min_percent`` identity, or raise ``TooManyPeptideEdgesError``."""
    ids = peptides["representative"]
    sequences = peptides["sequence"].to_list()
    blocks = []
    pair_count = 0
    for start, identities in iterate_identities(sequences, sequences):
        rows, columns = np.nonzero(np.triu(identities >= min_percent / 100, start + 1))
        if (pair_count := pair_count + len(rows)) > _MAX_PEPTIDE_EDGES:
            raise TooManyPeptideEdgesError(
                f"More than {_MAX_PEPTIDE_EDGES:,} pairs of peptides have {min_percent:g}% identity or more, "
                "which is too many to store."
            )
        blocks.append((rows + start, columns, identities[rows, columns]))
    return pl.concat(
        [pl.DataFrame(schema=_COLUMNS), *(_build_edges(ids[a], ids[b], values) for a, b, values in blocks)]
    )


def find_nearest_across_splits(peptides: pl.DataFrame) -> pl.DataFrame:
    """Return an edge from each peptide outside train to the most identical peptide in train.

    With partitions, return an edge from each peptide to the most identical peptide in each other partition.
    ``peptides`` must also have the columns split and partition.
    """
    groups = peptides.partition_by("split", "partition", maintain_order=True)
    edges = [pl.DataFrame(schema=_COLUMNS)]
    for train_group in (group for group in groups if group["split"][0] == "train" or group["partition"][0] is not None):
        for held_out in (group for group in groups if group is not train_group):
            indices, identities = find_nearest(held_out["sequence"].to_list(), train_group["sequence"].to_list())
            edges.append(_build_edges(held_out["representative"], train_group["representative"][indices], identities))
    return pl.concat(edges).unique(maintain_order=True)


def _build_edges(ids_a: pl.Series, ids_b: pl.Series, identities: np.ndarray) -> pl.DataFrame:
    pairs = pl.DataFrame({"a": ids_a, "b": ids_b, "identity": identities})
    return pairs.select(domain_a=pl.min_horizontal("a", "b"), domain_b=pl.max_horizontal("a", "b"), identity="identity")
