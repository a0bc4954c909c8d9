"""Print results to stdout and progress to stderr. Text from users is never interpreted as Rich markup."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import catalog
from catalog.support.progress import Progress, observe_compilation

from .progress_display import ProgressDisplay

if TYPE_CHECKING:
    from rich.console import Console

_PIPE_WIDTH = 10_000  # Wide enough that piped tables do not wrap.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_result[Result: dict[str, Any]](
    result: Result, as_json: bool, print_text: Callable[[Result], None] | None = None
) -> None:
    """Print ``result`` as JSON, or else as text: with ``print_text``, and by default with ``print_fields``."""
    if as_json:
        print(json.dumps(result, indent=2, default=str))
    else:
        (print_text or print_fields)(result)


def print_fields(result: dict[str, Any]) -> None:
    """Print scalars as lines, lists of rows as tables and dictionaries as sections. Empty fields are omitted."""
    for key, value in result.items():
        title = key.replace("_", " ")
        if key == "notes":
            print_notes(value)
        elif isinstance(value, dict):
            print(f"\n== {title}")
            print_fields(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            print_rows(value, title=f"{title}:")
        elif value is not None and value != []:
            print(f"{title}: {format_cell(value)}")


def print_line(text: str) -> None:
    """Print ``text``, which may include the user's ids and names, without control characters."""
    print(format_cell(text))


def print_notes(notes: list[str] | None) -> None:
    """Print each note as a paragraph."""
    for note in notes or []:
        print_line(f"\nNote: {note}")


def print_rows(
    rows: Sequence[Mapping[str, Any]],
    *,
    title: str = "",
    headers: Mapping[str, str] | None = None,
    omit_if_zero: Collection[str] = (),
) -> None:
    """Print dictionaries as a table. Nothing is printed without rows, and a column without any value is omitted.

    Args:
        rows: The rows, which all have the same keys.
        title: A line to print before the table, after a blank one.
        headers: Column headers by key. The header of any other column is its key.
        omit_if_zero: The keys of columns that are omitted if they are 0 in every row.
    """
    if not rows:
        return
    if title:
        print_line(f"\n{title}")
    keys = [key for key in rows[0] if any(row[key] if key in omit_if_zero else row[key] is not None for row in rows)]
    column_names = [(headers or {}).get(key, key.replace("_", " ")) for key in keys]
    print_table(column_names, [tuple(row[key] for key in keys) for row in rows])


def format_count(count: int, plural_noun: str) -> str:
    """Return text such as ``1,200 edges`` or ``1 edge``."""
    singular_noun = re.sub("ies$", "y", plural_noun).removesuffix("s")
    return f"{count:,} {singular_noun if count == 1 else plural_noun}"


def print_table(column_names: list[str], rows: list[tuple[Any, ...]]) -> None:
    """Print a table whose numeric columns are right-aligned."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column_index, name in enumerate(column_names):
        is_numeric = any(type(row[column_index]) in (int, float) for row in rows)
        table.add_column(format_cell(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(format_cell, row))
    _create_console().print(table)


def format_cell(value: Any) -> str:
    """Format a value for the terminal. Control characters are replaced by U+FFFD."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.1f}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_cell, value))}]"
    return _CONTROL_CHARACTERS.sub("\ufffd", str(value))


@contextmanager
def show_progress_bars() -> Iterator[Progress]:
    """Yield a progress callback that draws bars on stderr, and show there when kernels compile during the block."""
    with closing(ProgressDisplay()) as display, observe_compilation(display.report_compilation):
        yield display.report_progress


@contextmanager
def open_catalog(db: Path, workers: int | None = None, scheduler: str | None = None) -> Iterator[catalog.Catalog]:
    """Yield a ``Catalog`` that reports to progress bars."""
    with show_progress_bars() as progress:
        yield catalog.Catalog(db, workers=workers, scheduler=scheduler, progress=progress)


def _create_console() -> Console:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
