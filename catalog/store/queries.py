"""Load the SQL files that are packaged in ``catalog/sql``."""

from functools import cache
from importlib import resources


@cache
def load_sql(name: str) -> str:
    """Return the text of a SQL file. ``name`` is its path without the extension, such as ``views/splits``."""
    return (resources.files("catalog.sql") / f"{name}.sql").read_text(encoding="utf-8")


def list_sql_files(directory: str) -> list[str]:
    """Return the sorted names of the SQL files in ``directory``, without their extension."""
    files = (resources.files("catalog.sql") / directory).iterdir()
    return sorted(file.name.removesuffix(".sql") for file in files if file.name.endswith(".sql"))
