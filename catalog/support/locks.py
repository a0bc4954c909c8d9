"""Exclusive locks on files and directories. The operating system releases a lock when its process dies."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from catalog.errors import CatalogError
from catalog.support.files import TEMPORARY_PREFIX

UNSUPPORTED_LOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class LocksUnsupportedError(CatalogError, OSError):
    """The file system has no file locks. It is an ``OSError``, so that readers treat the path as read-only."""

    def __init__(self, path: object) -> None:
        super().__init__(
            f"The file system of {path} does not support file locks, which prevent concurrent writes. Use a path on "
            "a local disk, or mount the file system with locking enabled (on Lustre, the option flock)."
        )


@contextmanager
def acquire_lock(lock_path: Path, resource: object, *, wait: bool = False) -> Iterator[None]:
    """Hold an exclusive lock for the duration of the block.

    Args:
        lock_path: The lock file, which is deleted on release.
        resource: The locked file or directory, for error messages.
        wait: Block until the lock is free. By default, raise ``CatalogError`` if another command holds it.
    """
    file_lock = filelock.FileLock(lock_path, timeout=-1 if wait else 0, thread_local=False, fallback_to_soft=False)
    try:
        while not _acquire_lock_file(file_lock, lock_path):
            file_lock.release()
    except filelock.Timeout:
        raise CatalogError(f"Another command is writing {resource}. Wait for it to finish, and retry.") from None
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRNOS:
            raise
        lock_path.unlink(missing_ok=True)
        raise LocksUnsupportedError(resource) from error
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        file_lock.release()


def _acquire_lock_file(file_lock: filelock.BaseFileLock, lock_path: Path) -> bool:
    """Acquire ``file_lock``. Return False if the previous holder has deleted the file, which makes the lock void."""
    lock_path.touch()
    try:
        status_before = lock_path.stat()
        file_lock.acquire()
        return os.path.samestat(status_before, lock_path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def lock_directory(directory: Path, *, wait: bool = False) -> Iterator[None]:
    """Create ``directory`` if necessary, lock it, and delete the temporary files that killed commands left in it."""
    directory.mkdir(parents=True, exist_ok=True)
    with acquire_lock(directory / ".lock", directory, wait=wait):
        for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        yield
