"""Run the steps that change a catalog, and summarize each. A step imports its libraries only when it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from catalog.errors import CatalogError, format_option
from catalog.reporting import summary
from catalog.results.building import GraphSummary, IngestSummary, PairSummary, SplitSummary
from catalog.settings import ColumnOptions, GraphSettings, PairSettings, drop_none_values
from catalog.store.database import Database
from catalog.support.files import PathLike, to_path_list
from catalog.support.parallel import Workers
from catalog.support.progress import Progress

if TYPE_CHECKING:
    from catalog.split.request import SchemeRequest


@dataclass
class Pipeline:
    """A catalog that is open for writing, with the workers and the progress callback of one command."""

    database: Database
    workers: Workers
    progress: Progress

    def ingest_sources(
        self, sources: Sequence[PathLike], labels: Sequence[Path], columns: ColumnOptions
    ) -> IngestSummary:
        """Read ``sources`` and label tables, and update the clusters of a catalog that has been searched."""
        from catalog.ingest.step import ingest_sources

        notes = ingest_sources(self.database, to_path_list(sources), labels, columns, self.progress)
        if self.database.fetch_value("select count(*) from searches"):
            from catalog.graph.search import refresh_exact_edges_and_clusters

            refresh_exact_edges_and_clusters(self.database)
        return IngestSummary(**summary.summarize_domains(self.database), **drop_none_values(notes=notes or None))

    def plan_searches(self, options: dict[str, Any]) -> list[GraphSettings]:
        """Return the settings of each engine to run, from the keywords of ``graph`` and the stored searches."""
        from catalog.graph.search import resolve_graph_settings

        engine = options.get("engine")
        if self.workers.is_remote and engine not in (None, "hmmer"):
            raise CatalogError(
                f"Only {format_option('engine', 'hmmer')} runs on a cluster. Leave {format_option('scheduler')} out."
            )
        return resolve_graph_settings(
            self.database, engine, {name: value for name, value in options.items() if name != "engine"}
        )

    def search_sequences(self, searches: list[GraphSettings], subset: str | None = None) -> GraphSummary:
        """Run the all-against-all ``searches``, for ``subset`` if one is given, and then the holdouts' searches."""
        from catalog.graph.search import search_catalog

        for settings in searches:
            search_catalog(self.database, settings, self.workers, self.progress, subset)
        self.search_holdouts()
        return summary.summarize_searches(self.database)

    def search_holdouts(self) -> None:
        """Search the holdouts whose results are missing or outdated, and update what the schemes derive from them."""
        from catalog.graph.search import extend_partial_searches
        from catalog.holdouts.holdout_search import search_holdouts
        from catalog.split.schemes import resample_for_changed_holdouts, update_peptide_edges

        if self.database.fetch_value("select count(*) from holdouts"):
            extend_partial_searches(self.database, None, self.workers, self.progress)
        search_holdouts(self.database, self.workers, self.progress)
        resample_for_changed_holdouts(self.database)
        update_peptide_edges(self.database)

    def define_scheme(self, request: SchemeRequest, *, redraw: bool) -> SplitSummary:
        """Store the requested scheme. With ``redraw``, a stored one of that name is assigned again."""
        from catalog.reporting.scheme_summary import summarize_split
        from catalog.split.schemes import define_scheme

        define_scheme(self.database, request, redraw, self.workers, self.progress)
        return summarize_split(self.database, request.name, request.notes)

    def remove_scheme(self, name: str) -> SplitSummary:
        """Delete a scheme with its pairs, and return its last summary."""
        from catalog.reporting.scheme_summary import summarize_split
        from catalog.split.schemes import remove_scheme

        last_summary = summarize_split(self.database, name)
        remove_scheme(self.database, name)
        return SplitSummary.from_json(
            last_summary | {"notes": [f"The scheme {name!r} is removed. Its alignments are kept."]}
        )

    def sample_pairs(self, scheme: str, settings: PairSettings, notes: Sequence[str] = ()) -> PairSummary:
        """Sample and align a scheme's pairs. ``notes`` come first in the summary."""
        from catalog.pairs.step import sample_scheme_pairs
        from catalog.reporting.scheme_summary import summarize_pairs

        sample_scheme_pairs(self.database, scheme, settings, self.workers, self.progress)
        return summarize_pairs(self.database, scheme, list(notes))
