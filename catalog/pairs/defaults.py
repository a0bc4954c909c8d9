"""Decide whether ``build`` and ``export`` work with pairs when no option says so."""

from catalog.store.database import Database
from catalog.store.queries import load_sql


def uses_pairs_by_default(database: Database, scheme: str) -> bool:
    """Return whether most structures have a superfamily, or pairs have been requested or imported for ``scheme``.

    Without superfamilies, a positive needs a sequence edge, and a small split often has none.
    """
    return bool(database.fetch_value(load_sql("steps/pairs/uses_pairs_by_default"), scheme=scheme))
