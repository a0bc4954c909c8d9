"""Parse the catalog's unclassified structures, and store their regions."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from catalog.regions.parser import Region, find_regions
from catalog.regions.ranges import format_ranges
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.tmalign.traces import load_alignable_traces

_STRUCTURES_PER_TASK = 64
_REGION_SCHEMA = {"domain_id": pl.String, "region": pl.Int32, "residues": pl.String, "is_alternative": pl.Boolean}


def parse_structures(structures: pl.DataFrame, workers: Workers, progress: Progress) -> pl.DataFrame:
    """Return the rows of ``regions`` for ``structures``, which has the columns domain_id, coordinates and plddt."""
    rows: list[tuple[str, int, str, bool]] = []
    parsed_count = 0
    for regions_by_id in workers.map_tasks(_parse_chunk, structures.iter_slices(_STRUCTURES_PER_TASK)):
        for domain_id, regions in regions_by_id.items():
            rows += [
                (domain_id, number, format_ranges(region.indices), region.is_alternative)
                for number, region in enumerate(regions, 1)
            ]
        parsed_count += len(regions_by_id)
        progress("Finding regions", parsed_count, len(structures))
    return pl.DataFrame(rows, _REGION_SCHEMA, orient="row")


def _parse_chunk(structures: pl.DataFrame) -> dict[str, Sequence[Region]]:
    """Return each structure's regions. One that TM-align refuses can have no twins, and is a single region."""
    traces, _ = load_alignable_traces(structures["domain_id"], structures["coordinates"])
    columns = structures.select("domain_id", pl.col("coordinates").list.len(), "plddt")
    return {
        domain_id: find_regions(traces[domain_id], None if plddt is None else np.array(plddt))
        if domain_id in traces
        else [Region(np.arange(length), is_alternative=False)]
        for domain_id, length, plddt in columns.iter_rows()
    }


def find_missing_regions(
    database: Database, domains: pl.DataFrame, workers: Workers, progress: Progress
) -> pl.DataFrame:
    """Return the rows that ``regions`` lacks for ``domains``, which has the column domain_id, and store nothing."""
    with database.register_frames(requested_domains=domains):
        structures = database.fetch_frame(load_sql("steps/regions/unparsed_structures"))
    return parse_structures(structures, workers, progress)


def store_missing_regions(database: Database, workers: Workers, progress: Progress) -> bool:
    """Parse every unclassified structure that has no regions yet, and mark it as not searched by structure.

    Returns:
        Whether any of them had been searched, so that stored schemes now have an incomplete search.
    """
    regions = find_missing_regions(database, database.fetch_frame("select domain_id from domains"), workers, progress)
    if regions.is_empty():
        return False
    with database.open_transaction(), database.register_frames(new_regions=regions):
        query = "select count(*) > 0 from searched_structures semi join new_regions using (domain_id)"
        was_searched = bool(database.fetch_value(query))
        database.run_query(load_sql("steps/regions/store_regions"))
    return was_searched
