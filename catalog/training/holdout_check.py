"""Reject shards that were exported before a holdout was registered, if their catalog is available."""

from contextlib import closing

import polars as pl

from catalog.errors import CatalogError, format_command
from catalog.shards.datasets import PairDataset
from catalog.store.database import Database
from catalog.training.homologs import collect_domains

_DEFAULT_CATALOG_PATH = "../../catalog.duckdb"  # Relative to a split's directory; format 1 manifests record no path.


def validate_holdouts(datasets: tuple[PairDataset, ...]) -> list[str]:
    """Raise if ``datasets`` violate the current holdouts of the catalog that they were exported from.

    Returns:
        A warning if the catalog exists but cannot be opened, and otherwise an empty list.

    Raises:
        CatalogError: A holdout excludes one of their domains, or has not been searched in both directions.
    """
    dataset = datasets[0]
    catalog_path = (dataset.directory.resolve() / (dataset.manifest.catalog or _DEFAULT_CATALOG_PATH)).resolve()
    if not catalog_path.is_file():
        return []
    try:
        database = Database(catalog_path, read_only=True)
    except CatalogError:
        return [f"{catalog_path} could not be opened, so the shards were not checked against later holdouts."]
    with closing(database), database.register_frames(shard_domains=pl.concat(map(collect_domains, datasets))):
        incomplete_holdout = database.fetch_value("select min(holdout) from holdouts where search_version is null")
        exclusions = database.fetch_rows(
            """select holdout, count(*) as domain_count, min(domain_id) as example_id from holdout_exclusions
            join domains using (domain_id) semi join shard_domains using (domain_id, sequence)
            group by all order by all"""
        )
    if exclusions:
        exclusion = exclusions[0]
        problem = (
            f"{exclusion['holdout']!r} in {catalog_path} excludes {exclusion['domain_count']:,} domains of these "
            f"shards, such as {exclusion['example_id']}"
        )
    elif incomplete_holdout:
        problem = f"{incomplete_holdout!r} in {catalog_path} has not been searched in both directions"
    else:
        return []
    raise CatalogError(
        f"The holdout {problem}. Run {format_command('graph')}, "
        f"{format_command('pairs')} and {format_command('export')} again. To "
        "train on the shards unchanged, copy them to a directory that is not beside the catalog."
    )
