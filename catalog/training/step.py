"""The public ``train`` and ``evaluate``. They validate their arguments before the slow import of torch."""

from pathlib import Path
from typing import Any, Unpack

from catalog.errors import CatalogError, format_option
from catalog.model.custom_encoder import ResidueEncoder, require_encoder
from catalog.options import TrainOptions
from catalog.results.learning import Evaluation, TrainingSummary
from catalog.settings import Split, TrainSettings
from catalog.support.declarations import with_options
from catalog.support.files import PathLike, require_file
from catalog.support.progress import Progress, ignore_progress
from catalog.training.inputs import (
    locate_evaluation_shards,
    read_run_description,
    require_device_name,
    validate_training_directory,
)


@with_options
def train(
    shards: PathLike,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    encoder: ResidueEncoder | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    progress: Progress = ignore_progress,
    **options: Unpack[TrainOptions],
) -> TrainingSummary:
    """Train an aligner by unbalanced optimal transport, and keep the epoch with the best F1 on val.

    If every epoch is significantly worse there than the untrained encoder, the run keeps that instead, as epoch 0.
    An option that is None has its default, or with ``resume`` the value that the run began with.

    Args:
        shards: The directory that holds train and val. Test is never opened.
        out: The run's directory; by default the next ``runs/run-N``, or with ``resume`` the last.
        resume: Continue the run where it stopped.
        encoder: A custom frozen language model, instead of ``model``. Pass it again whenever the run is opened.
        cache: The directory for cached embeddings; by default next to the run's directory.
        device: auto, cpu, cuda or cuda:N. auto is a GPU if there is one.
        progress: Called with a step's name, the completed count, and the total if it is known.
        **options: The keywords of ``TrainOptions``.
    """
    require_encoder(encoder)
    require_device_name(device)
    settings: dict[str, Any] = dict(options)
    if encoder is not None:
        if options.get("model") or options.get("lora_rank"):
            raise CatalogError(
                f"{format_option('model')} and {format_option('lora_rank')} are for a checkpoint, "
                f"not for {format_option('encoder')}."
            )
        settings["model"] = encoder.name
    TrainSettings(**settings)
    validate_training_directory(Path(shards))
    from catalog.training.session import run_training

    return run_training(
        shards, settings, out=out, resume=resume, encoder=encoder, cache=cache, device_name=device, progress=progress
    )


def evaluate(
    run: PathLike | None = None,
    *,
    predictions: PathLike | None = None,
    split: Split | None = None,
    pairs: PathLike | None = None,
    shards: PathLike | None = None,
    model: str | None = None,
    encoder: ResidueEncoder | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Score a run's best checkpoint, or any model's predictions, beside Needleman-Wunsch and the untrained encoder.

    Args:
        run: A directory that ``train`` wrote.
        predictions: Instead of ``run``, a JSON Lines file with each pair's ids or sequences, ``aligned_a`` and
            ``aligned_b``, and optionally a ``score`` or ``probability`` of homology.
        split: The split of the shards to score; by default val. Each scoring of a run on test is counted.
        pairs: Instead of ``split``, a JSON Lines file of sequences and reference alignments. Pairs that have a homolog
            among the training domains are counted in ``with_relative``, and excluded from the main scores.
        shards: The run's shards directory, if it has moved. With ``predictions``, the shards that the model trained on.
        model: With ``predictions``, the checkpoint of the untrained baseline; by default that of ``train``.
        encoder: Your custom language model: the run's, or with ``predictions`` the baseline's.
        cache: The directory of cached embeddings; by default ``embeddings`` beside the run.
        device: auto, cpu, cuda or cuda:N. auto is a GPU if there is one.
        progress: Called with a step's name, the completed count, and the total if it is known.
    """
    if (run is None) == (predictions is None):
        raise CatalogError(f"Pass either a run or {format_option('predictions')}, but not both.")
    if model and (run or encoder):
        raise CatalogError(
            f"A run or {format_option('encoder')} sets the baseline's model. Omit {format_option('model', model)}."
        )
    if pairs is not None and split:
        raise CatalogError(
            f"{format_option('pairs')} scores a file, and {format_option('split')} an export. Pass only one of them."
        )
    require_encoder(encoder)
    require_device_name(device)
    run_description = {} if run is None else read_run_description(Path(run))
    if pairs is None:
        split = split or "val"
        shards = locate_evaluation_shards(run_description, split, shards)
    for path in (pairs, predictions):
        if path is not None:
            require_file(path)
    from catalog.training.evaluation import run_evaluation
    from catalog.training.run import Run

    return run_evaluation(
        None if run is None else Run(Path(run), run_description, encoder),
        predictions=predictions,
        split=split,
        pairs=pairs,
        shards=shards,
        model=model,
        encoder=encoder,
        cache=cache,
        device_name=device,
        progress=progress,
    )
