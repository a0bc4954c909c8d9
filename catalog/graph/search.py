"""Plan, run and remove the all-against-all sequence search of a catalog."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from catalog.errors import CatalogError, format_command
from catalog.graph.edge_tables import convert_hits_to_rows, publish_pending_edges, store_exact_edges_and_clusters
from catalog.options import EngineName, GraphOptions
from catalog.search.engines import SearchJob, load_engine
from catalog.search.runner import run_search
from catalog.search.sequences import CatalogSequences, read_enrichment
from catalog.settings import GraphSettings
from catalog.store.checksums import record_input
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.searches import PendingSearch, Search
from catalog.support.declarations import merge_options
from catalog.support.files import compute_digest
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.support.versions import __version__


def resolve_graph_settings(
    database: Database, engine: EngineName | None, options: dict[str, Any]
) -> list[GraphSettings]:
    """Return the settings of each search to run: that of ``engine`` first, and then every other stored one.

    Args:
        database: The catalog.
        engine: The requested engine. If it is None and no search is stored, the default engine is used.
        options: Options of ``graph``. They apply to ``engine`` or, if that is None, to every search.
    """
    stored_engines = _list_stored_engines(database)
    engines = list(dict.fromkeys([engine, *stored_engines] if engine else stored_engines or [GraphSettings.engine]))
    return [resolve_engine_settings(database, name, options if engine in (None, name) else {}) for name in engines]


def resolve_engine_settings(database: Database, engine: EngineName, options: dict[str, Any]) -> GraphSettings:
    """Return the settings of ``engine``. An option that ``options`` omits keeps its stored value."""
    stored_search = database.get_row(Search, engine=engine)
    stored_options = (
        {"rounds": stored_search.rounds, "profiles_from": stored_search.profiles_from} if stored_search else {}
    )
    settings = GraphSettings(engine=engine, **merge_options(GraphOptions, stored_options, options))
    if settings.profiles_from and "profiles_from" not in options and not Path(settings.profiles_from).is_file():
        raise CatalogError(
            f"The stored search enriched its profiles from {settings.profiles_from}, which no longer exists. Run "
            f"{format_command('graph', profiles_from='NEW_PATH')}, "
            f"or {format_command('graph', profiles_from='none')} to search "
            "without that file."
        )
    return settings


def remove_search(database: Database, engine: EngineName) -> None:
    """Delete the search of ``engine`` with its edges and all clusters, and mark every holdout as unsearched.

    Raises:
        CatalogError: If ``engine`` has no search, or no other engine has a finished one.
    """
    stored_engines = _list_stored_engines(database)
    other_search_count = database.fetch_value("select count(*) from searches where engine <> $name", name=engine)
    if engine not in stored_engines or not other_search_count:
        raise CatalogError(
            f"Cannot remove the search {engine!r}. Only one of two searches can be removed, and the other must be "
            f"finished; the catalog has: {', '.join(stored_engines) or 'none'}."
        )
    with database.open_transaction():
        database.delete_rows("searches", "searched_sequences", "pending_searches", engine=engine)
        database.delete_rows("overlap_edges", "weak_edges", "pending_edges", engine=engine)
        database.delete_rows("clusters")
        record_input(database, "profiles", engine, None)
        database.run_query("update holdout_sequences set searched = false")


def refresh_exact_edges_and_clusters(database: Database) -> None:
    """Replace the stored edges of the engine ``exact`` and the clusters, if any searched domain has no cluster."""
    if database.fetch_value("select count(*) from coverage anti join clusters using (domain_id)"):
        with database.open_transaction():
            store_exact_edges_and_clusters(database, CatalogSequences.load(database))


def search_catalog(
    database: Database, settings: GraphSettings, workers: Workers, progress: Progress, subset: str | None = None
) -> None:
    """Run or resume the all-against-all search and store its edges, unless they are already stored.

    The stored edges change only when the search has finished.

    Args:
        database: A catalog that is open for writing.
        settings: The engine and its options.
        workers: The pool that runs the search tasks.
        progress: The progress callback.
        subset: If the engine supports it, cover only this subset and the sequences that the stored schemes require.
            The edges among those are the same as in a full search.
    """
    engine = load_engine(settings.engine)
    sequences = CatalogSequences.load(database)
    required = _load_required_sequences(database, settings.engine, subset if engine.SUPPORTS_PARTIAL_SEARCH else None)
    plan = _SearchPlan.create(database, settings, sequences)
    if plan.is_stored and required["is_covered"].all():
        with database.open_transaction():
            record_input(database, "profiles", settings.engine, plan.enrichment_path)  # Format 1 did not record it.
        refresh_exact_edges_and_clusters(database)
        return
    run_search(database, _AllAgainstAllSearch(database, plan, sequences, required["representative"], workers, progress))


def extend_partial_searches(database: Database, subset: str | None, workers: Workers, progress: Progress) -> None:
    """Rerun each partial search that does not cover ``subset`` and what the schemes and holdouts require.

    If ``subset`` is None, all sequences are required.
    """
    for engine in database.fetch_column("select engine from searches where is_partial"):
        if not _load_required_sequences(database, engine, subset)["is_covered"].all():
            search_catalog(database, resolve_engine_settings(database, engine, {}), workers, progress, subset)


def _list_stored_engines(database: Database) -> list[EngineName]:
    """Return the engines that have a finished or an interrupted search."""
    return database.fetch_column(
        "select engine from searches union select engine from pending_searches order by engine"
    )


def _load_required_sequences(database: Database, engine: EngineName, subset: str | None) -> pl.DataFrame:
    """Return the sequences that the search must cover, with the columns representative and is_covered."""
    return database.fetch_frame(load_sql("steps/graph/required_sequences"), engine=engine, subset=subset)


@dataclass
class _SearchPlan:
    """The inputs that determine a search's edges, and the stored search to compare them with."""

    settings: GraphSettings
    enrichment_path: Path | None
    """The FASTA file of the option ``profiles_from``, or None without that option."""
    enrichment: list[str]
    """That file's sequences that are not in the catalog. They contribute to the profiles, but get no edges."""
    include_weak: bool
    """Whether the search also fills ``weak_edges``."""
    input_digest: str
    """A hash of the catalog's sequences, ``enrichment``, the number of rounds and ``include_weak``."""
    stored_search: Search | None
    """The engine's row of ``searches``, or None if it has no finished search."""

    @classmethod
    def create(cls, database: Database, settings: GraphSettings, sequences: CatalogSequences) -> _SearchPlan:
        """Read the enrichment file, and plan weak edges if the engine is hmmer and any domain has no fold."""
        enrichment_path = None if settings.profiles_from is None else Path(settings.profiles_from)
        enrichment = read_enrichment(enrichment_path, sequences) if enrichment_path else []
        include_weak = settings.engine == "hmmer" and not database.fetch_value(
            "select count(*) = count(fold) from domains"
        )
        digest_without_weak = compute_digest(sequences.raw, enrichment, settings.rounds)
        digest_with_weak = compute_digest(sequences.raw, enrichment, settings.rounds, "weak edges")
        stored = database.get_row(Search, engine=settings.engine)
        if stored and stored.digest == compute_digest(digest_with_weak, stored.engine_version, stored.tool_version):
            include_weak = True  # Labels that were ingested after the search must not change its edges.
        input_digest = digest_with_weak if include_weak else digest_without_weak
        return cls(settings, enrichment_path, enrichment, include_weak, input_digest, stored)

    @property
    def is_stored(self) -> bool:
        """Whether the stored search had the same inputs, and the same versions of the engine and its program."""
        stored = self.stored_search
        if stored is None:
            return False
        engine = load_engine(self.settings.engine)
        try:
            versions = engine.VERSION, engine.get_tool_version()
        except CatalogError:  # A machine without the program can still use a stored search of the same inputs.
            versions = stored.engine_version, stored.tool_version
            if stored.digest == self.input_digest:  # Format 1 hashed only the inputs.
                return True
        return stored.digest == compute_digest(self.input_digest, *versions)

    def build_search_row(self, *, is_partial: bool) -> Search:
        """Build the row of ``searches`` that is stored when the planned search finishes."""
        engine = load_engine(self.settings.engine)
        tool_version = engine.get_tool_version()
        return Search(
            engine=self.settings.engine,
            digest=compute_digest(self.input_digest, engine.VERSION, tool_version),
            rounds=self.settings.rounds,
            profiles_from=str(self.enrichment_path.resolve()) if self.enrichment_path else None,
            engine_version=engine.VERSION,
            tool_version=tool_version,
            catalog_version=__version__,
            is_partial=is_partial,
        )


class _HitBatch(NamedTuple):
    """The result of some queries of an all-against-all search."""

    completed_count: int
    """The number of leading queries that a resumed run can skip once this batch is stored."""
    alignments: pl.DataFrame
    """Rows of ``pending_edges``."""


class _AllAgainstAllSearch:
    """A ``ResumableSearch`` of the catalog against itself.

    The targets are windows: each long sequence is divided into overlapping segments. The queries are indices into the
    targets. Batches accumulate in ``pending_edges``. The last batch is None, and publishing it replaces the engine's
    edges with the accumulated ones.
    """

    def __init__(
        self,
        database: Database,
        plan: _SearchPlan,
        sequences: CatalogSequences,
        required_ids: pl.Series,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._database = database
        self._plan = plan
        self._sequences = sequences
        self._required_ids = required_ids
        self._workers = workers
        self._progress = progress
        self._engine_name = plan.settings.engine
        self._search_row = plan.build_search_row(is_partial=len(required_ids) < len(sequences.ids))
        self._windows = sequences.to_windows()
        self._query_indices = self._windows.ids.is_in(required_ids.implode()).arg_true().to_list()
        self._job_digest = compute_digest(self._search_row.digest, self._query_indices)

    def load_pending_inputs(self) -> tuple[list[int], CatalogSequences]:
        """Return the queries after the stored checkpoint, and all windows.

        If the checkpoint does not belong to this job, delete it and the engine's ``pending_edges``.
        """
        checkpoint = self._database.get_row(PendingSearch, engine=self._engine_name)
        completed_count = checkpoint.queries_done if checkpoint and checkpoint.digest == self._job_digest else 0
        if not completed_count:
            with self._database.open_transaction():
                self._database.delete_rows("pending_searches", "pending_edges", engine=self._engine_name)
        return self._query_indices[completed_count:], self._windows

    def search(self, queries: list[int], targets: CatalogSequences) -> Iterator[_HitBatch | None]:
        """Yield the engine's alignments in batches, and then None. ``queries`` is a suffix of the job's queries."""
        job = SearchJob(
            sequences=targets.masked,
            query_indices=self._query_indices,
            enrichment=self._plan.enrichment,
            rounds=self._plan.settings.rounds,
            completed_count=len(self._query_indices) - len(queries),
            include_weak=self._plan.include_weak,
        )
        for completed_count, hits in load_engine(self._engine_name).search_all(job, self._workers, self._progress):
            yield _HitBatch(completed_count, convert_hits_to_rows(hits, targets, self._engine_name))
        yield None

    def publish_batch(self, batch: _HitBatch | None) -> None:
        """Store ``batch`` with its checkpoint or, if it is None, replace the edges and all that derives from them."""
        database = self._database
        if batch is None:
            covered_ids = self._required_ids.sort()
            publish_pending_edges(database, self._search_row, covered_ids, include_weak=self._plan.include_weak)
            record_input(database, "profiles", self._engine_name, self._plan.enrichment_path)
            store_exact_edges_and_clusters(database, self._sequences)
            return
        database.insert_frame("pending_edges", batch.alignments)
        database.upsert_row(
            PendingSearch(engine=self._engine_name, digest=self._job_digest, queries_done=batch.completed_count)
        )
