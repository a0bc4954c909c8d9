"""Count how often a split has been scored."""

from contextlib import suppress
from pathlib import Path

from catalog.errors import CatalogError
from catalog.support.files import read_versioned_json, write_json
from catalog.support.versions import RUN_FORMAT
from catalog.training.locking import acquire_guard_lock
from catalog.training.run import Run

_EVALUATIONS_FILE = "evaluations.json"


def count_evaluation(run: Run, split: str) -> tuple[int, bool]:
    """Increment the count for ``split`` in the run's evaluations.json.

    Returns:
        The number of scorings including this one, summed over ``run`` and the sibling runs that have the same
        split fingerprint; and whether the file could be written.
    """
    path = run.directory / _EVALUATIONS_FILE
    fingerprint = run.description["fingerprint"]
    try:
        with acquire_guard_lock(run.directory):
            counts = _read_counts(path, fingerprint) if path.is_file() else {}
            counts[split] = counts.get(split, 0) + 1
            write_json(path, {"format_version": RUN_FORMAT, "fingerprint": fingerprint, "counts": counts})
        is_stored = True
    except OSError:
        is_stored = False
    total = 0 if is_stored else 1
    for sibling_path in run.directory.absolute().parent.glob(f"*/{_EVALUATIONS_FILE}"):
        with suppress(CatalogError, OSError):  # A sibling directory may belong to another tool.
            total += _read_counts(sibling_path, fingerprint).get(split, 0)
    return total, is_stored


def _read_counts(path: Path, fingerprint: str) -> dict[str, int]:
    """Return the file's count for each split, or {} if its ``fingerprint`` differs. Raise if it is corrupt."""
    content = read_versioned_json(path, RUN_FORMAT)
    counts = content.get("counts")
    if not isinstance(counts, dict) or not all(isinstance(count, int) for count in counts.values()):
        raise CatalogError(f"{path} is damaged, or was not written by cath-catalog: expected integers under 'counts'.")
    return counts if content.get("fingerprint") == fingerprint else {}
