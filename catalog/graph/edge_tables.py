"""Convert the hits of an all-against-all search to rows of ``overlap_edges``, ``weak_edges`` and ``clusters``."""

import polars as pl

from catalog.graph.clusters import store_clusters
from catalog.search.exact import find_substring_hits
from catalog.search.hits import MAX_EVALUE, MIN_OVERLAP
from catalog.search.peptides import find_near_duplicates
from catalog.search.sequences import CatalogSequences
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.searches import Search

_ALIGNMENTS_PER_RANGE = 1_000_000  # About this many alignments are merged into edges at once, which bounds the memory.


def convert_hits_to_rows(hits: pl.DataFrame, sequences: CatalogSequences, engine: str) -> pl.DataFrame:
    """Convert hits to the columns of ``overlap_edges``, and drop those of a domain with itself.

    Args:
        hits: The columns of ``Hit``, whose query and target are indices into ``sequences``.
        sequences: The sequences or windows that were searched.
        engine: The value of the column engine.

    Returns:
        One row per hit, with ``domain_a < domain_b`` and with positions relative to the full-length sequences.
    """
    for side in ("query", "target"):
        ids = sequences.ids.gather(hits[side])
        offsets = sequences.offsets.gather(hits[side])
        hits = hits.with_columns(pl.col(f"{side}_start", f"{side}_end") + offsets, ids.alias(f"{side}_id"))
    hits = hits.filter(pl.col("query_id") != pl.col("target_id"))
    is_ordered = pl.col("query_id") < pl.col("target_id")
    endpoint_columns = {
        f"{column}_{suffix}": pl.when(is_ordered).then(f"{side}_{field}").otherwise(f"{opposite_side}_{field}")
        for column, field in (("domain", "id"), ("start", "start"), ("end", "end"))
        for suffix, side, opposite_side in (("a", "query", "target"), ("b", "target", "query"))
    }
    return hits.select("identity", "overlap_length", "evalue", engine=pl.lit(engine), **endpoint_columns)


def publish_pending_edges(database: Database, search: Search, covered_ids: pl.Series, *, include_weak: bool) -> None:
    """Replace an engine's edges with its merged ``pending_edges``, and mark every holdout as unsearched.

    Args:
        database: A catalog with an open transaction.
        search: The row of ``searches`` that describes the finished search.
        covered_ids: The representatives that the search has covered.
        include_weak: Whether to store the aligned pairs that get no edge in ``weak_edges``.
    """
    database.delete_rows("overlap_edges", "weak_edges", "searched_sequences", engine=search.engine)
    id_ranges = database.run_query(load_sql("steps/graph/pending_ranges"), row_count=_ALIGNMENTS_PER_RANGE).fetchall()
    thresholds = {"max_evalue": MAX_EVALUE, "min_overlap": MIN_OVERLAP}
    for first_id, last_id in id_ranges:
        row_filter = {"engine": search.engine, "first_id": first_id, "last_id": last_id}
        database.run_query(load_sql("steps/graph/publish_edges"), **row_filter, **thresholds)
        database.run_query(load_sql("steps/graph/publish_segmented_edges"), **row_filter, **thresholds)
        if include_weak:
            database.run_query(load_sql("steps/graph/publish_weak_edges"), **row_filter)
    database.delete_rows("pending_searches", "pending_edges", engine=search.engine)
    database.insert_frame("searched_sequences", covered_ids.to_frame("domain_id"), engine=search.engine)
    database.upsert_row(search)
    # The holdout search builds its profiles from these edges, so its results are now outdated.
    database.run_query("update holdout_sequences set searched = false")


def store_exact_edges_and_clusters(database: Database, sequences: CatalogSequences) -> None:
    """Replace the stored edges of the engine ``exact``, and then the stored clusters.

    Those edges link a sequence to each sequence that contains it, a peptide to its near-duplicates, and a duplicate to
    its representative. The edges of the other engines are first moved to the current representatives.
    """
    database.delete_rows("overlap_edges", engine="exact")
    database.run_query(load_sql("steps/graph/follow_representatives"))
    _store_substring_edges(database, sequences)
    _store_near_duplicate_peptide_edges(database, sequences)
    database.run_query(load_sql("steps/graph/link_duplicates"))
    store_clusters(database)


def _store_substring_edges(database: Database, sequences: CatalogSequences) -> None:
    # This is a prefix of ``sequences``, which is sorted by descending length, so indices are valid in both.
    long_sequences = [sequence for sequence in sequences.raw if len(sequence) >= MIN_OVERLAP]
    if long_sequences:
        for hits in find_substring_hits(long_sequences, long_sequences):
            database.insert_frame("overlap_edges", convert_hits_to_rows(hits, sequences, "exact"))


def _store_near_duplicate_peptide_edges(database: Database, sequences: CatalogSequences) -> None:
    """Store an edge from each peptide to each near-duplicate, from their best hit, unless a substring edge exists."""
    peptide_ids = database.fetch_frame("select representative from domains where is_peptide(length, superfamily)")
    peptide_indices = sequences.ids.is_in(peptide_ids["representative"].implode()).arg_true()
    hits = find_near_duplicates([sequences.masked[index] for index in peptide_indices], sequences.masked)
    hits = hits.with_columns(query=peptide_indices.gather(hits["query"])).sort(
        "identity", descending=True, maintain_order=True
    )
    near_duplicates = convert_hits_to_rows(hits, sequences, "exact").unique(
        ["domain_a", "domain_b"], keep="first", maintain_order=True
    )
    with database.register_frames(near_duplicates=near_duplicates):
        database.run_query(
            """insert into overlap_edges by name
            from near_duplicates anti join overlap_edges using (engine, domain_a, domain_b)"""
        )
