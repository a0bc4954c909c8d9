"""Check the invariants of every kind of scheme, independently of the SQL views, on random and constructed graphs."""

import numpy as np
import pytest
from helpers import (
    add_edges,
    create_classified_catalog,
    execute_sql,
    fetch_rows,
    fetch_value,
    generate_sequence,
    get_domain_in_split,
    ingest_classified,
)

from catalog import CatalogError


def force_splits(database, **splits):
    """Assign each named domain's fold to the given split. Return each domain's exclusion reason or split."""
    database.split(max_length=100)
    fold_query = "(select fold from domains where domain_id = '{}')"
    execute_sql(
        database,
        *(
            f"update group_assignments set split = '{split}' where group_id = {fold_query.format(name)}"
            for name, split in splits.items()
        ),
    )
    return dict(fetch_rows(database, "select domain_id, coalesce(reason, split) from splits"))


def test_exclusion_is_single_pass_and_ineligible_domains_exclude_nothing():
    rng = np.random.default_rng(0)
    sequences = {name: generate_sequence(rng, 200 if name == "e" else 50) for name in "abcdef"}
    database = create_classified_catalog(
        sequences, None, [("a", "b", 0.2), ("b", "c", 0.2), ("c", "d", 0.2), ("e", "f", 0.9)]
    )
    assignments = force_splits(database, a="test", b="val", c="train", d="train", e="test", f="train")
    assert assignments == {
        "a": "test",
        "b": "linked to test",
        "c": "linked to val",
        "d": "train",
        "e": "too long",
        "f": "train",
    }


def force_tier_entry(database, name, tier):
    """Store a tier scheme whose only entry is the domain ``name``. Return each domain's split."""
    database.split(by="tiers", ratios="90/10/0", tier_size=1)
    execute_sql(
        database,
        "delete from tier_members",
        f"insert into tier_members values ('default', '{name}', {tier}, 'entry', '{name}')",
    )
    return dict(fetch_rows(database, "select domain_id, split from splits"))


def test_tier_entry_excludes_linked_member_of_another_cluster():
    rng = np.random.default_rng(0)
    sequences = {
        name: generate_sequence(rng, size)
        for name, size in (("centre", 90), ("entry", 80), ("member", 70), ("far", 60))
    }
    database = create_classified_catalog(
        sequences, None, [("centre", "member", 0.6), ("member", "entry", 0.5), ("entry", "far", 0.49)]
    )
    database.graph()
    # The search has replaced the inserted edges, and finds none among random sequences.
    assert fetch_value(database, "select count(*) from overlap_edges") == 0
    add_edges(database, [("centre", "member", 0.6), ("member", "entry", 0.5), ("entry", "far", 0.49)])
    assert force_tier_entry(database, "entry", 50) == {
        "centre": "train",
        "entry": "val",
        "member": "excluded",
        "far": "train",
    }


def test_tier_entry_excludes_local_overlap_despite_low_global_identity():
    rng = np.random.default_rng(0)
    a, b, c = (generate_sequence(rng, length) for length in (200, 50, 200))
    database = ingest_classified({"ab": a + b, "bc": b + c, "other": generate_sequence(rng, 80)})
    database.graph()
    assert fetch_value(database, "select identity * overlap_length / 250 from overlap_edges") < 0.3
    assert force_tier_entry(database, "ab", 30) == {"ab": "val", "bc": "excluded", "other": "train"}


@pytest.mark.slow
def test_tier_summary_reports_entry_counts_and_shortfalls(searched):
    summary = searched.split(by="tiers", tiers="50,90", tier_size=4)
    assert [(tier["tier"], tier["entries"], tier["in_band"]) for tier in summary["tiers"]] == [
        (50, 4, 4),
        (90, 4, 4),
    ]
    assert all(tier["positives"] for tier in searched.pairs(positives=300, negatives=0)["tiers"])
    assert "of 500 entries" in searched.split(by="tiers", tier_size=500, scheme="greedy")["notes"][-1]


def test_split_meets_the_ratios_or_reports_the_oversized_group(searched):
    summary = searched.split(ratios="50/25/25", subset="S40")
    assert [size["percent"] for size in summary["sizes"]] == [50, 25, 25]
    assert summary["notes"] == []
    rng = np.random.default_rng(0)
    labels = {f"d{k}": f"1.10.{max(0, k - 84)}.10" for k in range(100)}
    imbalanced = create_classified_catalog(
        {name: generate_sequence(rng, 40) for name in labels}, labels, [("d0", "d1", 0.5)], "imbalanced.duckdb"
    )
    assert "1.10.0, holds 85.0%" in imbalanced.split()["notes"][0]


def test_different_seeds_select_different_test_domains(searched):
    for seed in range(4):
        searched.split(scheme=f"it's {seed}", seed=seed)
    assert fetch_value(searched, "select count(distinct domain_id) from splits where split = 'test'") > 30


def test_redefining_a_scheme_requires_replace_and_keeps_alignments(built):
    built.split(ratios="50/25/25")
    with pytest.raises(CatalogError, match="replace=True"):
        built.split(seed=1)
    alignment_count = fetch_value(built, "select count(*) from alignments")
    built.split(seed=1, replace=True)
    assert fetch_rows(built, "select (select count(*) from alignments), count(*) from pair_samples") == [
        (alignment_count, 0)
    ]


def test_unlabelled_and_unsearched_domains_are_excluded(built):
    unlabelled = get_domain_in_split(built, "train", 1)
    unsearched = get_domain_in_split(built, "test", 1)
    execute_sql(
        built,
        f"update domains set superfamily = null, fold = null where domain_id = '{unlabelled}'",
        f"delete from searched_sequences where domain_id = '{unsearched}'",
    )
    reasons_query = "select domain_id, reason from splits where reason not like 'twin%'"
    assert dict(fetch_rows(built, reasons_query)) == {unlabelled: "no label", unsearched: "not searched"}
    execute_sql(built, "update searched_structures set group_level = 'superfamily'")
    assert len(fetch_rows(built, reasons_query)) == 160


def test_new_edge_updates_the_views_immediately(built):
    train_id = fetch_value(built, "select min(domain_a) from split_pairs where split = 'train'")
    add_edges(built, [(train_id, get_domain_in_split(built, "test", 4), 0.1)])
    assert fetch_value(built, f"select reason from splits where domain_id = '{train_id}'") == "linked to test"
    assert fetch_value(built, f"select count(*) from split_pairs where '{train_id}' in (domain_a, domain_b)") == 0
