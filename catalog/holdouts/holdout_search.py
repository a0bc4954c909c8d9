"""Search the pending holdouts against the catalog, and store their edges, regions and twins.

A twin is a domain whose TM-scores with a holdout structure are both at least 0.5. A window is a catalog sequence, or
one of the overlapping segments into which a long sequence is divided.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from catalog.formats.holdout_files import HoldoutRecords
from catalog.graph.search import resolve_engine_settings
from catalog.holdouts.registration import SEARCH_RESULT_TABLES, build_structure_frame, load_records, store_records
from catalog.search import external_search
from catalog.search.peptides import MAX_PEPTIDE_LENGTH, find_nearest
from catalog.search.regions import Edge, Region, find_best_regions, merge_hits_into_edges
from catalog.search.runner import run_search
from catalog.search.sequences import CatalogSequences, read_enrichment
from catalog.settings import GraphSettings
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.holdouts import Holdout
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.twins import cascade
from catalog.twins.step import find_external_structure_edges

_EXCLUSION_CHECKSUM_QUERY = "select bit_xor(md5_number(domain_id)) from holdout_exclusions"


def search_holdouts(database: Database, workers: Workers, progress: Progress) -> None:
    """Search each holdout whose results are missing or outdated, and store the results.

    The holdouts share one sequence search, but the domains that a holdout excludes never depend on the other holdouts.
    """
    search_version = f"{external_search.get_search_version()}, twins {cascade.VERSION} with regions"
    run_search(database, _HoldoutSearch(database, search_version, workers, progress))


def load_overlaps(database: Database, windows: CatalogSequences) -> external_search.Overlaps:
    """Load ``overlap_edges`` as edges between the indices of ``windows``, with each region clipped to its window."""
    columns = {
        "window_index": range(len(windows.ids)),
        "window_start": windows.offsets,
        "window_length": list(map(len, windows.raw)),
    }
    window_frame = pl.DataFrame(columns).cast(pl.Int32).with_columns(representative=windows.ids)
    with database.register_frames(windows=window_frame):
        overlaps = database.fetch_frame(load_sql("steps/graph/overlaps"))
    return external_search.Overlaps(overlaps["source"].to_numpy(), overlaps.drop("source").to_numpy(order="c"))


class _SequenceHits(NamedTuple):
    """The edges and regions of one holdout. Each frame identifies a pair by the columns sequence and domain_id."""

    edges: pl.DataFrame
    regions: pl.DataFrame


class _HoldoutQuery(NamedTuple):
    """A holdout's row and its records."""

    holdout: Holdout
    records: HoldoutRecords


class _HoldoutResult(NamedTuple):
    """The results of one holdout."""

    query: _HoldoutQuery
    sequence_hits: _SequenceHits | None
    """None if the holdout or the catalog has no sequence."""
    twins: pl.DataFrame | None
    """Rows of ``holdout_twins``, or None if the holdout has no structure."""


@dataclass
class _HoldoutSearch:
    """A ``ResumableSearch`` of holdouts against the catalog. Each batch is the complete result of one holdout."""

    database: Database
    version: str
    """The value of ``holdouts.search_version`` for a current result."""
    workers: Workers
    progress: Progress

    def load_pending_inputs(self) -> tuple[list[_HoldoutQuery], CatalogSequences | None]:
        """Return the pending holdouts, and the catalog's windows unless either side has no sequence."""
        rows = self.database.fetch_rows(load_sql("steps/graph/pending_holdouts"), version=self.version)
        queries = [
            _HoldoutQuery(holdout, load_records(self.database, holdout.holdout))
            for holdout in map(Holdout.model_validate, rows)
        ]
        has_query_sequences = any(query.records.sequences for query in queries)
        if has_query_sequences and self.database.fetch_value("select count(length) from domains"):
            return queries, CatalogSequences.load(self.database).to_windows()
        return queries, None

    def search(self, queries: list[_HoldoutQuery], targets: CatalogSequences | None) -> Iterator[_HoldoutResult]:
        """Search the sequences of all holdouts together, and then the structures of each holdout in turn."""
        sequence_hits = {}
        if targets is not None:
            sequence_sets = {holdout.holdout: set(records.sequences.values()) for holdout, records in queries}
            sequence_hits = _search_sequences(self.database, sequence_sets, targets, self.workers, self.progress)
        for query in queries:
            structures = build_structure_frame(query.records)
            twins = (
                find_external_structure_edges(self.database, structures, self.workers, self.progress)
                if len(structures)
                else None
            )
            yield _HoldoutResult(query, sequence_hits.get(query.holdout.holdout), twins)

    def publish_batch(self, batch: _HoldoutResult) -> None:
        """Replace one holdout's results, and mark it as searched against every domain that has a sequence.

        If a new search version changes the excluded domains, also invalidate every scheme's tiers and thinning.
        """
        database = self.database
        holdout, records = batch.query
        name = holdout.holdout
        is_upgrade = holdout.search_version != self.version
        holdout.search_version = self.version
        previous_checksum = database.fetch_value(_EXCLUSION_CHECKSUM_QUERY)
        database.delete_rows(*SEARCH_RESULT_TABLES, holdout=name)
        store_records(database, holdout, records)
        if batch.sequence_hits is not None:
            edges, regions = batch.sequence_hits
            record_rows = database.fetch_frame("from holdout_sequences where holdout = $name", name=name)
            with database.register_frames(hit_edges=edges, hit_regions=regions, holdout_records=record_rows):
                database.run_query(load_sql("steps/graph/store_holdout_hits"))
        _store_peptide_edges(database, name, records.sequences)
        if batch.twins is not None:
            database.insert_frame("holdout_twins", batch.twins, holdout=name)
        database.run_query("update holdout_sequences set searched = true where holdout = $name", name=name)
        database.run_query(
            "insert into holdout_coverage select $name, domain_id from domains where length > 0", name=name
        )
        if is_upgrade and database.fetch_value(_EXCLUSION_CHECKSUM_QUERY) != previous_checksum:
            database.run_query("update schemes set tier_holdouts = []")  # This invalidates the tiers and the thinning.


def _store_peptide_edges(database: Database, holdout: str, sequences: dict[str, str]) -> None:
    """Store, for each catalog peptide, the most identical peptide among the holdout's ``sequences``."""
    holdout_peptides = {
        name: sequence for name, sequence in sorted(sequences.items()) if len(sequence) <= MAX_PEPTIDE_LENGTH
    }
    peptides = database.fetch_frame("select domain_id, sequence from domains where is_peptide(length, superfamily)")
    if holdout_peptides and len(peptides):
        indices, identities = find_nearest(peptides["sequence"].to_list(), list(holdout_peptides.values()))
        rows = peptides.select("domain_id", sequence_id=pl.Series(list(holdout_peptides))[indices], identity=identities)
        database.insert_frame("holdout_peptide_edges", rows, holdout=holdout)


def _search_sequences(
    database: Database,
    sequence_sets: dict[str, set[str]],
    windows: CatalogSequences,
    workers: Workers,
    progress: Progress,
) -> dict[str, _SequenceHits]:
    """Search the sequences of all holdouts in both directions, and separate the results by holdout.

    Args:
        database: The catalog.
        sequence_sets: The distinct sequences of each holdout, by its name.
        windows: The catalog's windows, which are the targets.
        workers: The pool that runs the search tasks.
        progress: The progress callback.

    Returns:
        The hits of each holdout that has a sequence, by its name.
    """
    queries = sorted(set().union(*sequence_sets.values()))
    settings = resolve_engine_settings(database, "hmmer", {})
    enrichment = read_enrichment(Path(settings.profiles_from), windows) if settings.profiles_from else []
    rounds = max(settings.rounds, GraphSettings.rounds)
    search = external_search.ExternalSearch(queries, windows.raw, workers, progress, rounds, enrichment)
    superfamilies = _load_superfamilies(database, windows)
    query_indices = {
        name: [index for index, sequence in enumerate(queries) if sequence in sequence_set]
        for name, sequence_set in sequence_sets.items()
        if sequence_set
    }

    all_forward_hits = search.search_forward()
    forward_hits = {
        name: all_forward_hits.filter(pl.col("query").is_in(indices)) for name, indices in query_indices.items()
    }
    forward_regions = {name: find_best_regions(merge_hits_into_edges(hits)) for name, hits in forward_hits.items()}

    reverse_indices = {
        name: _select_reverse_indices(regions, superfamilies) for name, regions in forward_regions.items()
    }
    all_reverse_hits = search.search_reverse(
        sorted(set().union(*reverse_indices.values())), load_overlaps(database, windows)
    )

    results = {}
    for name, indices in query_indices.items():
        reverse_hits = all_reverse_hits.filter(
            pl.col("query").is_in(indices), pl.col("target").is_in(reverse_indices[name])
        )
        edges = merge_hits_into_edges(pl.concat([forward_hits[name], reverse_hits], how="diagonal_relaxed"))
        regions = forward_regions[name] | find_best_regions(edges)
        results[name] = _build_sequence_hits(edges, regions, pl.Series(queries), windows.ids)
    return results


def _load_superfamilies(database: Database, windows: CatalogSequences) -> list[set[str | None]]:
    """Return, for each window, the superfamilies of the domains with its sequence. None means an unlabelled domain."""
    by_representative = dict(database.run_query(load_sql("steps/graph/sequence_labels")).fetchall())
    return [set(by_representative[representative]) for representative in windows.ids]


def _select_reverse_indices(forward_regions: set[Region], superfamilies: list[set[str | None]]) -> list[int]:
    """Return the indices of the windows that have a domain outside the superfamilies of ``forward_regions``.

    Those superfamilies are already excluded, so a reverse search from their members would add no exclusion, and
    large superfamilies would take most of its time. The reverse search uses the catalog's windows as its queries.
    """
    excluded = set().union(*(superfamilies[region.target] for region in forward_regions)) - {None}
    return [index for index, labels in enumerate(superfamilies) if not labels <= excluded]


def _build_sequence_hits(
    edges: list[Edge], regions: set[Region], query_sequences: pl.Series, target_ids: pl.Series
) -> _SequenceHits:
    """Convert ``edges`` and ``regions`` to frames, with a sequence and a domain id instead of their two indices."""

    def resolve_indices(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(
            pl.exclude("query", "target"),
            sequence=query_sequences.gather(frame["query"]),
            domain_id=target_ids.gather(frame["target"]),
        )

    schema = {"query": int, "target": int, "identity": float, "overlap_length": int, "evalue": float}
    edge_frame = pl.DataFrame([[getattr(edge, column) for column in schema] for edge in edges], schema, orient="row")
    region_frame = pl.DataFrame(sorted(regions), Region.__annotations__, orient="row")
    # Several windows of a long domain can have an edge to one sequence. Only the best is stored.
    best_edges = (
        resolve_indices(edge_frame)
        .sort("identity", "overlap_length", "evalue", descending=[True, True, False], nulls_last=True)
        .unique(["sequence", "domain_id"], keep="first", maintain_order=True)
    )
    return _SequenceHits(best_edges, resolve_indices(region_frame))
