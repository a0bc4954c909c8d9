"""Open a run on the available device and processes, fit its model and summarize the result."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from catalog.errors import CatalogError, format_option
from catalog.model.custom_encoder import ResidueEncoder
from catalog.model.device import select_device
from catalog.results.learning import Epoch, TrainingSummary
from catalog.support.files import PathLike
from catalog.support.progress import Progress, ignore_progress
from catalog.training.loop import Trainer
from catalog.training.processes import ProcessGroup, get_local_rank
from catalog.training.run import FALLBACK_NOTE
from catalog.training.selection import select_best_epoch
from catalog.training.setup import open_shards, start_run


def run_training(
    shards: PathLike,
    settings: dict[str, Any],
    *,
    out: PathLike | None,
    resume: bool,
    encoder: ResidueEncoder | None,
    cache: PathLike | None,
    device_name: str,
    progress: Progress,
) -> TrainingSummary:
    """Do the work of ``train``, whose validated arguments these are. ``settings`` has the options that were passed."""
    device, device_notes = select_device(device_name, get_local_rank())
    processes = ProcessGroup.join(device)
    datasets = open_shards(Path(shards))
    run_directory = None if out is None else Path(out)
    with ExitStack() as exit_stack:
        run_context = start_run(run_directory, resume, settings, Path(shards), datasets, encoder is not None)
        # Only the main process opens the run, and the others receive the result.
        ((run, notes),) = processes.gather_items([exit_stack.enter_context(run_context)] if processes.is_main else [])
        run.custom_encoder = encoder
        # Without an explicit device list, fork_rng initializes CUDA on every visible GPU.
        exit_stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"))
        trainer = Trainer(run, processes, *datasets, progress if processes.is_main else ignore_progress)
        if resume and not trainer.state.step:
            notes.append("There was nothing to resume, so training started from the first step.")
        try:
            trainer.prepare(Path(cache or run.default_cache_directory))
            history = [Epoch(**epoch) for epoch in trainer.fit()]
        except torch.OutOfMemoryError as error:
            raise CatalogError(
                f"The GPU ran out of memory. Free some and pass {format_option('resume', True)}, "
                f"or start a new run with a lower {format_option('batch_size')} or a smaller {format_option('model')}."
            ) from error
    best_epoch, val_f1 = select_best_epoch(trainer.state.history, trainer.untrained_f1)
    if not best_epoch:
        notes.append(f"{FALLBACK_NOTE} Train on more pairs, or at a lower learning rate.")
    return TrainingSummary(
        run=str(run.directory),
        device=str(device),
        best_epoch=best_epoch,
        val_f1=val_f1,
        untrained_f1=trainer.untrained_f1,
        epochs=history,
        notes=device_notes + notes,
    )
