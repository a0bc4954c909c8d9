"""Run the structure search that a scheme needs.

A large scheme with a large train is assigned from predicted twins, and compares only the structures that this
assignment separates. If the twins that it then finds exclude many domains, the assignment is revised and the search
extended. Any other scheme compares all structures of different groups first. No result depends on earlier searches.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

import polars as pl

from catalog.split.groups import NO_TWIN_PAIRS, TwinPrediction, assign_groups
from catalog.split.partitions import list_partitions
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme
from catalog.support.files import compute_digest
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.twins.cascade import VERSION
from catalog.twins.step import search_structures
from catalog.twins.structures import AlignableStructures

_MAX_EXHAUSTIVE_COUNT = 2000  # Comparing all groups of this many structures takes a few seconds.
# If the ratios separate more than this fraction of all pairs, a prediction saves little time but loses domains.
_MAX_SEPARATED_FRACTION = 0.5
_MAX_REVISIONS = 1
_MAX_REVISIONS_WITH_REGIONS = 3  # Regions link many more groups, so each revision meets more unpredicted twins.

type DraftOpener = Callable[[], AbstractContextManager[object]]
"""Opens a transaction in which the scheme and its groups are stored, and which is always rolled back."""


def search_and_assign(
    database: Database, scheme: Scheme, open_draft: DraftOpener, workers: Workers, progress: Progress
) -> pl.DataFrame | None:
    """Store the structure edges and coverage that ``scheme`` needs, and set ``scheme.structure_level``.

    Returns:
        The assignment of the new groups, as from ``assign_groups``, which the search is valid for. None if it is valid
        for any assignment.
    """
    with open_draft():
        domains = _load_domains(database, scheme)
    structures = AlignableStructures.load(database, domains, workers)
    is_small = structures.is_whole.sum() <= _MAX_EXHAUSTIVE_COUNT
    separated_fraction = 1 - sum(fraction**2 for fraction in list_partitions(scheme)["fraction"])
    if is_small or scheme.method == "given" or separated_fraction > _MAX_SEPARATED_FRACTION:
        search_structures(database, scheme.group_level, domains.drop("partition_name"), workers, progress, structures)
        return None
    max_tm = scheme.max_tm or 0.0
    has_new_groups = domains["partition_name"].has_nulls()
    prediction = TwinPrediction(
        structures.predict_edges(domains, max_tm, progress) if has_new_groups else NO_TWIN_PAIRS
    )
    for _ in range(1 + (_MAX_REVISIONS if structures.is_whole.all() else _MAX_REVISIONS_WITH_REGIONS)):
        with open_draft():
            assignment = assign_groups(database, scheme, prediction)
            database.insert_frame("group_assignments", assignment, scheme=scheme.scheme)
            assigned_domains = _load_assigned_domains(database, scheme)
        if prediction.searched_assignment is not None and assignment.equals(prediction.searched_assignment):
            break
        _search_across_splits(database, scheme, assigned_domains, structures, progress)
        with database.register_frames(assigned_domains=assigned_domains, predicted_twins=prediction.pairs):
            twin_pairs = database.fetch_frame(load_sql("steps/split/crossing_twins"), max_tm=max_tm)
        prediction = TwinPrediction(twin_pairs, assignment)
    return assignment


def search_assignment(
    database: Database, scheme: Scheme, draft: AbstractContextManager[object], workers: Workers, progress: Progress
) -> None:
    """Search across the splits that are stored within ``draft``, and set ``scheme.structure_level``."""
    with draft:
        assigned_domains = _load_assigned_domains(database, scheme)
    structures = AlignableStructures.load(database, assigned_domains, workers)
    _search_across_splits(database, scheme, assigned_domains, structures, progress)


def complete_stored_search(database: Database, scheme: Scheme, workers: Workers, progress: Progress) -> None:
    """Search the domains of the stored ``scheme`` that its search does not cover, without changing the scheme."""
    if scheme.structure_level:
        search_structures(database, scheme.structure_level, _load_assigned_domains(database, scheme), workers, progress)
    else:
        domains = _load_domains(database, scheme).drop("partition_name")
        search_structures(database, scheme.group_level, domains, workers, progress)


def _load_domains(database: Database, scheme: Scheme) -> pl.DataFrame:
    """Return the domain_id, group_id and partition_name of each domain that the search must cover."""
    return database.fetch_frame(load_sql("steps/split/structures"), scheme=scheme.scheme)


def _load_assigned_domains(database: Database, scheme: Scheme) -> pl.DataFrame:
    """Return the domain_id of each assigned domain that the search must cover, with its partition as group_id."""
    return _load_domains(database, scheme).select("domain_id", group_id="partition_name").drop_nulls()


def _search_across_splits(
    database: Database,
    scheme: Scheme,
    assigned_domains: pl.DataFrame,
    structures: AlignableStructures,
    progress: Progress,
) -> None:
    """Search the pairs that differ in group_id, and set ``scheme.structure_level`` to the level of that coverage.

    The level is named by a hash of the assignment, so that its search resumes and no other scheme's coverage changes.
    """
    level = f"assignment:{compute_digest(assigned_domains.sort('domain_id').rows())[:16]}"
    with database.register_frames(requested_domains=assigned_domains):
        database.run_query(load_sql("steps/split/inherit_coverage"), level=level, version=VERSION)
    search_structures(database, level, assigned_domains, structures.encoded.workers, progress, structures)
    scheme.structure_level = level
