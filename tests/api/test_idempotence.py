"""Test repeated commands: omitted options keep their stored values, and reassigning or overwriting needs replace."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    fetch_rows,
    fetch_value,
    format_cath_fasta,
    format_domain_list,
    format_pdb,
    generate_sequence,
    generate_trace,
    ingest_classified,
    mutate_sequence,
)

from catalog import Catalog, CatalogError

ASSIGNMENTS_QUERY = "select domain_id, split, tier from splits where scheme = '{}' and split <> 'excluded'"


def write_new_domains(count=12):
    """Write a domain list and a FASTA file with one new fold per domain, and return their directory."""
    rng = np.random.default_rng(1)
    Path("more").mkdir()
    Path("more/cath-domain-list-2.txt").write_text(
        format_domain_list({f"9n{k:02d}A00": f"2.20.{k}.1" for k in range(count)})
    )
    Path("more/more.fa").write_text(
        format_cath_fasta({f"9n{k:02d}A00": generate_sequence(rng, 60) for k in range(count)})
    )
    return "more"


@pytest.mark.slow
def test_new_groups_are_assigned_without_moving_existing_domains(built, release):
    built.split(scheme="tiers", by="tiers", tiers="50", tier_size=2, thin=70)
    before = {name: set(fetch_rows(built, ASSIGNMENTS_QUERY.format(name))) for name in ("default", "tiers")}
    pairs = fetch_rows(built, "from split_pairs order by all")
    built.ingest(write_new_domains())
    assert "12 domains are left out as 'not searched'" in built.export().notes[0]
    built.graph()
    assert "12 domains are left out as 'group not assigned'" in built.export().notes[0]
    assert [size.domains for size in built.build(release).split.sizes] == pytest.approx([86, 43, 43], abs=1)
    built.split(scheme="tiers")
    for name, initial_rows in before.items():
        after = set(fetch_rows(built, ASSIGNMENTS_QUERY.format(name)))
        assert (initial_rows <= after, len(after - initial_rows)) == (True, 12)
    assert fetch_rows(built, "from split_pairs order by all") == pairs
    assert (built.export().notes, fetch_rows(built, "from leaks")) == ([], [])


@pytest.mark.slow
def test_scheme_keeps_its_options_and_changes_only_with_replace(searched, cli):
    options_query = "select method, train_percent, subset, thin, seed, tiers from schemes"
    searched.split(by="tiers", tiers="50", tier_size=2, ratios="60/20/20", subset="S40", thin=90)
    searched.split()
    assert "with another --thin and --seed. Pass --replace" in cli("split", "--seed", 1, "--thin", "none", fails=True)
    searched.split(seed=1, replace=True)
    assert fetch_rows(searched, options_query) == [("tiers", 60, "S40", 90, 1, [50])]
    cli("split", "--by", "fold", "--subset", "none", "--thin", "none", "--replace")
    assert fetch_rows(searched, options_query) == [("fold", 60, None, None, 1, None)]


@pytest.mark.slow
def test_stored_pair_request_persists_when_options_are_omitted(built, release, cli):
    built.pairs(positives=40, negatives=8, min_tm=0.3, both_scores=True)
    expected_pairs = fetch_rows(built, "from split_pairs order by all")
    built.pairs()
    built.build(release)
    built.build(release, replace=True)
    assert fetch_rows(built, "from split_pairs order by all") == expected_pairs
    cli("pairs", "--negatives", "auto", "--no-both-scores")
    assert fetch_rows(built, "from pair_requests") == [("default", 40, None, 0, 0.3, 0.2, False, "auto", False)]


@pytest.mark.slow
def test_replacing_a_holdout_in_a_build_leaves_test_unchanged(built, release):
    expected_rows = fetch_rows(built, "from splits where split = 'test' order by all")
    for families in (range(8), range(8, 20)):
        Path("casp.txt").write_text("".join(f"{1000 + family}A00\n" for family in families))
        built.build(release, holdouts=["casp.txt"], replace=True, negatives=0)
        assert fetch_rows(built, "from splits where split = 'test' order by all") == expected_rows


def test_incremental_ingest_yields_the_same_edges_and_clusters_as_a_single_ingest():
    rng = np.random.default_rng(0)
    sequence = generate_sequence(rng, 60)
    sequences = {"5aaaA00": sequence, "3aaaA00": mutate_sequence(rng, sequence, 0.1)[4:], "1aaaA00": sequence}
    labels = dict.fromkeys(sequences, "1.10.1.1")
    Path("3aaaA00.pdb").write_text(format_pdb(sequences["3aaaA00"], generate_trace(rng, 56, 1)))
    reference = ingest_classified(sequences, labels, "whole.duckdb")
    reference.ingest("3aaaA00.pdb")
    reference.graph()
    Path("copy.fa").write_text(format_cath_fasta({"1aaaA00": sequences.pop("1aaaA00")}))
    incremental = ingest_classified(sequences, labels)
    incremental.graph()
    incremental.ingest("copy.fa")
    incremental.ingest("3aaaA00.pdb")
    assert fetch_value(incremental, "select centre_id from clusters where threshold = 50 group by all") == "3aaaA00"
    for table in ("clusters", "overlap_edges", "coverage"):
        assert fetch_rows(incremental, f"from {table} order by all") == fetch_rows(
            reference, f"from {table} order by all"
        )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mmseqs"), reason="needs MMseqs2")
def test_graph_updates_the_search_of_every_stored_engine(monkeypatch):
    rng = np.random.default_rng(0)
    sequence = generate_sequence(rng, 80)
    sequences = {"a": sequence, "b": generate_sequence(rng, 80), "c": mutate_sequence(rng, sequence, 0.1)}
    labels = {name: f"1.10.{topology}.1" for name, topology in zip("abc", (1, 2, 1), strict=True)}
    database = ingest_classified({name: sequences[name] for name in "ab"}, labels)
    database.graph(rounds=1)
    database.graph(engine="mmseqs", rounds=1)
    database.split(ratios="50/0/50")
    with monkeypatch.context() as without_mmseqs:
        without_mmseqs.setenv("PATH", "")
        database.graph()
        ingest_classified(sequences, labels)
        with pytest.raises(CatalogError, match="needs the program mmseqs"):
            database.graph()
    assert fetch_value(database, "select reason from splits where domain_id = 'c'") == "not searched"
    duplicate = Catalog(shutil.copy(database.path, "copy.duckdb"))
    assert [(search.engine, search.rounds, search.sequences) for search in database.graph().searches] == [
        ("hmmer", 1, 3),
        ("mmseqs", 1, 3),
    ]
    assert [search.engine for search in duplicate.graph(remove="mmseqs").searches] == ["hmmer"]
    for target in (database, duplicate):
        assert fetch_value(target, "select reason from splits where domain_id = 'c'") is None
    with pytest.raises(CatalogError, match="Only one of two"):
        duplicate.graph(remove="hmmer")


@pytest.mark.parametrize(
    "changed_options", [{"what": "domains"}, {"format": "tsv"}, {"tier": 50}, {"scheme": "default"}]
)
@pytest.mark.slow
def test_export_with_different_options_requires_replace(built, changed_options):
    built.split(scheme="tiers", by="tiers", tiers="50", tier_size=3)
    built.pairs(scheme="tiers", positives=100, negatives=0)
    built.export("val", scheme="tiers")
    manifest = Path("shards/val/manifest.json").read_text()
    with pytest.raises(CatalogError, match="holds pairs of the scheme 'tiers' as parquet, not"):
        built.export("val", **{"scheme": "tiers"} | changed_options)
    assert Path("shards/val/manifest.json").read_text() == manifest
    built.export("val", **{"scheme": "tiers"} | changed_options, replace=True)
    assert Path("shards/val/manifest.json").read_text() != manifest
