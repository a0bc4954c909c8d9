"""Run all steps of ``build``, with the caller's options or with those of a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from catalog.api.pipeline import Pipeline
from catalog.api.rebuild import Rebuild
from catalog.errors import CatalogError, format_command, format_option, require_choice
from catalog.graph.custom_edges import store_custom_edges
from catalog.holdouts.registration import derive_holdout_names, register_holdouts
from catalog.options import GraphOptions, PairOptions, SplitOptions
from catalog.pairs.defaults import uses_pairs_by_default
from catalog.pairs.imported import store_imported_pairs
from catalog.pairs.step import resolve_pair_settings
from catalog.reporting import summary
from catalog.reporting.scheme_summary import summarize_split
from catalog.results.building import BuildSummary, HoldoutSummary, PairSummary
from catalog.settings import (
    CLASSIFICATION_LEVELS,
    ColumnOptions,
    GraphSettings,
    PairSettings,
    SplitSettings,
    drop_none_values,
    reject_unused_options,
)
from catalog.split.request import build_scheme_request, reject_unused_tier_options
from catalog.split.schemes import apply_recipe_assignment, define_scheme
from catalog.support.declarations import merge_options, select_options
from catalog.support.files import PathLike


@dataclass(frozen=True)
class BuildRequest:
    """The keywords of ``build``, apart from its sources."""

    labels: list[Path]
    holdouts: list[Path]
    split_files: list[Path] | None
    columns: ColumnOptions
    options: dict[str, Any]
    replace: bool
    scheme: str

    def validate_for_new_catalog(self, *, has_sources: bool) -> None:
        """Reject invalid options before a download or a search starts."""
        SplitSettings(**merge_options(SplitOptions, {}, select_options(SplitOptions, self.options)))
        PairSettings(**merge_options(PairOptions, {}, select_options(PairOptions, self.options)))
        reject_unused_tier_options(self.options)
        if "by" in self.options and not (has_sources or self.labels):
            require_choice(
                format_option("by"), self.options["by"], (*CLASSIFICATION_LEVELS, "cluster", "edges", "tiers")
            )


def run_build(
    pipeline: Pipeline, sources: Sequence[PathLike], request: BuildRequest, fetch_notes: list[str]
) -> BuildSummary:
    """Ingest, search, register holdouts, split and sample pairs. Options are validated before the search starts."""
    database = pipeline.database
    scheme = request.scheme
    id_columns = ColumnOptions(request.columns.id_columns)
    searches = pipeline.plan_searches(select_options(GraphOptions, request.options))
    pair_options = select_options(PairOptions, request.options)
    pairs = resolve_pair_settings(database, scheme, pair_options)
    if sources or request.labels:
        ingest_summary = pipeline.ingest_sources(sources, request.labels, id_columns)
    else:
        ingest_summary = summary.summarize_domains(database)
    if fetch_notes:
        ingest_summary["notes"] = [*fetch_notes, *(ingest_summary.notes or [])]
    if not ingest_summary.with_structure and pair_options.get("positives") != 0:
        reject_unused_options("to a catalog with structures", **pair_options)
    split_options = select_options(SplitOptions, request.options)
    split = build_scheme_request(database, scheme, split_options, request.split_files, request.replace, request.columns)
    redraw = request.replace and (not request.holdouts or bool(split.find_changed_options(database)))
    has_other_tables = bool(request.split_files or request.labels)
    notes = register_holdouts(
        database, derive_holdout_names(request.holdouts), request.replace, id_columns, has_other_tables=has_other_tables
    )
    graph_summary = pipeline.search_sequences(searches, split.settings.subset)
    holdout_summary = HoldoutSummary(
        holdouts=summary.summarize_holdouts(database), notes=summary.describe_unused_holdout_records(database) + notes
    )
    split_summary = pipeline.define_scheme(split, redraw=redraw)
    if not ingest_summary.with_structure:
        pair_summary = PairSummary(notes=["No pairs were sampled, because there are no coordinates."])
    elif pair_options or uses_pairs_by_default(database, scheme):
        pair_summary = pipeline.sample_pairs(scheme, pairs)
    else:
        note = "No pairs were sampled, because the structures are unclassified. Run `catalog pairs` if you need them."
        pair_summary = PairSummary(notes=[note])
    return BuildSummary(
        ingest=ingest_summary,
        graph=graph_summary,
        **drop_none_values(holdout=holdout_summary if request.holdouts else None),
        split=split_summary,
        pairs=pair_summary,
    )


@dataclass(frozen=True)
class RecipeInputs:
    """The files and search settings that a recipe names, located on this machine."""

    labels: list[Path]
    holdouts: dict[str, Path]
    split_files: list[Path]
    edges_file: Path | None
    pairs_file: Path | None
    searches: list[GraphSettings]


def locate_recipe_inputs(rebuild: Rebuild, given_holdouts: Sequence[Path]) -> RecipeInputs:
    """Find every file of a recipe but its sources, so that a missing one is reported before any work is done."""
    names = [entry["holdout"] for entry in rebuild.manifest.holdouts or []]
    holdouts = {name: path for name in names if (path := rebuild.find_input("holdout", name, required=True))}
    recipe_paths = {path.resolve() for path in holdouts.values()}
    if unexpected_paths := [path for path in given_holdouts if path.resolve() not in recipe_paths]:
        raise CatalogError(
            f"{unexpected_paths[0].name} is not a holdout of the recipe. Register it afterwards, with "
            f"{format_command('holdout')}."
        )
    searches = [
        GraphSettings(
            engine=search["engine"],
            rounds=search["rounds"],
            profiles_from=rebuild.find_input("profiles", search["engine"], required=bool(search["profiles_from"])),
        )
        for search in rebuild.recipe.searches
    ]
    return RecipeInputs(
        labels=rebuild.find_inputs("labels", ""),
        holdouts=holdouts,
        split_files=rebuild.find_inputs("split", rebuild.manifest.scheme),
        edges_file=rebuild.find_input("edges", "", required=False),
        pairs_file=rebuild.find_input("pairs", rebuild.manifest.scheme, required=False),
        searches=searches,
    )


def run_recipe(
    pipeline: Pipeline, sources: Sequence[PathLike], rebuild: Rebuild, inputs: RecipeInputs, request: BuildRequest
) -> BuildSummary:
    """Build what a recipe describes, and compare the rows with its hashes."""
    database = pipeline.database
    scheme = request.scheme
    recipe = rebuild.recipe
    if not request.replace and rebuild.differs_from_stored(database, scheme):
        raise CatalogError(
            f"Another scheme {scheme!r} exists. Pass {format_option('replace', True)} to draw it as the recipe says, "
            "or "
            f"choose another {format_option('path')}."
        )
    pairs = PairSettings(**merge_options(PairOptions, {}, recipe.pairs)) if recipe.pairs else None
    # "edges" means the search's clusters even if a label is called cluster.
    split_options = recipe.split | ({"by": "edges"} if recipe.split["by"] == "cluster" else {})
    rebuild.store_column_options(database)
    ingest_summary = pipeline.ingest_sources(sources, inputs.labels, ColumnOptions())
    register_holdouts(database, inputs.holdouts, request.replace, ColumnOptions())
    if inputs.edges_file:
        store_custom_edges(database, inputs.edges_file, ColumnOptions())
    graph_summary = pipeline.search_sequences(inputs.searches, split_options.get("subset"))
    split = build_scheme_request(database, scheme, split_options, inputs.split_files, True, ColumnOptions())
    split.separates_regions = "region" in (recipe.edge_kinds or ())
    define_scheme(database, split, True, pipeline.workers, pipeline.progress)
    has_moved_groups = apply_recipe_assignment(
        database, scheme, recipe.held_out_groups, pipeline.workers, pipeline.progress
    )
    notes = store_imported_pairs(database, scheme, inputs.pairs_file, ColumnOptions())
    return BuildSummary(
        ingest=ingest_summary,
        graph=graph_summary,
        split=summarize_split(database, scheme, split.notes),
        pairs=pipeline.sample_pairs(scheme, pairs, notes) if pairs else PairSummary(notes=[]),
        recipe=rebuild.compare_with_recipe(database, scheme, has_moved_groups),
    )
