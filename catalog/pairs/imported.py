"""Import user-supplied pairs of domains, and align them."""

from pathlib import Path

from catalog.errors import CatalogError
from catalog.formats.id_pairs import expand_id_pairs, read_id_pairs
from catalog.pairs.domains import SplitDomains
from catalog.pairs.labeller import Labeller
from catalog.settings import ColumnOptions
from catalog.store.aliases import load_resolver
from catalog.store.checksums import load_column_options, record_input, store_column_options
from catalog.store.database import Database
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.tmalign.alignment import NO_LIMITS


def store_imported_pairs(database: Database, scheme: str, path: Path | None, columns: ColumnOptions) -> list[str]:
    """Replace the scheme's imported pairs by those in ``path``, or delete them if ``path`` is None.

    Returns:
        Notes on the columns that were read, and on the pairs that cannot be stored.
    """
    database.load_scheme(scheme)  # Raises if the scheme does not exist.
    resolver = load_resolver(database.connection)
    id_pairs: list[tuple[str, str]] = []
    notes = []
    if path:
        columns = load_column_options(database, "pairs", path, columns)
        id_pairs, note = read_id_pairs(path, resolver, columns)
        notes.append(note)
    matches = resolver.resolve(name for pair in id_pairs for name in pair)
    pairs = expand_id_pairs(id_pairs, matches)
    if path and pairs.is_empty():
        raise CatalogError(f"{path} has no pair of two different domains of this catalog.")
    with database.open_transaction():
        database.delete_rows("given_pairs", scheme=scheme)
        database.insert_frame("given_pairs", pairs, scheme=scheme)
        record_input(database, "pairs", scheme, path)
        if path:
            store_column_options(database, "pairs", path, columns)
    rejected_by_reason = {
        "name an id that the catalog lacks": [(a, b) for a, b in id_pairs if not (matches[a] and matches[b])],
        "are of a domain with itself": [
            (a, b) for a, b in id_pairs if len({*matches[a], *matches[b]}) == 1 and matches[a] == matches[b]
        ],
    }
    return notes + [
        f"{len(rows):,} of the file's {len(id_pairs):,} pairs are left out: they {reason}, "
        f"such as {' ~ '.join(rows[0])}."
        for reason, rows in rejected_by_reason.items()
        if rows
    ]


def align_imported_pairs(
    database: Database, scheme: str, split: str, domains: SplitDomains, workers: Workers, progress: Progress
) -> None:
    """Align and store the scheme's imported pairs that have both endpoints in ``domains`` and no alignment yet."""
    query = "from given_pairs anti join alignments using (domain_a, domain_b) where scheme = $scheme"
    if len(pairs := domains.select_pairs(database, query, scheme=scheme).select("a", "b").to_numpy()):
        labeller = Labeller(database, domains, workers, NO_LIMITS)
        labeller.score_pairs(
            pairs,
            screen=False,
            report_progress=lambda completed_count: progress(f"Given pairs in {split}", completed_count, len(pairs)),
        )
        labeller.flush_results()
