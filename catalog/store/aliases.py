"""Resolve ids and aliases against the domains of a catalog."""

import duckdb

from catalog.formats.identifiers import IdResolver


def load_resolver(connection: duckdb.DuckDBPyConnection, id_query: str = "select domain_id from domains") -> IdResolver:
    """Return a resolver for the ids that ``id_query`` selects, with their stored aliases."""
    domain_ids = [domain_id for (domain_id,) in connection.execute(id_query).fetchall()]
    return IdResolver(domain_ids, connection.execute("select domain_id, alias from domain_aliases").fetchall())


def match_holdout_names(connection: duckdb.DuckDBPyConnection) -> None:
    """Replace all rows of ``holdout_matches``, by resolving ``holdout_names`` against the current domains."""
    connection.execute("delete from holdout_matches")
    holdouts = connection.execute("select holdout, list([record, name]) from holdout_names group by all").fetchall()
    if not holdouts:
        return
    resolver = load_resolver(connection)
    for holdout, records in holdouts:
        matches = resolver.resolve((name for _, name in records), conservative=True)
        rows = sorted({(record, domain_id) for record, name in records for domain_id in matches[name]})
        connection.execute(
            "insert into holdout_matches select $holdout, unnest($records::varchar[]), unnest($ids::varchar[])",
            {"holdout": holdout, "records": [record for record, _ in rows], "ids": [name for _, name in rows]},
        )
