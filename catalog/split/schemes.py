"""Create, extend and remove schemes.

Only the assignments of groups and the samples for tiers and thinning are stored. The view ``splits`` derives each
domain's split, or its reason for exclusion, from them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count

import polars as pl

from catalog.errors import CatalogError, format_command, format_option
from catalog.graph.adjacency import Adjacency
from catalog.graph.peptide_edges import TooManyPeptideEdgesError
from catalog.holdouts.registration import load_holdout_digests, require_searched_holdouts
from catalog.regions.step import store_missing_regions
from catalog.split.advice import find_advice
from catalog.split.clusters import cluster_ungrouped_domains
from catalog.split.groups import assign_groups
from catalog.split.outcome import Outcome, describe_cause, measure_outcome
from catalog.split.partitions import list_partitions
from catalog.split.peptides import store_nearest_edges, store_threshold_edges
from catalog.split.request import SchemeRequest
from catalog.split.structure_search import complete_stored_search, search_and_assign, search_assignment
from catalog.split.tiers import sample_tiers
from catalog.store.checksums import load_column_options, record_input, store_column_options
from catalog.store.database import Database
from catalog.store.tables.schemes import Scheme
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.support.sampling import create_rng
from catalog.twins.step import invalidate_outdated_search

# The table that assigns groups to splits, and the tables whose rows are sampled from that assignment.
_ASSIGNMENT_TABLES = ("group_assignments", "tier_members", "training_centres", "pair_rules", "pair_samples")
_GROUP_TABLES = ("scheme_clusters", "given_splits")


class _UnusableSplitError(Exception):
    """Rolls back a scheme that has an empty or nearly empty split. Its message gives the sizes and the cause."""


def define_scheme(
    database: Database, request: SchemeRequest, reassign: bool, workers: Workers, progress: Progress
) -> None:
    """Store the requested scheme.

    If the scheme exists and ``reassign`` is false, only new groups are assigned. With ``reassign``, its assignment and
    sampled pairs are deleted first. Stored alignments are never deleted.

    Raises:
        CatalogError: A split would be empty or nearly empty. The stored schemes are then unchanged.
    """
    if not database.fetch_value("select count(*) from coverage"):
        raise CatalogError(
            f"No sequence has been searched, so homologs could cross splits. Run {format_command('graph')} first."
        )
    require_searched_holdouts(database)
    stored = database.get_row(Scheme, scheme=request.name)
    try:
        _store_scheme(database, request, None if reassign else stored, workers, progress)
        return
    except (_UnusableSplitError, TooManyPeptideEdgesError) as error:
        error_message = str(error)
    trial_counter = count(1)

    def try_request(trial: SchemeRequest) -> Outcome | None:
        progress("Trying other options", next(trial_counter), None)
        try:
            with database.open_rollback_transaction():
                scheme = trial.build_scheme(database)
                _store_groups(database, trial, scheme, is_new=True)
                _store_assignment(database, trial, scheme, None, is_new=True)
                return measure_outcome(database, scheme)
        except TooManyPeptideEdgesError:
            return None

    hint = (
        f" To change the stored scheme, also pass {format_option('replace', True)}." if stored and not reassign else ""
    )
    raise CatalogError(f"{error_message} {find_advice(database, request, try_request)}{hint}")


def update_peptide_edges(database: Database) -> None:
    """Update ``peptide_edges`` after a search or a change of holdouts."""
    with database.open_transaction():
        store_threshold_edges(database)
        store_nearest_edges(database)


def _store_scheme(
    database: Database, request: SchemeRequest, stored: Scheme | None, workers: Workers, progress: Progress
) -> None:
    """Run the structure search that the scheme needs, then store the scheme, or extend ``stored``, in one transaction.

    If ``stored`` is None, any earlier rows of the scheme are deleted. If a split would be empty or nearly empty, the
    transaction is rolled back by raising ``_UnusableSplitError``.
    """
    scheme = request.build_scheme(database)
    is_new = stored is None
    is_current = stored is not None and stored.digest == scheme.digest

    @contextmanager
    def open_draft() -> Iterator[None]:
        # The groups are rolled back, so that none is stored before the search has finished.
        with database.open_rollback_transaction():
            _store_groups(database, request, scheme, is_new=is_new)
            yield

    compares_structures = scheme.max_tm and database.fetch_value("select bool_or(has_structure) from domains")
    has_lost_coverage = invalidate_outdated_search(database)
    if compares_structures or has_lost_coverage:
        has_lost_coverage |= store_missing_regions(database, workers, progress)
    if has_lost_coverage:  # The other schemes depend on it too.
        query = "select scheme from schemes where scheme <> $name order by all"
        for other in map(database.load_scheme, database.fetch_column(query, name=scheme.scheme)):
            complete_stored_search(database, other, workers, progress)
    assignment = None
    if compares_structures:
        if stored and is_current:
            complete_stored_search(database, stored, workers, progress)
        else:
            assignment = search_and_assign(database, scheme, open_draft, workers, progress)
    if stored:
        resample_for_changed_holdouts(database)
        scheme.group_holdouts = stored.group_holdouts
    with database.open_transaction():
        if is_current:
            store_threshold_edges(database)
        else:
            _store_groups(database, request, scheme, is_new=is_new)
            _store_assignment(database, request, scheme, assignment, is_new=is_new)
        if not (outcome := measure_outcome(database, scheme)).is_usable:
            raise _UnusableSplitError(
                f"A split is empty or nearly empty ({outcome.describe_sizes()}). {describe_cause(database, outcome)}"
            )
        store_nearest_edges(database)


def _store_groups(database: Database, request: SchemeRequest, scheme: Scheme, *, is_new: bool) -> None:
    """Store the scheme's row, and its imported split or new clusters. ``is_new`` first deletes its earlier rows."""
    name = scheme.scheme
    if is_new:
        database.delete_rows(*_ASSIGNMENT_TABLES, *_GROUP_TABLES, scheme=name)
    database.upsert_row(scheme)
    store_threshold_edges(database)
    if request.imported_split is not None:
        database.delete_rows("given_splits", scheme=name)
        database.insert_frame("given_splits", request.imported_split, scheme=name)
    elif (clusters := cluster_ungrouped_domains(database, scheme)) is not None:
        database.insert_frame("scheme_clusters", clusters, scheme=name)


def _store_assignment(
    database: Database, request: SchemeRequest, scheme: Scheme, assignment: pl.DataFrame | None, *, is_new: bool
) -> None:
    """Record the input files, assign the new groups unless the split is imported, then sample tiers and thin train.

    ``assignment`` is the result of ``assign_groups``, if that has been computed already.
    """
    if request.files or request.imported_split is None:
        record_input(database, "split", scheme.scheme, *request.files)
    for path in request.files:
        store_column_options(database, "split", path, load_column_options(database, "split", path, request.columns))
    if request.imported_split is None:
        assignment = assign_groups(database, scheme) if assignment is None else assignment
        database.insert_frame("group_assignments", assignment, scheme=scheme.scheme)
    _replace_tiers_and_thinning(database, scheme, keep_tiers=not is_new)


def apply_recipe_assignment(
    database: Database, name: str, held_out_groups: dict[str, list[str]], workers: Workers, progress: Progress
) -> bool:
    """Overwrite a new scheme's assignment with a recipe's, and return whether any group moved.

    If a group moved, the scheme's sampled pairs are deleted, and its tiers and thinning are sampled again.

    Args:
        database: The catalog.
        name: The scheme's name.
        held_out_groups: The group ids, by split or partition name. Unlisted groups go to train or the last partition.
        workers: The pool for the structure search across the recipe's splits.
        progress: The progress callback.
    """
    scheme = database.load_scheme(name)
    partitions = list_partitions(scheme)
    partition_names = partitions["part"].to_list()
    recipe_indices = {
        group_id: partition_names.index(partition_name)
        for partition_name, group_ids in held_out_groups.items()
        for group_id in group_ids
    }
    query = "select group_id, split, partition from group_assignments where scheme = $name"
    if (stored_assignments := database.fetch_frame(query, name=name)).is_empty():
        return False
    partition_indices = [recipe_indices.get(group_id, 0) for group_id in stored_assignments["group_id"]]
    recipe_assignments = stored_assignments.with_columns(partitions.select("split", "partition")[partition_indices])
    if recipe_assignments.equals(stored_assignments):
        return False

    @contextmanager
    def open_with_recipe(transaction: AbstractContextManager[object]) -> Iterator[None]:
        with transaction:
            database.delete_rows(*_ASSIGNMENT_TABLES, scheme=name)
            database.insert_frame("group_assignments", recipe_assignments, scheme=name)
            yield

    if scheme.structure_level:
        search_assignment(database, scheme, open_with_recipe(database.open_rollback_transaction()), workers, progress)
    with open_with_recipe(database.open_transaction()):
        _replace_tiers_and_thinning(database, scheme)
        store_nearest_edges(database)
    return True


def resample_for_changed_holdouts(database: Database) -> None:
    """Replace the stored tiers and thinning of each scheme whose holdouts have changed.

    Group assignments and test stay fixed.
    """
    digests = load_holdout_digests(database)
    for name in database.fetch_column("select scheme from schemes where tier_holdouts <> $digests", digests=digests):
        scheme = database.load_scheme(name)
        scheme.tier_holdouts = digests
        with database.open_transaction():
            _replace_tiers_and_thinning(database, scheme)


def remove_scheme(database: Database, name: str) -> None:
    """Delete a scheme with its assignments, its pairs and the records of its input files."""
    with database.open_transaction():
        database.delete_rows(
            "schemes", "pair_requests", "given_pairs", *_ASSIGNMENT_TABLES, *_GROUP_TABLES, scheme=name
        )
        for role in ("pairs", "split"):
            record_input(database, role, name)


def _replace_tiers_and_thinning(database: Database, scheme: Scheme, *, keep_tiers: bool = False) -> None:
    """Replace the scheme's stored validation tiers, and the cluster representatives that thinning retains in train.

    With ``keep_tiers``, only the representatives are replaced. The scheme's row is stored too.
    """
    name = scheme.scheme
    database.delete_rows("training_centres", scheme=name)
    # Both steps need the unthinned train, so thinning is disabled in the stored row until the end.
    database.upsert_row(Scheme.model_validate(scheme.model_dump() | {"thin": None}))
    if scheme.tiers and scheme.tier_size and not keep_tiers:
        database.delete_rows("tier_members", scheme=name)
        rng = create_rng(scheme.seed, "tiers")
        graph = _load_train_graph(database, name)
        tier_members = sample_tiers(graph, scheme.tiers, scheme.tier_size, scheme.partners or 0, rng)
        database.insert_frame("tier_members", tier_members, scheme=name)
    if scheme.thin:
        graph = _load_train_graph(database, name)
        is_centroid = graph.assign_clusters(scheme.thin) == range(len(graph))
        database.insert_frame(
            "training_centres", graph.node_domains.filter(is_centroid).select("domain_id"), scheme=name
        )
    database.upsert_row(scheme)


def _load_train_graph(database: Database, scheme: str) -> Adjacency:
    query = "select domain_id from splits where scheme = $scheme and split = 'train'"
    return Adjacency.load(database, database.fetch_frame(query, scheme=scheme))
