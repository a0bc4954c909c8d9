"""The commands that train and use a model. They need no catalog."""

import inspect
import os
import pkgutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import catalog
from catalog.errors import CatalogError, format_option
from catalog.options import TrainOptions
from catalog.settings import AlignmentFormat, Split, TrainSettings
from catalog.support.files import require_file

from . import options as shared
from .learning_output import print_evaluation, print_training
from .output import print_result, show_progress_bars

_PAIR_COLUMNS = ("domain_a", "domain_b", "mass", "probability")
RunDirectory = Annotated[Path, Argument(help="A run directory that `catalog train` wrote.")]
CustomEncoder = Annotated[
    str | None, Option(metavar="MODULE:NAME", help="Your own language model: an object, a class or a function.")
]


def _load_custom_encoder(name: str | None) -> Any:
    """Import the encoder ``MODULE:NAME``, calling it if it is a class or function. Return None if ``name`` is None.

    As with ``python -m``, the module may be in the working directory.
    """
    if name is None:
        return None
    sys.path.insert(0, os.getcwd())
    try:
        resolved = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CatalogError(
            f"{format_option('encoder')} takes MODULE:NAME, and {name} cannot be imported: {error}"
        ) from error
    if not (inspect.isclass(resolved) or inspect.isfunction(resolved)):
        return resolved
    try:
        inspect.signature(resolved).bind()
    except TypeError as error:
        raise CatalogError(
            f"{format_option('encoder')} {name} cannot be called without arguments ({error}). Name an object, "
            "or a function "
            "without parameters."
        ) from error
    return resolved()


@shared.with_declared_options(TrainOptions, after="encoder")
def train(
    shards: Annotated[Path, Argument(help="The directory that holds train and val.")],
    out: Annotated[Path | None, Option(help="The run's directory.", show_default="runs/run-N")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run where it stopped, with its settings.")] = False,
    encoder: CustomEncoder = None,
    cache: shared.Cache = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Train an aligner by unbalanced optimal transport.

    Example: catalog train shards --out runs/first
    """
    with show_progress_bars() as progress:
        result = catalog.train(
            shards,
            out=out,
            resume=resume,
            encoder=_load_custom_encoder(encoder),
            cache=cache,
            device=device,
            progress=progress,
            **options,
        )
    if os.environ.get("RANK", "0") == "0":
        print_result(result, as_json, print_training)


def evaluate(
    run: Annotated[Path | None, Argument(help="A run directory that `catalog train` wrote.")] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of a run, score any model's alignments, as JSON Lines.")
    ] = None,
    split: Annotated[Split | None, shared.declare_choice("--split", Split, "The split to score.", "val")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="Score this JSON Lines file instead.")] = None,
    shards: Annotated[
        Path | None, Option(metavar="DIR", help="The export that the model trained on.", show_default="the run's")
    ] = None,
    model: Annotated[
        str | None, Option(help="With --predictions: the baseline's checkpoint.", show_default=TrainSettings.model)
    ] = None,
    encoder: CustomEncoder = None,
    cache: shared.Cache = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Score a run, or any model's predictions, beside Needleman-Wunsch and the untrained encoder."""
    with show_progress_bars() as progress:
        result = catalog.evaluate(
            run,
            predictions=predictions,
            split=split,
            pairs=pairs,
            shards=shards,
            model=model,
            encoder=_load_custom_encoder(encoder),
            cache=cache,
            device=device,
            progress=progress,
        )
    print_result(result, as_json, partial(print_evaluation, is_run=run is not None))


def align(
    run: RunDirectory,
    fasta_a: Annotated[Path | None, Argument(help="A FASTA file with one sequence.")] = None,
    fasta_b: Annotated[Path | None, Argument(help="Another; or one with many, which are ranked.")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="Instead, each pair of this JSON Lines file.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the alignments as JSON Lines.")] = None,
    format: Annotated[
        AlignmentFormat, shared.declare_choice("--format", AlignmentFormat, "How to print one alignment.")
    ] = "text",
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the transport plan as PNG, SVG or PDF.")] = None,
    encoder: CustomEncoder = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Align two sequences, one with many, or a file of pairs, with a trained run."""
    from catalog.training.aligner import read_records, read_single_record

    if (pairs and fasta_a) or not (pairs or fasta_b):
        raise CatalogError(f"Give two FASTA files, or else {format_option('pairs')}.")
    # Each file is read once, since it may be a pipe.
    query = read_single_record(fasta_a) if fasta_a and fasta_b else None
    targets = read_records(fasta_b) if fasta_a and fasta_b else []
    is_single_pair = len(targets) == 1 and not (out or targets[0].error)
    if not is_single_pair and (plot or format != "text"):
        raise CatalogError(
            f"{format_option('plot')} and {format_option('format')} are for one pair, without {format_option('out')}."
        )
    if pairs:
        require_file(pairs)
    aligner = catalog.Aligner(run, encoder=_load_custom_encoder(encoder), device=device)
    if query and is_single_pair:
        with show_progress_bars():  # For the compilation status.
            alignment = aligner.align(query.sequence, targets[0].sequence, names=(query.title, targets[0].title))
        _print_alignment(alignment, aligner.device, format, plot, as_json)
        return
    with show_progress_bars() as progress:
        if query:
            result = aligner.rank_records(query, targets, out, progress)
        else:
            result = aligner.align_file(pairs or "", out=out, progress=progress)
    pair_rows = [
        {name: row[name] for name in _PAIR_COLUMNS} | {"matches": len(row.aligned_a)} for row in result.pairs or []
    ]
    print_result(result if as_json else result | {"pairs": pair_rows}, as_json)


def _print_alignment(
    result: catalog.SequenceAlignment, device: str, output_format: AlignmentFormat, plot: Path | None, as_json: bool
) -> None:
    text = result.format(output_format)
    for note in result.notes:
        print(f"Note: {note}", file=sys.stderr)
    if plot:
        result.plot(plot)
    if as_json:
        indices = {"aligned_a": result.aligned_a.tolist(), "aligned_b": result.aligned_b.tolist()}
        homology = {"mass": result.mass, "probability": result.probability, "score": result.score}
        print_result({"names": result.names, "gapped": result.gapped, **homology, **indices, "device": device}, as_json)
        return
    if output_format == "text":
        text += f"\nMass per residue: {result.mass:.3f}\n"
        if result.probability is not None:
            text += f"Probability of homology: {result.probability:.3f}\n"
        text += f"Device: {device}\n"
    print(text, end="")
