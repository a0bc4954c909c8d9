"""Short sequences have one definition of identity, which the graph, thresholds, holdouts and exports share."""

import itertools
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from Bio import Align
from helpers import fetch_rows, generate_sequence, mutate_sequence, write_fasta

from catalog import Catalog, CatalogError
from catalog.graph import peptide_edges
from catalog.search.peptides import iterate_identities

ALIGNER = Align.PairwiseAligner(match_score=0, mismatch_score=-1, gap_score=-1, end_deletion_score=0)


def count_edits(a, b):
    """Return Biopython's edit distance of the shorter sequence within the longer. Equal lengths try both orders."""
    return min(-ALIGNER.score(longer, shorter) for longer, shorter in ((a, b), (b, a)) if len(longer) >= len(shorter))


def compute_identity(a, b):
    shorter, longer = sorted((len(a), len(b)))
    return (shorter - count_edits(a, b)) / max(shorter, min(longer, 8))


@pytest.fixture
def library():
    """Return 24 families of four 10-mers, by id. Most members of a family differ too much to be near-duplicates."""
    rng = np.random.default_rng(0)
    ancestors = [generate_sequence(rng, 10) for _ in range(24)]
    return {
        f"f{family}_{k}": mutate_sequence(rng, ancestor, 0.2)
        for family, ancestor in enumerate(ancestors)
        for k in range(4)
    }


def test_identities_match_biopython_at_every_length():
    rng = np.random.default_rng(0)
    peptides = ["".join(rng.choice(list("ACDE"), length)) for length in [*range(1, 45), *[10] * 10]]
    actual = np.vstack([block for _, block in iterate_identities(peptides, peptides)])
    assert actual.tolist() == [[compute_identity(a, b) for b in peptides] for a in peptides]


def test_near_duplicates_are_linked_except_below_minimum_length():
    rng = np.random.default_rng(0)
    ancestors = [generate_sequence(rng, size) for size in (9, 14, 20, 31, 44)]
    records = {
        f"f{family}_{k}": mutate_sequence(rng, ancestor, 0.15)[k % 2 :] + generate_sequence(rng, 100 * (k == 5))
        for family, ancestor in enumerate(ancestors)
        for k in range(6)
    }
    records |= {f"fragment{length}": records["f2_0"][:length] for length in range(1, 9)}
    database = Catalog()
    database.ingest(write_fasta("peptides.fa", records))
    database.graph(rounds=1)
    expected = set()
    for shorter, longer in itertools.combinations(sorted(set(records.values()), key=len), 2):
        max_edits = 0.45 * (len(shorter) - (8 if len(longer) > 88 else 4))
        if 6 <= len(shorter) <= 44 and count_edits(shorter, longer) <= max_edits:
            expected.add((frozenset([shorter, longer]), compute_identity(shorter, longer)))
    edges = fetch_rows(database, "select domain_a, domain_b, identity from overlap_edges where engine = 'exact'")
    assert {
        (frozenset([records[a], records[b]]), identity) for a, b, identity in edges if records[a] != records[b]
    } == expected
    assert len(expected) > 30
    assert database.audit("keys").passed


@pytest.mark.parametrize("options", [{"max_identity": 50}, {"max_identity": 60, "partitions": 3}, {}])
def test_splits_respect_max_identity_and_export_exact_identity_to_train(library, options):
    database = Catalog()
    database.build(write_fasta("library.fa", library), rounds=1, **options)
    database.export(partition=1 if "partitions" in options else None)
    shards = {split: pl.read_parquet(f"shards/{split}/*.parquet") for split in ("train", "val", "test")}
    for split in ("val", "test"):
        expected = [max(compute_identity(a, b) for b in shards["train"]["sequence"]) for a in shards[split]["sequence"]]
        assert shards[split]["identity_to_train"].to_list() == expected
    for shard_a, shard_b in itertools.combinations(shards.values(), 2):
        identities = itertools.starmap(compute_identity, itertools.product(shard_a["sequence"], shard_b["sequence"]))
        assert max(identities) < options.get("max_identity", 80) / 100
    card = Path("shards/README.md").read_text()
    assert ("96 sequences are peptides" in card, "HMMER" in card) == (True, False)


@pytest.mark.slow
def test_max_identity_of_one_scheme_does_not_affect_another(library):
    database = Catalog()
    database.build(write_fasta("library.fa", library), rounds=1)
    query = "from splits left join train_identities using (scheme, domain_id) where scheme = 'default' order by all"
    expected = fetch_rows(database, query)
    database.split(scheme="strict", max_identity=50)
    database.split(replace=True)
    assert fetch_rows(database, query) == expected


def test_threshold_applies_to_imported_splits_and_to_holdouts():
    records = {"a": "ACDEFGHIKL", "b": "ACDEFGHWWW", "c": "MNPQRSTVWY", "d": "YYKKEEDDRR", "e": "PGPGNNQQTT"}
    database = Catalog()
    database.ingest(write_fasta("peptides.fa", records))
    database.graph()
    Path("split.csv").write_text("a,train\nc,train\nd,train\ne,train\nb,test\n")
    passed = [database.audit("leaks", assignments="split.csv", max_identity=percent).passed for percent in (70, 71)]
    assert passed == [False, True]
    database.holdout(write_fasta("benchmark.fa", {"near_duplicate": "MNPQRSTVWA", "similar": "YYKKEEDAAA"}))
    for percent, expected in ((70, {"a": "linked to test", "d": "linked to holdout"}), (71, {})):
        database.split(from_files="split.csv", max_identity=percent, replace=True)
        reasons = dict(fetch_rows(database, "select domain_id, reason from splits where reason is not null"))
        assert reasons == expected | {"c": "linked to holdout"}
        assert fetch_rows(database, "from leaks") == []


def test_threshold_applies_to_a_holdout_of_ids():
    records = {"a": "ACDEFGHIKL", "b": "ACDEFGHWWW", "c": "MNPQRSTVWY", "d": "YYKKEEDDRR", "e": "PGPGNNQQTT"}
    database = Catalog()
    database.ingest(write_fasta("peptides.fa", records))
    database.graph()
    Path("split.csv").write_text("a,train\nb,train\nc,train\nd,train\ne,test\n")
    Path("benchmark.txt").write_text("a\n")
    database.holdout("benchmark.txt")
    for percent, expected in ((70, {"b": "linked to holdout"}), (71, {})):
        database.split(from_files="split.csv", max_identity=percent, replace=True)
        reasons = dict(fetch_rows(database, "select domain_id, reason from splits where reason is not null"))
        assert reasons == expected | {"a": "named by holdout"}
        assert fetch_rows(database, "from leaks") == []


@pytest.mark.slow
def test_split_rejects_unenforceable_peptide_thresholds(library, monkeypatch):
    database = Catalog()
    with pytest.raises(CatalogError, match="All eligible sequences are peptides"):
        database.build(write_fasta("library.fa", library), rounds=1, by="tiers")
    monkeypatch.setattr(peptide_edges, "_MAX_PEPTIDE_EDGES", 3)
    with pytest.raises(CatalogError, match="More than 3 pairs of peptides have 50% identity"):
        database.split(max_identity=50)
    assert fetch_rows(database, "from schemes") == []
