"""Replace the split directories of an export, safely against interruption.

Old and new splits never exist side by side, because they could overlap. Files that the user added are preserved.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from catalog.errors import CatalogError, format_option
from catalog.settings import SPLITS, Split
from catalog.shards.card import GENERATED_MARKER
from catalog.shards.manifest import CARD_FILENAME, MANIFEST_FILENAME, find_unlisted_shards, read_manifest
from catalog.support.files import make_temporary_path
from catalog.support.locks import lock_directory


def is_generated_card(path: Path) -> bool:
    """Return whether ``path`` is a dataset card that an export wrote, and may therefore overwrite."""
    return path.is_file() and GENERATED_MARKER.encode() in path.read_bytes()


@contextmanager
def lock_export_directory(root: Path) -> Iterator[None]:
    """Lock ``root`` against concurrent exports, and delete the backups that a killed export left in it."""
    _reject_file(root)
    with lock_directory(root):
        for split in SPLITS:
            _restore_user_files_and_delete_backup((root / split).resolve())
        yield


@contextmanager
def replace_split_directories(root: Path, splits: Sequence[Split]) -> Iterator[dict[Split, Path]]:
    """Yield an empty staging directory for each split, which replaces ``root / split`` if the block succeeds."""
    targets = {split: (root / split).resolve() for split in splits}
    for target in targets.values():
        _validate_target(target)
    staging_directories = {split: make_temporary_path(target) for split, target in targets.items()}
    try:
        for directory in staging_directories.values():
            directory.mkdir(parents=True)
        yield staging_directories
        try:
            _swap_directories(staging_directories, targets)
        except KeyboardInterrupt:
            # The swap is idempotent. Complete it, so that Ctrl-C leaves no split missing.
            _swap_directories(staging_directories, targets)
            raise
    finally:
        for directory in staging_directories.values():
            shutil.rmtree(directory, ignore_errors=True)


def _swap_directories(staging_directories: dict[Split, Path], targets: dict[Split, Path]) -> None:
    """Rename each staging directory to its target, and delete the target's previous shards.

    All old directories become backups before the first new one is moved in. A kill can therefore leave a split
    missing, but never an old split beside a new one.
    """
    pending = {staging: targets[split] for split, staging in staging_directories.items() if staging.exists()}
    for target in pending.values():
        if target.exists():
            target.rename(_get_backup_path(target))
    for staging, target in pending.items():
        staging.rename(target)
    for target in targets.values():
        _restore_user_files_and_delete_backup(target)


def _get_backup_path(directory: Path) -> Path:
    return directory.with_name(f".retired-{directory.name}")


def _list_generated_files(directory: Path) -> set[str]:
    """Return the names of the files that an export wrote in ``directory``: the card, the manifest and the shards."""
    names = {CARD_FILENAME} if is_generated_card(directory / CARD_FILENAME) else set()
    if (directory / MANIFEST_FILENAME).is_file():
        names |= {MANIFEST_FILENAME, *(file["name"] for file in read_manifest(directory).files)}
    return names


def _reject_file(path: Path) -> None:
    """Raise ``CatalogError`` if ``path``, which must be a directory or not exist, is a file."""
    if path.is_file():
        raise CatalogError(
            f"{path} is a file, but must be a directory. Move it, or choose another {format_option('out')}."
        )


def _validate_target(directory: Path) -> None:
    """Raise ``CatalogError`` if ``directory`` is a file, or has shards that its manifest does not list."""
    _reject_file(directory)
    if unlisted_paths := find_unlisted_shards(directory, _list_generated_files(directory)):
        raise CatalogError(
            f"{unlisted_paths[0]} is not in the manifest, and would mix with new shards. Move it, or choose another "
            f"{format_option('out')}."
        )


def _restore_user_files_and_delete_backup(directory: Path) -> None:
    """Move the user's files from the backup of ``directory`` back into it, and delete the backup if there is one."""
    backup = _get_backup_path(directory)
    if backup.is_symlink() or backup.is_file():  # An export only ever creates a real directory under this name.
        raise CatalogError(
            f"{backup} is a symbolic link or a file, but export reserves that name for a backup directory. Delete "
            f"it, or choose another {format_option('out')}."
        )
    if not backup.exists():
        return
    for name in {path.name for path in backup.iterdir()} - _list_generated_files(backup):
        directory.mkdir(exist_ok=True)
        (backup / name).replace(directory / name)
    # Delete the manifest last: after a kill, it is needed to tell the remaining shards from the user's files.
    for path in sorted(backup.iterdir(), key=lambda path: path.name == MANIFEST_FILENAME):
        path.unlink()
    backup.rmdir()
