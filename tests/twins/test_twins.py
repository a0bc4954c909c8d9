"""The structure search: its recall against TM-align on all pairs, and the effect of structure edges on a scheme."""

import itertools
import json
import shutil
from pathlib import Path

import gemmi
import numpy as np
import pytest
from helpers import (
    align_with_tmtools,
    execute_sql,
    fetch_rows,
    fetch_value,
    format_domain_list,
    format_pdb,
    generate_sequence,
    generate_trace,
)

import catalog
from catalog import Catalog, CatalogError
from catalog.kernels.matmul import multiply_matrices
from catalog.split import structure_search
from catalog.support.parallel import Workers
from catalog.twins import batches, step
from catalog.twins.cascade import StructureEdges
from catalog.twins.descriptors import encode_trace


@pytest.fixture(autouse=True)
def _use_small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_QUERIES_PER_TASK", 8)
    monkeypatch.setattr(batches, "_MIN_BATCH_SIZE", 16)


def apply_random_transform(random, trace):
    rotation = np.linalg.qr(random.normal(size=(3, 3)))[0]
    return trace @ (rotation * np.linalg.det(rotation)) + random.normal(0, 20, 3)


def search_edges(traces, is_new=None):
    """Return the two TM-scores of each structure edge, keyed by its pair of trace indices."""
    with Workers(2) as workers:
        is_new = np.ones(len(traces), bool) if is_new is None else is_new
        edges = StructureEdges.concatenate(
            [
                batch_edges
                for _, batch_edges in batches.search_in_batches(
                    batches.EncodedTraces(traces, workers), is_new, lambda a, b: a != b
                )
            ]
        )
    assert len(np.unique(edges.pairs, axis=0)) == len(edges.pairs)
    return dict(zip(map(tuple, edges.pairs.tolist()), map(tuple, edges.scores.tolist()), strict=True))


@pytest.mark.slow
def test_search_recalls_edges_of_exhaustive_tm_align(traces):
    sampled_traces = traces[::3]
    pairs = list(itertools.combinations(range(len(sampled_traces)), 2))
    alignments = catalog.tm_align_many((sampled_traces[a], sampled_traces[b]) for a, b in pairs)
    expected = {
        pair: (alignment.tm_a, alignment.tm_b)
        for pair, alignment in zip(pairs, alignments, strict=True)
        if min(alignment.tm_a, alignment.tm_b) >= 0.5
    }
    actual = search_edges(sampled_traces)
    assert actual.items() <= expected.items()
    assert len(actual) >= 0.98 * len(expected) > 200
    is_new = np.random.default_rng(0).random(len(sampled_traces)) < 0.4
    assert search_edges(sampled_traces, is_new) == {
        pair: scores for pair, scores in actual.items() if is_new[list(pair)].any()
    }


def test_descriptors_are_invariant_under_rigid_transform(traces):
    random = np.random.default_rng(0)
    transformed_trace = apply_random_transform(random, traces[5])
    assert np.abs(encode_trace(traces[5])[0].astype(int) - encode_trace(transformed_trace)[0]).max() <= 1


def test_multiply_matrices_matches_numpy():
    random = np.random.default_rng(0)
    left = random.normal(size=(7, 5)).astype(np.float32)
    right = random.normal(size=(5, 64)).astype(np.float32)
    assert multiply_matrices(left, right) == pytest.approx(left @ right, abs=1e-5)


@pytest.fixture
def fold_catalog(traces):
    """A catalog of directory ``a``, which has folds 0 to 11, each with two domains of unrelated sequence.

    Directory ``b`` has fold 12, and is not ingested. Folds 0 to 3 and 12 are noisy versions of one real trace, with
    more noise in fold 3. Every other fold has its own random trace.
    """
    random = np.random.default_rng(0)
    real_trace = next(trace for trace in traces if 90 < len(trace) < 130)
    labels = {}
    for fold in range(13):
        fold_trace = real_trace if fold in (0, 1, 2, 3, 12) else generate_trace(random, 60 + 5 * fold, 0.5)
        (directory := Path("b" if fold == 12 else "a")).mkdir(exist_ok=True)
        for domain_index in range(2):
            labels[name := f"1{fold:03d}A0{domain_index}"] = f"1.10.{fold}.{domain_index}"
            points = apply_random_transform(
                random, fold_trace + random.normal(0, 0.1 + 0.3 * (fold == 3), fold_trace.shape)
            )
            (directory / f"{name}.pdb").write_text(format_pdb(generate_sequence(random, len(fold_trace)), points))
    Path("a/cath-domain-list.txt").write_text(format_domain_list(labels))
    database = Catalog()
    database.ingest("a")
    database.graph(rounds=1)
    return database


def assign_folds(database, **fold_by_split):
    """Assign the specified folds to their splits and all other folds to train.

    Return the exclusion reason by domain id, for each excluded domain that is the first of its fold.
    """
    statements = [
        f"update group_assignments set split = '{name}' where group_id = '1.10.{fold}'"
        for name, fold in fold_by_split.items()
    ]
    execute_sql(database, "update group_assignments set split = 'train'", *statements)
    return dict(
        fetch_rows(database, "select domain_id, reason from splits where reason is not null and domain_id like '%0'")
    )


@pytest.mark.integration
def test_split_groups_structural_neighbours_and_excludes_those_across_splits(fold_catalog, cli):
    for seed in range(3):
        summary = fold_catalog.split(ratios="50/25/25", seed=seed, replace=True)
        assert (summary.excluded, summary.max_tm, summary.compared_by_structure) == ([], 0.5, 24)
        assert fetch_value(fold_catalog, "select count(distinct split) from splits where domain_id < '1004'") == 1
    # Folds 0 to 3 form 6 pairs with 4 edges each. Domains of the same fold are not compared.
    assert fold_catalog.info().twins == 6 * 4
    assert assign_folds(fold_catalog, test=0, val=1) == {f"100{k}A00": "twin in test" for k in (1, 2, 3)}
    assert assign_folds(fold_catalog, test=5, val=1) == {f"100{k}A00": "twin in val" for k in (0, 2, 3)}
    assert fetch_rows(fold_catalog, "from leaks") == []
    explanation = fold_catalog.explain("1000A00")
    assert {neighbour.assigned_to for neighbour in explanation.twins_in_other_splits} == {"val"}
    assert explanation.twins[0].of_twins == 6
    assert fold_catalog.explain("1000A00", "1001A00").alignment.are_twins
    fold_catalog.split(max_tm=0.985, replace=True)
    assert assign_folds(fold_catalog, test=0) == {f"100{k}A00": "twin in test" for k in (1, 2)}
    assert "at least 0.5" in cli("split", "--max-tm", "0.4", fails=True)
    assert "Did you mean 0.5?" in cli("split", "--max-tm", "50", fails=True)


@pytest.mark.slow
@pytest.mark.parametrize("revision_count", [0, 1])
def test_revision_reunites_twins_that_the_survey_missed(fold_catalog, monkeypatch, revision_count):
    monkeypatch.setattr(structure_search, "_MAX_EXHAUSTIVE_COUNT", 0)
    monkeypatch.setattr(structure_search, "_MAX_SEPARATED_FRACTION", 1)
    monkeypatch.setattr(structure_search, "_MAX_REVISIONS", revision_count)
    monkeypatch.setattr(step.AlignableStructures, "predict_edges", lambda *arguments: structure_search.NO_TWIN_PAIRS)
    excluded_counts = []
    for seed in range(4):
        summary = fold_catalog.split(ratios="50/25/25", seed=seed, replace=True)
        excluded_counts.append(sum(row.domains for row in summary.excluded))
    assert (max(excluded_counts) == 0) == bool(revision_count), excluded_counts


@pytest.mark.slow
def test_max_tm_default_depends_on_split_method(fold_catalog):
    assert (fold_catalog.split(by="superfamily").max_tm, fold_catalog.info().twins) == (None, 0)
    assert fold_catalog.split(by="tiers", tier_size=1, tiers="10", replace=True).max_tm == 0.5
    execute_sql(fold_catalog, "update tier_members set domain_id = '1001A00'")
    assert assign_folds(fold_catalog, test=5) == {}
    assert fetch_rows(fold_catalog, "from leaks") == []
    assert assign_folds(fold_catalog, test=0) == {f"100{k}A00": "twin in test" for k in (1, 2, 3)}
    assert "may be in different splits" in fold_catalog.split(by="fold", max_tm="none", replace=True).notes[-1]
    assert (fold_catalog.split().max_tm, assign_folds(fold_catalog, test=0)) == (None, {})


@pytest.mark.slow
def test_incremental_search_compares_each_pair_once_and_matches_fresh_search(fold_catalog, monkeypatch):
    compared_pairs = []
    original_find_edges = batches.find_structure_edges

    def record_compared_pairs(task, domains, thresholds):
        queries, targets, pair_mask = task
        domain_keys = [domains.coordinates[start].tobytes() for start in domains.starts[:-1]]
        length_ranks = np.argsort(np.diff(domains.starts), kind="stable").argsort()
        pairs = [(queries[i], targets[j]) for i, j in zip(*pair_mask.nonzero(), strict=True)]
        compared_pairs.extend(
            frozenset((domain_keys[a], domain_keys[b])) for a, b in pairs if length_ranks[a] > length_ranks[b]
        )
        return original_find_edges(task, domains, thresholds)

    def interrupt_after_first_batch(step_name, completed_count, total_count):
        if completed_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Catalog(progress=interrupt_after_first_batch).split()
    assert fetch_rows(fold_catalog, "select count(*), (select count(*) from schemes) from searched_structures") == [
        (16, 0)
    ]
    monkeypatch.setattr(batches, "find_structure_edges", record_compared_pairs)
    fold_catalog.split()
    fold_catalog.ingest("b")
    fold_catalog.graph()
    assert fetch_rows(fold_catalog, "select distinct reason from splits where domain_id > '1012'") == [
        ("not searched",)
    ]
    fold_catalog.split()
    fold_catalog.split(scheme="other", seed=1)
    fold_catalog.split(scheme="families", by="superfamily", max_tm=0.5)
    assert len(compared_pairs) == len(set(compared_pairs)) > 100
    fresh_catalog = Catalog("fresh.duckdb", workers=1)
    fresh_catalog.ingest("b", "a")
    fresh_catalog.graph(rounds=1)
    fresh_catalog.split(scheme="families", by="superfamily", max_tm=0.5)
    for query in ("from structure_edges order by all", "from splits where scheme = 'families' order by all"):
        assert fetch_rows(fold_catalog, query) == fetch_rows(fresh_catalog, query)


@pytest.mark.slow
def test_search_version_change_reruns_search_for_every_scheme(fold_catalog, monkeypatch):
    fold_catalog.split()
    fold_catalog.split(scheme="families", by="superfamily", max_tm=0.5)
    expected_splits = fetch_rows(fold_catalog, "from splits order by all")
    monkeypatch.setattr(step, "VERSION", 99)
    fold_catalog.split()
    assert fetch_rows(fold_catalog, "select search_version, count(*) from searched_structures group by all") == [
        (99, 48)
    ]
    assert fetch_rows(fold_catalog, "from splits order by all") == expected_splits


@pytest.mark.slow
def test_guarantee_reports_count_of_domains_with_coordinates(fold_catalog):
    Path("more.fa").write_text(f">1012A00\n{generate_sequence(np.random.default_rng(9), 70)}\n")
    guarantee_text = "the 24 of 25 sequences that have coordinates"
    assert guarantee_text in fold_catalog.build("more.fa", positives=0).split.notes[-1]
    fold_catalog.export(what="domains")
    fold_catalog.report()
    assert all(guarantee_text in Path(name).read_text() for name in ("shards/README.md", "report.html"))


@pytest.mark.slow
def test_audit_finds_structure_leaks_in_imported_assignments(fold_catalog):
    assignments = {"1000A00": "test", "1001A00": "train", "1005A00": "train", "1006A00": "val"}
    Path("imported.csv").write_text("".join(f"{name},{split}\n" for name, split in assignments.items()))
    for _ in ("before a search", "after one"):
        leaks_audit, twins_audit = fold_catalog.audit("leaks", "twins", assignments="imported.csv").audits[1:]
        assert [(row["kind"], row["leaks"], row["examples"]) for row in leaks_audit.rows] == [
            ("twin", 1, "1001A00 ~ 1000A00")
        ]
        assert [row["with_a_twin_in_train"] for row in twins_audit.rows] == [None, 0, 1]
        assert not fold_catalog.audit(assignments="imported.csv", by="edges", max_tm=0.5).passed
        assert fold_catalog.audit(assignments="imported.csv", max_tm="none").passed
        fold_catalog.split()


def test_structure_holdout_excludes_structural_neighbours(fold_catalog):
    fold_catalog.split(by="superfamily")
    Path("casp").mkdir()
    shutil.copy("b/1012A00.pdb", "casp/T1100.pdb")
    (holdout,) = fold_catalog.holdout("casp").holdouts
    assert (holdout.with_a_hit, holdout.domains_kept_out, holdout.protect_nothing) == (0, 8, 0)
    assert fetch_rows(fold_catalog, "select distinct reason from holdout_exclusions") == [("twin of holdout",)]
    assert (
        fetch_value(fold_catalog, "select count(*) from splits where split in ('train', 'val') and domain_id < '1004'")
        == 0
    )
    assert fold_catalog.holdout("casp").holdouts == [holdout]
    shutil.copy("b/1012A01.pdb", "casp/T1100.pdb")
    with pytest.raises(CatalogError, match="with other records"):
        fold_catalog.holdout("casp")
    shutil.copy("b/1012A00.pdb", "casp/T1101")
    with pytest.raises(CatalogError, match="T1101 is not a structure"):
        fold_catalog.holdout("casp", replace=True)


def test_coordinates_ingested_after_holdout_are_searched_against_it(fold_catalog):
    structure = gemmi.read_structure("b/1012A01.pdb")
    Path("late.fa").write_text(f">1012A01\n{gemmi.one_letter_code([residue.name for residue in structure[0][0]])}\n")
    fold_catalog.build("late.fa", holdouts=["a/1000A00.pdb"], positives=0)
    reasons_query = "select list(reason) from holdout_exclusions where domain_id = '1012A01'"
    assert fetch_value(fold_catalog, reasons_query) is None
    fold_catalog.ingest("b/1012A01.pdb")
    assert fetch_rows(fold_catalog, reasons_query) == [(["not searched against holdout"],)]
    assert not fold_catalog.audit("unsearched_holdouts").passed
    fold_catalog.graph()
    assert fetch_rows(fold_catalog, reasons_query) == [(["twin of holdout"],)]


def test_negative_pairs_exclude_structural_neighbours(fold_catalog):
    fold_catalog.split(ratios="100/0/0")
    execute_sql(
        fold_catalog,
        "insert into pair_rules values ('default', 'train', 0, 9, 0, 1, 1.1, '', null)",
        "insert into alignments values ('1000A00', '1001A00', 0.5, 0.5, 1, [0], [0])",
        "insert into alignments values ('1000A00', '1005A00', 0.49, 0.6, 1, [0], [0])",
        "insert into pair_samples select 'default', domain_a, domain_b, 0, 'train', 'dissimilar' from alignments",
    )
    assert fetch_rows(fold_catalog, "select domain_b from split_pairs") == [("1005A00",)]


def read_trace(path):
    return np.array([residue["CA"][0].pos.tolist() for residue in gemmi.read_structure(str(path))[0][0]])


@pytest.mark.parametrize(
    ("first_input", "output_path"), [("a/1003A00.pdb", "superposed.pdb"), ("1003A00", "superposed.cif")]
)
def test_tm_align_command_matches_tmtools_for_files_and_domain_ids(fold_catalog, cli, first_input, output_path):
    trace_a = read_trace("a/1003A00.pdb")
    trace_b = read_trace("a/1007A00.pdb")
    tm_a, tm_b, _, aligned_a, aligned_b = align_with_tmtools(trace_a, trace_b)
    result = json.loads(cli("tm-align", first_input, "1007A00", "--out", output_path, "--json"))
    assert (result["tm_a"], result["tm_b"], result["are_twins"]) == pytest.approx((tm_a, tm_b, False), abs=1e-4)
    assert catalog.tm_align(Path("a/1003A00.pdb"), "a/1007A00.pdb").tm_a == result["tm_a"]
    superposed = read_trace(output_path)
    d0 = 1.24 * (len(trace_b) - 15) ** (1 / 3) - 1.8
    assert superposed == pytest.approx(trace_a @ np.transpose(result["rotation"]) + result["translation"], abs=2e-3)
    distances = np.linalg.norm(superposed[aligned_a] - trace_b[aligned_b], axis=1)
    assert (1 / (1 + (distances / d0) ** 2)).sum() / len(trace_b) == pytest.approx(tm_b, abs=1e-3)


def test_tm_align_command_runs_without_catalog_and_rejects_invalid_arguments(traces, cli):
    first_pdb, second_pdb = (format_pdb("A" * len(trace), trace) for trace in traces[:2])
    Path("two.pdb").write_text(first_pdb + "TER\n" + second_pdb.replace("ALA A", "ALA B"))
    assert "chains A, B. Name one, as in two.pdb:A" in cli("tm-align", "two.pdb", "two.pdb:B", fails=True)
    assert f'"length_b": {len(traces[1])}' in cli("tm-align", "two.pdb:A", "two.pdb:B", "--json")
    assert cli("tm-align", "two.pdb:A", "two.pdb:B").startswith("TM-score: 0.400 normalized by the first length")
    assert "one of the two inputs" in cli("tm-align", "two.pdb:A", "two.pdb:B", "--out", "two.pdb", fails=True)
    assert "no file 1oaiA00, and no catalog" in cli("tm-align", "two.pdb:A", "1oaiA00", fails=True)
