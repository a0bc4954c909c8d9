"""Catalogs, shards and runs of earlier formats open without loss, and so do catalogs with outdated views."""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import polars as pl
import pytest
from helpers import ROOT, execute_sql, fetch_rows, fetch_value, write_release

import catalog
from catalog.search import hmmer
from catalog.store import schema, views
from catalog.store.queries import load_sql
from catalog.store.writing import open_for_writing
from catalog.support.versions import CATALOG_FORMAT
from catalog.training.holdout_check import validate_holdouts

# The column that the current format omits from each of these relations, because its value was always "sequence".
DROPPED_COLUMNS = dict.fromkeys(("searches", "searched_sequences", "coverage"), "kind")


@pytest.fixture(params=["v1", "v2"])
def released_rows(request):
    return unpack_release(request.param)


@pytest.fixture
def source_directory(tmp_path_factory):
    """The input files from which released/make.py built its catalogs."""
    return write_release(tmp_path_factory.mktemp("source"), families=8)


def unpack_release(name):
    """Extract a catalog, shards and a run into the working directory.

    Return the rows of each table and view as that release stored them.
    """
    with tarfile.open(ROOT / f"tests/store/released/{name}.tar.xz") as archive:
        archive.extractall(filter="data")
    rows = read_stored_rows()
    if "pair_requests" in rows:  # The rule that format 2 called auto has a new name.
        rows["pair_requests"] = rows["pair_requests"].with_columns(
            pl.col("negative_kind").replace("auto", "dissimilar-first")
        )
    return rows


def read_stored_rows():
    with duckdb.connect("catalog.duckdb", read_only=True) as connection:
        names = [name for (name,) in connection.sql("show tables").fetchall() if name != "catalog_info"]
        return {
            name: connection.sql(f"from {name} order by all").pl().drop(DROPPED_COLUMNS.get(name, []), strict=False)
            for name in names
        }


def assert_rows_unchanged(released_rows):
    with catalog.Catalog() as database:
        for name, expected in released_rows.items():
            assert database.sql(f"select {', '.join(expected.columns)} from {name} order by all").equals(expected), name


def assert_rows_and_export_unchanged(released_rows):
    assert_rows_unchanged(released_rows)
    with catalog.Catalog() as database:
        assert database.audit(shards="shards").passed
        assert database.export(out="again").fingerprint == json.loads(Path("expected.json").read_text())["fingerprint"]


def fetch_all_rows(names):
    with catalog.Catalog() as database:
        return {name: fetch_rows(database, f"from {name} order by all") for name in names}


def describe_columns(database):
    query = "select table_name, column_name, data_type, is_nullable, comment from duckdb_columns()"
    return fetch_rows(database, f"{query} where not internal order by table_name, column_index")


def test_reading_an_old_catalog_does_not_modify_it(released_rows):
    original_bytes = Path("catalog.duckdb").read_bytes()
    database = catalog.Catalog()
    Path("catalog.duckdb").chmod(0o444)
    with duckdb.connect("catalog.duckdb", read_only=True):  # While this is open, even root cannot write.
        assert_rows_and_export_unchanged(released_rows)
        assert database.report().passed
        assert database.explain("1000A00", "1000A01").labels == "same superfamily"
        assert database.sql("show tables")["name"].is_unique().all()
    assert Path("catalog.duckdb").read_bytes() == original_bytes


@pytest.mark.integration
def test_writing_migrates_the_catalog_without_recomputing_results(released_rows):
    execute_sql(catalog.Catalog(), "create table mine as select 7 as x", "create view seen as from splits")
    steps = []
    database = catalog.Catalog(progress=lambda *step: steps.append(step))
    translated_rows = fetch_all_rows(released_rows)
    database.split(ratios="50/25/25")
    database.pairs(positives=40)
    assert (steps, database.info().format_version) == ([], CATALOG_FORMAT)
    assert_rows_and_export_unchanged(released_rows)
    assert fetch_all_rows(released_rows) == translated_rows
    assert fetch_rows(database, "select x, (select count(*) from seen) from mine") == [(7, 40)]
    execute_sql(database, "drop table mine", "drop view seen")
    schema.create_catalog_file(Path("new.duckdb"))
    assert describe_columns(database) == describe_columns(catalog.Catalog("new.duckdb"))


def test_stored_request_keeps_its_pairs_until_auto_is_passed(released_rows, source_directory):
    database = catalog.Catalog()
    expected = released_rows["split_pairs"].select("domain_a", "domain_b", "label").sort(pl.all())
    query = "select domain_a, domain_b, label from split_pairs order by all"
    database.pairs()
    assert database.sql(query).equals(expected)
    execute_sql(database, "delete from pair_rules")  # Without the stored digests, the pairs are sampled again.
    database.build(source_directory)
    assert database.sql(query).equals(expected)
    assert database.pairs(negative_kind="auto").pairs[0].matched >= 10  # Half of train's 20 negatives.
    assert not database.sql(query).equals(expected)


def test_recipe_of_format_2_reproduces_its_rows(source_directory):
    unpack_release("v2")
    assert json.loads(Path("shards/val/manifest.json").read_text())["recipe"]["pairs"]["negative_kind"] == "auto"
    for path in ("new.duckdb", "catalog.duckdb"):
        assert catalog.Catalog(path).build(source_directory, recipe="shards").recipe.same_rows


def test_structure_labels_leave_the_content_hash_of_format_2_unchanged(source_directory):
    """A user's label counts in the hash even if the structure file has the same value."""
    with tarfile.open(source_directory / "domains.pdb.tgz") as members:
        for index, member in enumerate(members):
            Path(f"chain{index}.pdb").write_bytes(members.extractfile(member).read())
    Path("labels.csv").write_text("id,entry\n" + "".join(f"chain{index},chain{index}\n" for index in range(20)))
    database = catalog.Catalog(workers=1)
    database.build(".", labels="labels.csv", ratios="50/25/25", max_tm="none")
    database.export()
    # Format 2 stored only the user's labels.
    execute_sql(database, "delete from labels where domain_id[6:]::int >= 20", "delete from structure_labels")
    assert database.audit("shards", shards="shards").passed
    execute_sql(database, "delete from labels")
    assert not database.audit("shards", shards="shards").passed


def test_domain_shards_of_format_2_load_without_full_sequences():
    unpack_release("v2-proteins")
    item = catalog.DomainDataset("shards/train")[0]
    assert (item["full_sequence"], item["full_sequence_indices"]) == (None, None)
    assert catalog.collate_domains([item])["full_sequence_indices"].unique().tolist() == [-1]


def test_migration_updates_the_comments_of_unchanged_tables(released_rows):
    with open_for_writing(Path("catalog.duckdb")):
        pass
    schema.create_catalog_file(Path("new.duckdb"))
    assert describe_columns(catalog.Catalog()) == describe_columns(catalog.Catalog("new.duckdb"))


SELF_KILLING_MIGRATION_SCRIPT = """
import os, sys, catalog
from catalog.store import schema, views
remaining_count = int(sys.argv[1])
def write_comment_or_kill(*arguments, write_comment=views.write_comment):
    global remaining_count
    write_comment(*arguments)
    if not (remaining_count := remaining_count - 1):
        os.kill(os.getpid(), 9)
schema.write_comment = views.write_comment = write_comment_or_kill
catalog.Catalog().graph()
"""


@pytest.mark.slow
def test_killed_migration_is_rolled_back(released_rows):
    for comment_count in (1, 100, 300):
        assert (
            subprocess.run([sys.executable, "-c", SELF_KILLING_MIGRATION_SCRIPT, str(comment_count)]).returncode
            == -signal.SIGKILL
        )
        assert catalog.Catalog().info().format_version < CATALOG_FORMAT
        assert read_stored_rows().keys() == released_rows.keys()
    catalog.Catalog().split()
    assert_rows_and_export_unchanged(released_rows)


def test_outdated_search_is_repeated_without_changing_splits(released_rows):
    database = catalog.Catalog()
    edge_columns = ["domain_id", "neighbour_id"]
    database.graph()
    database.split()
    assert fetch_rows(database, "select engine_version, is_partial from searches") == [(hmmer.VERSION, False)]
    assert released_rows["links"].join(database.sql("from links"), edge_columns, how="anti").is_empty()
    assert database.sql(f"select {', '.join(released_rows['splits'].columns)} from splits order by all").equals(
        released_rows["splits"]
    )


@pytest.mark.integration
def test_shards_and_runs_of_earlier_formats_load_with_the_same_values(released_rows):
    expected = json.loads(Path("expected.json").read_text())
    catalog.Catalog().export(out="again")
    old_dataset, new_dataset = (catalog.PairDataset(f"{directory}/val") for directory in ("shards", "again"))
    assert all(
        old_dataset.column(name).to_pylist() == new_dataset.column(name).to_pylist()
        for name in list(new_dataset[0])[:-1]
    )
    identity = None if old_dataset.manifest.format_version == 1 else new_dataset[0]["identity_to_train"]
    assert (list(old_dataset[0]), old_dataset[0]["identity_to_train"]) == (list(new_dataset[0]), identity)
    assert catalog.evaluate("run").f1 == pytest.approx(expected["val_f1"], abs=0.005)
    if old_dataset.manifest.format_version == 1:
        with pytest.raises(catalog.CatalogError, match="run of format 1"):
            catalog.train("shards", out="run", resume=True)
    else:
        assert catalog.train("shards", out="run", resume=True).val_f1 == expected["val_f1"]


@pytest.mark.slow
def test_a_holdout_of_format_1_is_searched_again():
    released_rows = unpack_release("v1-holdout")
    steps = set()
    database = catalog.Catalog(progress=lambda step, *done: steps.add(step))
    for _ in ("translated", "migrated"):
        assert_rows_unchanged(released_rows)
        assert database.audit("shards", "leaks", "keys", shards="shards").passed
        with pytest.raises(catalog.CatalogError, match=r"out of date. Run `graph\(\)`"):
            database.export()
        database.split(ratios="50/25/25")
    with pytest.raises(catalog.CatalogError, match="not been searched in both directions"):
        validate_holdouts([catalog.PairDataset("shards/train")])
    database.graph()
    assert steps >= {"Searching from outside", "Screening from inside"}
    assert fetch_rows(database, "select sequence_id, count(region_start) from holdout_regions group by all") == [
        ("chain", 2)
    ]
    assert database.info().holdouts[0].protect_nothing == 2
    assert database.sql("from tier_members order by all").equals(released_rows["tier_members"])
    assert database.export(out="again").exported


@pytest.mark.slow
def test_old_run_is_checked_against_its_shards_if_available():
    unpack_release("v1")
    catalog.Catalog().export("train", format="jsonl", out="text")
    pairs = "text/train/pairs-00000.jsonl"
    assert catalog.evaluate("run", pairs=pairs).with_relative == len(catalog.PairDataset("shards/train"))
    Path("shards").rename("moved")
    unchecked = catalog.evaluate("run", pairs=pairs)
    assert (unchecked.with_relative, unchecked.f1 > 0) == (None, True)
    assert "could not be checked" in unchecked.notes[0]
    assert catalog.evaluate("run", pairs=pairs, shards="moved").f1 is None


def test_old_shards_that_predate_a_holdout_are_rejected(released_rows):
    Path("late.txt").write_text(catalog.PairDataset("shards/train")[0]["domain_a"])
    catalog.Catalog().holdout("late.txt")
    with pytest.raises(catalog.CatalogError, match="The holdout 'late'"):
        catalog.train("shards")


@pytest.mark.integration
def test_format_2_keeps_its_holdout_and_schemes_and_reports_unenforced_peptide_thresholds():
    released_rows = unpack_release("v2-proteins")
    released_rows.pop("leaks")
    database = catalog.Catalog()
    for _ in ("translated", "migrated"):
        assert_rows_unchanged(released_rows)
        assert fetch_rows(database, "select distinct scheme, kind from leaks") == [("threshold", "unsearched")]
        assert database.audit("leaks", "keys", shards="shards").passed
        with open_for_writing(database.path):
            pass
    database.split(scheme="threshold")
    assert fetch_rows(database, "from leaks") == []
    assert database.sql("select * exclude partition_name from splits order by all").equals(released_rows["splits"])


def test_updated_view_needs_no_migration(built, monkeypatch):
    updated_view = "-- Updated.\nselect 'updated' as mark"
    monkeypatch.setattr(views, "load_sql", lambda name: updated_view if name == "views/leaks" else load_sql(name))
    original_bytes = Path(shutil.copy(built.path, "before.duckdb")).read_bytes()
    assert fetch_value(built, "from leaks") == "updated"
    assert built.path.read_bytes() == original_bytes
    built.graph()
    assert read_stored_rows()["leaks"].item() == "updated"


def test_modified_stored_views_are_ignored(built):
    expected = fetch_rows(built, "from splits order by all")
    execute_sql(built, "create or replace view assignments as from scheme_domains limit 0", "drop view leaks")
    assert fetch_rows(built, "from splits order by all") == expected
    assert built.audit("leaks").passed
