"""Export shards in each format, and read them back as Datasets."""

import copy
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import polars as pl
import pytest
import torch
from Bio import SeqIO
from helpers import add_edges, execute_sql, fetch_rows, get_domain_in_split
from torch.utils.data import DataLoader

from catalog import Catalog, CatalogError, DomainDataset, PairDataset, collate_pairs
from catalog.shards import export, writers
from catalog.support.versions import SHARD_FORMAT

VAL_PAIRS_QUERY = (
    "select * exclude (scheme, split, partition, partition_name) from split_pairs where split = 'val' order by all"
)


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }


def test_shards_match_the_view_and_are_reproducible(built, monkeypatch):
    monkeypatch.setattr(export, "_PAIRS_PER_SHARD", 16)
    built.export("val")
    manifest = json.loads(Path("shards/val/manifest.json").read_text())
    expected = built.sql(VAL_PAIRS_QUERY)
    assert (
        pl.read_parquet("shards/val/*.parquet").sort("domain_a", "domain_b").drop("identity_to_train").equals(expected)
    )
    assert (manifest["format_version"], manifest["counts"]["rows"]) == (SHARD_FORMAT, len(expected))
    assert len(manifest["files"]) > 1
    items = list(PairDataset("shards/val"))
    assert sorted((item["domain_a"], item["aligned_b"].tolist()) for item in items) == sorted(
        expected.select("domain_a", "aligned_b").rows()
    )
    built.export("val", out="again")
    assert read_files("again") == read_files("shards")


@pytest.mark.parametrize("file_format", ["parquet", "jsonl", "tsv"])
def test_hugging_face_loads_each_format(built, file_format, tmp_path):
    summary = built.export(format=file_format)
    loaded = datasets.load_dataset("shards", cache_dir=tmp_path / "cache")
    assert {split: len(dataset) for split, dataset in loaded.items()} == {
        entry["split"]: entry["rows"] for entry in summary["exported"]
    }
    assert sorted(loaded["val"]["sequence_a"]) == sorted(built.sql(VAL_PAIRS_QUERY)["sequence_a"])
    assert "CC BY 4.0" in Path("shards/README.md").read_text()


@pytest.mark.parametrize("file_format", ["parquet", "jsonl", "tsv"])
@pytest.mark.parametrize("row_type", ["pairs", "domains"])
@pytest.mark.slow
def test_hugging_face_loads_a_tier_scheme(searched, row_type, file_format, tmp_path):
    searched.split(by="tiers", tiers="50", tier_size=3)
    searched.pairs(positives=100, negatives=0)
    searched.export(what=row_type, format=file_format)
    loaded = datasets.load_dataset("shards", cache_dir=tmp_path / "cache")
    assert (set(loaded["train"]["tier"]), set(loaded["val"]["tier"])) == ({None}, {50})


@pytest.mark.slow
def test_tsv_and_fasta_match_the_view(built):
    expected = built.sql(VAL_PAIRS_QUERY).row(0, named=True)
    built.export("val", format="tsv")
    row = pl.read_csv("shards/val/pairs-00000.tsv", separator="\t").sort("domain_a", "domain_b").row(0, named=True)
    assert list(map(int, row["aligned_a"].split(","))) == expected["aligned_a"]
    built.export("val", format="fasta", what="domains", replace=True)
    with open("shards/val/domains-00000.fasta") as stream:
        sequences = {record.id: record.seq for record in SeqIO.parse(stream, "fasta")}
    assert sequences[expected["domain_a"]] == expected["sequence_a"]
    built.export("val", format="tsv", what="domains", replace=True)
    row = pl.read_csv("shards/val/domains-00000.tsv", separator="\t").row(0, named=True)
    assert [len(row[name].split(",")) / len(row["sequence"]) for name in ("coordinates", "backbone")] == [3, 12]
    with pytest.raises(CatalogError, match="holds domains as tsv"):
        PairDataset("shards/val")


@pytest.mark.slow
def test_domain_dataset_reads_one_tier_and_missing_structures(searched):
    searched.split(by="tiers", tiers="50,90", tier_size=3, partners=0)
    execute_sql(searched, f"delete from structures where domain_id = '{get_domain_in_split(searched, 'train')}'")
    searched.export(what="domains")
    assert DomainDataset("shards/train")[0]["coordinates"] is None
    searched.export(what="domains", tier=90, replace=True)
    items = list(DomainDataset("shards/val"))
    assert [(item["tier"], item["role"]) for item in items] == [(90, "entry")] * 3
    assert torch.equal(
        items[0]["coordinates"],
        torch.tensor(fetch_rows(searched, f"from structures where domain_id = '{items[0]['domain_id']}'")[0][1]),
    )


@pytest.mark.slow
def test_held_out_rows_record_identity_to_train(searched):
    searched.split(by="tiers", tiers="50,90", tier_size=3)
    searched.pairs(positives=100, negatives=0)
    searched.export()
    searched.export(what="domains", out="domains")
    train_ids = {name for (name,) in fetch_rows(searched, "select domain_id from splits where split = 'train'")}
    links = [row for row in fetch_rows(searched, "from links") if row[1] in train_ids]
    identities = dict(pl.read_parquet("domains/val/*.parquet").select("domain_id", "identity_to_train").rows())
    assert identities == {name: max([0, *(row[2] for row in links if row[0] == name)]) for name in identities}
    assert max(identities.values()) > 0.5
    pairs = pl.read_parquet("shards/val/*.parquet").select("domain_a", "domain_b", "identity_to_train").rows()
    assert [identity for *_, identity in pairs] == [max(identities[a], identities[b]) for a, b, _ in pairs]
    assert pl.read_parquet("shards/train/*.parquet")["identity_to_train"].is_null().all()


@pytest.mark.slow
def test_export_beside_stale_splits_requires_replace(built):
    before = built.export()["fingerprint"]
    add_edges(built, [(get_domain_in_split(built, "train"), get_domain_in_split(built, "val"), 0.2)])
    with pytest.raises(CatalogError, match="shards/train is of another scheme, or of an earlier state"):
        built.export("val")
    summary = built.export("val", replace=True)
    assert summary["fingerprint"] != before
    assert [note.split()[0] for note in summary["notes"][:2]] == ["shards/train", "shards/test"]
    assert "sampled pairs are no longer valid" in summary["notes"][2]


def test_export_preserves_user_files_and_deletes_old_shards(built):
    built.export("val", format="jsonl")
    Path("shards/val/notes.txt").write_text("mine")
    Path("shards/val/README.md").write_text("mine too")
    Path("shards/README.md").write_text("and this")
    built.export("val", replace=True)
    contents = read_files("shards")
    assert sorted(contents) == [
        "README.md",
        "val/README.md",
        "val/manifest.json",
        "val/notes.txt",
        "val/pairs-00000.parquet",
    ]
    assert (contents["README.md"], contents["val/README.md"]) == (b"and this", b"mine too")
    Path("shards/val/pairs-00007.parquet").write_text("whose?")
    with pytest.raises(CatalogError, match="would mix"):
        built.export("val")


def test_failed_export_preserves_the_previous_export(built, monkeypatch):
    built.export("val")
    before = read_files("shards")

    def write_until_disk_is_full(frame, label_columns, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(writers.WRITERS, "jsonl", write_until_disk_is_full)
    with pytest.raises(OSError, match="No space"):
        built.export("val", format="jsonl", replace=True)
    assert read_files("shards") == before


def read_fingerprints():
    return [json.loads(path.read_text())["fingerprint"] for path in Path("shards").glob("[a-z]*/manifest.json")]


@pytest.mark.slow
def test_interrupted_export_never_mixes_old_and_new_splits(built, monkeypatch):
    def interrupt_at_test_split(step, done, total):
        if step == "Exporting test":
            raise KeyboardInterrupt

    old_fingerprint = built.export(what="domains").fingerprint
    built.split(seed=1, replace=True)
    with pytest.raises(KeyboardInterrupt):
        Catalog(progress=interrupt_at_test_split).export(what="domains")
    assert read_fingerprints() == [old_fingerprint] * 3
    states = []
    original_rename = Path.rename

    def rename_and_record(path, target):
        """Record the state that a kill would leave after each rename, and simulate Ctrl-C after the fourth."""
        original_rename(path, target)
        states.append(read_fingerprints())
        if len(states) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_and_record)
    with pytest.raises(KeyboardInterrupt):
        built.export(what="domains")
    assert [(len(state), len(set(state))) for state in states] == [(2, 1), (1, 1), (0, 0), (1, 1), (2, 1), (3, 1)]
    assert built.audit("shards", shards="shards").passed


def test_export_recovers_the_backup_of_a_killed_export(built):
    built.export("val")
    Path("shards/val/notes.txt").write_text("mine")
    before = read_files("shards")
    Path("shards/val").rename("shards/.retired-val")
    built.export("val")
    assert read_files("shards") == before


def test_dataset_rejects_corrupt_newer_and_missing_shards(built):
    built.export()
    with open("shards/val/pairs-00000.parquet", "ab") as stream:
        stream.write(b"x")
    manifest = Path("shards/test/manifest.json")
    manifest.write_text(manifest.read_text().replace(f'"format_version": {SHARD_FORMAT}', '"format_version": 99'))
    for directory, message in (
        ("shards/val", "checksum"),
        ("shards/test", "Upgrade"),
        ("shards", "Name one"),
        ("none", "no shards"),
    ):
        with pytest.raises(CatalogError, match=message):
            PairDataset(directory)


def test_collate_pairs_builds_masks_and_targets(built):
    built.export("val")
    items = sorted(PairDataset("shards/val"), key=lambda item: item["label"])
    batch = collate_pairs([items[0], items[-1]])
    assert batch["label"].tolist() == [0, 1]
    assert batch["mask_b"].sum(1).tolist() == [len(sequence) for sequence in batch["sequence_b"]]
    assert batch["target"].nonzero().T.tolist() == [
        [1] * len(items[-1]["aligned_a"]),
        items[-1]["aligned_a"].tolist(),
        items[-1]["aligned_b"].tolist(),
    ]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.slow
def test_dataloader_workers_read_every_pair(built, start_method):
    built.export("train")
    pairs = PairDataset("shards/train")
    expected = sorted(item["domain_a"] + item["domain_b"] for item in pairs)
    assert len(pickle.dumps(pairs)) < 10_000
    loader = DataLoader(
        pairs, 16, shuffle=True, num_workers=2, collate_fn=collate_pairs, multiprocessing_context=start_method
    )
    assert (
        sorted(a + b for batch in loader for a, b in zip(batch["domain_a"], batch["domain_b"], strict=True)) == expected
    )


def test_dataset_copies_outlive_the_original_without_temporary_files(built, monkeypatch):
    built.export("val")
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    pairs = PairDataset("shards/val")
    first_id = pairs[0]["domain_a"]
    copies = [copy.deepcopy(pairs), pickle.loads(pickle.dumps(pairs))]
    del pairs
    assert ([dataset[0]["domain_a"] for dataset in copies], list(Path("temporary").iterdir())) == (
        [first_id, first_id],
        [],
    )


@pytest.mark.slow
def test_dataset_imports_neither_duckdb_nor_polars(built):
    built.export("val")
    code = "import sys, catalog; catalog.PairDataset('shards/val')[0]; print({'duckdb', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
