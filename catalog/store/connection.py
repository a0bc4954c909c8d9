"""Open and configure DuckDB connections, and convert DuckDB's errors into ``CatalogError``."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import duckdb

from catalog.errors import CatalogError, format_command, format_option
from catalog.support.files import escape_file_name
from catalog.support.locks import UNSUPPORTED_LOCK_ERRNOS, LocksUnsupportedError

_ULIMIT_FRACTION = 0.2  # DuckDB's part of the limit, which libraries and thread stacks also count against.


def open_connection(path: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    """Open an existing DuckDB file, with a memory limit and without automatic installation of extensions.

    Raises:
        CatalogError: ``path`` is missing, is not a DuckDB file, or is locked by another connection.
    """
    require_catalog_file(path)
    require_utf8_path(path)
    # DuckDB would open a CSV or Parquet file as a database in memory, and download an extension for SQLite.
    if not _is_open_in_this_process(path):
        with open(path, "rb") as stream:
            if stream.read(12)[8:] != b"DUCK":
                raise CatalogError(f"{path} is not a DuckDB file. Choose another with {format_option('path')}.")
    try:
        connection = duckdb.connect(path.resolve(), read_only=read_only)
    except duckdb.Error as error:
        if any(os.strerror(code) in str(error) for code in UNSUPPORTED_LOCK_ERRNOS) or "locks are not" in str(error):
            raise LocksUnsupportedError(path) from error
        if "lock" in str(error).lower().split() or isinstance(error, duckdb.ConnectionException):
            raise CatalogError(
                f"{path} is open elsewhere: in another command, a notebook or a DuckDB shell. Wait for that or close "
                f"it, and try again. DuckDB reports: {error}"
            ) from error
        raise CatalogError(f"{path} cannot be opened: {error}") from error
    connection.execute("set enable_progress_bar = false; set autoinstall_known_extensions = false")
    _limit_memory(connection, _get_address_space_limit())
    return connection


def _get_address_space_limit() -> int | None:
    """Return the bytes that ``ulimit -v`` or ``ulimit -d`` allows, or None if there is no limit."""
    if sys.platform != "linux":
        return None
    import resource

    limits = {resource.getrlimit(limit_type)[0] for limit_type in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    return min(limits - {resource.RLIM_INFINITY}, default=None)


def _limit_memory(connection: duckdb.DuckDBPyConnection, address_space_limit: int | None) -> None:
    """Set DuckDB's memory limit to half of its default, and to at most a fraction of ``address_space_limit`` bytes.

    By default DuckDB fills 80% of the machine's or container's memory with its cache, and it ignores ``ulimit``.
    """
    ((default_limit,),) = connection.execute("reset memory_limit; select current_setting('memory_limit')").fetchall()
    amount, unit = default_limit.split()  # Such as "12.5 GiB".
    limit_bytes = float(amount) * 1024 ** "bKMGTP".index(unit[0]) / 2
    if address_space_limit:
        limit_bytes = min(limit_bytes, address_space_limit * _ULIMIT_FRACTION)
    connection.execute(f"set memory_limit = '{int(limit_bytes)} bytes'")


@contextmanager
def supervise_queries(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Let Ctrl-C interrupt the block's queries, and convert an out-of-memory error into ``CatalogError``."""
    previous_handler = signal.getsignal(signal.SIGINT)

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        # DuckDB would otherwise wait for its other threads to finish their tasks, however long that takes.
        with suppress(duckdb.Error):
            connection.interrupt()
        if callable(previous_handler):
            previous_handler(signal_number, frame)

    if has_installed_handler := callable(previous_handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise CatalogError(
            "DuckDB ran out of memory. Finished work is kept; "
            f"run the command again with fewer {format_option('workers')} or "
            f"more memory. DuckDB reports: {str(error).splitlines()[0]}"
        ) from error
    finally:
        if has_installed_handler:
            signal.signal(signal.SIGINT, previous_handler)


def require_catalog_file(path: Path) -> None:
    """Raise ``CatalogError`` unless ``path`` is an existing file."""
    if not path.is_file():
        raise CatalogError(
            f"There is no catalog at {path}. Check {format_option('path')}, "
            f"or create one with {format_command('build')}."
        )


def require_utf8_path(path: Path) -> None:
    """Raise ``CatalogError`` unless the resolved ``path`` is valid UTF-8, as DuckDB requires."""
    try:
        str(path.resolve()).encode()
    except UnicodeEncodeError:
        raise CatalogError(
            f"DuckDB cannot open {escape_file_name(str(path.resolve()))}, because that path is "
            f"not UTF-8. Rename the file or directory, or choose another {format_option('path')}."
        ) from None


def _is_open_in_this_process(path: Path) -> bool:
    """Return whether this process has a file descriptor for ``path``.

    Such a file must not be opened a second time: closing any descriptor releases DuckDB's POSIX lock on it.
    """
    file_status = path.stat()
    for descriptor in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            if os.path.samestat(file_status, os.fstat(int(descriptor.name))):
                return True
    return False
