"""Test the kinds of negative, imported pairs, and the audit of one-sided shortcuts."""

import json
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers import add_edges, align_with_tmtools, execute_sql, fetch_rows, fetch_value, get_domain_in_split
from scipy.stats import mannwhitneyu

from catalog import Catalog, CatalogError
from catalog.pairs.mixture import sample_mixed_negatives

PAIR_DETAILS_QUERY = """select split_pairs.*, a.fold = b.fold as same_fold, a.length as length_a, b.length as length_b
from split_pairs join domains as a on domain_a = a.domain_id join domains as b on domain_b = b.domain_id"""


def compute_auroc(positives, negatives):
    return mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


def count_endpoints(pairs):
    return Counter([*pairs["domain_a"], *pairs["domain_b"]])


def test_half_of_each_splits_default_negatives_are_matched(built):
    split_counts = built.pairs(negatives=42, negative_cutoff=0.3).pairs
    assert [(counts.matched, counts.dissimilar) for counts in split_counts] == [(11, 10), (6, 5), (5, 5)]


def test_dissimilar_negatives_fill_the_shortfall_of_matched_ones(searched):
    execute_sql(searched, "update domains set fold = '1.10.1' where domain_id >= '1003'")
    searched.split(by="superfamily", ratios="100/0/0")
    (counts, *_) = searched.pairs(positives=64, negative_cutoff=0.3).pairs
    assert 0 < counts.matched < 32
    assert counts.matched + counts.dissimilar == 64


def test_default_negatives_are_distinct_and_no_fewer_than_with_dissimilar_first(built):
    """The request exceeds what the splits supply, so both kinds compete for the same pairs."""
    baseline = built.pairs(negatives=1600, negative_cutoff=0.3, negative_kind="dissimilar-first").pairs
    for counts, baseline_counts in zip(built.pairs(negative_kind="auto").pairs, baseline, strict=True):
        assert counts.negatives >= baseline_counts.negatives > 0
    sequence_pairs = fetch_rows(built, "select sequence_a, sequence_b from split_pairs where kind = 'matched'")
    dissimilar = fetch_rows(built, "select sequence_a, sequence_b from split_pairs where kind = 'dissimilar'")
    assert dissimilar
    assert not set(map(frozenset, sequence_pairs)) & set(map(frozenset, dissimilar))


@pytest.mark.parametrize(
    ("dissimilar_supply", "matched_supply", "expected_counts"),
    [
        pytest.param(lambda count: count, 100, (50, 50), id="no shortfall"),
        pytest.param(lambda count: count, 20, (80, 20), id="few matched"),
        pytest.param(lambda count: 10, 100, (10, 90), id="few dissimilar"),
        pytest.param(lambda count: count - 10, 50, (50, 50), id="the full request has a surplus"),
        pytest.param(lambda count: count // 2, 20, (50, 20), id="both run short"),
    ],
)
def test_mixture_fills_shortfalls_with_distinct_pairs(dissimilar_supply, matched_supply, expected_counts):
    def sample_kind(kind, count, used_pairs):
        # The first 5 candidates are common to both kinds.
        keys = np.r_[:5, 1000:1200] if kind == "dissimilar" else np.arange(200)
        keys = np.setdiff1d(keys, used_pairs[:, 0])[
            : dissimilar_supply(count) if kind == "dissimilar" else matched_supply
        ]
        return np.column_stack([keys, keys])[:count]

    rule = SimpleNamespace(encode_sequence_pairs=lambda pairs: pairs[:, 0])
    dissimilar, matched = sample_mixed_negatives(sample_kind, rule, 100, 50)
    assert (len(dissimilar), len(matched)) == expected_counts
    assert len({*dissimilar[:, 0], *matched[:, 0]}) == sum(expected_counts)


@pytest.mark.slow
def test_matched_negatives_fill_the_shortfall_of_dissimilar_ones(built):
    default_counts = built.pairs(negative_cutoff=0.12).pairs
    assert any(counts.dissimilar < counts.matched for counts in default_counts)
    assert all(counts.negatives == counts.positives for counts in default_counts)
    split_counts = built.pairs(negative_kind="dissimilar-first").pairs
    assert all(counts.negatives == counts.dissimilar + counts.matched == counts.positives for counts in split_counts)
    assert split_counts[0].matched
    dissimilar = fetch_rows(built, "select domain_a, domain_b from split_pairs where kind = 'dissimilar' order by all")
    assert "of the 60 requested negatives" in built.pairs(negative_kind="dissimilar").notes[0]
    assert (
        fetch_rows(built, "select domain_a, domain_b from split_pairs where label = 0 order by all") == dissimilar != []
    )


@pytest.mark.slow
def test_matched_negatives_preserve_the_domains_and_length_ratios_of_positives(built):
    built.pairs(positives=240, negative_kind="matched")
    ratio = pl.min_horizontal("^length_.$") / pl.max_horizontal("^length_.$")
    pairs = built.sql(PAIR_DETAILS_QUERY).with_columns(ratio=ratio)
    positives = pairs.filter(label=1)
    negatives = pairs.filter(kind="matched")
    assert len(positives) == len(negatives) == 240
    assert count_endpoints(negatives) == count_endpoints(positives)
    assert not negatives["same_fold"].any()
    assert max(*negatives["tm_a"], *negatives["tm_b"]) < 0.5
    assert len(set(map(frozenset, negatives.select("sequence_a", "sequence_b").rows()))) == 240
    assert compute_auroc(positives["ratio"], negatives["ratio"]) == pytest.approx(0.5, abs=0.03)
    assert {row["domain_auroc"] for row in built.audit("one_sided_shortcuts").audits[0].rows} == {0.5}
    (a, b), (c, d) = negatives.select("domain_a", "domain_b").sort(pl.all()).rows()[::200]
    add_edges(built, [(a, b, 0.2)])
    execute_sql(built, f"update alignments set tm_b = 0.5 where domain_a = '{c}' and domain_b = '{d}'")
    assert not {(a, b), (c, d)} & set(fetch_rows(built, "select domain_a, domain_b from split_pairs"))
    assert built.pairs(negatives=600).pairs[0].matched > 290


def test_single_fold_reports_that_it_has_no_matched_negatives(searched):
    execute_sql(searched, "update domains set fold = '1.10.1'")
    searched.split(by="superfamily", ratios="100/0/0")
    assert (
        "0 of the 20 requested negatives were found. Matched negatives need"
        in searched.pairs(positives=20, negative_kind="matched").notes[0]
    )


def test_hard_negatives_share_a_fold_and_are_not_structural_neighbours(searched):
    searched.split(ratios="100/0/0")
    assert searched.pairs(positives=40, negative_kind="hard").pairs[0].hard > 20
    negatives = searched.sql(PAIR_DETAILS_QUERY).filter(label=0)
    assert negatives["same_fold"].all()
    assert (negatives["superfamily_a"] != negatives["superfamily_b"]).all()
    assert negatives.select(pl.min_horizontal("tm_a", "tm_b")).max().item() < 0.5


@pytest.mark.slow
def test_analogues_are_similar_across_superfamilies_and_leave_other_pairs_unchanged(searched):
    """Each generated family is divided into two superfamilies with the same structure."""
    execute_sql(
        searched,
        "update domains set superfamily = superfamily || '00' where right(domain_id, 1) in ('2', '3')",
        "delete from overlap_edges",
    )
    searched.split(ratios="50/25/25", max_tm="none")
    searched.pairs(positives=40, negative_kind="matched")
    initial_pairs = fetch_rows(searched, "from split_pairs order by all")
    catalog_copy = Catalog(shutil.copy(searched.path, "b.duckdb"))
    assert "of the 500 requested analogues were found. No more" in " ".join(searched.pairs(analogues=1000).notes)
    split_counts = searched.pairs(analogues=40).pairs
    assert [(counts.negatives, counts.analogous) for counts in split_counts] == [(20, 20), (10, 10), (10, 10)]
    assert fetch_rows(searched, "from split_pairs where kind <> 'analogous' order by all") == initial_pairs
    analogue_pairs = searched.sql(PAIR_DETAILS_QUERY).filter(kind="analogous")
    assert (analogue_pairs["superfamily_a"] != analogue_pairs["superfamily_b"]).all()
    coordinates = dict(fetch_rows(searched, "select domain_id, coordinates from structures"))
    for a, b, label in analogue_pairs.select("domain_a", "domain_b", "label").rows()[::5]:
        scores = align_with_tmtools(np.array(coordinates[a]), np.array(coordinates[b]))
        assert label == 0
        assert min(scores[:2]) >= 0.4
    catalog_copy.pairs(analogues=40)
    catalog_copy.export()
    assert "| negative_kind | matched |\n| analogues | 40 |" in Path("shards/README.md").read_text()
    assert fetch_rows(catalog_copy, "from split_pairs order by all") == fetch_rows(
        searched, "from split_pairs order by all"
    )
    add_edges(searched, [(a, b, 0.2)])
    assert (a, b) not in fetch_rows(searched, "select domain_a, domain_b from split_pairs")
    execute_sql(searched, "update domains set superfamily = null")
    assert not fetch_value(searched, "select count(*) from split_pairs where kind = 'analogous'")


def test_analogue_search_queries_more_domains_until_the_count_is_reached(searched, monkeypatch):
    searched.split(ratios="100/0/0")
    monkeypatch.setattr("catalog.pairs.analogues._MIN_BATCH_SIZE", 1)
    monkeypatch.setattr("catalog.pairs.rule.NegativeRule.is_eligible", lambda rule, pairs: pairs[:, 0] < 30)
    assert searched.pairs(positives=0, analogues=8).pairs[0].analogous == 8


def test_plain_option_samples_only_dissimilar_negatives_and_persists(built, cli):
    cli("pairs", "--plain")
    split_counts = built.pairs(positives=80).pairs
    assert [(counts.dissimilar, counts.matched) for counts in split_counts] == [(40, 0), (20, 0), (20, 0)]
    negatives = built.sql(PAIR_DETAILS_QUERY).filter(label=0)
    tm_longer = pl.when(pl.col("length_a") >= pl.col("length_b")).then("tm_a").otherwise("tm_b")
    assert negatives.select(tm_longer).max().item() < 0.2
    assert "Pass --no-plain" in cli("pairs", "--negative-kind", "hard", fails=True)


@pytest.mark.parametrize(
    "format_pairs",
    [
        lambda pairs: "".join(f"{a} {b}\n" for a, b in pairs),
        lambda pairs: "\ufeffMy pairs;;\r\n\r\nscore;first;second\r\n" + "".join(f"0,5;{a};{b}\r\n" for a, b in pairs),
        lambda pairs: "".join(f"{a};{b};0,5\n" for a, b in pairs),
        lambda pairs: "".join(json.dumps({"domain_a": a, "domain_b": b}) + "\n" for a, b in pairs),
    ],
    ids=["whitespace", "spreadsheet", "no header", "jsonl"],
)
def test_imported_pairs_are_labelled_and_invalid_ones_are_reported(searched, format_pairs):
    searched.split(ratios="50/25/25")
    a = get_domain_in_split(searched, "train")
    b = get_domain_in_split(searched, "train", 1)
    unrelated_id = get_domain_in_split(searched, "train", 9)
    val_id = get_domain_in_split(searched, "val")
    Path("pairs.txt").write_text(format_pairs([(b, a), (a, b), (a, unrelated_id), (a, val_id), (a, a), (a, "9zzzA00")]))
    notes = " ".join(searched.pairs(from_file="pairs.txt").notes)
    assert fetch_rows(searched, "select domain_b, label, kind from split_pairs order by all") == [
        (b, 1, "given"),
        (unrelated_id, 0, "given"),
    ]
    assert all(text in notes for text in ("1 given pairs are left out: they cross splits", "9zzzA00", "with itself"))


@pytest.mark.slow
def test_imported_pairs_persist_beside_sampled_pairs_until_removed(built):
    sampled_pairs = fetch_rows(built, "from split_pairs order by all")
    a, b = sampled_pairs[0][2:4]
    Path("pairs.tsv").write_text(f"{a}\t{b}\n")
    built.pairs(from_file="pairs.tsv")
    assert sum(counts.given for counts in built.pairs().pairs) == 1
    assert fetch_value(built, "select count(*) from split_pairs") == len(sampled_pairs)
    Path("pairs.tsv").write_text(f"{a}\t{b}\n{a}\n")
    with pytest.raises(CatalogError, match="line 2: expected an id in each"):
        built.pairs(from_file="pairs.tsv")
    Path("pairs.tsv").write_text(f"{a}\t{b}\n{a},{b}\n{b}\t{a}\n")
    with pytest.raises(CatalogError, match="line 2: expected an id in each"):
        built.pairs(from_file="pairs.tsv")
    built.pairs(from_file="none")
    assert fetch_rows(built, "from split_pairs order by all") == sampled_pairs


def test_shortcut_audit_matches_a_reference_implementation(built):
    pairs = built.sql("from split_pairs where split = 'train' and kind in ('homologous', 'dissimilar')")
    positive_ids = list(count_endpoints(pairs.filter(label=1)).elements())
    negative_ids = list(count_endpoints(pairs.filter(label=0)).elements())
    coordinates = dict(fetch_rows(built, "select domain_id, coordinates from structures"))
    sequences = dict(fetch_rows(built, "select domain_id, sequence from domains"))
    classes = dict(fetch_rows(built, "select domain_id, fold[1] from domains"))

    def compute_composition(sequence):
        return np.array([sequence.count(residue) for residue in "ACDEFGHIKLMNPQRSTVWY"]) / len(sequence)

    compositions = {key: compute_composition(sequences[key]) for key in {*positive_ids, *negative_ids}}
    weights = np.mean([compositions[key] for key in positive_ids], 0)
    weights -= np.mean([compositions[key] for key in negative_ids], 0)
    weights /= np.var(list(compositions.values()), 0) + 1e-6

    def fit_positive_fraction(get_group):
        positive_counts = Counter(map(get_group, positive_ids))
        total_counts = Counter(map(get_group, positive_ids + negative_ids))
        return lambda key: positive_counts[get_group(key)] / total_counts[get_group(key)]

    predictors = {
        "compactness": lambda key: -np.sqrt(np.var(coordinates[key], 0).sum()) / np.cbrt(len(coordinates[key])),
        "composition": lambda key: compositions[key] @ weights,
        "class": fit_positive_fraction(classes.get),
        "domain": fit_positive_fraction(str),
    }
    row = built.audit("one_sided_shortcuts").audits[0].rows[0]
    assert (row["split"], row["kind"], row["negatives"]) == ("train", "dissimilar", len(negative_ids) // 2)
    for name, predict in predictors.items():
        expected = compute_auroc([*map(predict, positive_ids)], [*map(predict, negative_ids)])
        assert row[f"{name}_auroc"] == pytest.approx(expected, abs=2e-3), name
