"""The user's own edges are respected by splits, audits, holdouts, explain, the card and the recipe."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from helpers import fetch_rows, generate_sequence, write_fasta

from catalog import Catalog, CatalogError

IDS = [f"p{index}" for index in range(40)]
BLAST_COLUMNS = "\t31.5\t80\t50\t2\t1\t80\t3\t82\t1e-12\t55.1\n"


@pytest.fixture(scope="module")
def prepared_directory(tmp_path_factory):
    """Unrelated proteins, of which p0 to p19 are each linked to one of p20 to p39 in hits.m8."""
    rng = np.random.default_rng(0)
    with chdir(directory := tmp_path_factory.mktemp("custom_edges")):
        Catalog().ingest(write_fasta("proteins.fa", {name: generate_sequence(rng, 60) for name in IDS}))
        pairs = [(name, name) for name in IDS] + list(zip(IDS[:20], IDS[20:], strict=True))
        Path("hits.m8").write_text("".join(f"{query}\t{target}{BLAST_COLUMNS}" for query, target in pairs))
        Path("split.csv").write_text("".join(f"{name},{'test' if name in IDS[:5] else 'train'}\n" for name in IDS))
        Catalog().graph(from_file="hits.m8", rounds=1)
    return directory


@pytest.fixture
def database(prepared_directory):
    shutil.copytree(prepared_directory, ".", dirs_exist_ok=True)
    return Catalog()


def get_reasons(database):
    return dict(fetch_rows(database, "select domain_id, reason from splits where reason is not null"))


@pytest.mark.parametrize("options", [{"ratios": "50/25/25"}, {"partitions": 4}, {"max_identity": 90}])
def test_new_split_cuts_no_custom_edge(database, options):
    database.split(**options)
    splits = dict(fetch_rows(database, "select domain_id, partition_name from splits"))
    assert [splits[name] for name in IDS[:20]] == [splits[name] for name in IDS[20:]]
    assert len(set(splits.values())) == options.get("partitions", 3)
    assert get_reasons(database) == {}


def test_audit_reports_crossing_custom_edges(database):
    assert not database.audit(assignments="split.csv", out="leaks.csv").passed
    assert Path("leaks.csv").read_text().count("custom") == 5
    database.graph(from_file="none")
    assert database.audit(assignments="split.csv").passed


def test_repair_excludes_the_lower_endpoint_and_explains_it(database, cli):
    database.split(from_files="split.csv")
    assert get_reasons(database) == dict.fromkeys(IDS[20:25], "custom edge to test")
    assert fetch_rows(database, "from leaks") == []
    assert [edge.neighbour_id for edge in database.explain("p20").custom_edges_to_other_splits] == ["p0"]
    assert [database.explain("p0", other).has_custom_edge for other in ("p20", "p21")] == [True, False]
    assert "p0" in cli("explain", "p20")


def test_holdout_excludes_custom_neighbours_of_named_domains(database):
    database.split(from_files="split.csv")
    Path("benchmark.txt").write_text("p10\n")
    database.holdout("benchmark.txt")
    assert get_reasons(database)["p30"] == "linked to holdout"
    assert fetch_rows(database, "from leaks") == []


def test_later_domain_is_excluded_until_the_edges_are_read_again(database):
    database.split(ratios="50/25/25")
    database.ingest(write_fasta("more.fa", {"late": generate_sequence(np.random.default_rng(1), 60)}))
    database.graph()
    database.split()
    assert get_reasons(database) == {"late": "not searched"}
    database.graph(from_file="hits.m8")
    database.split()
    assert get_reasons(database) == {}


@pytest.mark.slow
def test_recipe_rebuilds_the_split_and_card_names_the_edges(database):
    database.split(ratios="50/25/25")
    database.export(out="shards")
    assert "hits.m8" in json.dumps(json.loads(Path("shards/val/manifest.json").read_text())["recipe"])
    assert "edges in hits.m8" in Path("shards/README.md").read_text()
    rebuilt = Catalog("rebuilt.duckdb")
    rebuilt.build(recipe="shards/val/manifest.json")
    for table in ("custom_edges", "splits"):
        assert fetch_rows(rebuilt, f"from {table} order by all") == fetch_rows(database, f"from {table} order by all")


@pytest.mark.parametrize(
    ("text", "message"),
    [("p0\tp0\np1\tp1\n", "needs 2"), ("x1\ty1\n", "needs 2"), ("p0\tp1\np2\t\n", "line 2: expected an id")],
)
def test_invalid_file_is_rejected_and_keeps_the_stored_edges(database, text, message):
    Path("invalid.tsv").write_text(text)
    with pytest.raises(CatalogError, match=message):
        database.graph(from_file="invalid.tsv")
    assert len(fetch_rows(database, "from custom_edges")) == 20
