"""Define, read and verify the ``manifest.json`` of an exported split. Reading one requires no database."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from catalog.errors import CatalogError, format_command
from catalog.results.record import Record
from catalog.settings import SPLITS, ShardContent, ShardFormat, Split
from catalog.store.queries import load_sql
from catalog.support.files import compute_checksum, compute_digest, read_versioned_json
from catalog.support.versions import SHARD_FORMAT

if TYPE_CHECKING:
    from catalog.audit.scheme_query import SchemeQuery

MANIFEST_FILENAME = "manifest.json"
CARD_FILENAME = "README.md"


class Recipe(Record):
    """The versions, input checksums and options that reproduce a dataset from its input files."""

    versions: dict[str, str]
    """The version of cath-catalog, of each search engine and of each library that computes rows, by name."""
    release: str | None
    """The CATH release, such as ``4.3.0``; None unless the file names of the sources identify exactly one."""
    inputs: list[dict[str, str]]
    """Rows of ``input_checksums``."""
    searches: list[dict[str, Any]]
    """The keywords of ``graph``, for each engine."""
    split: dict[str, Any]
    """The keywords of ``split``."""
    held_out_groups: dict[str, list[str]]
    """The group ids by split or partition name: for val and test, or for all partitions but the last.

    The ids are stored because they depend on what the catalog contained when the groups were assigned.
    """
    pairs: dict[str, Any] | None
    """The keywords of ``pairs``; None if that step was not run."""
    contents: dict[str, str]
    """For each split, a hash of its rows with their alignments or coordinates."""
    columns: list[dict[str, Any]] | None = None
    """Rows of ``input_columns``: the id and split columns that the user named. None in shard format 2."""
    edge_kinds: list[str] | None = None
    """As in ``schemes``. None in shard format 2, whose schemes did not compare regions."""


class Manifest(Record):
    """The contents and provenance of one split's directory of shards. The field names are the JSON keys."""

    split: Split
    format_version: int
    what: ShardContent
    """The row type: pairs or domains."""
    format: ShardFormat
    scheme: str
    tier: int | None
    """The percent identity of the validation tier that the export selected; None if it selected no tier."""
    partition: int | None = None
    """The number of the partition that is used as test; None if the export selected no partition."""
    fingerprint: str
    """A hash of every domain's split, tier and sequence. Splits with equal fingerprints come from one assignment."""
    settings: dict[str, Any]
    """The options that the scheme and its pairs were created with, by name."""
    sources: list[dict[str, Any]]
    """One row for each ingested source."""
    audits: dict[str, list[dict[str, Any]]]
    """The rows of each audit at export time, by audit name."""
    counts: dict[str, int]
    """The split's row counts, which the dataset card lists."""
    content: str
    """A hash that identifies the exported rows, from ``compute_content_digest``."""
    holdouts: list[dict[str, str]] | None = None
    """The name and digest of each holdout that train and val exclude. Format 1 has only the names, in ``settings``."""
    catalog: str | None = None
    """The path of the catalog file at export time, relative to the split's directory. None in shard format 1."""
    recipe: Recipe | None = None
    """The inputs and options that reproduce the dataset. None in shard format 1."""
    further_columns: dict[str, str] | None = None
    """The Hugging Face dtype of each partition or label column, by column name."""
    from_cath: bool | None = None
    """Whether the data come from CATH, whose licence requires attribution."""
    aliases: dict[str, list[str]] | None = None
    """Only for the pairs of train: each domain's rows of ``domain_aliases``, with which ``evaluate`` resolves ids."""
    folds: dict[str, str] | None = None
    """Only for the pairs of train: the fold of each superfamily whose id does not start with its fold's id."""
    files: list[dict[str, Any]]
    """One entry per shard file, with its ``name``, its number of ``rows`` and its ``sha256`` checksum."""

    @property
    def description(self) -> str:
        """The row type, tier, scheme, test partition and format as a phrase.

        Without ``replace``, an export overwrites only shards that have the same description.
        """
        tier = "" if self.tier is None else f"tier {self.tier} of "
        partition = "" if self.partition is None else f" with partition {self.partition} as test"
        return f"{self.what} of {tier}the scheme {self.scheme!r}{partition} as {self.format}"

    def has_same_schema(self, other: Manifest) -> bool:
        """Return whether the shards of ``other`` have the same columns and file format."""
        return all(self.get(key) == other.get(key) for key in ("what", "format", "format_version", "further_columns"))


def compute_scheme_fingerprint(scheme_query: SchemeQuery) -> str:
    """Return a hash of every domain's split, tier and sequence in the scheme."""
    return compute_digest(scheme_query.fetch_value(load_sql("steps/shards/fingerprint")))


def compute_content_digest(scheme_query: SchemeQuery, row_type: ShardContent, split: Split, tier: int | None) -> str:
    """Return an order-independent hash of the keys, labels and partitions of the rows that an export would write."""
    row_digest = scheme_query.fetch_value(load_sql("steps/shards/content"), what=row_type, split=split, tier=tier)
    label_digest = scheme_query.fetch_value(load_sql("steps/shards/label_digest"), split=split)
    return "-".join(filter(None, (row_digest, label_digest)))


def compute_content_digests(scheme_query: SchemeQuery, row_type: ShardContent) -> dict[Split, str]:
    """Return the content digest of each split, without a tier filter."""
    return {split: compute_content_digest(scheme_query, row_type, split, None) for split in SPLITS}


def describe_staleness(manifest: Manifest, scheme_query: SchemeQuery) -> str | None:
    """Return why the scheme would now export other rows than ``manifest`` records, or None if it is up to date."""
    with suppress(CatalogError):  # If the scheme no longer has that partition, the fingerprint differs below.
        scheme_query = scheme_query.select_test_partition(manifest.partition)
    if manifest.fingerprint != compute_scheme_fingerprint(scheme_query):
        if manifest.scheme != scheme_query.scheme:
            return f"it was exported from the scheme {manifest.scheme!r}"
        return "domains have changed split or sequence since the export"
    if manifest.content != compute_content_digest(scheme_query, manifest.what, manifest.split, manifest.tier):
        return f"the catalog's {manifest.what} have changed since the export"
    return None


def read_manifest(directory: Path, name: str = MANIFEST_FILENAME) -> Manifest:
    """Read the manifest file ``name`` in a split's ``directory``.

    Raises:
        CatalogError: If the file is missing, is corrupt or has a newer format version.
    """
    path = directory / name
    if path.is_file():
        fields = read_versioned_json(path, SHARD_FORMAT)
        try:
            recipe = {"recipe": Recipe.from_json(fields["recipe"])} if fields.get("recipe") else {}
            return Manifest.from_json(fields | recipe)
        except (TypeError, AttributeError) as error:
            raise CatalogError(f"{path} is damaged ({error}). Export or copy it again.") from error
    if exported_splits := [split for split in SPLITS if (directory / split / MANIFEST_FILENAME).is_file()]:
        raise CatalogError(
            f"{directory} is the root of an export, not a split directory. Name one of its split directories, such as "
            f"{directory / exported_splits[0]}."
        )
    export_command = (
        format_command("export", split=directory.name) if directory.name in SPLITS else format_command("export")
    )
    raise CatalogError(f"There are no shards in {directory}. Check the path, or run {export_command}.")


def require_parquet_shards(directory: Path, manifest: Manifest, row_type: str) -> None:
    """Raise ``CatalogError`` unless ``manifest`` describes Parquet shards whose rows are ``row_type``."""
    if (manifest.what, manifest.format) != (row_type, "parquet"):
        raise CatalogError(
            f"{directory} holds {manifest.what} as {manifest.format}, but {row_type} as parquet are required. "
            f"Run {format_command('export', what=row_type)}."
        )


def read_split_manifests(root: Path) -> dict[Split, Manifest]:
    """Return the manifest of each split that is exported under ``root``."""
    return {split: read_manifest(root / split) for split in SPLITS if (root / split / MANIFEST_FILENAME).is_file()}


def find_unlisted_shards(directory: Path, listed_names: Collection[str]) -> list[Path]:
    """Return the files in ``directory`` that a glob for shards would load, but that are not in ``listed_names``."""
    paths = (path for row_type in ("pairs", "domains") for path in directory.glob(f"{row_type}-[0-9]*"))
    return sorted(path for path in paths if path.name not in listed_names)


def find_corrupt_shards(directory: Path, manifest: Manifest) -> list[str]:
    """Return the paths of the shards in ``manifest`` that are missing or fail their checksum."""
    checksums = {directory / file["name"]: file["sha256"] for file in manifest.files}
    return [
        str(path) for path, expected in checksums.items() if not path.is_file() or compute_checksum(path) != expected
    ]
