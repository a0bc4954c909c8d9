"""Whether ``build`` samples pairs, and ``export`` writes them, when no option says so."""

import json
from pathlib import Path

import pytest
from helpers import fetch_rows, fetch_value, write_release

from catalog import Catalog


@pytest.fixture
def unclassified_archive(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("source"), families=8) / "domains.pdb.tgz"


def export_row_type(database, output_directory):
    database.export("train", out=output_directory)
    return json.loads(Path(output_directory, "train/manifest.json").read_text())["what"]


def test_unclassified_structures_get_no_pairs_and_export_domains(unclassified_archive, cli):
    output = cli("build", unclassified_archive, "--ratios", "50/25/25", "--workers", 1)
    assert "Run `catalog pairs` if you need them." in output
    assert fetch_rows(Catalog(), "from pair_requests") == []
    cli("export")
    assert len(list(Path("shards").glob("*/domains-00000.parquet"))) == 3
    assert Catalog("rebuilt.duckdb", workers=1).build(unclassified_archive, recipe="shards").recipe.same_rows


def test_requested_pairs_are_kept_by_later_builds_until_none_are_requested(unclassified_archive):
    database = Catalog(workers=1)
    database.build(unclassified_archive, ratios="50/25/25", positives=12)
    database.build(unclassified_archive, seed=5, replace=True)
    assert fetch_value(database, "select count(*) from split_pairs where label = 1") == 12
    assert export_row_type(database, "first") == "pairs"
    database.build(unclassified_archive, positives=0)
    assert export_row_type(database, "second") == "domains"


def test_imported_pairs_are_exported_by_default(unclassified_archive):
    database = Catalog(workers=1)
    database.build(unclassified_archive, ratios="50/25/25")
    ids = database.sql("select domain_id from splits where split = 'train' order by all")["domain_id"]
    Path("pairs.csv").write_text(f"id_a,id_b\n{ids[0]},{ids[1]}\n")
    database.pairs(from_file="pairs.csv")
    assert export_row_type(database, "shards") == "pairs"
