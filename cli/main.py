"""The ``catalog`` command."""

import atexit
import errno
import gc
import io
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from catalog.errors import CatalogError
from catalog.support.versions import __version__

from . import building, inspecting, learning
from .command import Command

app = Typer(
    help="Leak-free splits of CATH or of your own proteins, TM-align labels and a trainer. Start with: catalog demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    building.demo,
    building.fetch,
    building.ingest,
    building.graph,
    building.split,
    building.holdout,
    building.pairs,
    building.build,
    building.export,
    inspecting.sql,
    inspecting.audit,
    inspecting.explain,
    inspecting.tm_align,
    inspecting.cluster,
    inspecting.report,
    inspecting.info,
    learning.train,
    learning.evaluate,
    learning.align,
):
    app.command(cls=Command)(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"cath-catalog {__version__}")
        raise Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _skip_final_collections() -> None:
    """Keep the exiting interpreter's garbage collector from scanning every object of the imported libraries."""
    # If their objects are not collected, Triton reports leaks on stderr, and DuckDB 1.5 aborts the process.
    if sys.modules.keys().isdisjoint({"triton", "duckdb"}):
        gc.freeze()


def run(arguments: list[str] | None = None) -> None:
    """Run the command line. An error that the user can fix is printed to stderr without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Names may contain characters that the locale cannot encode.
    atexit.register(_skip_final_collections)
    try:
        app(arguments, prog_name="catalog")
    except CatalogError as error:
        sys.exit(f"Error: {error.for_cli}")
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "os error 28" in str(error)
        if is_disk_full:
            sys.exit(f"Error: {error}. Free some space, and run the same command again.")
        sys.exit(f"Error: {error}.{' Check the path and its permissions.' if error.filename else ''}")
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # DuckDB raises this on Ctrl-C.
            raise
        sys.exit(130)
    except MemoryError:
        sys.exit(
            "Error: out of memory. Finished work is kept; run the command again with fewer --workers or more memory."
        )
