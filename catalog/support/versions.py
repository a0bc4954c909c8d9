"""The versions of the package and of the file formats that it writes. All earlier formats remain readable."""

from catalog.errors import CatalogError

__version__ = "0.3.0"

CATALOG_FORMAT = 3  # The tables in a catalog's DuckDB file.
SHARD_FORMAT = 3  # An export: its shards and their manifest.
RUN_FORMAT = 3  # The directory of a training run.


def require_known_format(path: object, version: int, max_version: int) -> None:
    """Raise ``CatalogError`` if the format ``version`` of ``path`` is newer than ``max_version``."""
    if version > max_version:
        raise CatalogError(
            f"{path} has format version {version}, but this cath-catalog reads only up to {max_version}. "
            "Upgrade cath-catalog."
        )
