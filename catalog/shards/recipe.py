"""Build the recipe: the section of a manifest from which ``build --recipe`` reproduces the dataset."""

import re
from importlib.metadata import version

from catalog.audit.scheme_query import SchemeQuery
from catalog.settings import ShardContent, Split
from catalog.shards.manifest import Recipe
from catalog.split.partitions import list_partitions
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.store.tables.pairs import PairRequest
from catalog.store.tables.schemes import Scheme
from catalog.support.files import compute_digest
from catalog.support.versions import __version__

_CATH_RELEASE_PATTERN = re.compile(r"(?i)cath.*v(\d+)_(\d+)_(\d+)")
# The libraries that compute or write rows. The version of the search tool is recorded separately.
_RECORDED_LIBRARIES = ("duckdb", "numba", "numpy", "polars")
_PARTITION_GROUPS_QUERY = """select group_id from group_assignments
    where scheme = $name and format_partition_name(split, partition) = $partition_name order by group_id"""


def build_recipe(
    scheme_query: SchemeQuery, scheme: Scheme, row_type: ShardContent, digest_by_split: dict[Split, str]
) -> Recipe:
    """Return the recipe of ``scheme``, including a hash of each split's rows and their values.

    Args:
        scheme_query: The source of the scheme's rows.
        scheme: The stored settings of the scheme.
        row_type: Whether pairs or domains are hashed.
        digest_by_split: The result of ``compute_content_digest`` for each split, without a tier filter.
    """
    recipe = build_recipe_without_contents(scheme_query.database, scheme)
    for split, content_digest in digest_by_split.items():
        value_digest = scheme_query.fetch_value(load_sql("steps/shards/values"), what=row_type, split=split)
        recipe.contents[split] = compute_digest(content_digest, value_digest)
    return recipe


def build_recipe_without_contents(database: Database, scheme: Scheme) -> Recipe:
    """Return the versions, inputs and options of ``scheme`` as a recipe whose ``contents`` is empty."""
    inputs = database.fetch_rows(load_sql("steps/shards/inputs"), name=scheme.scheme)
    file_names = [*database.fetch_column("select source from sources"), *(entry["name"] for entry in inputs)]
    releases = {".".join(match.groups()) for name in file_names if (match := _CATH_RELEASE_PATTERN.search(name))}
    tool_versions = dict(
        database.run_query("select engine, coalesce(tool_version, 'unknown') from searches order by all").fetchall()
    )
    # The first entry is train or the last partition. It is omitted, because it gets all groups that are not listed.
    held_out_names = [] if scheme.method == "given" else list_partitions(scheme)["part"].to_list()[1:]
    pair_request = database.get_row(PairRequest, scheme=scheme.scheme)
    library_versions = {library: version(library) for library in _RECORDED_LIBRARIES}
    return Recipe(
        versions={"cath-catalog": __version__, **tool_versions, **library_versions},
        release=releases.pop() if len(releases) == 1 else None,
        inputs=inputs,
        searches=database.fetch_rows(
            "select engine, rounds, parse_filename(profiles_from) as profiles_from from searches order by all"
        ),
        split=scheme.to_keywords(),
        held_out_groups={
            name: database.fetch_column(_PARTITION_GROUPS_QUERY, name=scheme.scheme, partition_name=name)
            for name in held_out_names
        },
        pairs=pair_request.to_keywords() if pair_request else None,
        contents={},
        edge_kinds=scheme.edge_kinds,
        columns=[
            row
            for row in database.fetch_rows("from input_columns order by all")
            if any((row["role"], row["name"]) == (entry["role"], entry["name"]) for entry in inputs)
        ],
    )
