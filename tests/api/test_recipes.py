"""Rebuild a dataset from its manifest in another directory."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import execute_sql, fetch_rows, get_domain_in_split, write_release

from catalog import Catalog, CatalogError


def read_shards(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in Path(root).glob("*/pairs-*")}


def read_dataset_hash():
    return re.search("Dataset hash `(.+?)`", Path("shards/README.md").read_text())[1]


@pytest.fixture
def published_dataset(tmp_path, monkeypatch):
    """Export a dataset with user-supplied pairs and a holdout added after the split, then enter a new directory."""
    (source := tmp_path / "release").mkdir()
    write_release(source, families=12)
    database = Catalog()
    database.build(source, ratios="50/25/25", rounds=1, seed=3, positives=30, negative_cutoff=0.25)
    Path("late.txt").write_text(get_domain_in_split(database, "train"))
    database.holdout("late.txt", name="mine")
    Path("user_pairs.tsv").write_text(
        f"{get_domain_in_split(database, 'test')}\t{get_domain_in_split(database, 'test', 6)}\n"
    )
    database.pairs(from_file="user_pairs.tsv")
    database.export()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    shutil.copy("../shards/val/manifest.json", "paper.json")


@pytest.mark.slow
def test_recipe_reproduces_identical_shards_in_another_directory(published_dataset, cli):
    assert "needs the holdout file late.txt" in cli("build", "--recipe", "paper.json", "../release", fails=True)
    shutil.copy("../late.txt", "renamed.txt")
    shutil.copy("../user_pairs.tsv", ".")
    arguments = ("build", "--recipe", "paper.json", "--holdout", "renamed.txt")
    assert "Name the files or the directory" in cli(*arguments, fails=True)
    assert "Leave --seed out" in cli(*arguments, "--seed", "1", fails=True)
    for _ in range(2):
        assert json.loads(cli(*arguments, "../release", "--json"))["recipe"]["same_rows"]
    Catalog().export()
    assert read_shards("shards") == read_shards("../shards") != {}
    assert f"`{read_dataset_hash()}`" in Path("../shards/README.md").read_text()
    Path("extra.txt").write_text("1001A00")
    assert "extra.txt is not a holdout of the recipe" in cli(*arguments, "--holdout", "extra.txt", fails=True)
    Path("more.tsv").write_text("1001A00 1001A01")
    Catalog().pairs(from_file="more.tsv")
    with pytest.raises(CatalogError, match="Another scheme 'default' exists"):
        Catalog().build("../release", recipe="paper.json", holdouts=["renamed.txt"])


@pytest.mark.slow
def test_recipe_check_fails_and_names_changed_inputs(published_dataset, cli):
    domain_list = Path(shutil.copytree("../release", "release")) / "cath-domain-list.txt"
    domain_list.write_text(domain_list.read_text().split("\n", 1)[1])
    shutil.copy("../user_pairs.tsv", "../shards")
    output = cli("build", "--recipe", "../shards", "release", "--holdout", "../late.txt", fails=True)
    assert "The rows DIFFER" in output
    assert "No input has the checksum of: cath-domain-list.txt." in output


@pytest.mark.parametrize("row_type", ["pairs", "domains"])
def test_recipe_hash_depends_on_alignments_and_coordinates(built, row_type):
    def export_and_read_hash():
        built.export("val", what=row_type)
        return json.loads(Path("shards/val/manifest.json").read_text())["recipe"]["contents"]["train"]

    before = export_and_read_hash()
    execute_sql(
        built,
        "update alignments set aligned_b = aligned_b[2:]",
        "update structures set coordinates = coordinates[2:]",
    )
    assert export_and_read_hash() != before


@pytest.mark.slow
def test_card_has_methods_and_a_dataset_hash(built):
    built.export()
    before = read_dataset_hash()
    card = Path("shards/README.md").read_text()
    ((negatives,),) = fetch_rows(built, "select count(*) from split_pairs where kind = 'dissimilar'")
    assert "into 80 for training, 40 for validation and 40 for testing" in card
    assert f"120 positives share a superfamily and differ in sequence. {negatives} negatives" in card
    assert "### one_sided_shortcuts" in card
    built.pairs(positives=119)
    built.export()
    assert read_dataset_hash() != before
