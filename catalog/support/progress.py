"""The progress callback, through which the library reports progress without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

type Progress = Callable[[str, int, int | None], None]
"""Called with a step's name, the number of items completed so far, and the total number, or None if it is unknown."""
type CompilationCallback = Callable[[bool], None]
"""Called with True when a kernel starts to compile and with False when it ends, in the thread that compiles it."""

_COMPILATION_CALLBACKS: list[CompilationCallback] = []


def ignore_progress(step: str, done: int, total: int | None) -> None:
    """Ignore a progress report. This is the default callback."""


@contextmanager
def observe_compilation(callback: CompilationCallback) -> Iterator[None]:
    """Report the compilations of all threads to ``callback`` during the block. This does not import Numba."""
    _COMPILATION_CALLBACKS.append(callback)
    try:
        yield
    finally:
        _COMPILATION_CALLBACKS.remove(callback)


def report_compilation(is_compiling: bool) -> None:
    """Pass ``is_compiling`` to each callback of ``observe_compilation``."""
    for callback in tuple(_COMPILATION_CALLBACKS):
        callback(is_compiling)
