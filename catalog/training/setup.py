"""Validate the shards, and create or reopen the run directory, before a training starts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from catalog.errors import CatalogError, format_option
from catalog.settings import TrainSettings
from catalog.shards.datasets import PairDataset
from catalog.support.files import write_atomically, write_json
from catalog.support.versions import RUN_FORMAT
from catalog.training.holdout_check import validate_holdouts
from catalog.training.homologs import collect_domains
from catalog.training.inputs import DESCRIPTION_FILE, validate_training_manifests
from catalog.training.locking import lock_for_training
from catalog.training.run import LATEST_CHECKPOINT, TRAINING_DOMAINS_FILE, Run

_RUNS_DIRECTORY = Path("runs")


def open_shards(directory: Path) -> tuple[PairDataset, PairDataset]:
    """Open train and val, and validate them. Test is never opened."""
    train, val = (PairDataset(directory / split) for split in ("train", "val"))
    validate_training_manifests(directory, train.manifest, val.manifest)
    return train, val


@contextmanager
def start_run(
    run_directory: Path | None,
    resume: bool,
    options: dict[str, Any],
    shards_directory: Path,
    datasets: tuple[PairDataset, ...],
    has_custom_encoder: bool,
) -> Iterator[tuple[Run, list[str]]]:
    """Create a run or reopen one, and keep it locked for the duration of the context.

    Args:
        run_directory: The run's directory. If None, the next ``runs/run-N``, or with ``resume`` the last.
        resume: Reopen the run in that directory, if there is one. Otherwise create a new run.
        options: The fields of ``TrainSettings`` that the user passed.
        shards_directory: The directory that contains train and val.
        datasets: Train and val.
        has_custom_encoder: Whether ``options["model"]`` names a custom encoder instead of a checkpoint.

    Yields:
        The run, and any warnings.
    """
    if options.get("model") and not has_custom_encoder and Path(options["model"]).is_dir():
        options = options | {"model": str(Path(options["model"]).resolve())}
    if run_directory is None and resume:
        run_directory = _RUNS_DIRECTORY / f"run-{max(1, _find_last_run_number())}"
    # Validate before anything is written. The directory is checked again once it is locked.
    warnings = []
    if not (resume and run_directory and (run_directory / LATEST_CHECKPOINT).is_file()):
        if run_directory and _has_non_setup_entries(run_directory) and not (run_directory / DESCRIPTION_FILE).is_file():
            raise CatalogError(f"{run_directory} is not empty. Choose another {format_option('out')}.")
        warnings = validate_holdouts(datasets)
    run_directory = run_directory or _create_numbered_directory()
    with lock_for_training(run_directory):
        if resume and (run_directory / DESCRIPTION_FILE).is_file():
            yield _reopen_run(run_directory, options, shards_directory, datasets), warnings
        else:
            yield _create_run(run_directory, options, shards_directory, datasets, has_custom_encoder), warnings


def _reopen_run(
    run_directory: Path, options: dict[str, Any], shards_directory: Path, datasets: tuple[PairDataset, ...]
) -> Run:
    """Open a run to resume it. Its format must allow that, and its shards and settings must be unchanged."""
    run = Run.open(run_directory)
    if run.is_format_1:
        raise CatalogError(
            f"{run_directory} is a run of format 1. It can still be evaluated and used for alignment, but not trained "
            f"further. Start a new run: omit {format_option('resume', True)} and choose another {format_option('out')}."
        )
    if any(run.description[key] != value for key, value in _get_shard_digests(datasets).items()):
        raise CatalogError(
            f"{run_directory} was trained on other shards than {shards_directory} contains now. Start a new run."
        )
    for name, value in options.items():
        if (stored_value := getattr(run.settings, name)) != value:
            raise CatalogError(
                f"{run_directory} began with {format_option(name, stored_value)}, not {value}. Omit that option, "
                "or start a new run."
            )
    return run


def _create_run(
    run_directory: Path,
    options: dict[str, Any],
    shards_directory: Path,
    datasets: tuple[PairDataset, ...],
    has_custom_encoder: bool,
) -> Run:
    """Write a new run's description and training domains to ``run_directory``, which must have no other files."""
    if _has_non_setup_entries(run_directory):
        is_resumable = all((run_directory / name).is_file() for name in (LATEST_CHECKPOINT, DESCRIPTION_FILE))
        advice = f"Pass {format_option('resume', True)} to continue it, or choose" if is_resumable else "Choose"
        raise CatalogError(f"{run_directory} is not empty. {advice} another {format_option('out')}.")
    train = datasets[0]
    description = {
        "format_version": RUN_FORMAT,
        **_get_shard_digests(datasets),
        "shards": str(shards_directory.resolve()),
        "holdouts": train.manifest.holdouts or [{"holdout": name} for name in train.manifest.settings["holdouts"]],
        "settings": asdict(TrainSettings(**options)),
        "own_encoder": has_custom_encoder,
    }
    with write_atomically(run_directory / TRAINING_DOMAINS_FILE) as temporary_path:
        collect_domains(train).write_parquet(temporary_path)
    write_json(run_directory / DESCRIPTION_FILE, description)
    return Run(run_directory, description)


def _get_shard_digests(datasets: tuple[PairDataset, ...]) -> dict[str, Any]:
    """Return the entries of a run's description that identify its shards."""
    return {"fingerprint": datasets[0].manifest.fingerprint, "contents": [pairs.manifest.content for pairs in datasets]}


def _has_non_setup_entries(directory: Path) -> bool:
    """Return whether ``directory`` has a non-hidden entry other than the two files that ``_create_run`` writes."""
    return any(path.name not in (DESCRIPTION_FILE, TRAINING_DOMAINS_FILE) for path in directory.glob("[!.]*"))


def _find_last_run_number() -> int:
    """Return the highest N of ``runs/run-N``, or 0 if there is none."""
    suffixes = (path.name.removeprefix("run-") for path in _RUNS_DIRECTORY.glob("run-*"))
    return max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)


def _create_numbered_directory() -> Path:
    """Create the next ``runs/run-N``. If a concurrent command creates it first, retry with the next number."""
    _RUNS_DIRECTORY.mkdir(exist_ok=True)
    while True:
        with suppress(FileExistsError):
            directory = _RUNS_DIRECTORY / f"run-{_find_last_run_number() + 1}"
            directory.mkdir()
            return directory
