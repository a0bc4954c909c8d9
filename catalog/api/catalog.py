"""``Catalog``, which has a method for each command. A method imports its libraries only when it runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from catalog.errors import CatalogError, format_option
from catalog.options import BuildOptions, EngineName, GraphOptions, PairOptions, SplitOptions, ThresholdOptions
from catalog.results.building import (
    BuildSummary,
    ExportSummary,
    GraphSummary,
    HoldoutSummary,
    IngestSummary,
    PairSummary,
    SplitSummary,
)
from catalog.results.inspecting import AuditSummary, CatalogSummary, Explanation, ReportSummary, Superposition
from catalog.settings import (
    CATH_RELEASE,
    ColumnNames,
    ColumnOptions,
    ShardContent,
    ShardFormat,
    Split,
    drop_none_values,
    reject_unused_options,
)
from catalog.support.declarations import with_options
from catalog.support.files import PathLike, Paths, parse_files_or_none, to_path_list
from catalog.support.parallel import Workers
from catalog.support.progress import Progress, ignore_progress

if TYPE_CHECKING:  # Annotations quote these names, so that inspect.signature works without importing them.
    import duckdb
    import networkx as nx
    import polars as pl

    from catalog.api.pipeline import Pipeline
    from catalog.formats.structures import Trace
    from catalog.store.database import Database
    from catalog.store.tables.domains import Domain


class Catalog:
    """A catalog file, with a method for each command. Only ``ingest`` and ``build`` create the file.

    It is locked for writing only while a step runs, and methods that only read never change it. Inside a ``with``
    block, reads share one read-only connection; outside, each opens its own. An option that is None keeps the value
    that the catalog has stored, or else has its default.

    Args:
        path: The DuckDB file.
        workers: The number of threads; by default one for each usable core.
        scheduler: The address of a Dask cluster, to search and align there.
        progress: Called with a step's name, the work done so far, and the total if it is known.

    Example:
        >>> db = catalog.Catalog("catalog.duckdb")
        >>> [size.split for size in db.split().sizes]
        ['train', 'val', 'test']
        >>> db.export("val", out="exported").exported[0].split
        'val'
    """

    def __init__(
        self,
        path: PathLike = "catalog.duckdb",
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.path = Path(path)
        self.workers = workers
        self.scheduler = scheduler
        self.progress = progress
        self._is_in_with_block = False
        self._reader: Database | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __enter__(self) -> Self:
        self._is_in_with_block = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_in_with_block = False
        self.close()

    def close(self) -> None:
        """Release the file, so that another process can write it."""
        if self._reader:
            self._reader.close()
        self._reader = None

    @with_options
    def build(
        self,
        *sources: PathLike,
        labels: Paths = (),
        holdouts: Sequence[PathLike] = (),
        from_files: Paths | None = None,
        id_column: ColumnNames | None = None,
        split_column: str | int | None = None,
        recipe: PathLike | None = None,
        release: str = CATH_RELEASE,
        base_url: str | None = None,
        replace: bool = False,
        scheme: str = "default",
        **options: Unpack[BuildOptions],
    ) -> BuildSummary:
        """Run ``ingest``, ``graph``, ``holdout``, ``split`` and ``pairs``.

        Unclassified structures get pairs only if an option of ``pairs`` is given or stored.

        Args:
            *sources: As for ``ingest``. Without any, ``catalog.fetch`` downloads a release first, unless the catalog
                holds sequences and no domain list.
            labels: As for ``ingest``.
            holdouts: Files to register as holdouts before the split.
            from_files: As for ``split``.
            id_column: The column of ids in every table that is given: ``labels``, ``holdouts`` and ``from_files``.
            split_column: As for ``split``.
            recipe: Instead, take every option from the ``manifest.json`` of an export, and check the rows against it.
                Its files are looked for among the given ones, in the working directory, and beside the manifest.
            release: The CATH release to download.
            base_url: The address of the release's directory on a mirror.
            replace: Replace the holdouts that are given. Draw the scheme again if none is, or if its options change.
            scheme: The scheme's name.
            **options: The keywords of ``BuildOptions``.
        """
        from catalog.api.build import BuildRequest, locate_recipe_inputs, run_build, run_recipe
        from catalog.api.rebuild import Rebuild

        columns = ColumnOptions.parse(id_column, split_column)
        request = BuildRequest(
            to_path_list(labels),
            to_path_list(holdouts),
            parse_files_or_none(from_files),
            columns,
            dict(options),
            replace,
            scheme,
        )
        if recipe is not None:
            if names := [*options, *drop_none_values(id_column=id_column, split_column=split_column)]:
                raise CatalogError(f"{format_option('recipe')} sets every option. Leave {format_option(names[0])} out.")
            search_paths = [*request.holdouts, *request.labels, *(request.split_files or ()), *to_path_list(sources)]
            rebuild = Rebuild.from_manifest(Path(recipe), search_paths)
            inputs = locate_recipe_inputs(rebuild, request.holdouts)
            if not (recipe_sources := sources or rebuild.find_sources()):
                recipe_sources, _ = self._fetch_release(rebuild.get_release(), base_url)
            with self._open_pipeline(may_create=True) as pipeline:
                return run_recipe(pipeline, recipe_sources, rebuild, inputs, request)
        if not request.split_files:
            reject_unused_options(f"with {format_option('from_files', 'FILE')}", split_column=split_column)
        if not self.path.exists():
            request.validate_for_new_catalog(has_sources=bool(sources))
        notes: list[str] = []
        if sources or self._has_only_user_proteins():
            other_release = None if release == CATH_RELEASE else release
            reject_unused_options("when a release is downloaded", release=other_release, base_url=base_url)
        else:
            sources, notes = self._fetch_release(release, base_url)
        with self._open_pipeline(may_create=True) as pipeline:
            return run_build(pipeline, sources, request, notes)

    def ingest(self, *sources: PathLike, labels: Paths = (), id_column: str | int | None = None) -> IngestSummary:
        """Read FASTA, structures, labels and CATH's lists: all of them, or on an error none.

        Args:
            *sources: Directories, archives and single files, which are recognized by their names.
            labels: A table, or several, with a column of ids. Every other column is a label.
            id_column: That column, by header or 1-based position.
        """
        if not labels:
            reject_unused_options(f"with {format_option('labels')}", id_column=id_column)
        with self._open_pipeline(may_create=True, is_local=True) as pipeline:
            return pipeline.ingest_sources(sources, to_path_list(labels), ColumnOptions.parse(id_column))

    @with_options
    def graph(
        self,
        *,
        from_file: PathLike | None = None,
        id_column: ColumnNames | None = None,
        remove: EngineName | None = None,
        **options: Unpack[GraphOptions],
    ) -> GraphSummary:
        """Search every sequence against every other, and any unsearched holdout. Finished work is not repeated.

        Every engine that the catalog has used is brought up to date, and the edges of all count.

        Args:
            from_file: Keep each pair of ids in this table within one split, replacing earlier ones; or ``"none"``.
            id_column: With ``from_file``, its two columns of ids, by header or 1-based position.
            remove: First delete this engine's search and edges.
            **options: The keywords of ``GraphOptions``.
        """
        from catalog.graph.custom_edges import store_custom_edges
        from catalog.graph.search import remove_search

        if not (paths := parse_files_or_none(from_file)):
            reject_unused_options(f"with {format_option('from_file', 'FILE')}", id_column=id_column)
        with self._open_pipeline() as pipeline:
            if remove is not None:
                remove_search(pipeline.database, remove)
            searches = pipeline.plan_searches(dict(options))
            notes = None
            if paths is not None:
                notes = store_custom_edges(pipeline.database, next(iter(paths), None), ColumnOptions.parse(id_column))
            return GraphSummary(**pipeline.search_sequences(searches), **drop_none_values(notes=notes))

    def holdout(
        self,
        file: PathLike | None = None,
        *,
        name: str | None = None,
        id_column: ColumnNames | None = None,
        replace: bool = False,
        remove: str | None = None,
    ) -> HoldoutSummary:
        """Keep train and val away from external data, in every scheme. Test stays, unless it is a partition.

        Args:
            file: FASTA, a benchmark's pairs as JSON Lines, or a list of domains, chains, PDB entries or superfamilies.
                Or structures: a PDB or mmCIF file, or a directory or archive of them.
            name: The holdout's name; by default the file's.
            id_column: Of a table, read only this column or these two, by header or 1-based position.
            replace: Replace a holdout of this name.
            remove: Instead, delete the holdout of this name.
        """
        from catalog.holdouts import registration
        from catalog.reporting import summary
        from catalog.reporting.scheme_summary import describe_holdout_changes

        if (file is None) == (remove is None) or (remove is not None and (name or replace or id_column)):
            raise CatalogError(f"Pass either a holdout file, or only {format_option('remove', 'NAME')}.")
        with self._open_pipeline() as pipeline:
            database = pipeline.database
            notes = []
            if file is not None:
                files = {name: Path(file)} if name else registration.derive_holdout_names([Path(file)])
                notes = registration.register_holdouts(database, files, replace, ColumnOptions.parse(id_column))
            elif remove is not None:
                registration.remove_holdout(database, remove)
            pipeline.search_holdouts()
            return HoldoutSummary(
                holdouts=summary.summarize_holdouts(database),
                schemes=summary.summarize_schemes(database),
                notes=summary.describe_unused_holdout_records(database) + describe_holdout_changes(database) + notes,
            )

    @with_options
    def split(
        self,
        *,
        from_files: Paths | None = None,
        id_column: ColumnNames | None = None,
        split_column: str | int | None = None,
        replace: bool = False,
        scheme: str = "default",
        remove: str | None = None,
        **options: Unpack[SplitOptions],
    ) -> SplitSummary:
        """Define a leak-free split. Several schemes can exist side by side.

        Repeated after an ingest, it assigns the new groups and leaves the old ones where they are. Whatever the scheme
        needs of the structure search runs first.

        Args:
            from_files: Repair a published split, in one file or in one for each split; or ``"none"``.
            id_column: With ``from_files``, the column of ids, by header or 1-based position; two for pairs.
            split_column: With ``from_files``, the column or FASTA header key that holds the split.
            replace: Draw a stored scheme again, as is needed to change an option. Alignments are kept.
            scheme: The scheme's name.
            remove: Instead, delete the scheme of this name with its pairs, and return its last summary.
            **options: The keywords of ``SplitOptions``.
        """
        from catalog.graph.search import extend_partial_searches
        from catalog.split.request import build_scheme_request

        if not (paths := parse_files_or_none(from_files)):
            reject_unused_options(
                f"with {format_option('from_files', 'FILE')}", id_column=id_column, split_column=split_column
            )
        if remove is not None and (options or replace or from_files or scheme not in ("default", remove)):
            raise CatalogError(f"{format_option('remove')} takes a scheme's name, and no other option.")
        with self._open_pipeline(is_local=remove is not None) as pipeline:
            if remove is not None:
                return pipeline.remove_scheme(remove)
            columns = ColumnOptions.parse(id_column, split_column)
            request = build_scheme_request(pipeline.database, scheme, dict(options), paths, replace, columns)
            extend_partial_searches(pipeline.database, request.settings.subset, pipeline.workers, self.progress)
            return pipeline.define_scheme(request, redraw=replace)

    @with_options
    def pairs(
        self,
        *,
        from_file: PathLike | None = None,
        id_column: ColumnNames | None = None,
        scheme: str = "default",
        **options: Unpack[PairOptions],
    ) -> PairSummary:
        """Sample pairs inside each split, and label them with TM-align. Stored alignments are reused.

        Args:
            from_file: Also label the pairs of ids in this table, in place of any that were given before; or ``"none"``.
                A scheme that has sampled no pairs then samples none, unless ``positives`` is given.
            id_column: With ``from_file``, its two columns of ids, by header or 1-based position.
            scheme: The scheme's name.
            **options: The keywords of ``PairOptions``.
        """
        from catalog.pairs.imported import store_imported_pairs
        from catalog.pairs.step import resolve_pair_settings

        if not (paths := parse_files_or_none(from_file)):
            reject_unused_options(f"with {format_option('from_file', 'FILE')}", id_column=id_column)
        with self._open_pipeline() as pipeline:
            settings = resolve_pair_settings(pipeline.database, scheme, dict(options), draws=paths is None)
            notes = []
            if paths is not None:
                notes = store_imported_pairs(
                    pipeline.database, scheme, next(iter(paths), None), ColumnOptions.parse(id_column)
                )
            return pipeline.sample_pairs(scheme, settings, notes)

    def export(
        self,
        split: Split | None = None,
        *,
        out: PathLike = "shards",
        what: ShardContent | None = None,
        format: ShardFormat | None = None,
        tier: float | None = None,
        partition: int | None = None,
        replace: bool = False,
        scheme: str = "default",
    ) -> ExportSummary:
        """Write shards with a manifest and a dataset card. Nothing is written while an audit fails.

        Args:
            split: The split to write; by default all.
            out: Each split gets a directory in here. A ``.csv`` or ``.tsv`` file gets a table of ids and splits.
            what: What a row is: by default a pair if structures are classified or pairs were requested, else a domain.
            format: By default Parquet, which alone is read by the Datasets and by ``train``.
            tier: Only this tier of val, as a percentage.
            partition: Make this partition test, and the next one val; by default the first.
            replace: Overwrite another kind of export, or write one split beside others that are out of date.
            scheme: The scheme's name.
        """
        from catalog.pairs.defaults import uses_pairs_by_default
        from catalog.shards.export import ExportRequest, export_scheme, is_table_path

        if is_table_path(Path(out)):
            reject_unused_options(f"to shards, not to the table {out}", what=what, format=format)
        with self._open_reader() as database:
            what = what or ("pairs" if uses_pairs_by_default(database, scheme) else "domains")
            request = ExportRequest(split, Path(out), what, format or "parquet", tier, partition, replace)
            return export_scheme(database, scheme, request, self.progress)

    def sql(self, query: str, **parameters: object) -> "pl.DataFrame":
        """Run a query, read-only. A keyword gives the value of ``$name``, if the query has it.

        Example:
            >>> db.sql("select domain_id from splits where split = $name", name="val").columns
            ['domain_id']
        """
        with self.query(query, **parameters) as relation:
            return relation.pl()

    @contextmanager
    def query(self, query: str, **parameters: object) -> "Iterator[duckdb.DuckDBPyRelation]":
        """Like ``sql``, but yield DuckDB's lazy relation, for results that do not fit in memory."""
        with self._open_reader() as database, database.open_user_query(query, **parameters) as relation:
            yield relation

    @with_options
    def audit(
        self,
        *names: str,
        scheme: str = "default",
        shards: PathLike | None = None,
        assignments: Paths | None = None,
        by: str | None = None,
        id_column: ColumnNames | None = None,
        split_column: str | int | None = None,
        out: PathLike | None = None,
        **options: Unpack[ThresholdOptions],
    ) -> AuditSummary:
        """Answer the common questions about a scheme. A failed audit is reported, not raised.

        Args:
            *names: The audits to run, such as ``"leaks"``; by default all.
            scheme: The scheme's name.
            shards: Also check this export against the catalog.
            assignments: Audit a published split instead, in one file or in one for each split.
            by: With ``assignments``, what must not span splits besides edges; as for ``split``.
            id_column: With ``assignments``, the column of ids, by header or 1-based position; two for pairs.
            split_column: With ``assignments``, the column or FASTA header key that holds the split.
            out: Write every leak, with both its domains and their splits, to this CSV or TSV.
            **options: With ``assignments``, the keywords of ``ThresholdOptions``.
        """
        from catalog.audit.leak_table import validate_leak_table_path
        from catalog.reporting.suite import run_audits

        names = tuple(name.replace("-", "_") for name in names)
        leak_table = validate_leak_table_path(out, to_path_list(assignments or ()))
        if assignments is None:
            requirement = f"with {format_option('assignments')} (a scheme has its own settings)"
            reject_unused_options(requirement, by=by, id_column=id_column, split_column=split_column, **options)
            with self._open_reader() as database:
                return run_audits(database, names, scheme, shards, leak_table)
        if shards is not None:
            raise CatalogError(
                f"{format_option('shards')} and {format_option('assignments')} cannot be combined. "
                "Pass only one of them."
            )
        reject_unused_options(f"without {format_option('assignments')}", scheme=None if scheme == "default" else scheme)
        from catalog.audit.imported_split import SplitConstraints, audit_imported_split
        from catalog.split.imported import read_imported_split

        with self._open_reader() as database, Workers(self.workers, self.scheduler) as workers:
            rules = SplitConstraints(by, options.get("max_tm"), options.get("max_identity"))
            split = read_imported_split(
                database, to_path_list(assignments), ColumnOptions.parse(id_column, split_column)
            )
            return audit_imported_split(database, names, split, rules, leak_table, workers, self.progress)

    def explain(self, domain_id: str, other_id: str | None = None, *, scheme: str | None = None) -> Explanation:
        """Say which split a domain is in and why, or how two domains are related.

        Args:
            domain_id: A domain.
            other_id: A second one, for their labels, overlap, path of edges and structural alignment.
            scheme: Only this scheme; by default all.
        """
        from catalog.reporting.explain import explain_domains

        with self._open_reader() as database:
            return explain_domains(database, domain_id, other_id, scheme)

    def tm_align(self, a: PathLike, b: PathLike, *, out: PathLike | None = None) -> Superposition:
        """Align two structures by TM-align. The catalog is opened only for an id.

        Args:
            a: A domain's id, or a PDB or mmCIF file. Of several protein chains name one, as in ``"4hhb.cif:A"``.
            b: The same for the second.
            out: Write the first, superposed on the second, to this ``.pdb`` or ``.cif`` file.
        """
        from catalog.reporting.comparison import compare_structures

        return compare_structures((os.fspath(a), os.fspath(b)), None if out is None else Path(out), self._load_trace)

    def report(
        self, out: PathLike = "report.html", *, scheme: str = "default", shards: PathLike | None = None
    ) -> ReportSummary:
        """Write one self-contained HTML page with a scheme's counts, distributions and audits.

        Args:
            out: The page to write.
            scheme: The scheme's name.
            shards: Also check this export against the catalog.
        """
        from catalog.reporting.report import write_report

        with self._open_reader() as database:
            return write_report(database, scheme, Path(out), shards)

    def info(self) -> CatalogSummary:
        """Count what the catalog holds: domains, sources, searches, holdouts and schemes."""
        from catalog.reporting import summary

        with self._open_reader() as database:
            return summary.summarize_catalog(database)

    def domain(self, domain_id: str) -> "Domain":
        """Return one row of the table ``domains``, by its id or by an alias that refers to no other."""
        from catalog.reporting.explain import find_domain

        with self._open_reader() as database:
            return find_domain(database, domain_id)

    def cluster(self, domain_id: str, *, threshold: float = 30, edges: bool = True) -> "nx.Graph":
        """Return the cluster that holds a domain, with every edge among its members.

        Args:
            domain_id: Any member.
            threshold: The percentage of identity: 10, 20, 30, 40, 50, 70, 90, 95 or 100.
            edges: False omits the edges, which in a large family is far quicker.

        Returns:
            A graph whose nodes have ``superfamily``, ``length``, ``is_centre`` and their number of ``links``, and whose
            edges have ``identity``.
        """
        from catalog.graph.clusters import load_cluster_graph
        from catalog.reporting.explain import find_domain

        with self._open_reader() as database:
            return load_cluster_graph(database, find_domain(database, domain_id).domain_id, threshold, edges)

    def _load_trace(self, name: str) -> "Trace":
        """Return a domain's C-alpha trace, for a ``name`` that is not an existing file."""
        from catalog.reporting.explain import find_trace

        if not self.path.is_file():
            raise CatalogError(f"There is no file {name}, and no catalog at {self.path} that could have it as an id.")
        with self._open_reader() as database:
            try:
                return find_trace(database, name)
            except CatalogError:
                if Path(name).suffix.lower() in (".pdb", ".ent", ".cif", ".gz") or os.sep in name:
                    raise CatalogError(f"There is no file {name}. Check the path.") from None
                raise

    def _has_only_user_proteins(self) -> bool:
        """Return whether the catalog has sequences and no domain list. Ingesting CATH's list would displace them."""
        query = "select exists (from domains) and not exists (from sources where kind = 'labels')"
        return self.path.exists() and self.sql(query).item()

    def _fetch_release(self, release: str, base_url: str | None) -> tuple[tuple[PathLike, ...], list[str]]:
        """Download a release, and return the paths of its files and the notes on any that are missing."""
        from catalog.ingest.download import fetch

        result = fetch(release=release, base_url=base_url, progress=self.progress)
        return tuple(file.path for file in result.files), result.notes

    @contextmanager
    def _open_reader(self) -> Iterator["Database"]:
        from catalog.store.connection import supervise_queries
        from catalog.store.database import Database

        self._reader = self._reader or Database(self.path, read_only=True, threads=self.workers)
        try:
            with supervise_queries(self._reader.connection):
                yield self._reader
        finally:
            if not self._is_in_with_block:
                self.close()

    @contextmanager
    def _open_pipeline(self, *, may_create: bool = False, is_local: bool = False) -> Iterator["Pipeline"]:
        """Lock the catalog for writing. A step that ``is_local`` does not connect to the Dask scheduler."""
        from catalog.api.pipeline import Pipeline
        from catalog.store.writing import open_for_writing

        self.close()
        with (
            open_for_writing(self.path, threads=self.workers, may_create=may_create) as database,
            Workers(self.workers, None if is_local else self.scheduler) as workers,
        ):
            yield Pipeline(database, workers, self.progress)
