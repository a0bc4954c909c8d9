"""Validate the shards and the run that a command is given. This module does not import torch, so it fails quickly."""

import re
from pathlib import Path
from typing import Any

from catalog.errors import CatalogError, format_command, format_option, require_choice
from catalog.settings import SPLITS, TrainSettings
from catalog.shards.manifest import MANIFEST_FILENAME, Manifest, read_manifest, require_parquet_shards
from catalog.support.files import PathLike, read_versioned_json
from catalog.support.versions import RUN_FORMAT

DESCRIPTION_FILE = "run.json"
_DEFAULT_SHARDS_DIRECTORY = "shards"  # As for export.


def validate_training_directory(directory: Path) -> None:
    """Raise ``CatalogError`` unless ``directory`` is an export that can be trained on. Test is never read."""
    if (directory / MANIFEST_FILENAME).is_file():
        raise CatalogError(
            f"{directory} is one split. Pass the directory that contains train and val: {directory.parent}."
        )
    validate_training_manifests(directory, read_manifest(directory / "train"), read_manifest(directory / "val"))


def validate_training_manifests(directory: Path, train: Manifest, val: Manifest) -> None:
    """Raise ``CatalogError`` unless both manifests describe positive pairs of their split, with one fingerprint."""
    validate_pair_manifest(directory, "train", train)
    validate_pair_manifest(directory, "val", val)
    if train.fingerprint != val.fingerprint:
        raise CatalogError(
            f"{directory / 'train'} and {directory / 'val'} have different fingerprints, so they may overlap. "
            f"Run {format_command('export')} to write both from one scheme."
        )
    for manifest in (train, val):
        if not manifest.counts["positives"]:
            raise CatalogError(
                f"{directory / manifest.split} has no positives. Run {format_command('pairs')} and export again."
            )


def validate_pair_manifest(directory: Path, split: str, manifest: Manifest) -> None:
    """Raise ``CatalogError`` unless ``manifest``, of ``directory / split``, describes that split's pairs as Parquet."""
    require_parquet_shards(directory / split, manifest, "pairs")
    if manifest.split != split:
        raise CatalogError(
            f"{directory / split} contains the {manifest.split} split. Run {format_command('export')} again."
        )


def locate_evaluation_shards(run_description: dict[str, Any], split: str, shards: PathLike | None) -> Path:
    """Return the export that has ``split``: ``shards``, or else the run's. The description is empty without a run."""
    require_choice("split", split, SPLITS)
    directory = Path(shards or run_description.get("shards", _DEFAULT_SHARDS_DIRECTORY))
    if not directory.is_dir():
        raise CatalogError(f"There are no shards at {directory}. Pass their directory with {format_option('shards')}.")
    validate_pair_manifest(directory, split, read_manifest(directory / split))
    return directory


def read_run_description(directory: Path) -> dict[str, Any]:
    """Return the validated content of the run's ``run.json``."""
    path = directory / DESCRIPTION_FILE
    if not path.is_file():
        nested = sorted(directory.glob(f"*/{DESCRIPTION_FILE}"))
        hint = f"Did you mean {nested[-1].parent}?" if nested else f"Check the path, or run {format_command('train')}."
        raise CatalogError(f"{directory} is not a run. {hint}")
    description = read_versioned_json(path, RUN_FORMAT)
    _validate_description(description, path)
    return description


def _validate_description(description: dict[str, Any], path: Path) -> None:
    """Raise ``CatalogError`` unless a run's description has the keys and value types that ``train`` writes."""
    required_types = {"settings": dict, "fingerprint": str, "shards": str, "contents": list}
    invalid_keys = [key for key, kind in required_types.items() if not isinstance(description.get(key), kind)]
    if not invalid_keys:
        defaults = vars(TrainSettings())
        for name, value in description["settings"].items():
            expected_type = int | float if isinstance(defaults.get(name), float) else type(defaults.get(name))
            if name not in defaults or not isinstance(value, expected_type):
                invalid_keys.append(f"settings.{name}")
        if not description["contents"]:
            invalid_keys.append("contents")
    if invalid_keys:
        raise CatalogError(
            f"{path} is damaged, or was not written by cath-catalog: {invalid_keys[0]!r} is missing, unknown or of "
            "the wrong type. Copy the run again, or train a new one."
        )


def require_device_name(device: str) -> None:
    """Raise ``CatalogError`` unless ``device`` is a valid name. Whether the device exists is checked later."""
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device)):
        raise CatalogError(f"{format_option('device')} must be auto, cpu, cuda or cuda:N; got {device!r}.")
