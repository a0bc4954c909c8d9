"""Merge the options of ``split`` with a stored scheme's options, and validate the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from catalog.errors import CatalogError, format_option
from catalog.holdouts.registration import load_holdout_digests
from catalog.options import SplitOptions
from catalog.settings import (
    CLASSIFICATION_LEVELS,
    DEFAULT_LENGTH_RANGE,
    SPLITS,
    ColumnOptions,
    SplitSettings,
    reject_unused_options,
)
from catalog.split.imported import load_imported_split, read_imported_split
from catalog.split.levels import choose_default_grouping, resolve_group_level, resolve_grouping, resolve_label_names
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme
from catalog.support.declarations import merge_options
from catalog.support.files import compute_digest
from catalog.support.limits import MAX_PROTEIN_LENGTH

_TIER_OPTIONS = ("tiers", "tier_size", "partners")
_ASSIGNMENT_OPTIONS = ("ratios", "partitions", "stratify")  # These do not apply to an imported split.
_IMPORTED_ROWS_QUERY = "select given_id, split, partition from given_splits where scheme = $name"


@dataclass
class SchemeRequest:
    """The complete, validated description of a scheme to create or extend."""

    name: str
    settings: SplitSettings
    level: str
    """The ``group_level`` of the indivisible groups: fold, superfamily, ``label:NAME``, or ``scheme:NAME`` for the
    scheme's own sequence clusters."""
    imported_split: pl.DataFrame | None = None
    """A user-supplied split, as rows of ``given_splits``. None if the groups are to be assigned."""
    files: Sequence[Path] = ()
    """The files from which ``imported_split`` was read. Empty if it was loaded from the catalog."""
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    """The columns that the user named in ``files``."""
    notes: list[str] = field(default_factory=list)
    """Messages about the imported split, for the summary."""
    separates_regions: bool = True
    """False only to extend or reproduce a scheme from before release 0.3.0, whose twins are whole structures."""

    def build_scheme(self, database: Database) -> Scheme:
        """Return the row of ``schemes`` for this request and the catalog's current contents, without storing it."""
        settings = self.settings
        has_tiers = settings.by == "tiers"
        if (imported := self.imported_split) is None:
            method = settings.by.partition(":")[0]
            percents = settings.split_percentages
            partition_count = settings.partitions
        else:
            method = "given"
            percents = [100 * len(imported.filter(split=split)) / len(imported) for split in SPLITS]
            partition_count = imported["partition"].drop_nulls().n_unique() or None
        default_min_length, default_max_length = _get_default_lengths(self.level, method)
        twin_kinds = ["structure", "region"] if self.separates_regions else ["structure"]
        return Scheme(
            scheme=self.name,
            method=method,
            train_percent=percents[0],
            val_percent=percents[1],
            test_percent=percents[2],
            min_length=settings.min_length or default_min_length,
            max_length=settings.max_length or default_max_length,
            subset=settings.subset,
            thin=int(settings.thin) if settings.thin else None,
            seed=settings.seed,
            tiers=settings.tier_percentages if has_tiers else None,
            tier_size=settings.tier_size if has_tiers else None,
            partners=settings.partners if has_tiers else None,
            digest=self._compute_digest(database),
            group_level=self.level,
            edge_kinds=["sequence", *(twin_kinds if settings.tm_threshold else [])],
            max_tm=settings.tm_threshold,
            group_holdouts=load_holdout_digests(database),
            tier_holdouts=load_holdout_digests(database),
            stratify=settings.stratify,
            max_identity=settings.max_identity,
            partitions=partition_count,
            structure_level=None,
        )

    def find_changed_options(self, database: Database) -> list[str]:
        """Return the names of the options that differ from the stored scheme's; none if no scheme is stored."""
        if (stored := database.get_row(Scheme, scheme=self.name)) is None:
            return []
        stored_rows = set(database.fetch_frame(_IMPORTED_ROWS_QUERY, name=self.name).rows())
        requested_rows = set()
        if self.imported_split is not None:
            requested_rows = set(self.imported_split.select("given_id", "split", "partition").rows())
        if stored_rows != requested_rows and (self.files or not requested_rows):
            return ["from_files"]
        requested_options = self.build_scheme(database).to_keywords()
        return [key for key, value in stored.to_keywords().items() if requested_options[key] != value]

    def _compute_digest(self, database: Database) -> str:
        """Hash the catalog contents that the assignment depends on, so that a later run detects new data."""
        search_digests = database.fetch_column("select digest from searches order by engine")
        inputs = [database.fetch_value(load_sql("steps/split/domains_digest"), subset=self.settings.subset)]
        if self.level.startswith("label:"):
            inputs.append(
                database.fetch_value("select count(*) from groupings where group_level = $level", level=self.level)
            )
        if self.imported_split is not None:
            inputs.append(sorted(self.imported_split["domain_id"]))
        return compute_digest(search_digests, *inputs)


def build_scheme_request(
    database: Database,
    name: str,
    options: dict[str, Any],
    files: Sequence[Path] | None,
    replace: bool,
    columns: ColumnOptions,
) -> SchemeRequest:
    """Build a request, and raise ``CatalogError`` for every invalid option that can be detected without a search.

    Args:
        database: The catalog.
        name: The scheme's name.
        options: The keywords of ``SplitOptions`` that the user passed. An omitted option keeps its stored value,
            unless ``_find_obsolete_options`` returns it.
        files: The files of a split to import. None keeps a stored imported split, and an empty list drops it.
        replace: Whether the request may differ from the stored scheme.
        columns: The columns to read from ``files``.
    """
    if not name.strip():
        raise CatalogError(f"A scheme needs a name, but got {name!r}. Pass {format_option('scheme', 'NAME')}.")
    stored = database.get_row(Scheme, scheme=name)
    was_imported = bool(stored and stored.method == "given")
    is_imported = was_imported if files is None else bool(files)
    stored_options = stored.to_keywords() if stored else {}
    by = (
        resolve_grouping(database, options["by"])
        if "by" in options
        else stored_options.get("by") or choose_default_grouping(database)
    )
    if stored and by == stored_options["by"] and not replace:
        level = stored.group_level
    else:
        level = resolve_group_level(database, by, name)
    if stored:
        for key in _find_obsolete_options(stored, options, by, level, is_imported):
            stored_options.pop(key, None)
    reject_unused_tier_options(options | {"by": by})
    merged_options = merge_options(SplitOptions, stored_options, options | {"by": by})
    if "stratify" in merged_options:
        merged_options["stratify"] = resolve_label_names(database, merged_options["stratify"])
    request = SchemeRequest(name, SplitSettings(**merged_options), level, columns=columns)
    request.separates_regions = replace or stored is None or "region" in stored.edge_kinds
    if is_imported:
        _attach_imported_split(database, request, files)
    scheme = request.build_scheme(database)
    if scheme.min_length > scheme.max_length:
        raise CatalogError(
            f"{format_option('max_length')} must be at least {scheme.min_length}, not {scheme.max_length}."
        )
    if not replace and (changed_keys := request.find_changed_options(database)):
        raise CatalogError(
            f"The scheme {name!r} exists, with another {' and '.join(map(format_option, changed_keys))}. Pass "
            f"{format_option('replace', True)} to reassign its groups, "
            "which can move domains out of test (stored alignments are kept), "
            f"or choose another {format_option('scheme')}."
        )
    if scheme.subset is not None:
        database.require_subset(scheme.subset)
    return request


def reject_unused_tier_options(options: dict[str, Any]) -> None:
    """Raise if ``options`` has an option of tier schemes although its ``by`` is not tiers."""
    if options.get("by") != "tiers":
        reject_unused_options(
            f"with {format_option('by', 'tiers')}", **{key: options.get(key) for key in _TIER_OPTIONS}
        )


def _get_default_lengths(level: str, method: str) -> tuple[int, int]:
    """Return the default ``min_length`` and ``max_length``, in residues.

    The defaults exclude domains only in a scheme that assigns folds or superfamilies.
    """
    return DEFAULT_LENGTH_RANGE if level in CLASSIFICATION_LEVELS and method != "given" else (1, MAX_PROTEIN_LENGTH)


def _find_obsolete_options(
    stored: Scheme, options: dict[str, Any], by: str, level: str, is_imported: bool
) -> list[str]:
    """Return the stored options that conflict with the new ones, or that are defaults of the stored kind of scheme.

    ``max_tm`` is returned whenever ``level`` changes, even if the user had set it.
    """
    default_lengths = _get_default_lengths(stored.group_level, stored.method)
    obsolete_keys = [
        key
        for key, default in zip(("min_length", "max_length"), default_lengths, strict=True)
        if getattr(stored, key) == default
    ]
    if by != "tiers":
        obsolete_keys += _TIER_OPTIONS
    if is_imported:
        obsolete_keys += _ASSIGNMENT_OPTIONS
    if level != stored.group_level:
        obsolete_keys.append("max_tm")
    if str(options.get("partitions")).isdecimal():
        obsolete_keys.append("ratios")
    if options.get("ratios") is not None:
        obsolete_keys.append("partitions")
    return obsolete_keys


def _attach_imported_split(database: Database, request: SchemeRequest, files: Sequence[Path] | None) -> None:
    """Set ``imported_split``, ``files`` and ``notes`` on ``request``. If ``files`` is None, use the stored split.

    Raises:
        CatalogError: An option of the request does not apply to an imported split.
    """
    settings = request.settings
    conflicting_options = [format_option(key) for key in _ASSIGNMENT_OPTIONS if getattr(settings, key)]
    if settings.by == "tiers":
        conflicting_options.append(format_option("by", "tiers"))
    if conflicting_options:
        raise CatalogError(
            f"{conflicting_options[0]} does not apply to an imported split, whose assignment comes from its files. "
            f"Omit that option, or pass {format_option('from_files', 'none')} to compute a new assignment."
        )
    rows, unknown_ids, request.notes = (
        load_imported_split(database, request.name)
        if files is None
        else read_imported_split(database, files, request.columns)
    )
    request.imported_split = rows.unique("domain_id", keep="first", maintain_order=True)
    request.files = files or ()
    without_sequence = database.fetch_frame("select domain_id from domains where length is null")
    without_sequence = without_sequence.join(rows, on="domain_id", how="semi")
    if missing_ids := sorted([*unknown_ids, *without_sequence["domain_id"]]):
        request.notes.insert(
            0,
            f"{len(missing_ids):,} of the given ids, such as {missing_ids[0][:80]}, have no sequence in the catalog "
            "yet. Their homologs are not excluded from train, so do not test on them.",
        )
    if duplicate_ids := rows.filter(rows["domain_id"].is_duplicated())["domain_id"].unique().sort().to_list():
        request.notes.append(
            f"{len(duplicate_ids):,} domains, such as {duplicate_ids[0]}, are listed in several splits or partitions. "
            "Each stays in the one with the highest priority (test, then val, then train)."
        )
    if settings.thin and request.imported_split["partition"].count():
        raise CatalogError(
            f"{format_option('thin')} does not apply to numbered partitions, because each partition serves as "
            "train and as test in turn. Omit that option."
        )
