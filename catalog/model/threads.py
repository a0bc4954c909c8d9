"""Run torch on several CPU cores, without threads that spin.

torch divides each operation among OpenMP threads, which spin while they wait for each other. If another process needs
a core, that makes small operations many times slower. So independent tasks run on a pool of ordinary threads instead,
each with one OpenMP thread. That also keeps the results independent of the number of cores.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch

from catalog.support.cores import count_usable_cores
from catalog.support.parallel import Workers


def count_torch_threads() -> int:
    """Return torch's thread count, which the user may have set, limited to the usable cores."""
    return min(torch.get_num_threads(), count_usable_cores())


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Divide each of the calling thread's torch operations among ``thread_count`` threads, within the context."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


class TorchWorkers:
    """Runs tasks that compute on ``device``: on a thread pool for the CPU, and otherwise in the calling thread.

    A task does not inherit the caller's ``no_grad`` or autocast context.
    """

    def __init__(self, device: torch.device) -> None:
        self._pool = Workers(count_torch_threads()) if device.type == "cpu" else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.__exit__(*exception)
            # A worker's setting also became the default for new threads. This restores the caller's.
            torch.set_num_threads(torch.get_num_threads())

    def map_tasks[Result](self, function: Callable[[Any], Result], tasks: Iterable[Any]) -> Iterator[Result]:
        """Yield ``function(task)`` for each of ``tasks``, in order. Tasks are submitted lazily."""
        return self._pool.map_tasks(_run_on_one_thread, tasks, function) if self._pool else map(function, tasks)


def _run_on_one_thread[Result](task: Any, function: Callable[[Any], Result]) -> Result:
    if torch.get_num_threads() > 1:
        torch.set_num_threads(1)
    return function(task)
