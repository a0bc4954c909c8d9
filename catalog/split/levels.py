"""Resolve the options ``by`` and ``stratify`` against a catalog's classification and labels."""

from catalog.errors import CatalogError, format_command, format_option, require_choice
from catalog.settings import CLASSIFICATION_LEVELS
from catalog.store.database import Database


def load_label_names(database: Database) -> list[str]:
    """Return the sorted names of the labels that at least one domain has."""
    return database.fetch_column("select distinct name from labels semi join domains using (domain_id) order by name")


def choose_default_grouping(database: Database) -> str:
    """Return the default of the option ``by``: fold if more than half of the domains have one, otherwise cluster."""
    return "fold" if database.fetch_value("select 2 * count(fold) > count(*) from domains") else "cluster"


def resolve_grouping(database: Database, by: str) -> str:
    """Validate the option ``by``, and return fold, superfamily, cluster, tiers or ``label:NAME``.

    The value edges is an alias of cluster, for catalogs that have a label named cluster.
    """
    normalized = by.strip().lower()
    label_names = load_label_names(database)
    is_classified = bool(database.fetch_value("select count(fold) from domains"))
    if normalized == "cluster" and normalized in label_names:
        raise CatalogError(
            f"{format_option('by', 'cluster')} is ambiguous, because the catalog has a label named 'cluster'. Pass "
            f"{format_option('by', 'label:cluster')} to group by that label, "
            f"or {format_option('by', 'edges')} to group by the "
            "clusters of the sequence search."
        )
    if normalized in ("cluster", "edges", "tiers") or (normalized in CLASSIFICATION_LEVELS and is_classified):
        return "cluster" if normalized == "edges" else normalized
    if normalized in CLASSIFICATION_LEVELS and normalized not in label_names:
        raise CatalogError(
            f"No domain has a {normalized}. Run {format_command('ingest')} on a domain list, or with "
            f"{format_option('labels', 'TABLE')}; or pass {format_option('by', 'cluster')}."
        )
    label_name = normalized.removeprefix("label:")
    if label_name not in label_names:
        available_levels = CLASSIFICATION_LEVELS if is_classified else ()
        require_choice(format_option("by"), by, [*available_levels, "cluster", "tiers", *label_names])
    return f"label:{label_name}"


def resolve_group_level(database: Database, by: str, scheme: str) -> str:
    """Return the ``group_level`` in the view ``groupings`` that a resolved ``by`` selects for the named scheme."""
    by = choose_default_grouping(database) if by == "tiers" else by
    return f"scheme:{scheme}" if by == "cluster" else by


def resolve_label_names(database: Database, names: str) -> str:
    """Validate semicolon-separated label names, and return them in lower case and sorted."""
    if not (label_names := load_label_names(database)):
        raise CatalogError(f"The catalog has no labels. Run {format_command('ingest', labels='TABLE')} first.")
    resolved_names = sorted({name.strip().lower() for name in names.split(";")})
    for name in resolved_names:
        require_choice("label", name, label_names)
    return ";".join(resolved_names)
