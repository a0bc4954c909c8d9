"""Find the external pairs that have a homolog among a run's training domains. This needs no catalog."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from catalog.formats.holdout_files import build_endpoint_record
from catalog.formats.identifiers import IdResolver
from catalog.search import external_search
from catalog.search.regions import merge_hits_into_edges
from catalog.shards.datasets import PairDataset
from catalog.support.files import compute_digest, write_json
from catalog.support.locks import lock_directory
from catalog.support.parallel import Workers
from catalog.support.progress import Progress


def collect_domains(pairs: PairDataset) -> pl.DataFrame:
    """Return the distinct domains in ``pairs``, with the columns domain_id, superfamily, sequence, fold and aliases."""
    prefixes = {"domain_id": "domain", "superfamily": "superfamily", "sequence": "sequence"}
    sides = [
        pl.DataFrame({column: pairs.column(f"{prefix}_{side}") for column, prefix in prefixes.items()}) for side in "ab"
    ]
    domains = pl.concat(sides).unique().sort("domain_id")
    folds = pairs.manifest.folds or {}
    aliases = pairs.manifest.aliases or {}
    return domains.with_columns(
        fold=pl.Series([folds.get(superfamily) for superfamily in domains["superfamily"]], dtype=pl.String),
        aliases=pl.Series([aliases.get(name, []) for name in domains["domain_id"]], dtype=pl.List(pl.String)),
    )


def match_training_names(names: set[str], training_domains: pl.DataFrame) -> set[str]:
    """Return the ``names`` that refer to a training domain, or to its superfamily or fold.

    The names are resolved by the same rules as the ids in a holdout.
    """
    rows = training_domains.to_dicts()  # A run of format 2 stores neither folds nor aliases.
    aliases = [(row["domain_id"], alias) for row in rows for alias in row.get("aliases", ())]
    matches = IdResolver(training_domains["domain_id"], aliases).resolve(names, conservative=True)
    classified_rows = [row for row in rows if row["superfamily"]]
    hierarchy_nodes = {row["superfamily"] for row in classified_rows}
    hierarchy_nodes |= {row.get("fold") or row["superfamily"].rpartition(".")[0] for row in classified_rows}
    return {name for name in names if matches[name] or name in hierarchy_nodes}


def flag_pairs_with_homologs(
    pairs: list[dict[str, Any]], training_domains: pl.DataFrame, cache_directory: Path, progress: Progress
) -> list[bool]:
    """Return, for each pair, whether either endpoint has a sequence edge to a training domain, or an id that names one.

    This runs a sequence search and writes its result under ``cache_directory``, unless the result is already there.
    """
    endpoint_pairs = [[build_endpoint_record(pair, side) for side in "ab"] for pair in pairs]
    all_endpoints = [endpoint for endpoints in endpoint_pairs for endpoint in endpoints]
    matched_names = match_training_names(
        {name for endpoint in all_endpoints for name in endpoint.names}, training_domains
    )
    queries = sorted({endpoint.sequence for endpoint in all_endpoints})
    training_sequences = sorted(set(training_domains["sequence"]), key=lambda sequence: (-len(sequence), sequence))
    linked_sequences = _find_linked_sequences(queries, training_sequences, cache_directory, progress)
    return [
        any(endpoint.sequence in linked_sequences or endpoint.names & matched_names for endpoint in endpoints)
        for endpoints in endpoint_pairs
    ]


def _find_linked_sequences(
    queries: list[str], training_sequences: list[str], cache_directory: Path, progress: Progress
) -> set[str]:
    """Return the ``queries`` that have an edge to a training sequence, in either search direction.

    The result is written to a file under ``cache_directory`` and reused, because the reverse search (training sequences
    against ``queries``) needs a profile for every training sequence.
    """
    cache_path = (
        cache_directory
        / "relatives"
        / f"{compute_digest(queries, training_sequences, external_search.get_search_version())[:32]}.json"
    )
    with suppress(OSError, ValueError):
        return {queries[index] for index in json.loads(cache_path.read_text())}
    with Workers() as workers:
        search = external_search.ExternalSearch(queries, training_sequences, workers, progress)
        hits = search.search_forward()
        if len({edge.query for edge in merge_hits_into_edges(hits)}) < len(queries):
            hits = pl.concat([hits, search.search_reverse(range(len(training_sequences)))], how="diagonal_relaxed")
    linked_indices = sorted({edge.query for edge in merge_hits_into_edges(hits)})
    with suppress(OSError), lock_directory(cache_path.parent, wait=True):
        write_json(cache_path, linked_indices)
    return {queries[index] for index in linked_indices}
