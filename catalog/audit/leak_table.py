"""Write the table of all leaks for ``audit --out``."""

from pathlib import Path

from catalog.audit.scheme_query import SchemeQuery
from catalog.errors import CatalogError, format_option
from catalog.formats.table_output import format_table, validate_table_suffix
from catalog.store.queries import load_sql
from catalog.support.files import PathLike, write_text


def validate_leak_table_path(output_path: PathLike | None, split_paths: list[Path]) -> Path | None:
    """Return the keyword ``out`` as a path, after checking its suffix and that it is none of the audited files."""
    if output_path is None:
        return None
    validate_table_suffix(path := Path(output_path))
    if path.exists() and any(other.exists() and path.samefile(other) for other in split_paths):
        raise CatalogError(f"{format_option('out')} is the split that is being audited: {path}. Choose another file.")
    return path


def write_leak_table(scheme_query: SchemeQuery, output_path: Path | None) -> None:
    """Write one row for each leak to a CSV or TSV file. Do nothing if ``output_path`` is None."""
    if output_path is not None:
        leaks = scheme_query.fetch_frame(load_sql("steps/audit/leak_rows"))
        write_text(output_path, format_table(output_path, leaks.columns, leaks.iter_rows()))
