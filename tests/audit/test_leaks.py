"""``leaks`` reports every kind of violation. ``splits`` is replaced by a table, which each test then corrupts."""

import duckdb
import numpy as np
import pytest
from helpers import (
    add_edges,
    add_holdout,
    create_protein_catalog,
    execute_sql,
    fetch_rows,
    fetch_value,
    generate_sequence,
    get_domain_in_split,
)

from catalog import CatalogError
from catalog.store import views
from catalog.store.aliases import match_holdout_names
from catalog.store.queries import load_sql
from catalog.store.writing import open_for_writing


@pytest.fixture
def freeze_splits(monkeypatch):
    def freeze(database):
        execute_sql(database, "create table frozen as from splits")
        monkeypatch.setattr(views, "load_sql", lambda name: "from frozen" if name == "views/splits" else load_sql(name))
        with open_for_writing(database.path):  # Store the views, so that no read has to translate the catalog.
            pass
        assert fetch_rows(database, "from leaks") == []

    return freeze


def get_leak_kinds(database):
    return {kind for (kind,) in fetch_rows(database, "select kind from leaks")}


@pytest.mark.parametrize(("lower", "higher"), [("train", "val"), ("train", "test"), ("val", "test")])
def test_edge_across_splits_is_a_leak(built, freeze_splits, lower, higher):
    freeze_splits(built)
    a, b = get_domain_in_split(built, lower), get_domain_in_split(built, higher, 1)
    add_edges(built, [(a[:-1] + "4", b, 0.05)])  # Through a copy of the sequence.
    assert fetch_rows(built, "from leaks") == [("default", a, b, "edge")]
    assert not built.audit("leaks")["passed"]
    with pytest.raises(CatalogError, match="audit leaks fails"):
        built.export()


@pytest.mark.parametrize("by", ["fold", "superfamily"])
def test_divided_group_and_identical_sequences_are_leaks(searched, freeze_splits, by):
    searched.split(by=by)
    freeze_splits(searched)
    execute_sql(
        searched,
        "delete from overlap_edges",
        f"update frozen set split = 'test' where domain_id = '{get_domain_in_split(searched, 'train', 1)}'",
    )
    assert get_leak_kinds(searched) == {by}
    execute_sql(
        searched, f"update frozen set split = 'val' where domain_id = '{get_domain_in_split(searched, 'train')}'"
    )
    assert get_leak_kinds(searched) == {by, "identical"}


def test_edge_to_a_tier_is_a_leak_from_its_threshold_on(searched, freeze_splits):
    searched.split(by="tiers", tiers="50", tier_size=2)
    freeze_splits(searched)
    entry, trained = get_domain_in_split(searched, "val"), get_domain_in_split(searched, "train")
    add_edges(searched, [(entry, trained, 0.499)])
    assert get_leak_kinds(searched) == set()
    add_edges(searched, [(entry, trained, 0.5)])
    assert get_leak_kinds(searched) == {"edge"}
    execute_sql(
        searched,
        "delete from overlap_edges",
        f"update frozen set split = 'val' where domain_id = '{get_domain_in_split(searched, 'test', 1)}'",
    )
    assert get_leak_kinds(searched) == {"fold"}


def test_holdout_hits_and_missing_coverage_are_leaks(built, freeze_splits):
    freeze_splits(built)
    add_holdout(built, [("x", get_domain_in_split(built, "test"), 0.3, 50, 1e-9)])
    assert get_leak_kinds(built) == set()
    add_holdout(built, [("x", get_domain_in_split(built, "val"), 0.3, 50, 1e-5)])
    assert get_leak_kinds(built) == {"holdout edge"}
    families = "select count(*) from leaks where kind = 'holdout superfamily'"
    add_holdout(built, [("x", get_domain_in_split(built, "train"), 0.3, 50, 1e-20)])
    assert fetch_value(built, families) == 5
    add_holdout(built, [], [("x", get_domain_in_split(built, "val"))])
    assert fetch_value(built, families) == 10
    execute_sql(built, f"delete from holdout_coverage where domain_id = '{get_domain_in_split(built, 'train', 9)}'")
    assert ("default", get_domain_in_split(built, "train", 9), "casp", "holdout unsearched") in fetch_rows(
        built, "from leaks"
    )


@pytest.mark.parametrize("part", [slice(4), slice(5), slice(7), "superfamily", "fold"])
def test_neighbours_and_superfamily_of_a_named_domain_are_leaks(built, freeze_splits, part):
    freeze_splits(built)
    named, linked = built.domain(get_domain_in_split(built, "val")), get_domain_in_split(built, "val", 39)
    add_holdout(built, [])
    add_edges(built, [(named.domain_id, linked, 0.2)])
    name = getattr(named, part) if isinstance(part, str) else named.domain_id[part]
    execute_sql(built, f"insert into holdout_names values ('casp', 'x', '{name}')")
    with duckdb.connect(built.path) as connection:
        match_holdout_names(connection)
    leaks = set(fetch_rows(built, "select domain_a, kind from leaks"))
    assert {(linked, "holdout edge"), (named.domain_id[:-1] + "3", "holdout superfamily")} <= leaks


def test_unsearched_and_repeated_domains_are_leaks(built, freeze_splits):
    freeze_splits(built)
    name = get_domain_in_split(built, "train", 1)
    execute_sql(
        built,
        f"delete from searched_sequences where domain_id = '{name}'",
        f"insert into frozen from frozen where domain_id = '{name}'",
    )
    assert set(fetch_rows(built, "select domain_a, kind from leaks")) == {(name, "unsearched"), (name, "repeated")}


def test_neighbour_of_a_domain_inside_a_holdout_is_a_leak(built, freeze_splits):
    inside, trained = built.domain(get_domain_in_split(built, "test")), get_domain_in_split(built, "train")
    freeze_splits(built)
    add_edges(built, [(inside.domain_id, trained, 0.2)])
    add_holdout(built, [("x", inside.domain_id, 1, inside.length, 1e-30)])
    assert ("default", trained, "casp/x", "holdout edge") in fetch_rows(built, "from leaks")


def test_unsearched_unlabelled_domain_is_reported_for_both(built, freeze_splits):
    freeze_splits(built)
    name = get_domain_in_split(built, "train", 1)
    execute_sql(
        built,
        f"delete from searched_sequences where domain_id = '{name}'",
        f"update domains set superfamily = null, fold = null where domain_id = '{name}'",
    )
    assert set(fetch_rows(built, "select domain_a, kind from leaks")) == {(name, "unsearched"), (name, "unlabelled")}


def test_twins_across_splits_and_uncompared_structures_are_leaks(built, freeze_splits):
    freeze_splits(built)
    lower, higher, other = (
        get_domain_in_split(built, "train"),
        get_domain_in_split(built, "val"),
        get_domain_in_split(built, "train", 9),
    )
    execute_sql(built, f"insert into structure_edges values ('{lower}', '{higher}', 0.49, 0.9)")
    assert get_leak_kinds(built) == set()
    add_holdout(built, [])
    execute_sql(
        built,
        "update structure_edges set tm_a = 0.5 where tm_a = 0.49",
        f"update searched_structures set group_id = 'another' where domain_id = '{other}'",
        f"insert into holdout_twins values ('casp', 'x', '{higher}', 0.6, 0.6, '1-50', '1-50')",
    )
    expected = {(lower, higher, "twin"), (other, None, "unsearched"), (higher, "casp/x", "holdout twin")}
    assert set(fetch_rows(built, "select domain_a, domain_b, kind from leaks")) == expected


def test_custom_edge_is_a_leak_across_splits_and_to_a_holdout(built, freeze_splits):
    freeze_splits(built)
    train_id, test_id = get_domain_in_split(built, "train", 1), get_domain_in_split(built, "test", 1)
    execute_sql(
        built,
        "insert into custom_coverage select domain_id from domains",
        f"insert into custom_edges values ('{min(train_id, test_id)}', '{max(train_id, test_id)}')",
    )
    assert fetch_rows(built, "from leaks") == [("default", train_id, test_id, "custom")]
    add_holdout(built, [])
    execute_sql(built, f"insert into holdout_names values ('casp', 'x', '{test_id}')")
    assert ("default", train_id, "casp/x", "holdout edge") in fetch_rows(built, "from leaks")


def test_partitions_are_checked_for_edges_labels_and_holdouts(freeze_splits):
    sequences = {name: generate_sequence(np.random.default_rng(ord(name)), 50) for name in "ACDEFGHI"}
    database = create_protein_catalog(sequences, [], {name: f"kind={k // 2}" for k, name in enumerate(sequences)})
    database.split(by="kind", partitions=4, max_identity=30)
    freeze_splits(database)
    a, b = (fetch_value(database, f"select min(domain_id) from splits where partition = {k}") for k in (3, 2))
    add_edges(database, [(a, b, 0.29)])
    assert get_leak_kinds(database) == set()
    add_edges(database, [(a, b, 0.3)])
    assert fetch_rows(database, "from leaks") == [("default", a, b, "edge")]  # Both are in train.
    execute_sql(database, f"update frozen set partition = 2 where domain_id = '{a}'")
    assert get_leak_kinds(database) == {"label"}
    add_holdout(database, [("x", get_domain_in_split(database, "test"), 0.3, 50, 1e-9)])
    execute_sql(database, f"delete from labels where domain_id = '{a}'")
    assert get_leak_kinds(database) == {"unlabelled", "holdout edge"}


def test_shared_label_value_is_a_leak(freeze_splits):
    sequences = {name: generate_sequence(np.random.default_rng(ord(name)), 50) for name in "ABCD"}
    database = create_protein_catalog(sequences, [], {name: f"ec={name}" for name in sequences})
    database.split(by="ec", ratios="50/0/50")
    freeze_splits(database)
    trained, tested = get_domain_in_split(database, "train"), get_domain_in_split(database, "test")
    execute_sql(database, f"update labels set value = '{trained} ; {tested.lower()};' where domain_id = '{trained}'")
    assert fetch_rows(database, "from leaks") == [("default", trained, tested, "label")]


def test_peptide_identity_is_a_leak_from_the_threshold_on(freeze_splits):
    database = create_protein_catalog({name: name * 10 for name in "ACDE"}, [])
    database.split(max_identity=60, ratios="50/0/50")
    freeze_splits(database)
    add_holdout(database, [])
    trained, tested = get_domain_in_split(database, "train"), get_domain_in_split(database, "test")
    for identity, expected in ((0.5, set()), (0.6, {"edge", "holdout edge"})):
        execute_sql(
            database,
            f"insert into peptide_edges values ('{trained}', '{tested}', {identity})",
            f"insert into holdout_peptide_edges values ('casp', '{trained}', 'x', {identity})",
        )
        assert get_leak_kinds(database) == expected
    execute_sql(database, "update searched_peptides set min_identity = 61")
    assert "unsearched" in get_leak_kinds(database)
