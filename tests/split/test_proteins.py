"""Test the splitting of unclassified proteins: clusters, stratification and numbered partitions."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import (
    add_holdout,
    create_protein_catalog,
    fetch_rows,
    fetch_value,
    format_pdb,
    generate_sequence,
    generate_trace,
    mutate_sequence,
)

import catalog
from catalog import Catalog, CatalogError
from catalog.search import windows


def load_assignments(database, scheme="default"):
    """Return the partition, as text, or else the split of each domain that is not excluded."""
    query = """select domain_id, coalesce(partition::text, split) from splits
        where split <> 'excluded' and scheme = $scheme"""
    return dict(database.sql(query, scheme=scheme).rows())


def build_family_catalog(seed, family_count=60):
    """Build cliques of 1 to 9 proteins, joined into one component by weak edges. A family has one value of ``kind``."""
    rng = np.random.default_rng(seed)
    families = [[f"p{family}_{k}" for k in range(rng.integers(1, 10))] for family in range(family_count)]
    sequences = {name: generate_sequence(rng, 50) for family in families for name in family}
    edges = [
        (a, b, round(rng.uniform(0.3, 0.9), 2)) for family in families for a, b in itertools.combinations(family, 2)
    ]
    edges += [(families[k][0], families[rng.integers(k)][-1], 0.2) for k in range(1, family_count)]
    kinds = {name: "abc"[min(k % 6, 2)] for k, family in enumerate(families) for name in family}
    headers = {name: f"kind={kind} melts={rng.normal():.4f}" for name, kind in kinds.items()}
    return create_protein_catalog(sequences, edges, headers), edges, kinds


def find_crossing_identities(assignments, edges):
    return [
        identity
        for a, b, identity in edges
        if a in assignments and b in assignments and assignments[a] != assignments[b]
    ]


@pytest.mark.parametrize("seed", range(2))
def test_giant_component_is_cut_into_balanced_partitions(seed):
    database, edges, kinds = build_family_catalog(seed)
    summary = database.split(partitions=4, stratify="KIND", seed=seed)
    assignments = load_assignments(database)
    assert (summary.method, summary.notes, find_crossing_identities(assignments, edges)) == ("cluster", [], [])
    assert len(kinds) * 0.9 < len(assignments) < len(kinds)
    assert {row.reason for row in summary.excluded} == {"linked to another partition"}
    sizes = Counter(assignments.values())
    kind_totals = Counter(kinds.values())
    kind_counts = Counter((partition, kinds[name]) for name, partition in assignments.items())
    assert [row.domains for row in summary.partitions] == [sizes[index] for index in "0123"]
    assert all(abs(size / len(assignments) - 0.25) < 0.02 for size in sizes.values())
    fraction_errors = [
        abs(kind_counts[partition, kind] / sizes[partition] - kind_totals[kind] / len(kinds))
        for partition in "0123"
        for kind in "abc"
    ]
    assert max(fraction_errors) < 0.05
    assert database.audit("leaks", "keys").passed


def test_edges_below_max_identity_may_cross_and_numeric_labels_are_stratified_by_decile():
    database, edges, kinds = build_family_catalog(2)
    database.split(max_identity=30, stratify="melts", ratios="50/25/25")
    assignments = load_assignments(database)
    assert (len(assignments), set(find_crossing_identities(assignments, edges))) == (len(kinds), {0.2})
    leaks, label_shares = database.audit("leaks", "label_shares").audits
    assert (leaks.rows, len(label_shares.rows)) == ([], 10)
    assert all(6 < row["lowest"] <= row["highest"] < 14 for row in label_shares.rows)
    with pytest.raises(CatalogError, match="another max_identity"):
        database.split(max_identity="none")


def test_weak_homologs_without_an_edge_stay_in_one_partition():
    rng = np.random.default_rng(0)
    motifs = [generate_sequence(rng, 22) for _ in range(12)]
    Path("mine.fa").write_text(
        "".join(
            f">{k}_a\n{generate_sequence(rng, 50)}{motif}\n>{k}_b\n{motif}{generate_sequence(rng, 50)}\n"
            for k, motif in enumerate(motifs)
        )
    )
    database = Catalog()
    database.build("mine.fa", partitions=3)
    assert fetch_rows(database, "from links") == []
    assignments = load_assignments(database)
    assert all(assignments[f"{k}_a"] == assignments[f"{k}_b"] for k in range(12))


def test_tiers_thinning_and_holdouts_need_no_labels():
    database, edges, _ = build_family_catalog(3)
    add_holdout(database, [("x", f"p{k}_0", 0.5, 25, 1e-9) for k in range(20)])
    summary = database.split(by="tiers", tiers="50,70", tier_size=3, thin=50)
    assert [tier.entries for tier in summary.tiers] == [3, 3]
    assert {"thinned", "linked to holdout"} <= {row.reason for row in summary.excluded}
    database.split(partitions=3, scheme="cv")
    assignments = load_assignments(database, "cv")
    assert find_crossing_identities(assignments, edges) == []
    assert not assignments.keys() & {f"p{k}_0" for k in range(20)}
    assert fetch_rows(database, "from leaks") == []


@pytest.mark.slow
def test_export_uses_the_selected_partition_as_test(cli):
    database, *_ = build_family_catalog(4, family_count=30)
    database.split(partitions=3)
    partitions = load_assignments(database)
    cli("export", "--partition", 2)
    for split, index in (("test", "2"), ("val", "0"), ("train", "1")):
        shard = pl.read_parquet(f"shards/{split}/*.parquet")
        assert set(shard["domain_id"]) == {name for name, partition in partitions.items() if partition == index}
        assert set(shard["partition"]) == {int(index)}
    assert database.audit("shards", shards="shards").passed
    assert "with partition 2 as test" in cli("export", "--partition", 1, fails=True)
    assert "may overlap" in cli("export", "--out", "other", "--split", "val") + cli(
        "export", "--out", "other", "--split", "test", "--partition", 1, fails=True
    )
    assert "Choose from: 0, 1, 2" in cli("export", "--partition", 3, fails=True)
    cli("export", "--out", "cv.csv")
    assert {
        name: partition
        for name, partition in pl.read_csv("cv.csv", infer_schema=False).rows()
        if partition != "excluded"
    } == partitions
    cli("export", "--out", "one.tsv", "--partition", 1)
    assert pl.read_csv("one.tsv", separator="\t").filter(split="test").height == list(partitions.values()).count("1")
    Path("mine.csv").write_text("id,label\n")
    assert "--replace" in cli("export", "--out", "mine.csv", fails=True)


@pytest.mark.slow
def test_long_protein_is_searched_in_windows_and_new_proteins_keep_existing_assignments(monkeypatch):
    monkeypatch.setattr(windows, "MAX_ALIGNED_LENGTH", 1600)
    monkeypatch.setattr(windows, "_WINDOW_OVERLAP", 200)
    rng = np.random.default_rng(0)
    titin = generate_sequence(rng, 5200)
    background_sequences = {f"s{k}": generate_sequence(rng, 12 + 3 * k) for k in range(20)}
    records = background_sequences | {"titin": titin, "part": mutate_sequence(rng, titin[4450:4600], 0.2)}
    Path("mine.fasta").write_text("".join(f">{name}\n{sequence}\n" for name, sequence in records.items()))
    Path("casp.fa").write_text(f">x\n{mutate_sequence(rng, titin[2810:2950], 0.2)}\n")
    database = Catalog()
    assert database.build("mine.fasta").split.excluded == []
    ((*endpoints, start),) = fetch_rows(database, "select domain_a, domain_b, start_b from overlap_edges")
    assert (endpoints, start) == (["part", "titin"], pytest.approx(4450, abs=8))
    initial_splits = fetch_rows(database, "select domain_id, split from splits order by all")
    Path("more.fasta").write_text(f">twin\n{mutate_sequence(rng, background_sequences['s19'], 0.1)}\n")
    database.ingest("more.fasta")
    database.split()  # The new protein is not searched yet, so it cannot be assigned.
    database.build("more.fasta", holdouts=["casp.fa"])
    assert (
        fetch_rows(database, "select domain_id, assigned from assignments where domain_id <> 'twin' order by all")
        == initial_splits
    )
    assert fetch_value(database, "select count(distinct split) from splits where domain_id in ('twin', 's19')") == 1
    assert fetch_rows(database, "select domain_id from holdout_edges") == [("titin",)]


@pytest.mark.slow
def test_unlabelled_structures_yield_valid_pairs_and_a_reproducible_recipe(release, searched_file):
    """The pairs are checked against superfamily labels that this catalog was not given."""
    rng = np.random.default_rng(1)
    chains = [format_pdb(generate_sequence(rng, size), generate_trace(rng, size, 2)) for size in (40, 1030)]
    Path("9XYZ.pdb").write_text(
        chains[0] + chains[1].replace(" A", " B").replace(" BL", " AL").replace(" BR", " AR").replace(" BS", " AS")
    )
    shutil.copy(release / "domains.pdb.tgz", ".")
    database = Catalog()
    built = database.build("domains.pdb.tgz", "9XYZ.pdb", partitions=3, positives=90, negative_kind="matched", rounds=1)
    assert "9XYZ_B has 1,030 residues" in " ".join(built.pairs.notes)
    assert built.split.compared_by_structure > 155
    superfamilies = dict(fetch_rows(Catalog(searched_file), "select domain_id, superfamily from domains"))
    pairs = fetch_rows(database, "select domain_a, domain_b, label, partition from split_pairs")
    assert Counter(partition for *_, label, partition in pairs if label) == {0: 30, 1: 30, 2: 30}
    assert all(superfamilies[a] == superfamilies[b] for a, b, label, _ in pairs if label)
    assert sum(superfamilies.get(a) != superfamilies.get(b) for a, b, label, _ in pairs if not label) > 80
    assert database.audit("leaks", "keys").passed
    database.export(partition=1)
    assert {pair["partition"] for pair in catalog.PairDataset("shards/val")} == {2}
    assert "Without labels, clusters were used as superfamilies" in Path("shards/README.md").read_text()
    assert Catalog("again.duckdb").build("domains.pdb.tgz", "9XYZ.pdb", recipe="shards/val").recipe.same_rows
    Path("list.txt").write_text("9xyz.A\n")
    database.holdout("list.txt")
    assert fetch_rows(database, "select domain_id from holdout_exclusions") == [("9XYZ_A",)]


def test_build_without_sources_does_not_fetch_into_a_catalog_of_user_proteins(monkeypatch):
    monkeypatch.delattr(Catalog, "_fetch_release")
    Path("mine.fa").write_text(">a\nMKVLW\n>b\nWYHDE\n")
    Catalog().ingest("mine.fa")
    assert Catalog().build(partitions=2).ingest.domains == 2


def test_split_rejects_invalid_and_conflicting_options(cli):
    create_protein_catalog({"a": "MKVLW", "b": "MKVLY"}, [], {"a": "cluster=1 kind=x"})
    for arguments, message in (
        ("--by fold", "No domain has a fold"),
        ("--by knid", "Did you mean 'kind'?"),
        ("--by cluster", "--by label:cluster"),
        ("--stratify colour", "Unknown label 'colour'"),
        ("--partitions 1", "from 2 to 100"),
        ("--partitions 3 --ratios 80/10/10", "Leave --ratios or --partitions out"),
        ("--max-identity 0.3", "Did you mean 30?"),
    ):
        assert message in cli("split", *arguments.split(), fails=True)
