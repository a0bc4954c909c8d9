"""Run the structure search on a catalog: skip the pairs that earlier searches covered, and store the new edges.

A structure edge joins two whole structures, and a region edge two of their regions; the user documentation calls both
twins. The coverage of a search is its rows in ``searched_structures``, which record the domains that it compared and
their groups at that time.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.regions.step import find_missing_regions, parse_structures
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.twins.batches import EncodedTraces, search_in_batches
from catalog.twins.cascade import VERSION, StructureEdges
from catalog.twins.structures import AlignableStructures, EdgeRows, encode_groups

_STEP_NAME = "Comparing structures"
_MAX_KEY_GROUP_COUNT = 32  # Queries are ordered by a grouping only if it has so few groups that they can fill tasks.
_DELETE_COVERAGE = """delete from searched_structures
    where group_level = $level and domain_id in (select domain_id from pending_domains)"""


class _UnsearchedPairFilter:
    """Selects the pairs of traces that no stored search has compared, and that are both whole or both regions.

    The rows of their domains in ``domains`` must also differ in all ``group_columns``.
    """

    def __init__(
        self, database: Database, structures: AlignableStructures, domains: pl.DataFrame, *group_columns: str
    ) -> None:
        self.trace_kinds: NDArray = (structures.is_whole + 2 * structures.is_region).astype(np.int8)
        """For each trace, one bit for being whole and one for being a region."""
        self.groupings = [encode_groups(structures.expand_to_traces(domains), column) for column in group_columns]
        self.stored_searches = []
        """For each searched group level: whether each trace was covered, and its group at that time."""
        stored = database.fetch_frame(load_sql("steps/regions/complete_coverage"), version=VERSION)
        for rows in stored.partition_by("group_level"):
            coverage = structures.expand_to_traces(rows)
            is_covered = coverage["group_level"].is_not_null().to_numpy()
            self.stored_searches.append((is_covered, encode_groups(coverage, "group_id")))

    def __call__(self, indices_a: NDArray[np.int64], indices_b: NDArray[np.int64]) -> NDArray[np.bool_]:
        pair_mask = (self.trace_kinds[indices_a] & self.trace_kinds[indices_b]) != 0
        for groups in self.groupings:
            pair_mask &= groups[indices_a] != groups[indices_b]
        for is_covered, groups in self.stored_searches:
            pair_mask &= ~(is_covered[indices_a] & is_covered[indices_b] & (groups[indices_a] != groups[indices_b]))
        return np.asarray(pair_mask)

    def compute_query_keys(self) -> NDArray[np.int64]:
        """Return the ``query_keys`` of ``search_in_batches``: equal for traces that agree in all coarse groupings."""
        groupings = [*self.groupings, *(groups for _, groups in self.stored_searches), self.trace_kinds]
        columns = [groups.clip(0) * (groups.max(initial=0) <= _MAX_KEY_GROUP_COUNT) for groups in groupings]
        return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def invalidate_outdated_search(database: Database) -> bool:
    """Delete all regions, their edges, structure edges and coverage if any coverage is from another search version.

    Returns:
        Whether the rows were deleted.
    """
    query = "select count(*) > 0 from searched_structures where search_version <> $version"
    if is_outdated := bool(database.fetch_value(query, version=VERSION)):
        with database.open_transaction():
            database.delete_rows("searched_structures", "structure_edges", "regions", "region_edges")
    return is_outdated


def search_structures(
    database: Database,
    level: str,
    domains: pl.DataFrame,
    workers: Workers,
    progress: Progress,
    structures: AlignableStructures | None = None,
) -> None:
    """Find and store the structure edges and region edges between different groups of the group level ``level``.

    ``domains`` has the columns domain_id and group_id. Only domains that are new at this level, or whose group has
    changed, are searched, and their previous coverage at this level is deleted first. Each batch is committed with its
    coverage, so an interrupted search resumes.

    The regions must have been stored. ``structures`` avoids loading and encoding the traces again; it must have
    been loaded from ``domains``.
    """
    query = "select domain_id, group_id from searched_structures where group_level = $level"
    searched = database.fetch_frame(query, level=level)
    if (pending := domains.join(searched, on=["domain_id", "group_id"], how="anti")).is_empty():
        return
    searched = searched.join(pending, on="domain_id", how="anti")
    with database.register_frames(pending_domains=pending):
        database.run_query(_DELETE_COVERAGE, level=level)
    covered = pl.concat([searched.with_columns(is_new=False), pending.with_columns(is_new=True)])
    if structures is None or len(covered) > len(domains):  # The level may cover domains that are no longer requested.
        structures = AlignableStructures.load(database, covered, workers)
    coverage_columns = {"group_level": level, "search_version": VERSION}
    unalignable = pending.join(structures.origins, on="domain_id", how="anti")
    database.insert_frame("searched_structures", unalignable, **coverage_columns)
    pair_filter = _UnsearchedPairFilter(database, structures, covered, "group_id")
    trace_rows = structures.expand_to_traces(covered)
    for batch, edges in _search_batches(structures, trace_rows["is_new"].to_numpy(), pair_filter, progress):
        new_rows = structures.build_edge_rows(edges)
        # Batches come in order of length, so a structure's regions have been searched when the whole has.
        finished_domains = trace_rows[batch[structures.is_whole[batch]]].drop("is_new")
        with database.open_transaction():
            with database.register_frames(new_edges=new_rows.structure_edges, new_region_edges=new_rows.region_edges):
                database.run_query(load_sql("steps/regions/store_edges"))
            database.insert_frame("searched_structures", finished_domains, **coverage_columns)


def find_crossing_structure_edges(
    database: Database, domains: pl.DataFrame, new_regions: pl.DataFrame, workers: Workers, progress: Progress
) -> EdgeRows:
    """Find the edges whose endpoints differ in both group and split, unless a stored search has, and store nothing.

    ``domains`` has the columns domain_id, group_id and split, and ``new_regions`` is the result of
    ``find_missing_regions`` for them. The result may repeat edges that the catalog has.
    """
    structures = AlignableStructures.load(database, domains, workers, new_regions)
    pair_filter = _UnsearchedPairFilter(database, structures, domains, "group_id", "split")
    batches = _search_batches(structures, np.ones(len(structures.origins), bool), pair_filter, progress)
    return structures.build_edge_rows(StructureEdges.concatenate([edges for _, edges in batches]))


def _search_batches(
    structures: AlignableStructures, is_new: NDArray[np.bool_], pair_filter: _UnsearchedPairFilter, progress: Progress
) -> Iterator[tuple[NDArray[np.int64], StructureEdges]]:
    """Yield the results of ``search_in_batches``, and report the number of traces that have been searched."""
    total_count = int(is_new.sum())
    completed_count = 0
    if total_count:
        progress(_STEP_NAME, completed_count, total_count)
    query_keys = pair_filter.compute_query_keys()
    for batch, edges in search_in_batches(structures.encoded, is_new, pair_filter, query_keys=query_keys):
        yield batch, edges
        completed_count += len(batch)
        progress(_STEP_NAME, completed_count, total_count)


def find_external_structure_edges(
    database: Database, external_structures: pl.DataFrame, workers: Workers, progress: Progress
) -> pl.DataFrame:
    """Find the twins between external structures and the catalog's domains, or their regions, and store nothing.

    ``external_structures`` has the columns sequence_id, coordinates and plddt.

    Returns:
        Rows of ``holdout_twins``, without the column holdout. Each has the best edge between its two structures.
    """
    external_rows = external_structures.rename({"sequence_id": "domain_id"})
    external_regions = parse_structures(external_rows, workers, progress)
    external = AlignableStructures.from_frames(external_rows, external_regions, workers)
    catalog_domains = database.fetch_frame("select domain_id from domains where has_structure")
    new_regions = find_missing_regions(database, catalog_domains, workers, progress)
    internal = AlignableStructures.load(database, catalog_domains, workers, new_regions)
    encoded = EncodedTraces([*external.encoded.traces, *internal.encoded.traces], workers)
    is_external = np.arange(len(encoded.traces)) < len(external.origins)
    edge_batches = []
    completed_count = 0
    for batch, edges in search_in_batches(encoded, is_external, lambda a, b: is_external[a] != is_external[b]):
        edge_batches.append(edges)
        completed_count += len(batch)
        progress(_STEP_NAME, completed_count, len(external.origins))
    pairs, scores = StructureEdges.concatenate(edge_batches)
    external_origins = external.origins[pairs[:, 0]]
    internal_origins = internal.origins[pairs[:, 1] - len(external.origins)]
    rows = pl.DataFrame(
        {
            "sequence_id": external_origins["domain_id"],
            "domain_id": internal_origins["domain_id"],
            "tm_outside": scores[:, 0],
            "tm_domain": scores[:, 1],
            "residues_outside": external_origins["residues"],
            "residues_domain": internal_origins["residues"],
        }
    )
    best_first = rows.sort(-pl.min_horizontal("tm_outside", "tm_domain"), "residues_outside", "residues_domain")
    return best_first.unique(["sequence_id", "domain_id"], keep="first", maintain_order=True)
