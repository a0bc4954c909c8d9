"""Test the sampling and labelling of positives and dissimilar negatives."""

import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import (
    SAMPLE,
    add_edges,
    align_with_tmtools,
    dump_tables,
    execute_sql,
    fetch_rows,
    fetch_value,
    ingest_classified,
)
from scipy.stats import mannwhitneyu

from catalog import Catalog, CatalogError
from catalog.pairs import labeller, negatives, ranking
from catalog.pairs.strata import StratumPairs, build_strata, compute_length_features
from catalog.support.sampling import LazyPermutation, apportion_total


@pytest.fixture
def alignment_calls(monkeypatch):
    """Record the two traces and the limits of every pair that reaches the TM-align kernel, except pilot pairs."""
    calls = []
    original_align_batch = labeller.align_batch
    original_screen = labeller.Labeller.screen_without_cache

    def record_batch(traces, pairs, limits):
        calls.extend((traces[a].tobytes(), traces[b].tobytes(), limits) for a, b in pairs)
        return original_align_batch(traces, pairs, limits)

    def screen_without_recording(self, pairs):
        call_count = len(calls)
        scores = original_screen(self, pairs)
        del calls[call_count:]
        return scores

    monkeypatch.setattr(labeller, "align_batch", record_batch)
    monkeypatch.setattr(labeller.Labeller, "screen_without_cache", screen_without_recording)
    return calls


def test_labels_satisfy_their_rules_and_match_tmtools(built):
    traces = {domain_id: np.round(points, 3) for domain_id, points in fetch_rows(built, "from structures")}
    splits = dict(fetch_rows(built, "select domain_id, split from splits"))
    links = set(fetch_rows(built, "select domain_id, neighbour_id from links"))
    pairs = built.sql("from split_pairs").to_dicts()
    assert len(pairs) == fetch_value(built, "select count(*) from pair_samples")
    assert Counter(pair["split"] for pair in pairs if pair["label"]) == {"train": 60, "val": 30, "test": 30}
    assert sum(not pair["label"] for pair in pairs) > 40
    for pair in pairs:
        a, b = pair["domain_a"], pair["domain_b"]
        # Where two alignments tie, a perturbation of 0.00001 angstroms changes the result of tmtools itself.
        perturbations = np.random.default_rng(0).normal(0, 1e-5, (5, *traces[a].shape))
        perturbations[0] = 0
        references = (align_with_tmtools(traces[a] + perturbation, traces[b]) for perturbation in perturbations)
        tm_a, tm_b, _, aligned_a, aligned_b = next(
            reference for reference in references if abs(reference[0] - pair["tm_a"]) < 1e-3
        )
        assert a < b
        assert (pair["kind"] == "homologous") == pair["label"]
        assert splits[a] == splits[b] == pair["split"]
        assert (pair["tm_a"], pair["tm_b"]) == pytest.approx((tm_a, tm_b), abs=1e-3)
        assert (pair["aligned_a"], pair["aligned_b"]) == (aligned_a.tolist(), aligned_b.tolist())
        assert pair["sequence_a"] != pair["sequence_b"]
        assert (a[:4] == b[:4]) == pair["label"]
        assert pair["label"] or (a, b) not in links
        if pair["kind"] == "dissimilar":
            assert (tm_a if len(traces[a]) >= len(traces[b]) else tm_b) < 0.2
            assert max(tm_a, tm_b) < 0.3


def test_positives_are_balanced_across_superfamilies(built):
    query = "select count(*) as pair_count from split_pairs where label = 1 and split = 'train' group by superfamily_a"
    counts = built.sql(query)["pair_count"]
    assert len(counts) == 16
    assert counts.max() - counts.min() == 1


@pytest.mark.slow
def test_pairs_do_not_depend_on_worker_count(searched, built_file):
    searched.split(ratios="50/25/25")
    Catalog(workers=1).pairs(positives=120)
    assert dump_tables(searched) == dump_tables(Catalog(built_file))


@pytest.mark.slow
def test_no_pair_is_aligned_twice(searched, built_file, alignment_calls):
    searched.split(ratios="50/25/25")
    searched.pairs(positives=40)
    initial_positives = set(fetch_rows(searched, "select domain_a, domain_b from split_pairs where label = 1"))
    searched.pairs(positives=120)
    assert initial_positives < set(fetch_rows(searched, "select domain_a, domain_b from split_pairs"))
    assert dump_tables(searched)["split_pairs"] == dump_tables(Catalog(built_file))["split_pairs"]
    assert len(alignment_calls) == len(set(alignment_calls)) > 300
    call_count = len(alignment_calls)
    snapshot = dump_tables(searched)
    searched.pairs(positives=120)
    assert len(alignment_calls) == call_count
    assert dump_tables(searched) == snapshot


def test_min_tm_filters_positives_and_reports_the_shortfall(built):
    built.pairs(positives="all", negatives=0)
    assert fetch_value(built, "select count(*) from split_pairs") == 32 * 9
    median = fetch_value(built, "select median(greatest(tm_a, tm_b)) from split_pairs")
    notes = built.pairs(positives=1000, negatives=0, min_tm=median)["notes"]
    assert fetch_value(built, "select count(*) from split_pairs") == 32 * 9 // 2
    assert "of the 500 requested positives" in notes[0]
    assert "under --min-tm" in notes[0]


def test_both_scores_option_limits_the_higher_score_and_a_shortfall_of_negatives_is_reported(built):
    built.pairs(positives=120, both_scores=True, negative_kind="dissimilar")
    assert 0.15 < fetch_value(built, "select max(greatest(tm_a, tm_b)) from split_pairs where label = 0") < 0.2
    assert "0 of the 60 requested negatives" in built.pairs(positives=120, negative_cutoff=0.01)["notes"][0]


def test_pair_that_no_longer_satisfies_its_rule_is_dropped(built):
    dissimilar = fetch_rows(built, "select domain_a, domain_b from split_pairs where kind = 'dissimilar' order by all")
    (a, b), (c, d) = dissimilar[-1], dissimilar[-21]
    add_edges(built, [(a, b, 0.2)])
    execute_sql(built, f"update alignments set tm_a = 0.3 where domain_a = '{c}' and domain_b = '{d}'")
    assert not {(a, b), (c, d)} & set(fetch_rows(built, "select domain_a, domain_b from split_pairs"))


@pytest.fixture(scope="module")
def sample_catalog(tmp_path_factory):
    """Real domains in one split. Naive sampling would give negatives of unequal length from a few elongated domains."""
    database = Catalog(tmp_path_factory.mktemp("sample_catalog") / "catalog.duckdb")
    database.build(SAMPLE, rounds=1, ratios="100/0/0", positives=0)
    return database


@pytest.mark.parametrize(("positive_count", "cutoff"), [(300, 0.25), (150, 0.3), (400, 0.35)])
def test_negatives_match_positive_lengths_and_have_no_dominant_domains(sample_catalog, positive_count, cutoff):
    sample_catalog.pairs(positives=positive_count, negative_cutoff=cutoff, negative_kind="dissimilar")
    pairs = sample_catalog.sql("from split_pairs")
    shorter, longer = np.sort([pairs[f"sequence_{side}"].str.len_chars() for side in "ab"], axis=0)
    is_negative = pairs["label"].to_numpy() == 0
    assert is_negative.sum() > 30
    for feature in (shorter, shorter / longer):
        auroc = mannwhitneyu(feature[~is_negative], feature[is_negative]).statistic / positive_count / is_negative.sum()
        assert 0.42 <= auroc <= 0.58
    negative_pairs = pairs.filter(label=0).select("domain_a", "domain_b").rows()
    use_counts = Counter(domain_id for pair in negative_pairs for domain_id in pair)
    hubs = dict(use_counts.most_common(3))  # 1% of 201 domains.
    assert max(hubs.values()) <= 4 or np.mean([bool(hubs.keys() & pair) for pair in negative_pairs]) < 0.25
    assert len(pairs) == fetch_value(sample_catalog, "select count(*) from pair_samples")


def test_catalog_without_coordinates_rejects_pairs_but_exports_domains(release):
    shutil.copytree(release, "sequences_only", ignore=shutil.ignore_patterns("*.tgz"))
    assert "there are no coordinates" in Catalog().build("sequences_only", rounds=1)["pairs"]["notes"][0]
    with pytest.raises(CatalogError, match="need coordinates"):
        Catalog().pairs()
    assert Catalog().export("val", what="domains")["exported"][0]["rows"] == 15
    assert ingest_classified({"a": "ACD"}, path="other.duckdb").info()["with_structure"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_stratum_yields_each_of_its_pairs_once(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(30, 70, 60)
    all_pairs = np.array(np.triu_indices(60, 1)).T
    strata = build_strata(compute_length_features(random.integers(30, 70, (300, 2))), 250)
    assert sum(stratum.quota for stratum in strata) == 250
    for stratum in strata:
        pool = StratumPairs(stratum, lengths, random)
        actual = np.sort(np.hstack([pool.take_pairs(7), pool.take_pairs(10**6)]).T, axis=1)
        expected = all_pairs[stratum.contains_features(compute_length_features(lengths[all_pairs]))]
        assert sorted(actual.tolist()) == expected.tolist()


def test_packed_argsort_equals_the_stable_argsort():
    values = np.random.default_rng(0).normal(size=1000).round(1).astype(np.float32)  # With ties, and both zeros.
    assert ranking._argsort_float32(values).tolist() == np.argsort(values, kind="stable").tolist()


def test_shape_features_of_a_batch_match_their_definitions():
    random = np.random.default_rng(0)
    traces = [random.normal(0, 3, (length, 3)).cumsum(axis=0) for length in (9, 80, 17, 12)]
    for trace, actual in zip(traces, ranking._compute_shape_features(traces), strict=True):
        length = len(trace)
        turn, window = (np.linalg.norm(trace[k:] - trace[:-k], axis=1) for k in (4, min(16, length - 1)))
        extents = np.sqrt(np.linalg.eigvalsh(np.cov(trace.T, bias=True))) / np.cbrt(length)
        expected = [*np.log([length, *extents]), np.mean(turn < 7.5), np.mean(turn > 11.5), np.log1p(window.mean())]
        assert actual == pytest.approx(expected)


def test_lazy_permutation_yields_each_index_once():
    assert all(
        sorted(LazyPermutation(size, np.random.default_rng(size)).take(99)) == list(range(size)) for size in range(40)
    )


def test_apportion_preserves_the_total():
    assert apportion_total(7, [80, 10, 10]) == [5, 1, 1]


def test_ranker_is_used_only_for_strict_cutoffs(built, monkeypatch):
    monkeypatch.setattr(negatives, "CandidateRanker", None)
    assert built.pairs(negative_cutoff=0.21).pairs[0].dissimilar == 30
    with pytest.raises(TypeError):
        built.pairs(negative_cutoff=0.2)


@pytest.mark.slow
def test_stored_scores_do_not_change_the_order_of_candidates(searched, monkeypatch):
    ranker_inputs = []
    monkeypatch.setattr(
        negatives, "CandidateRanker", lambda domains, pairs, scores, workers: ranker_inputs.append(scores.tolist())
    )
    searched.split(ratios="100/0/0")
    for cutoff in (0.15, 0.4, 0.15):
        searched.pairs(positives=100, negative_cutoff=cutoff)
    assert ranker_inputs[0] == ranker_inputs[1]
