"""Match ids between an ingest's sources: FASTA records to structures, and subset lists to domains."""

import polars as pl

from catalog.store.aliases import load_resolver
from catalog.store.database import Database
from catalog.store.queries import load_sql

_STRUCTURE_IDS = "select domain_id from structures union select domain_id from new_sequences where rank = 3"
_SUBSET_COLUMNS = dict.fromkeys(("domain_id", "source", "given_id"), pl.String)


def stage_superseded_ids(database: Database) -> None:
    """Insert into ``superseded_ids`` each FASTA record whose id refers only to structures with the same sequence."""
    if not (candidates := dict(database.run_query(load_sql("steps/ingest/duplicate_records")).fetchall())):
        return
    matches = load_resolver(database.connection, _STRUCTURE_IDS).resolve(candidates)
    superseded = [name for name, ids in matches.items() if ids and set(ids).issubset(candidates[name])]
    database.insert_frame("superseded_ids", pl.Series("domain_id", superseded, pl.String).to_frame())


def store_subsets(database: Database) -> None:
    """Store the new subset lists, and rewrite the rows of each stored list that has an alias or an unknown id."""
    database.run_query(load_sql("steps/ingest/store_subsets"))
    query = "select distinct subset from subsets where given_id <> domain_id or given_id not in (from chosen_ids)"
    if not (subsets := database.fetch_column(query)):
        return
    resolver = load_resolver(database.connection)
    for subset in subsets:
        query = "select distinct given_id, source from subsets where subset = $subset order by all"
        sources = dict(database.run_query(query, subset=subset).fetchall())
        matches = resolver.resolve(sources)
        rows = [(domain_id, source, name) for name, source in sources.items() for domain_id in matches[name] or [name]]
        members = pl.DataFrame(rows, _SUBSET_COLUMNS, orient="row").unique(
            "domain_id", keep="first", maintain_order=True
        )
        database.delete_rows("subsets", subset=subset)
        database.insert_frame("subsets", members, subset=subset)
