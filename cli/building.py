"""The commands that build a catalog and export from it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import catalog
from catalog.errors import CatalogError
from catalog.options import BuildOptions, EngineName, GraphOptions, PairOptions, SplitOptions
from catalog.settings import CATH_RELEASE, DEMO_MODEL, ShardContent, ShardFormat, Split

from . import building_output as text
from . import options as shared
from .output import open_catalog, print_result, show_progress_bars


def demo(
    out: Annotated[Path, Option(help="The output directory.")] = Path("catalog-demo"),
    model: Annotated[str, Option(help="A checkpoint, as for train: a hub name or a directory.")] = DEMO_MODEL,
    device: shared.Device = "auto",
    workers: shared.Workers = None,
    as_json: shared.Json = False,
) -> None:
    """Build, audit, export and train on the bundled sample."""
    with show_progress_bars() as progress:
        result = catalog.demo(out, model=model, device=device, workers=workers, progress=progress)
    print_result(result, as_json, text.print_demo)


def fetch(
    release: shared.Release = CATH_RELEASE,
    base_url: shared.BaseUrl = None,
    out: Annotated[Path | None, Option(help="The download directory.", show_default="cath-v4_4_0")] = None,
    timeout: Annotated[float, Option(help="Retry a download after this many seconds without data.")] = 60,
    as_json: shared.Json = False,
) -> None:
    """Download and verify the S40 files of a CATH release."""
    with show_progress_bars() as progress:
        result = catalog.fetch(out, release=release, base_url=base_url, timeout=timeout, progress=progress)
    print_result(result, as_json)


def ingest(
    sources: Annotated[list[Path] | None, Argument(help="Directories, archives and single files.")] = None,
    labels: shared.Labels = None,
    id_column: Annotated[
        str | None, Option(metavar="NAME", help="The label table's column of ids, by header or number.")
    ] = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Read FASTA, structures, labels and CATH's lists."""
    with open_catalog(db) as database:
        result = database.ingest(*sources or [], labels=labels or [], id_column=id_column)
    print_result(result, as_json, text.print_ingest)


@shared.with_declared_options(GraphOptions, after="from_file")
def graph(
    from_file: Annotated[
        Path | None,
        Option(
            "--from", metavar="FILE", help="Keep each pair of ids in this table within one split. none removes them."
        ),
    ] = None,
    id_column: shared.IdColumn = None,
    remove: Annotated[
        EngineName | None, shared.declare_choice("--remove", EngineName, "First delete this engine's edges.")
    ] = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Search every sequence against every other, and store the edges."""
    with open_catalog(db, workers, scheduler) as database:
        result = database.graph(from_file=from_file, id_column=id_column or None, remove=remove, **options)
    print_result(result, as_json, text.print_graph)


@shared.with_declared_options(SplitOptions, after="more_files")
def split(
    more_files: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help="Additional files of --from.")] = None,
    from_files: shared.FromFiles = None,
    id_column: shared.IdColumn = None,
    split_column: shared.SplitColumn = None,
    replace: shared.Replace = False,
    scheme: shared.Scheme = "default",
    remove: Annotated[str | None, Option(metavar="NAME", help="Delete this scheme. Alignments are kept.")] = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Define a leak-free split, and store it as a named scheme."""
    if more_files and not from_files:
        raise CatalogError(f"To repair the split in {more_files[0]}, put --from before it.")
    with open_catalog(db, workers, scheduler) as database:
        result = database.split(
            from_files=[*from_files, *(more_files or [])] if from_files else None,
            id_column=id_column or None,
            split_column=split_column,
            replace=replace,
            scheme=scheme,
            remove=remove,
            **options,
        )
    print_result(result, as_json, text.print_split)


def holdout(
    file: Annotated[
        Path | None, Argument(help="FASTA, structures, pairs as JSON Lines, or a list of ids or superfamilies.")
    ] = None,
    name: Annotated[str | None, Option(help="The holdout's name.", show_default="the file's")] = None,
    id_column: shared.IdColumn = None,
    replace: Annotated[bool, Option("--replace", help="Replace a holdout of this name.")] = False,
    remove: Annotated[str | None, Option(metavar="NAME", help="Delete this holdout.")] = None,
    workers: shared.Workers = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Keep the homologs of a benchmark out of train and val, in every scheme."""
    with open_catalog(db, workers) as database:
        result = database.holdout(file, name=name, id_column=id_column or None, replace=replace, remove=remove)
    print_result(result, as_json, text.print_holdouts)


@shared.with_declared_options(PairOptions, after="from_file")
def pairs(
    from_file: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Also label the pairs of ids in this table. none removes them."),
    ] = None,
    id_column: shared.IdColumn = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    scheme: shared.Scheme = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Sample pairs inside each split, and label them with TM-align."""
    with open_catalog(db, workers, scheduler) as database:
        result = database.pairs(from_file=from_file, id_column=id_column or None, scheme=scheme, **options)
    print_result(result, as_json, text.print_pairs)


@shared.with_declared_options(BuildOptions, after="base_url")
def build(
    sources: Annotated[
        list[Path] | None,
        Argument(help="FASTA files, structures, or directories or archives of them. Without any, CATH is downloaded."),
    ] = None,
    labels: shared.Labels = None,
    holdouts: Annotated[
        list[Path] | None,
        Option(
            "--holdout", metavar="FILE", help="Keep the homologs of this benchmark out of train and val; repeatable."
        ),
    ] = None,
    recipe: Annotated[
        Path | None,
        Option(
            metavar="MANIFEST",
            help="Reproduce the export that has this manifest.json. Exits with 1 if the rows differ.",
        ),
    ] = None,
    release: shared.Release = CATH_RELEASE,
    base_url: shared.BaseUrl = None,
    from_files: shared.FromFiles = None,
    id_column: shared.IdColumn = None,
    split_column: shared.SplitColumn = None,
    replace: shared.Replace = False,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    scheme: shared.Scheme = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Build a catalog with a leak-free split: run ingest, graph, split and, given classified structures, pairs.

    Example: catalog build proteins.fasta --stratify label
    """
    with open_catalog(db, workers, scheduler) as database:
        result = database.build(
            *(sources or []),
            labels=labels or [],
            holdouts=holdouts or [],
            recipe=recipe,
            release=release,
            base_url=base_url,
            from_files=from_files or None,
            id_column=id_column or None,
            split_column=split_column,
            replace=replace,
            scheme=scheme,
            **options,
        )
    print_result(result, as_json, text.print_build)
    if result.recipe and not result.recipe.same_rows:
        raise Exit(1)


def export(
    split: Annotated[Split | None, shared.declare_choice("--split", Split, "The split to write.", "all three")] = None,
    out: Annotated[
        Path, Option(help="Each split gets a directory in here. A .csv or .tsv file gets ids and splits.")
    ] = Path("shards"),
    what: Annotated[
        ShardContent | None,
        shared.declare_choice(
            "--what",
            ShardContent,
            "What each row of a shard holds.",
            "pairs if structures are classified or pairs were requested, else domains",
        ),
    ] = None,
    format: Annotated[
        ShardFormat | None,
        shared.declare_choice(
            "--format", ShardFormat, "The file format of the shards. Training needs parquet.", "parquet"
        ),
    ] = None,
    tier: Annotated[float | None, Option(metavar="PERCENT", help="Only this tier of val.")] = None,
    partition: Annotated[int | None, Option(metavar="K", help="Make this partition test, and the next val.")] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite an export whose options or rows differ.")] = False,
    scheme: shared.Scheme = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Write the splits as shards, or as one table of ids.

    Example: catalog export --split val
    """
    with open_catalog(db) as database:
        result = database.export(
            split, out=out, what=what, format=format, tier=tier, partition=partition, replace=replace, scheme=scheme
        )
    print_result(result, as_json, text.print_export)
