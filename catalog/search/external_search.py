"""Search external sequences, such as a holdout's, against catalog sequences in both directions, without a database.

The forward search uses the profiles of the external sequences, and the reverse search those of the catalog sequences.
An external sequence never enters the profile of another sequence, so it changes no edge among the catalog sequences.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.search import hmmer
from catalog.search.exact import find_substring_hits
from catalog.search.hits import MAX_EVALUE, MIN_OVERLAP, Hit, build_hit_frame
from catalog.search.peptides import MAX_PEPTIDE_LENGTH, find_near_duplicates
from catalog.search.tags import mask_tags
from catalog.search.targets import Targets
from catalog.search.windows import split_into_windows
from catalog.settings import GraphSettings
from catalog.support.parallel import Workers
from catalog.support.progress import Progress

VERSION = 2
"""This search's version. Increment it whenever the hits or regions change, so that stored searches run again."""

# The screen is step 1 of ``ExternalSearch.search_reverse``. It reports hits with an E-value of up to 1,000 times
# MAX_EVALUE. benchmarks/holdouts.py measures the edges that the screen misses.
_SCREENING_SENSITIVITY = hmmer.Sensitivity(include_weak=True, prefilter_p_factor=6)
# Above this count, the neighbours in a screening profile are subsampled at a fixed stride, in the order of identity.
_MAX_SCREENING_NEIGHBOURS = 100
# A domain that is too short for MIN_OVERLAP gets an edge if significant alignments cover this fraction of it.
_MIN_DOMAIN_COVERAGE = 2 / 3
# A column mapping that swaps the query and the target of a frame of hits.
_SWAP_SIDES = {
    f"{side}{suffix}": f"{opposite_side}{suffix}"
    for side, opposite_side in (("query", "target"), ("target", "query"))
    for suffix in ("", "_start", "_end")
}


@dataclass
class Overlaps:
    """The edges among the catalog sequences, once in each direction, sorted by source and by descending identity."""

    sources: NDArray[np.int32]
    """Shape (n,): each edge's source, as an index into the catalog sequences."""
    rows: NDArray[np.int32]
    """Shape (n, 5): the neighbour's index, the start and end on the source, and the start and end on the neighbour."""

    def get_rows(self, source: int) -> NDArray[np.int32]:
        """Return the slice of ``rows`` that belongs to the sequence with the index ``source``."""
        start, end = self.sources.searchsorted(np.array([source, source + 1], self.sources.dtype))
        return self.rows[start:end]

    def get_neighbours(self, source: int) -> NDArray[np.int32]:
        """Return the indices of the sequences that have an edge to ``source``."""
        return self.get_rows(source)[:, 0]


@dataclass
class ExternalSearch:
    """A search between two lists of unmasked sequences.

    Both directions return frames with the columns of ``Hit`` and ``min_covered_residues``. That column and ``evalue``
    are null for the hits that need no profile. In both directions, ``query`` is an index into ``external_sequences``
    and ``target`` an index into ``catalog_sequences``.
    """

    external_sequences: Sequence[str]
    catalog_sequences: Sequence[str]
    workers: Workers
    progress: Progress
    rounds: int = GraphSettings.rounds
    """The maximum number of search iterations for each profile."""
    enrichment: list[str] = field(default_factory=list)
    """Additional tag-masked sequences, which can enter profiles but get no hits."""

    def search_forward(self) -> pl.DataFrame:
        """Return the significant hits of the external sequences' profiles, and the hits that need no profile."""
        significant_hits = self._forward_hits.filter(pl.col("evalue") <= MAX_EVALUE)
        return pl.concat([significant_hits, self._find_exact_hits()], how="diagonal_relaxed")

    def search_reverse(self, catalog_indices: Sequence[int], overlaps: Overlaps | None = None) -> pl.DataFrame:
        """Return the hits of the catalog sequences' profiles in the external sequences.

        Without ``overlaps``, building those profiles repeats the all-against-all search. With ``overlaps``, three
        steps reduce the cost:

        1. A screening profile of each sequence is built from its edges, and searched with relaxed thresholds.
        2. Iterated profiles are built only for the sequences that have a hit in that screen or at least a weak hit in
           the forward search, and for the neighbours of those with a significant forward hit.
        3. Each iterated profile searches only its sequence's neighbours among the catalog sequences, because no other
           catalog sequence can enter that profile.

        Args:
            catalog_indices: The indices of the catalog sequences whose profiles are searched.
            overlaps: The edges among the catalog sequences, if they are known.
        """
        pool = self._profile_pool
        windows = self._external_windows["sequence"].to_list()
        targets = Targets(
            pool + windows,
            reported_indices=range(len(pool), len(pool) + len(windows)),
            includable_count=len(pool),
            report_segments=True,
            unrestricted_start=len(self.catalog_sequences),
        )
        queries = [hmmer.Query(index, pool[index]) for index in catalog_indices]
        if overlaps is not None:
            queries = [
                query._replace(candidate_indices=np.r_[query.query_index, overlaps.get_neighbours(query.query_index)])
                for query in self._screen_queries(queries, targets, overlaps)
            ]
        hits = self._search_profiles("Searching from inside", queries, targets, self.rounds).rename(_SWAP_SIDES)
        return self._map_windows_to_sequences(hits.with_columns(pl.col("query") - len(pool)))

    def _screen_queries(self, queries: list[hmmer.Query], targets: Targets, overlaps: Overlaps) -> list[hmmer.Query]:
        """Return the ``queries`` of the reverse search whose iterated profiles might hit an external sequence."""
        if self.enrichment:  # Profiles then include sequences that have no edges, which the screen cannot reproduce.
            return queries
        screening_queries = [
            query._replace(overlaps=_subsample_neighbours(overlaps.get_rows(query.query_index))) for query in queries
        ]
        screening_hits = self._search_profiles(
            "Screening from inside", screening_queries, targets, 1, _SCREENING_SENSITIVITY
        )
        hit_indices = {*screening_hits["query"], *self._forward_hits["target"]}
        has_significant_hit = np.zeros(len(self.catalog_sequences), bool)
        has_significant_hit[self._forward_hits.filter(pl.col("evalue") <= MAX_EVALUE)["target"]] = True
        return [
            query
            for query in queries
            if query.query_index in hit_indices or has_significant_hit[overlaps.get_neighbours(query.query_index)].any()
        ]

    @cached_property
    def _forward_hits(self) -> pl.DataFrame:
        """The hits of the external sequences' profiles, including the weak ones that only the screen uses."""
        pool = self._profile_pool
        targets = Targets(pool, range(len(self.catalog_sequences)), len(pool), report_segments=True)
        queries = [hmmer.Query(index, window) for index, window in enumerate(self._external_windows["sequence"])]
        hits = self._search_profiles("Searching from outside", queries, targets, self.rounds, _SCREENING_SENSITIVITY)
        return self._map_windows_to_sequences(hits)

    @cached_property
    def _profile_pool(self) -> list[str]:
        """The tag-masked sequences that can enter a profile: the catalog's, and then the enrichment."""
        return [*map(mask_tags, self.catalog_sequences), *self.enrichment]

    @cached_property
    def _external_windows(self) -> pl.DataFrame:
        return split_into_windows(map(mask_tags, self.external_sequences))

    def _search_profiles(
        self,
        step_name: str,
        queries: Sequence[hmmer.Query],
        targets: Targets,
        rounds: int,
        sensitivity: hmmer.Sensitivity = hmmer.DEFAULT_SENSITIVITY,
    ) -> pl.DataFrame:
        """Return the hits of all ``queries``, and report progress under ``step_name``."""
        hit_frames = [build_hit_frame([])]
        for completed_count, hits in hmmer.search_in_batches(queries, targets, rounds, self.workers, sensitivity):
            hit_frames.append(hits)
            self.progress(step_name, completed_count, len(queries))
        return pl.concat(hit_frames)

    def _map_windows_to_sequences(self, hits: pl.DataFrame) -> pl.DataFrame:
        """Convert the query columns from windows to full-length external sequences, and add ``min_covered_residues``.

        ``min_covered_residues`` is the number of residues that a pair's short hits must cover together to form an edge.
        It is ``MIN_OVERLAP``, reduced for a short domain to ``_MIN_DOMAIN_COVERAGE`` of the domain's length. There is
        no reduction if the external sequence has fewer than ``MIN_OVERLAP`` known residues.
        """
        query_indices = self._external_windows["sequence_index"].gather(hits["query"])
        offsets = self._external_windows["offset"].gather(hits["query"])
        is_short = np.array([_count_known_residues(sequence) < MIN_OVERLAP for sequence in self.external_sequences])
        target_lengths = np.array([len(sequence) for sequence in self.catalog_sequences])[hits["target"]]
        min_covered_residues = np.where(
            is_short[query_indices], MIN_OVERLAP, np.minimum(MIN_OVERLAP, _MIN_DOMAIN_COVERAGE * target_lengths)
        )
        return hits.with_columns(
            pl.col("query_start", "query_end") + offsets, query=query_indices, min_covered_residues=min_covered_residues
        )

    def _find_exact_hits(self) -> pl.DataFrame:
        """Find substrings of ``MIN_OVERLAP`` or more residues, near-duplicate peptides and identical sequences."""
        external = pl.Series(self.external_sequences)
        catalog = pl.Series(self.catalog_sequences)
        hit_frames = [build_hit_frame([])]
        for queries, targets, column_mapping in ((external, catalog, {}), (catalog, external, _SWAP_SIDES)):
            long_indices = pl.Series([_count_known_residues(query) >= MIN_OVERLAP for query in queries]).arg_true()
            for hits in find_substring_hits(queries.gather(long_indices).to_list(), targets.to_list()):
                hit_frames.append(hits.with_columns(query=long_indices.gather(hits["query"])).rename(column_mapping))
            peptide_indices = (queries.str.len_bytes() <= MAX_PEPTIDE_LENGTH).arg_true()
            if len(peptide_indices):
                masked_peptides = [*map(mask_tags, queries.gather(peptide_indices))]
                hits = find_near_duplicates(masked_peptides, [*map(mask_tags, targets)])
                hit_frames.append(hits.with_columns(query=peptide_indices.gather(hits["query"])).rename(column_mapping))
        catalog_indices = {sequence: index for index, sequence in enumerate(self.catalog_sequences)}
        identical_hits = [
            Hit(index, catalog_indices[sequence], 1.0, len(sequence), 0.0, 0, len(sequence), 0, len(sequence))
            for index, sequence in enumerate(self.external_sequences)
            if sequence in catalog_indices
        ]
        hit_frames.append(build_hit_frame(identical_hits))
        return pl.concat(hit_frames, how="diagonal_relaxed").with_columns(evalue=None)


def get_search_version() -> str:
    """Return the versions of this search and of its engine, as text that identifies stored and cached results."""
    return f"{VERSION}, engine {hmmer.VERSION}"


def _subsample_neighbours(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return at most ``_MAX_SCREENING_NEIGHBOURS`` of ``rows``, at a fixed stride."""
    stride = max(1, -(-len(rows) // _MAX_SCREENING_NEIGHBOURS))
    return rows[::stride]


def _count_known_residues(sequence: str) -> int:
    """Count the residues that are neither X nor part of an expression tag."""
    return len(sequence) - mask_tags(sequence).count("X")
