"""The locks on a run directory.

A training process holds the directory lock until it ends, and other commands fail meanwhile instead of waiting. A
second lock, the guard lock, is held briefly. It serializes all attempts to take the directory lock, so that readers
never make each other fail.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from catalog.support.locks import acquire_lock, lock_directory


def acquire_guard_lock(run_directory: Path) -> AbstractContextManager[None]:
    """Wait for the guard lock. While it is held, only a training process can be holding the directory lock."""
    return acquire_lock(run_directory / ".turn.lock", run_directory, wait=True)


@contextmanager
def lock_for_training(run_directory: Path) -> Iterator[None]:
    """Create ``run_directory`` and hold its directory lock. Raise ``CatalogError`` if another training holds it."""
    run_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as locks:
        with acquire_guard_lock(run_directory):
            locks.enter_context(lock_directory(run_directory))
        yield


@contextmanager
def lock_for_reading(run_directory: Path) -> Iterator[None]:
    """Hold both locks, waiting for other readers. Raise ``CatalogError`` while the run is being trained.

    A directory that is not writable is read without locks.
    """
    with ExitStack() as locks:
        with suppress(OSError):
            locks.enter_context(acquire_guard_lock(run_directory))
            locks.enter_context(lock_directory(run_directory))
        yield
