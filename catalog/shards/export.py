"""Export a scheme as a directory of shards, or as one table of ids and splits."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from catalog.audit.audits import find_failed_invariants, is_applicable, run_audit
from catalog.audit.findings import describe_pending_domains
from catalog.audit.scheme_query import SchemeQuery, materialize_scheme
from catalog.errors import CatalogError, format_command, format_option, require_choice, require_percentage
from catalog.formats.table_output import DELIMITERS_BY_SUFFIX, format_table
from catalog.results.building import ExportedSplit, ExportSummary, PartitionSize
from catalog.settings import SPLITS, ShardContent, ShardFormat, Split, drop_none_values
from catalog.shards.card import STANDARD_COLUMNS, render_card
from catalog.shards.directory import is_generated_card, lock_export_directory, replace_split_directories
from catalog.shards.labels import LabelColumns
from catalog.shards.manifest import (
    CARD_FILENAME,
    MANIFEST_FILENAME,
    Manifest,
    compute_content_digest,
    compute_content_digests,
    compute_scheme_fingerprint,
    describe_staleness,
    read_split_manifests,
)
from catalog.shards.recipe import build_recipe
from catalog.shards.writers import WRITERS, assemble_backbone
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.schemes import Scheme
from catalog.support.files import compute_checksum, write_json, write_text
from catalog.support.progress import Progress
from catalog.support.versions import SHARD_FORMAT

_PAIRS_PER_SHARD = 50_000
_DOMAINS_PER_SHARD = 10_000
_UNKNOWN_ID_COUNT_QUERY = """select count(*) from given_splits
    anti join scheme_domains using (scheme, domain_id) where scheme = $scheme"""
_PEPTIDE_COUNT_QUERY = """select count(*) from scheme_domains join domains using (domain_id)
    where scheme = $scheme and ineligible is null and is_peptide(length, superfamily)"""
# The audits that the manifest and the dataset card include, by row type.
_CARD_AUDITS = {
    "pairs": ("leaks", "sizes", "twins", "label_balance", "length_shortcut", "one_sided_shortcuts", "busiest_domains"),
    "domains": ("leaks", "sizes", "twins"),
}


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of ``Catalog.export``. ``output_path`` is its ``out``, and ``row_type`` its ``what``."""

    split: Split | None
    output_path: Path
    row_type: ShardContent
    format: ShardFormat
    tier: float | None
    partition: int | None
    replace: bool


def is_table_path(output_path: Path) -> bool:
    """Return whether an export to ``output_path`` is one CSV or TSV file, and not a directory of shards."""
    return output_path.suffix.lower() in DELIMITERS_BY_SUFFIX and not output_path.is_dir()


def export_scheme(database: Database, scheme_name: str, request: ExportRequest, progress: Progress) -> ExportSummary:
    """Validate ``request``, and write the scheme's shards or its table of ids.

    Returns:
        The fingerprint, the row counts of each split, and warnings about stale splits and omitted rows.

    Raises:
        CatalogError: If an invariant audit fails, a requested split is empty, or the output conflicts with an earlier
            export and ``request.replace`` is false.
    """
    require_choice(format_option("what"), request.row_type, get_args(ShardContent))
    require_choice(format_option("format"), request.format, get_args(ShardFormat))
    scheme = database.load_scheme(scheme_name)
    split = request.split
    tier = None
    if request.tier is not None:
        tier = _validate_tier(request.tier, split, scheme)
        split = "val"
    if split is not None:
        require_choice("split", split, SPLITS)
    with materialize_scheme(database, scheme_name) as stored_query:
        scheme_query = stored_query.select_test_partition(request.partition)
        _validate_invariants(scheme_query)
        if is_table_path(request.output_path):
            return _write_table(scheme_query, scheme, request, split, tier)
        label_columns = LabelColumns(scheme_query, request.row_type, STANDARD_COLUMNS[request.row_type])
        manifests = _plan_manifests(scheme_query, scheme, _select_splits(scheme, split), request, tier, label_columns)
        warnings = _write_splits(stored_query, request, manifests, label_columns, progress)
        warnings += _describe_pending_domains(scheme_query)
        if request.row_type == "domains":
            warnings += _describe_missing_backbones(scheme_query)
        else:
            warnings += _describe_dropped_pairs(scheme_query)
    exported = [
        ExportedSplit(split=manifest.split, folder=str(request.output_path / manifest.split), **manifest.counts)
        for manifest in manifests
    ]
    return ExportSummary(fingerprint=manifests[0].fingerprint, exported=exported, notes=warnings)


def _select_splits(scheme: Scheme, split: Split | None) -> list[Split]:
    """Return ``split`` alone, or if it is None, every split whose requested percentage is above 0."""
    return [split] if split else [name for name in SPLITS if getattr(scheme, f"{name}_percent")]


def _write_splits(
    stored_query: SchemeQuery,
    request: ExportRequest,
    manifests: list[Manifest],
    label_columns: LabelColumns,
    progress: Progress,
) -> list[str]:
    """Replace the directories of the splits in ``manifests``, and update the dataset card in the export's root.

    ``stored_query`` is the scheme before a test partition is selected, because each earlier export is compared under
    the partition that it selected.

    Returns:
        A warning for each split that an earlier export left in the directory, and that is now stale.
    """
    root = request.output_path
    splits = [manifest.split for manifest in manifests]
    with lock_export_directory(root):
        existing_manifests = read_split_manifests(root)
        if not request.replace:
            _reject_conflicting_exports(existing_manifests, manifests, root)
        retained_manifests = {split: old for split, old in existing_manifests.items() if split not in splits}
        stale_reasons = {
            split: reason
            for split, old in retained_manifests.items()
            if (reason := describe_staleness(old, stored_query))
        }
        compatible_manifests = [
            old
            for split, old in retained_manifests.items()
            if split not in stale_reasons
            and old.fingerprint == manifests[0].fingerprint
            and old.has_same_schema(manifests[0])
        ]
        # Read from the views, because the materialized pairs lack their sequences and alignments.
        view_query = SchemeQuery(stored_query.database, stored_query.scheme).select_test_partition(request.partition)
        with replace_split_directories(root, splits) as staging_directories:
            for manifest in manifests:
                _write_shards(view_query, manifest, label_columns, staging_directories[manifest.split], progress)
        card_path = root / CARD_FILENAME
        if is_generated_card(card_path) or not card_path.exists():
            write_text(card_path, render_card(compatible_manifests + manifests, in_root=True))
    return [f"{root / split} is stale: {reason}. Export it again." for split, reason in stale_reasons.items()]


def _write_shards(
    scheme_query: SchemeQuery, manifest: Manifest, label_columns: LabelColumns, directory: Path, progress: Progress
) -> None:
    """Write one split's shards, card and manifest to ``directory``, and record each shard in ``manifest.files``."""
    row_type = manifest.what
    query = load_sql(f"steps/shards/{row_type}")
    relation = scheme_query.build_relation(query, split=manifest.split, tier=manifest.tier)
    for batch in relation.to_arrow_reader(_PAIRS_PER_SHARD if row_type == "pairs" else _DOMAINS_PER_SHARD):
        path = directory / f"{row_type}-{len(manifest.files):05d}.{manifest.format}"
        write_shard = WRITERS[manifest.format]
        write_shard(label_columns.append_columns(assemble_backbone(batch)), list(label_columns.column_types), path)
        with open(path, "r+b") as stream:
            os.fsync(stream.fileno())
        manifest.files.append({"name": path.name, "rows": len(batch), "sha256": compute_checksum(path)})
        progress(f"Exporting {manifest.split}", sum(file["rows"] for file in manifest.files), manifest.counts["rows"])
    (directory / CARD_FILENAME).write_text(render_card([manifest], in_root=False), encoding="utf-8")
    write_json(directory / MANIFEST_FILENAME, manifest)


def _write_table(
    scheme_query: SchemeQuery, scheme: Scheme, request: ExportRequest, split: Split | None, tier: int | None
) -> ExportSummary:
    """Write each id with its split, or with its partition if neither a split nor a test partition is selected."""
    path = request.output_path
    column = "partition" if scheme.partitions and request.partition is None and split is None else "split"
    rows = scheme_query.fetch_frame(load_sql("steps/shards/table"), split=split, tier=tier)
    for name in _select_splits(scheme, split):
        _count_rows_or_raise(scheme_query, "domains", name, tier)
    text = format_table(path, ["id", column], rows.select("domain_id", column).iter_rows())
    if path.exists() and not request.replace and path.read_bytes() != text.encode():
        raise CatalogError(
            f"{path} exists, with other rows. Choose another {format_option('out')}, "
            f"or pass {format_option('replace', True)} to "
            "overwrite it."
        )
    write_text(path, text)
    row_counts = {name: int((rows["split"] == name).sum()) for name in SPLITS}
    exported = [ExportedSplit(split=name, folder=str(path), rows=count) for name, count in row_counts.items() if count]
    partitions = None
    if column == "partition":
        partitions = [PartitionSize(**row) for row in run_audit(scheme_query, "partitions").rows]
    return ExportSummary(
        fingerprint=compute_scheme_fingerprint(scheme_query),
        exported=exported,
        **drop_none_values(partitions=partitions),
        notes=_describe_pending_domains(scheme_query),
    )


def _validate_tier(tier: float, split: Split | None, scheme: Scheme) -> int:
    """Return ``tier`` as an integer percentage, after checking that it is one of the scheme's validation tiers."""
    percent = require_percentage("tier", tier)
    if not scheme.tiers or split not in (None, "val"):
        raise CatalogError(
            f"Only the val split of a scheme made with {format_command('split', by='tiers')} has tiers. Leave "
            f"{format_option('tier')} out."
        )
    require_choice("tier", str(percent), map(str, scheme.tiers))
    return percent


def _validate_invariants(scheme_query: SchemeQuery) -> None:
    """Raise an error for the first invariant audit that fails, if any does."""
    failed_audits = find_failed_invariants(scheme_query)
    if not failed_audits:
        return
    audit = failed_audits[0]
    if audit.name == "unsearched_holdouts":
        raise CatalogError(
            f"The holdout {audit.rows[0]['holdout']!r} is unsearched, or its search is out of date. "
            f"Run {format_command('graph')}, then export."
        )
    raise CatalogError(
        f"Nothing was exported, because the audit {audit.name} fails. See {format_command('audit', audit.name)}."
    )


def _reject_conflicting_exports(
    existing_manifests: dict[Split, Manifest], new_manifests: list[Manifest], root: Path
) -> None:
    """Raise an error if the export would overwrite other content, or be written beside a split that it may overlap."""
    new = new_manifests[0]
    new_splits = {manifest.split for manifest in new_manifests}
    advice = f"choose another {format_option('out')}, or pass {format_option('replace', True)}"
    for split, old in existing_manifests.items():
        if split in new_splits and old.description != new.description:
            raise CatalogError(
                f"{root / split} holds {old.description}, not {new.description}. To keep it {advice} to overwrite it."
            )
        if split not in new_splits and old.fingerprint != new.fingerprint:
            raise CatalogError(
                f"{root / split} is of another scheme, or of an earlier state of this one, so it may overlap the new "
                f"shards. Export all splits together, {advice} to leave it there."
            )


def _describe_pending_domains(scheme_query: SchemeQuery) -> list[str]:
    """Return warnings about domains that are excluded only because a pipeline step has not processed them yet."""
    database = scheme_query.database
    exclusion_rows = run_audit(scheme_query, "exclusions").rows
    return describe_pending_domains(exclusion_rows, database.fetch_row_noun(), database.has_custom_edges())


def _describe_dropped_pairs(scheme_query: SchemeQuery) -> list[str]:
    """Return a warning if ``split_pairs`` no longer includes some of the sampled pairs."""
    count = scheme_query.fetch_value(
        """select count(*) from pair_samples anti join split_pairs using (scheme, domain_a, domain_b)
        where scheme = $scheme"""
    )
    if not count:
        return []
    return [
        f"{count:,} sampled pairs are no longer valid, and were not exported. Run `catalog pairs` to replace them, or "
        "the recipe will produce different pairs."
    ]


def _describe_missing_backbones(scheme_query: SchemeQuery) -> list[str]:
    """Return a warning if some structures have only C-alpha coordinates."""
    query = "select count(*) from domains anti join backbones using (domain_id) where has_structure"
    if not (count := scheme_query.fetch_value(query)):
        return []
    return [
        f"{count:,} structures were stored by 0.1.0, with C-alphas only. Run `catalog ingest` on their files to add "
        "the other backbone atoms."
    ]


def _plan_manifests(
    scheme_query: SchemeQuery,
    scheme: Scheme,
    splits: list[Split],
    request: ExportRequest,
    tier: int | None,
    label_columns: LabelColumns,
) -> list[Manifest]:
    """Return a manifest without files for each split. An empty split raises an error before anything is written."""
    row_type = request.row_type
    fingerprint = compute_scheme_fingerprint(scheme_query)
    settings = _collect_settings(scheme_query.database, scheme)
    sources = scheme_query.fetch_rows("select source, kind, records from sources order by all")
    holdouts = scheme_query.fetch_rows("select holdout, digest from holdouts order by holdout")
    audits = (run_audit(scheme_query, name) for name in (*_CARD_AUDITS[row_type], "partitions", "label_shares"))
    audit_rows = {audit.name: audit.rows for audit in audits if is_applicable(audit)}
    digests = compute_content_digests(scheme_query, row_type)
    recipe = build_recipe(scheme_query, scheme, row_type, digests)
    return [
        Manifest(
            split=split,
            format_version=SHARD_FORMAT,
            what=row_type,
            format=request.format,
            scheme=scheme.scheme,
            tier=tier,
            partition=request.partition,
            fingerprint=fingerprint,
            settings=settings,
            sources=sources,
            audits=audit_rows,
            counts=_count_rows_or_raise(scheme_query, row_type, split, tier),
            content=digests[split] if tier is None else compute_content_digest(scheme_query, row_type, split, tier),
            holdouts=holdouts,
            catalog=os.path.relpath(scheme_query.database.path.resolve(), (request.output_path / split).resolve()),
            recipe=recipe,
            further_columns=label_columns.column_types,
            from_cath=scheme_query.fetch_value(load_sql("steps/shards/is_from_cath")),
            **(_collect_aliases_and_folds(scheme_query) if (row_type, split) == ("pairs", "train") else {}),
            files=[],
        )
        for split in splits
    ]


def _collect_aliases_and_folds(scheme_query: SchemeQuery) -> dict[str, Any]:
    """Return the manifest fields from which ``evaluate`` resolves ids without the catalog."""
    folds_query = """select superfamily, fold from superfamilies
        where fold <> regexp_replace(superfamily, '[.][^.]*$', '') order by all"""
    return {
        "aliases": dict(scheme_query.fetch_frame(load_sql("steps/shards/aliases")).rows()),
        "folds": dict(scheme_query.fetch_frame(folds_query).rows()),
    }


def _collect_settings(database: Database, scheme: Scheme) -> dict[str, Any]:
    """Return the manifest's ``settings``: those of the scheme, its pairs, the searches and the holdouts."""
    return {
        **scheme.get_settings(),
        **database.fetch_rows(load_sql("steps/shards/pair_settings"), scheme=scheme.scheme)[0],
        "searches": database.fetch_column(
            "select format('{}, {} rounds', engine, rounds) from searches order by engine"
        ),
        **drop_none_values(
            unknown_given_ids=database.fetch_value(_UNKNOWN_ID_COUNT_QUERY, scheme=scheme.scheme) or None
        ),
        **drop_none_values(peptides=database.fetch_value(_PEPTIDE_COUNT_QUERY, scheme=scheme.scheme) or None),
        "holdouts": database.fetch_column("select holdout from holdouts order by holdout"),
    }


def _count_rows_or_raise(
    scheme_query: SchemeQuery, row_type: ShardContent, split: Split, tier: int | None
) -> dict[str, int]:
    """Return the manifest's ``counts`` for a split or tier, or raise an error that says why it has no rows."""
    counts = scheme_query.fetch_rows(load_sql(f"steps/shards/count_{row_type}"), split=split, tier=tier)[0]
    if counts["rows"]:
        return counts
    selection = f"Tier {tier}" if tier else f"The split {split}"
    if not scheme_query.fetch_value(load_sql("steps/shards/count_domains"), split=split, tier=tier):
        raise CatalogError(
            f"{selection} is empty. See {format_command('audit', 'sizes', 'exclusions')}, "
            "and split with other settings."
        )
    advice = (
        f"See why in the column shortfall of pair_rules, export other splits with {format_option('split')}"
        if scheme_query.fetch_value("select count(*) from pair_rules where scheme = $scheme")
        else f"Run {format_command('pairs')} first"
    )
    raise CatalogError(f"{selection} has no pairs. {advice}, or use {format_option('what', 'domains')}.")
