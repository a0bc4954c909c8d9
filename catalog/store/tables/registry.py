"""The model of every table, by table name."""

from catalog.store.tables import domains, holdouts, pairs, schemes, searches
from catalog.store.tables.base import Table

TABLE_MODELS: dict[str, type[Table]] = {
    str(model.__tablename__): model
    for module in (domains, searches, holdouts, schemes, pairs)
    for model in vars(module).values()
    if hasattr(model, "__table__")
}
