"""Run tasks in parallel, on local threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from catalog.errors import CatalogError, format_option, require_at_least
from catalog.support.cores import count_usable_cores
from catalog.support.versions import __version__

_CONNECT_TIMEOUT_SECONDS = 10
_PENDING_TASKS_PER_WORKER = 4  # Bounds the memory of the results that have not been consumed yet.


class Workers:
    """A thread pool or a Dask client that returns results in task order.

    The kernels release the GIL, so threads use all local cores. Tasks carry their input data, so Dask workers need
    neither the catalog nor a shared disk.

    Args:
        count: The number of threads; by default one per usable core. With Dask, it follows the cluster's size.
        scheduler: The address of a Dask scheduler, or None to use local threads.
    """

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        self.count = count_usable_cores() if count is None else count
        require_at_least("workers", self.count, 1)
        self.is_remote = scheduler is not None
        self._pool: Any = ThreadPoolExecutor(self.count) if scheduler is None else _connect_to_scheduler(scheduler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.is_remote:
            self._pool.close()
        else:
            self._pool.shutdown(cancel_futures=True)

    def broadcast(self, value: Any) -> Any:
        """Send a large ``value`` to the Dask cluster once, and return a handle to pass to ``map_tasks`` in its place.

        With local threads, return ``value`` itself.
        """
        # Unlike scattered data, a task's result is computed again when the worker that held it dies.
        return self._pool.submit(_return_unchanged, value) if self.is_remote else value

    def map_tasks[Result](
        self, function: Callable[..., Result], tasks: Iterable[Any], *shared_arguments: Any
    ) -> Iterator[Result]:
        """Yield ``function(task, *shared_arguments)`` for each of ``tasks``, in order. Tasks are submitted lazily."""
        options = {"pure": False} if self.is_remote else {}
        pending: deque[Any] = deque()
        if self.is_remote:
            self._validate_worker_versions()
            function = _add_version_check(function)
        for task in tasks:
            pending.append(self._pool.submit(function, task, *shared_arguments, **options))
            if len(pending) >= _PENDING_TASKS_PER_WORKER * self.count:
                yield self._wait_for_result(pending.popleft())
        while pending:
            yield self._wait_for_result(pending.popleft())

    def _validate_worker_versions(self) -> None:
        """Raise CatalogError if a connected worker has another cath-catalog version.

        ``map_tasks`` calls this before it submits its tasks, because such a worker may fail to unpickle them.
        """
        self._pool.run(_add_version_check(int))

    def _wait_for_result(self, future: Any) -> Any:
        """Return the result of ``future``. With Dask, also update ``count`` to the cluster's number of threads."""
        if not self.is_remote:
            return future.result()
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            result = future.result()
            self.count = max(1, sum(self._pool.nthreads().values()))  # Workers may join or leave the cluster.
        except (KilledWorker, CancelledError, OSError) as error:
            raise CatalogError(
                f"The Dask cluster failed ({error}). Finished work is stored: run the command again."
            ) from error
        return result


def split_into_chunks(items: Any, size: int) -> Iterator[Any]:
    """Yield consecutive slices of a sequence or an array. Each has ``size`` items, except perhaps the last."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _add_version_check[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap a task so that it fails on a Dask worker whose cath-catalog version differs from this process's.

    The wrapper is a closure, which Dask pickles by value, so it also runs on a worker whose version lacks it.
    """
    expected_version = __version__

    def run_checked(*arguments: Any) -> Result:
        from catalog.support import versions

        if versions.__version__ != expected_version:
            raise CatalogError(
                f"A Dask worker has cath-catalog {versions.__version__}, but this process has {expected_version}. "
                "Install the same version on every worker, and restart them."
            )
        return function(*arguments)

    return run_checked


def _return_unchanged(value: Any) -> Any:
    return value


def _connect_to_scheduler(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise CatalogError(
            f"{format_option('scheduler')} needs Dask: install this package's 'cluster' extra."
        ) from error
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CatalogError(
            f"No Dask scheduler responds at {address}. Start one with `dask scheduler`, and pass the "
            "address that it prints."
        ) from error
