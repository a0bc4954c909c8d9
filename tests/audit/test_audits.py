"""Check each audit against an injected error or a known value, and test explain, report and sql."""

import json
import re
import shutil
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import (
    add_edges,
    create_classified_catalog,
    execute_sql,
    fetch_rows,
    fetch_value,
    generate_sequence,
    get_domain_in_split,
)

from catalog import Catalog, CatalogError
from catalog.audit.audits import load_audit_definitions
from catalog.audit.scheme_query import materialize_scheme
from catalog.store.database import Database

SPLIT_BY_ID = {
    "1aaaA01": "train",
    "1aaaA02": "test",
    "2aaaA00": "train",
    "3aaaA00": "train",
    "4aaaA00": "train",
    "5aaaA00": "val",
}
KIND_BY_LABEL = ("dissimilar", "homologous")
LABELS = dict(zip(SPLIT_BY_ID, ["1.10.1.1", "2.60.1.1", "1.10.1.1", "1.10.1.1", "3.40.1.1", "1.20.1.1"], strict=True))


@pytest.fixture
def small_catalog(small_catalog_path):
    return Catalog(shutil.copy(small_catalog_path, "catalog.duckdb"))


@pytest.fixture(scope="module")
def small_catalog_path(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("small_catalog")):
        return build_small_catalog().path.absolute()


def build_small_catalog():
    """Build a catalog small enough to verify each audit manually. 2aaaA00 and 3aaaA00 have identical sequences."""
    rng = np.random.default_rng(0)
    sequences = {
        name: generate_sequence(rng, size) for name, size in zip(SPLIT_BY_ID, (100, 50, 90, 90, 40, 60), strict=True)
    }
    sequences["3aaaA00"] = sequences["2aaaA00"]
    database = create_classified_catalog(
        sequences | {"6aaaA00": "ACD"}, LABELS | {"6aaaA00": "1.10.1.1"}, [("1aaaA01", "2aaaA00", 0.35)]
    )
    database.split(max_tm="none")
    pairs = [
        ("1aaaA01", "2aaaA00", 1, 0.8),
        ("1aaaA01", "3aaaA00", 1, 0.35),
        ("1aaaA01", "4aaaA00", 0, 0.1),
        ("2aaaA00", "4aaaA00", 0, 0.15),
    ]
    execute_sql(
        database,
        *(
            f"update group_assignments set split = '{split}' where group_id = '{LABELS[name][:-2]}'"
            for name, split in SPLIT_BY_ID.items()
        ),
        *(
            f"insert into pair_samples values ('default', '{a}', '{b}', {label}, 'train', '{KIND_BY_LABEL[label]}')"
            for a, b, label, _ in pairs
        ),
        *(f"insert into alignments values ('{a}', '{b}', {tm}, {tm}, 1, [0], [0])" for a, b, _, tm in pairs),
        "insert into pair_rules values ('default', 'train', 5, 3, 0, 0.2, 0.3, '', null)",
        "update domains set has_structure = true",
        "insert into searched_structures select 'fold', domain_id, fold, 1 from domains",
        "insert into skipped_inputs values ('x.tgz', '7aaaA00', 'unreadable structure', null)",
        "delete from searched_sequences where domain_id = '6aaaA00'",
    )
    return database


EXPECTED_ROWS = {
    "architecture_distance": ("test", 0.833, "2.60.1", 100),
    "busiest_domains": ("train", 2, 100, 2, "4aaaA00"),
    "class_balance": ("class", "1", None, 66.7, 75, 100, 0),
    "duplicates": ("train", 3, 1, 2, "2aaaA00"),
    "exclusions": ("too short", 1, "6aaaA00"),
    "label_balance": ("train", 2, 5, 2, 3, 2, 0, 0, 0, 0),
    "largest_superfamilies": ("train", "1.10.1.1", None, 75, 100),
    "length_shortcut": ("train", 1, 1),
    "nearest_identity": ("val", None, 1, 0, None, None, None),
    "pair_identity": (30, 2, 0, 0),
    "search_coverage": ("hmmer", 6, 1, False),
    "sizes": ("train", 4, 66.7, 80, 2, 2),
    "skipped_inputs": ("unreadable structure", 1, "7aaaA00"),
    "spanning_chains": ("test", 1, 100, "1aaaA02"),
    "tm_scores": ("train", 0, 2, 0.1, 0.113, 0.125, 0.138, 0.15),
    "weak_positives": ("train", 1, 50, "1aaaA01 ~ 3aaaA00"),
}


def fetch_audit_rows(database, name, **options):
    return [tuple(row.values()) for row in database.audit(name, **options)["audits"][-1]["rows"]]


@pytest.mark.parametrize("name", EXPECTED_ROWS)
def test_audit_reports_the_expected_row(small_catalog, name):
    assert any(
        row == pytest.approx(EXPECTED_ROWS[name], abs=1.1e-3) for row in fetch_audit_rows(small_catalog, name)
    ), fetch_audit_rows(small_catalog, name)


def test_every_audit_is_tested():
    assert set(load_audit_definitions()) == {
        *EXPECTED_ROWS,
        "chain_balance",
        "keys",
        "leaks",
        "label_shares",
        "one_sided_shortcuts",
        "partitions",
        "tiers",
        "twins",
        "unsearched_holdouts",
    }


def test_tier_audits_report_bands_and_nearest_identity(small_catalog):
    execute_sql(
        small_catalog,
        "update schemes set method = 'tiers', tiers = [30, 40]",
        "insert into tier_members values ('default', '1aaaA01', 40, 'entry', '')",
    )
    assert fetch_audit_rows(small_catalog, "tiers") == [(30, 0, 0, 0, 0, 0), (40, 1, 1, 0, 0, 0)]
    assert ("val", 40, 1, 1, 0.35, 0.35, "1aaaA01") in fetch_audit_rows(small_catalog, "nearest_identity")


def test_twins_audit_counts_only_after_a_complete_search(small_catalog):
    execute_sql(
        small_catalog,
        "insert into structure_edges values ('1aaaA02', '4aaaA00', 0.5, 0.6), ('4aaaA00', '5aaaA00', 0.4, 1)",
    )
    assert fetch_audit_rows(small_catalog, "twins") == [
        ("train", 4, 4, 4, None),
        ("val", 1, 1, 1, 0),
        ("test", 1, 1, 1, 1),
    ]
    execute_sql(small_catalog, "delete from searched_structures where domain_id = '2aaaA00'")
    assert fetch_audit_rows(small_catalog, "twins")[2] == ("test", 1, 1, 1, None)


def test_key_violations_are_reported_and_block_export(small_catalog):
    assert fetch_audit_rows(small_catalog, "keys") == []
    execute_sql(
        small_catalog,
        "insert into alignments from alignments where tm_a = 0.8",
        "insert into group_assignments values ('gone', '1.10.1', 'test', null)",
    )
    assert fetch_audit_rows(small_catalog, "keys") == [
        ("group_assignments", "scheme is not in schemes", 1, "gone"),
        ("alignments", "repeats (domain_a, domain_b)", 1, "1aaaA01 2aaaA00"),
    ]
    with pytest.raises(CatalogError, match="audit keys fails"):
        small_catalog.export()


def test_materializing_a_scheme_leaves_the_views_unchanged(built):
    built.split(scheme="other", seed=1)
    with (
        closing(Database(built.path, read_only=True)) as database,
        materialize_scheme(database, "other") as scheme_query,
    ):
        assert (
            scheme_query.fetch_value("select count(*) from splits"),
            database.fetch_value("select count(*) from splits"),
        ) == (
            160,
            320,
        )


def test_only_a_violated_invariant_fails_the_command(small_catalog, cli):
    assert "- weak_positives: " in cli("audit")
    execute_sql(small_catalog, "insert into holdouts values ('casp', '', [], null)")
    assert "Failed: a holdout has not been searched" in cli("audit", fails=True)


@pytest.mark.slow
def test_shards_audit_reports_missing_unlisted_and_stale_shards(built, cli):
    built.export()
    assert "Passed: no leaks" in cli("audit", "leaks", "--shards", "shards")
    built.pairs(positives=100)
    Path("shards/val/pairs-00000.parquet").unlink()
    shutil.rmtree("shards/test")
    shutil.copytree("shards/train", "shards/test")
    shutil.copy("shards/test/pairs-00000.parquet", "shards/val/pairs-00001.parquet")
    assert {"holds the train split", "not in the manifest"} < {
        row[1] for row in fetch_audit_rows(built, "shards", shards="shards")
    }
    problems = {row["path"]: row["problem"] for row in built.audit("leaks", shards="shards")["audits"][0]["rows"]}
    assert problems["shards/train"] == "stale: the catalog's pairs have changed since the export"
    assert "missing" in problems["shards/val/pairs-00000.parquet"]


SPLIT_FORMATTERS = {
    "plain": lambda assignments: "".join(f"{name},{split}\n" for name, split in assignments),
    "spreadsheet": lambda assignments: (
        "\ufeffMy split;;\r\n;;\r\nSet;Note;Domain\r\n"
        + "".join(f'{split.title()} ;"a; b";{name}\r\n' for name, split in assignments)
    ),
    "DataSAIL": lambda assignments: (
        "ID\tSplit\n" + "".join(f"{name}\t{split.replace('val', 'validation')}\n" for name, split in assignments)
    ),
    "GraphPart": lambda assignments: (
        "AC,priority,label-val,between_connectivity,cluster\n"
        + "".join(f"{name},False,0,0,{['test', 'val', 'train'].index(split)}.0\n" for name, split in assignments)
    ),
}


@pytest.mark.parametrize("file_format", SPLIT_FORMATTERS)
def test_imported_split_is_audited_in_each_file_format(small_catalog, file_format):
    Path("valid.csv").write_text(SPLIT_FORMATTERS[file_format](SPLIT_BY_ID.items()))
    assert small_catalog.audit(assignments="valid.csv")["passed"]
    Path("leaky.csv").write_text(SPLIT_FORMATTERS[file_format]((SPLIT_BY_ID | {"3aaaA00": "test"}).items()))
    assert fetch_audit_rows(small_catalog, "leaks", assignments="leaky.csv") == [
        ("edge", 1, 1, "1aaaA01 ~ 3aaaA00"),
        ("fold", 1, 1, "1aaaA01 ~ 3aaaA00"),
        ("identical", 1, 1, "2aaaA00 ~ 3aaaA00"),
    ]
    assert [row[0] for row in fetch_audit_rows(small_catalog, "leaks", assignments="leaky.csv", by="edges")] == [
        "edge",
        "identical",
    ]
    assert small_catalog.audit()["passed"]


def test_invalid_assignments_file_fails_the_audit(small_catalog, cli):
    for text, message in (
        ("1aaaA01,train\n2aaaA00,tset\n", "line 2: the split is 'tset'"),
        ("1aaaA01,train\n9zzzA00,test\n", "Failed: some ids are not in the catalog"),
        ("1aaaA01,train\n1aaaA01,test\n", "repeated"),
        ("1aaaA01,train\n2aaaA00,train\n", "so there is no split"),
        ("id,split,problem\n2aaaA00,0,none\n3aaaA00,1,none\n", "identical"),
        ("a,b\nc,d\n", "0 columns with catalog ids"),
        ("1aaaA01,train,test\n2aaaA00,train,val\n", "has 2 columns of splits"),
    ):
        Path("f.csv").write_text(text)
        assert message in cli("audit", "--assignments", "f.csv", fails=True)


def test_explain_reports_reasons_paths_and_alignments(built, cli):
    train_id, test_id = get_domain_in_split(built, "train", 1), get_domain_in_split(built, "test", 1)
    add_edges(built, [(train_id, test_id, 0.25)])
    single_explanation = built.explain(train_id)
    assert single_explanation["places"][0]["why"] == "linked to test"
    assert [row["neighbour_id"] for row in single_explanation["links_to_other_splits"]] == [test_id]
    pair_explanation = built.explain(train_id[:-1] + "4", test_id)
    assert pair_explanation["labels"] == "different folds"
    assert pair_explanation["path"] in (
        [train_id[:-1] + "4", train_id, test_id],
        [test_id, train_id, train_id[:-1] + "4"],
    )
    related = built.explain("1000A01", "1000A04")
    assert related["overlaps"][0]["identity"] > 0.7
    assert related["alignment"]["gapped_a"].replace("-", "") == built.domain("1000A01").sequence
    assert "same superfamily" in cli("explain", "1000A01", "1000A04")
    assert built.explain("1000a01") == built.explain("1000A01")
    with pytest.raises(CatalogError, match="'1000_A' refers to 5 domains"):
        built.explain("1000_A")


@pytest.mark.integration
def test_report_is_self_contained_and_escapes_names(built):
    execute_sql(built, "update superfamilies set name = (select name from nodes where node = '1.10.0.0')")
    built.split(by="tiers", tier_size=2, scheme="<b>t</b>")
    built.report()
    page = Path("report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(?!#)(.{10})', page) == ["data:image"] * 3
    assert page.index("Passed: no leaks") < page.index("<h2>") < page.index("No fold and no sequence edge spans")
    built.report(scheme="<b>t</b>")
    page = Path("report.html").read_text()
    assert "<b>t</b>" not in page
    assert re.findall(r'(?:src|href)="(?!#)(.{10})', page) == ["data:image"] * 4


def test_sql_reads_files_and_writes_each_format(built, cli):
    query = "select '=1+1' as a, '[red]x' as b, -5 as c, null as d, [1.5] as e"
    Path("q.sql").write_text(f"\ufeff-- mine\r\n{query};\r\n")
    assert json.loads(cli("sql", "q.sql", "--json")) == [{"a": "=1+1", "b": "[red]x", "c": -5, "d": None, "e": [1.5]}]
    assert cli("sql", query, "--format", "csv") == "a,b,c,d,e\n'=1+1,[red]x,-5,,[1.5]\n"
    assert "[red]x" in cli("sql", query)
    cli("sql", "from splits", "--out", "s.parquet")
    assert pl.read_parquet("s.parquet").height == 160
    assert "read-only" in cli("sql", "delete from domains", fails=True)
    assert built.sql("select $x as x", x="'; drop").item() == "'; drop"


def test_every_table_view_and_column_has_a_comment(built):
    relations = """select table_name, comment from duckdb_tables()
        union select view_name, comment from duckdb_views() where not internal"""
    assert fetch_rows(built, f"from ({relations}) where coalesce(comment, '') = ''") == []
    assert (
        fetch_rows(
            built,
            "select table_name, column_name from duckdb_columns() where not internal and coalesce(comment, '') = ''",
        )
        == []
    )
    assert fetch_value(built, "select count(*) from duckdb_columns() where not internal") > 150
