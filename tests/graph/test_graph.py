"""Test the all-against-all sequence search, and the edges and clusters that it stores."""

import os
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pyhmmer
import pytest
from Bio import Align
from helpers import (
    SAMPLE,
    dump_tables,
    execute_sql,
    fetch_rows,
    fetch_value,
    format_cath_fasta,
    format_domain_list,
    generate_sequence,
    ingest_classified,
    mutate_sequence,
)

from catalog import Catalog, CatalogError, __version__
from catalog.graph import edge_tables
from catalog.kernels.scan import scan_profiles
from catalog.search import hmmer
from catalog.search.pairwise import align_to_query
from catalog.search.tags import mask_tags

ENGINES = [
    "hmmer",
    pytest.param(
        "mmseqs", marks=[pytest.mark.slow, pytest.mark.skipif(not shutil.which("mmseqs"), reason="needs MMseqs2")]
    ),
]
TAG = "MGSSHHHHHHSSGLVPRGSHMASMTGGQQMGRGSEF"


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def load_linked_pairs(database):
    return set(fetch_rows(database, "select domain_id, neighbour_id from links where domain_id < neighbour_id"))


@pytest.mark.parametrize("gap", [None, 2])
def test_profile_scan_matches_scalar_reference(rng, gap):
    profiles = [rng.integers(-9, 7, (size, 21), dtype=np.int8) for size in rng.integers(1, 40, 70)]
    profiles[0] = np.full((39, 21), 20, np.int8)
    targets = [rng.integers(21, size=size, dtype=np.uint8) for size in (1, 9, 33)]

    def compute_best_score(profile, target):
        matrix = np.zeros((len(profile) + 1, len(target) + 1), int)
        for i, row in enumerate(profile):
            for j, residue_code in enumerate(target):
                gap_score = max(matrix[i, j + 1], matrix[i + 1, j]) - gap if gap else 0
                matrix[i + 1, j + 1] = min(255, max(0, gap_score, matrix[i, j] + row[residue_code]))
        return matrix.max()

    scores = scan_profiles(profiles, np.concatenate(targets), np.array([0, 1, 10]), np.array([1, 10, 43]), gap)
    assert scores.tolist() == [[compute_best_score(profile, target) for target in targets] for profile in profiles]


def test_pairwise_alignment_is_among_biopython_optimal_alignments(rng):
    blosum = Align.substitution_matrices.load("BLOSUM62")
    oracle = Align.PairwiseAligner(substitution_matrix=blosum, open_gap_score=-12, extend_gap_score=-1)
    for _ in range(30):
        a = generate_sequence(rng, 60)
        b = mutate_sequence(rng, a[3:20] + a[26:45] + generate_sequence(rng, 5) + a[45:], 0.4)
        optimal_rows = {
            "".join(y for x, y in zip(*alignment, strict=True) if x != "-") for alignment in oracle.align(a, b)
        }
        assert align_to_query(f"MM{a}K", f"W{b}", [2, 62, 1, 1 + len(b)]) in {f"--{row}-" for row in optimal_rows}


def test_first_round_includes_phmmer_hits(searched):
    sequences = [row[0] for row in fetch_rows(searched, "select distinct sequence from domains order by all")]
    targets = hmmer.Targets(sequences, range(len(sequences)), len(sequences))
    digital_sequences = [
        pyhmmer.easel.TextSequence(name=str(index), sequence=sequence).digitize(pyhmmer.easel.Alphabet.amino())
        for index, sequence in enumerate(sequences)
    ]
    actual = hmmer.search_queries(
        [hmmer.Query(index, sequence) for index, sequence in enumerate(sequences[:40])], targets, 1
    )
    expected = {
        (query, int(hit.name))
        for query, hits in enumerate(pyhmmer.phmmer(digital_sequences[:40], digital_sequences, cpus=1))
        for hit in hits
        if (best := hit.best_domain).pvalue * 35_000 < 1e-4 and len(best.alignment.target_sequence) >= 30
    }
    assert len(expected) > 80
    assert expected <= set(actual.select("query", "target").rows())


@pytest.mark.parametrize("engine", ENGINES)
def test_edges_require_an_untagged_overlap_of_minimum_length(rng, engine):
    a, b, c = (generate_sequence(rng, 70) for _ in range(3))
    short_segment = generate_sequence(rng, 18)
    database = ingest_classified(
        {
            "ab": a + b,
            "bc": b + c,
            "tagged1": TAG + generate_sequence(rng, 60) + "LEHHHHHH",
            "tagged2": TAG + generate_sequence(rng, 60) + "LEHHHHHH",
            "low1": "Q" * 40,
            "low2": "Q" * 40,
            "low3": generate_sequence(rng, 20) + "Q" * 40,
            "short1": short_segment + "W" * 3 + generate_sequence(rng, 12),
            "short2": short_segment + "D" * 15,
        }
    )
    database.graph(engine=engine)
    assert load_linked_pairs(database) == {("ab", "bc"), ("low1", "low2"), ("low1", "low3"), ("low2", "low3")}
    ((identity, overlap_length, *region),) = fetch_rows(
        database,
        "select identity, overlap_length, start_a, end_a, start_b, end_b from overlap_edges where domain_a = 'ab'",
    )
    assert identity > 0.95
    assert np.allclose([overlap_length, *region], [70, 70, 140, 0, 70], atol=3)


@pytest.mark.parametrize("engine", ENGINES)
def test_identity_counts_gap_columns_and_evalue_is_independent_of_catalog_size(rng, engine):
    sequence = generate_sequence(rng, 100)
    pair = {"a": sequence, "b": mutate_sequence(rng, sequence[:50], 0.2) + generate_sequence(rng, 10) + sequence[50:]}
    identical_count = sum(x == y for x, y in zip(sequence, pair["b"][:50] + pair["b"][60:], strict=True))
    edges = []
    for name, count in (("small", 20), ("large", 600)):
        unrelated = {f"x{k}": generate_sequence(rng, 100) for k in range(count)}
        database = ingest_classified(pair | unrelated, path=f"{name}.duckdb")
        database.graph(engine=engine, rounds=1)
        edges += fetch_rows(database, "select identity, log10(evalue) from overlap_edges")
    assert edges[0][0] == pytest.approx(identical_count / 110, abs=0.03)
    assert edges[0] == pytest.approx(edges[1], abs=0.3)


@pytest.mark.parametrize("engine", ENGINES)
def test_enrichment_links_remote_homologs_and_persists(rng, engine):
    lineage = [generate_sequence(rng, 120)]
    for _ in range(12):
        lineage.append(mutate_sequence(rng, lineage[-1], 0.17))
    database = ingest_classified({"first": lineage[0], "last": lineage[-1]})
    database.graph(engine=engine)
    assert not load_linked_pairs(database)
    Path("more.fa").write_text(format_cath_fasta({f"m{k}": sequence for k, sequence in enumerate(lineage[1:-1])}))
    database.graph(engine=engine, profiles_from="more.fa")
    assert load_linked_pairs(database) == {("first", "last")}
    database.graph(engine=engine)  # The omitted profiles_from keeps its stored value.
    assert fetch_value(database, "select max(identity) from overlap_edges") < 0.3


@pytest.mark.parametrize("engine", ENGINES)
def test_hit_count_is_not_capped(rng, engine):
    ancestor = generate_sequence(rng, 40)
    family = {f"d{k}": mutate_sequence(rng, ancestor, 0.1) + generate_sequence(rng, 3) for k in range(320)}
    if engine == "hmmer":
        targets = hmmer.Targets(list(family.values()), range(320), 320)
        assert len(hmmer.search_queries([hmmer.Query(0, ancestor)], targets, 2)) == 320
        return
    database = ingest_classified(family)
    database.graph(engine=engine, rounds=1)
    assert fetch_value(database, "select count(*) from links where domain_id = 'd0'") == 319


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("mmseqs"), reason="needs MMseqs2")
def test_second_engine_adds_to_stored_edges(searched):
    hmmer_pairs = load_linked_pairs(searched)
    assert [row["engine"] for row in searched.graph(engine="mmseqs")["edges"]] == ["exact", "hmmer", "mmseqs"]
    assert load_linked_pairs(searched) >= hmmer_pairs


@pytest.mark.parametrize(
    ("script", "message"), [(None, "needs the program"), ("exit 3", "status 3"), ("kill -9 $$", "signal 9")]
)
def test_failed_mmseqs_search_stores_nothing(rng, monkeypatch, script, message):
    database = ingest_classified({"a": generate_sequence(rng, 50)})
    if script:
        Path("mmseqs").write_text(f"#!/bin/sh\n{script}\n")
        os.chmod("mmseqs", 0o755)
    monkeypatch.setenv("PATH", os.getcwd())
    with pytest.raises(CatalogError, match=message):
        database.graph(engine="mmseqs")
    assert fetch_value(database, "select count(*) from searched_sequences") == 0


def test_near_duplicates_link_to_each_other_and_to_a_remote_homolog(rng):
    lineage = [generate_sequence(rng, 120)]
    for _ in range(12):
        lineage.append(mutate_sequence(rng, lineage[-1], 0.17))
    near_duplicates = {f"c{k}": mutate_sequence(rng, lineage[0], 0.05) + generate_sequence(rng, 3) for k in range(150)}
    database = ingest_classified(near_duplicates | {f"r{k}": sequence for k, sequence in enumerate(lineage[1:])})
    database.graph()
    linked_pairs = load_linked_pairs(database)
    assert {(a, b) for a in near_duplicates for b in [*near_duplicates, "r11"] if a < b} <= linked_pairs


@pytest.mark.slow
def test_partial_search_matches_full_search_and_extends_on_demand(release, searched_file):
    full_catalog = Catalog(shutil.copy(searched_file, "full.duckdb"))
    domain_ids = [domain_id for (domain_id,) in fetch_rows(full_catalog, "select domain_id from domains order by all")]
    for subset, stride in (("S20", 3), ("S60", 2)):
        Path(f"cath-dataset-nonredundant-{subset}.list").write_text("\n".join(domain_ids[::stride]))
    list_paths = sorted(Path().glob("*.list"))
    full_catalog.ingest(*list_paths)
    partial_catalog = Catalog("partial.duckdb")
    count_query = "select count(*) from searched_sequences"
    splits_query = "from splits order by all"
    partial_catalog.build(release, *list_paths, subset="S20", max_tm="none", positives=2)
    full_catalog.build(release, subset="S20", max_tm="none", positives=2)
    assert fetch_value(partial_catalog, count_query) <= len(domain_ids[::3]) < fetch_value(full_catalog, count_query)
    for query in (splits_query, "select domain_a, domain_b, label from split_pairs order by all"):
        assert fetch_rows(partial_catalog, query) == fetch_rows(full_catalog, query)
    partial_catalog.export(out="before", what="domains")

    for database in (partial_catalog, full_catalog):
        database.split(subset="S60", scheme="wider", max_tm="none")
    assert len(domain_ids[::3]) < fetch_value(partial_catalog, count_query) < fetch_value(full_catalog, count_query)
    assert fetch_rows(partial_catalog, splits_query) == fetch_rows(full_catalog, splits_query)
    assert partial_catalog.audit(shards="before").passed

    Path("holdout.txt").write_text(domain_ids[1])
    Path("more.fa").write_text(">more\nMKVLAAGIVGLLLAQWERTYHNDCPSFKKLMEQ\n")
    for database in (partial_catalog, full_catalog):
        database.ingest("more.fa")
        database.holdout("holdout.txt")
    full_catalog.graph()
    assert load_linked_pairs(partial_catalog) == load_linked_pairs(full_catalog)
    assert fetch_rows(partial_catalog, splits_query) == fetch_rows(full_catalog, splits_query)


@pytest.mark.slow
def test_subset_of_unclassified_structures_requires_full_search(release):
    """The pairs of unclassified structures are sampled from the clusters of all domains."""
    database = Catalog()
    database.ingest(release)
    execute_sql(database, "update domains set superfamily = null, fold = null")
    Path("few.list").write_text(
        "\n".join(name for (name,) in fetch_rows(database, "select domain_id from domains limit 30"))
    )
    database.build("few.list", subset="few", max_tm="none", positives=2)
    assert not fetch_value(database, "select is_partial from searches")


@pytest.mark.parametrize(
    "pair",
    [
        ("YYEAFNWQTGPRIWWARWFTLFGYGGPDNRAALTQKTAW", "YYCAFNWQTGPRIWWARWFTLFVYWAMCSRRGYKTAW"),
        ("LQKGHHCRFSQPRIKLQKGHHCRFSQPRIKLQKGHHCRFSQPRIKL", "LQKGHHLWKAHHCRFSQPRIKDQKGHHCRFSQPRIFL"),
    ],
)
def test_near_duplicate_found_in_one_direction_is_reported(pair):
    queries = [hmmer.Query(index, sequence) for index, sequence in enumerate(pair)]
    hit_frames = (
        hmmer.search_queries(queries, hmmer.Targets(list(pair), range(2), 2, are_queries=are_queries), 3)
        for are_queries in (True, False)
    )
    assert pl.DataFrame.equals(*hit_frames)


def test_sequences_of_one_or_two_residues_have_no_weak_edges(rng):
    database = ingest_classified({"one": "A", "two": "WC"} | {f"d{k}": generate_sequence(rng, 60) for k in range(20)})
    execute_sql(database, "update domains set fold = null")
    database.graph()
    assert not fetch_rows(database, "from weak_edges")


def test_published_edges_are_independent_of_range_size(release, searched_file, monkeypatch):
    monkeypatch.setattr(edge_tables, "_ALIGNMENTS_PER_RANGE", 40)
    Catalog().ingest(release)
    Catalog().graph()
    assert dump_tables(Catalog()) == dump_tables(Catalog(searched_file))


def test_interrupted_search_is_unpublished_and_resumes_from_checkpoint(release, searched_file):
    reported_counts = []

    def interrupt_third_call(step, completed_count, total):
        reported_counts.append(completed_count)
        if len(reported_counts) == 3:
            raise KeyboardInterrupt

    Catalog().ingest(release)
    with pytest.raises(KeyboardInterrupt):
        Catalog(progress=interrupt_third_call, workers=1).graph()
    with pytest.raises(CatalogError, match=r"graph\(\)"):
        Catalog().split()
    Catalog(progress=interrupt_third_call).graph()
    assert reported_counts[3] == reported_counts[2] > 0
    assert dump_tables(Catalog()) == dump_tables(Catalog(searched_file))
    reported_counts.clear()
    Catalog(progress=interrupt_third_call).graph()
    assert not reported_counts


@pytest.mark.parametrize(("attribute", "new_value"), [("VERSION", 99), ("get_tool_version", lambda: "tool 99")])
def test_search_reruns_when_engine_or_tool_version_changes(searched, monkeypatch, attribute, new_value):
    versions_query = "select engine_version, tool_version, catalog_version from searches"
    assert fetch_rows(searched, versions_query) == [(hmmer.VERSION, None, __version__)]
    edges = load_linked_pairs(searched)
    execute_sql(searched, "delete from overlap_edges where engine = 'hmmer'")
    searched.graph()
    assert load_linked_pairs(searched) < edges
    monkeypatch.setattr(hmmer, attribute, new_value)
    searched.graph()
    assert load_linked_pairs(searched) == edges
    assert "99" in str(fetch_rows(searched, versions_query)[0][:2])


@pytest.mark.slow
def test_search_reaches_minimum_recall_on_real_sequences():
    """The engine links 61% of the sample's pairs of homologs, and its first round alone 52%."""
    database = Catalog()
    database.ingest(SAMPLE)
    database.graph()
    homolog_pair_count, linked_homolog_count, cross_fold_count = fetch_rows(
        database,
        """select count(*) filter (a.superfamily = b.superfamily),
            count(identity) filter (a.superfamily = b.superfamily), count(identity) filter (a.fold <> b.fold)
        from domains as a join domains as b on a.domain_id < b.domain_id
        left join links on a.domain_id = links.domain_id and b.domain_id = neighbour_id""",
    )[0]
    assert linked_homolog_count >= 0.59 * homolog_pair_count
    assert cross_fold_count <= 3


def test_unlabelled_domains_are_searched_and_clustered(rng, cli):
    sequence = generate_sequence(rng, 60)
    Path("proteins.fa").write_text(
        format_cath_fasta({"a": sequence, "b": mutate_sequence(rng, sequence, 0.1), "c": generate_sequence(rng, 60)})
    )
    database = Catalog()
    assert (database.ingest("proteins.fa").domains, database.domain("a").fold) == (3, None)
    database.graph()
    assert load_linked_pairs(database) == {("a", "b")}
    assert (database.explain("a", "b").labels, database.explain("a", "b").path) == ("unknown", ["a", "b"])
    cli("cluster", "a", "--out", "a.graphml")
    assert "No domain has a fold" in cli("split", "--by", "fold", fails=True)
    Path("cath-domain-list.txt").write_text(format_domain_list({"b": "1.10.1.1", "c": "1.10.2.1"}))
    assert database.ingest("cath-domain-list.txt").domains == 2
    assert fetch_rows(database, "select domain_id, sequence from unlabelled_sequences") == [("a", sequence)]
    assert database.audit("keys").passed


def test_new_and_changed_sequences_are_excluded_until_searched(rng):
    sequence_a = generate_sequence(rng, 60)
    sequence_d = generate_sequence(rng, 60)
    database = ingest_classified(
        {"a": sequence_a, "b": sequence_a, "c": mutate_sequence(rng, sequence_a, 0.1), "d": sequence_d}
    )
    database.graph()
    database.split(ratios="75/0/25")
    Path("cath-domain-list-2.txt").write_text(format_domain_list({"e": "1.10.3.10", "f": "1.10.3.10"}))
    Path("new.atom.fa").write_text(
        format_cath_fasta({"a": generate_sequence(rng, 60), "e": generate_sequence(rng, 60), "f": sequence_d})
    )
    database.ingest("cath-domain-list-2.txt", "new.atom.fa")
    assert fetch_rows(database, "select domain_id from splits where reason = 'not searched' order by all") == [
        ("a",),
        ("b",),
        ("e",),
    ]
    database.graph()
    assert fetch_value(database, "select count(*) from splits where reason = 'not searched'") == 0
    assert load_linked_pairs(database) == {("b", "c"), ("d", "f")}


def test_short_alignments_merge_into_an_edge(rng):
    short_sequence = generate_sequence(rng, 58)
    long_sequence = generate_sequence(rng, 100)
    quarters = [long_sequence[start : start + 25] for start in range(0, 100, 25)]
    database = ingest_classified(
        {
            "a": short_sequence,
            "a_permuted": short_sequence[29:] + short_sequence[:29],
            "b": long_sequence,
            "b_reordered": "".join(reversed(quarters)),
            "c": generate_sequence(rng, 30) + quarters[0][:22] + generate_sequence(rng, 30),
        }
    )
    database.graph()
    assert load_linked_pairs(database) == {("a", "a_permuted"), ("b", "b_reordered")}


def test_clusters_respect_thresholds_and_export_as_graphml(searched, cli):
    links = {(a, b): identity for a, b, identity in fetch_rows(searched, "from links")}
    clusters = fetch_rows(searched, "from clusters")
    assert len(clusters) == 9 * 160
    assert all(
        member == centroid or links[member, centroid] >= threshold / 100 for threshold, member, centroid in clusters
    )
    centroids = {(threshold, centroid) for threshold, _, centroid in clusters}
    assert not any(
        (threshold, b) in centroids and identity >= threshold / 100
        for (a, b), identity in links.items()
        for threshold, centroid in centroids
        if centroid == a
    )
    cli("cluster", "1000A01", "--threshold", 70, "--out", "c.graphml")
    graph = nx.read_graphml("c.graphml")
    assert set(graph) == {"1000A00", "1000A01", "1000A04"}
    assert graph.edges["1000A00", "1000A04"]["identity"] == 1


@pytest.mark.parametrize(
    "tag", [TAG, "MHHHHHHSSGVDLGTENLYFQSM", "LEVLFQGP", "AAALEHHHHHH", "MGSDKIHHHHHHENLYFQG", "DYKDDDDK"]
)
def test_tags_are_masked_with_their_linkers(tag):
    assert mask_tags(f"WCPT{tag}TPCW") == f"WCPT{'X' * len(tag)}TPCW"
    assert mask_tags("MKHHHACDLVPEFG") == "MKHHHACDLVPEFG"
