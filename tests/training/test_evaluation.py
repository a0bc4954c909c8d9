"""Scoring and aligning with a finished run."""

import copy
import itertools
import json
import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from Bio import AlignIO
from helpers import MODEL, format_cath_fasta, generate_sequence, get_domain_in_split, mutate_sequence

import catalog
from catalog import CatalogError


def test_evaluate_scores_a_run_whose_files_cannot_be_written(trained_directory):
    """A directory in place of a file, and the reverse, makes writes fail even for root."""
    shutil.copytree(trained_directory / "runs/first", "run", ignore=shutil.ignore_patterns("evaluations.json"))
    Path("run/evaluations.json").mkdir()
    Path("embeddings").touch()
    result = catalog.evaluate("run")
    assert result.f1 > 0.5
    assert result.times_scored == 1
    assert "cannot be written" in result.notes[0]


def test_evaluate_reports_all_methods_and_counts_scorings_of_test(trained_directory, cli):
    for name in ("a", "b"):
        shutil.copytree(trained_directory / "runs/first", f"runs/{name}")
    cache = ("--cache", trained_directory / "runs/embeddings")
    report = json.loads(cli("evaluate", "runs/a", "--split", "test", "--json", *cache))
    assert [row["method"] for row in report["methods"]] == ["model", "untrained", "needleman_wunsch"]
    assert all(row["f1_interval"][0] <= row["f1"] <= row["f1_interval"][1] for row in report["methods"])
    assert sum(row["pairs"] for row in report["by_identity"]) == report["positives"] == 30
    assert min(report["auroc"], report["auroc_unfiltered"]) > 0.8
    assert sum(row["negatives"] for row in report["by_kind"]) == report["negatives"] == 30
    assert "scored 2 times" in cli("evaluate", "runs/b", "--split", "test", *cache)


def test_evaluate_scores_a_pairs_file_by_kind_and_rejects_invalid_indices(trained_directory, cli):
    sequence = "MKVLAAGIVGLLLAQWERTYHNDCPSF"
    pair = {
        "sequence_a": sequence,
        "sequence_b": sequence.lower(),
        "aligned_a": list(range(9)),
        "aligned_b": list(range(9)),
    }
    Path("pairs.jsonl").write_text(json.dumps(pair) + "\r\n\r\n")
    report = json.loads(cli("evaluate", trained_directory / "runs/first", "--pairs", "pairs.jsonl", "--json"))
    assert report["methods"][2]["precision"] == pytest.approx(1 / 3)
    assert report["f1"] == pytest.approx(0.5, abs=0.03)
    dissimilar_fields = {"label": 0, "kind": "dissimilar", "sequence_b": "GSGPNDT" * 4}
    mixed = [pair, pair | dissimilar_fields, pair | {"label": 0, "kind": "matched"}]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, mixed)))
    evaluation = catalog.evaluate(trained_directory / "runs/first", pairs="pairs.jsonl")
    assert (evaluation.auroc, evaluation.auroc_on, [row.auroc for row in evaluation.by_kind]) == (
        0.5,
        "matched negatives",
        [1, 0.5],
    )
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, [*mixed[:2], pair | {"label": 0, "kind": "Analogous "}])))
    evaluation = catalog.evaluate(trained_directory / "runs/first", pairs="pairs.jsonl")
    assert (evaluation.auroc, evaluation.analogue_f1) == (1, pytest.approx(evaluation.f1))
    Path("pairs.jsonl").write_text("\n" + json.dumps(pair | {"aligned_b": [27] * 9}))
    assert "line 2: aligned_b must list 0-based" in cli(
        "evaluate", trained_directory / "runs/first", "--pairs", "pairs.jsonl", fails=True
    )


def test_pairs_with_a_homolog_in_train_are_excluded_from_the_main_scores(trained_directory, built):
    built.export(format="jsonl")
    train_pairs, test_pairs = (pl.read_ndjson(f"shards/{split}/*.jsonl").filter(label=1) for split in ("train", "test"))
    train_pairs = train_pairs.drop("domain_a", "domain_b", "superfamily_a", "superfamily_b").head(4).to_dicts()
    rng = np.random.default_rng(0)
    homolog_pairs = [
        pair | {f"sequence_{side}": mutate_sequence(rng, pair[f"sequence_{side}"], 0.2) for side in "ab"}
        for pair in train_pairs
    ]
    pair_naming_train = test_pairs.row(0, named=True) | {"pdb_b": get_domain_in_split(built, "train")[:4]}
    for name, pairs in (
        ("clean", test_pairs.to_dicts()),
        ("mixed", [*homolog_pairs, pair_naming_train, *test_pairs.to_dicts()]),
    ):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    shutil.copytree(trained_directory / "runs/first", "run")
    Path("run/run.json").write_text(json.dumps(json.loads(Path("run/run.json").read_text()) | {"shards": "gone"}))
    clean, mixed = (catalog.evaluate("run", pairs=f"{name}.jsonl") for name in ("clean", "mixed"))
    assert (clean.with_relative, mixed.with_relative, mixed.positives) == (0, 5, 30)
    assert mixed.f1 == pytest.approx(clean.f1)
    assert mixed.methods_on_all[2].f1 != mixed.methods[2].f1
    assert "5 of 35 pairs have a homolog" in mixed.notes[0]


def test_align_formats_and_plots_a_pair_and_rejects_a_long_sequence(trained_directory, cli):
    a, b = "MKVLAAGIVGLLLAQWERTYHNDCPSFKKLMEQ", "MKVLAAGIVGLLLAQPPPPWERTYHNDCPSFKKLMEQ"
    Path("a.fa").write_text(f">first\n{a}\n")
    Path("b.fa").write_text(f">$\\second$\n{b}\n")
    result = catalog.align(trained_directory / "runs/first", "a.fa", "b.fa")
    assert [row.replace("-", "") for row in result.gapped] == [a, b]
    assert {(3, 3), (25, 29)} <= set(zip(result.aligned_a, result.aligned_b, strict=True))
    for file_format in ("fasta", "clustal", "stockholm", "phylip"):
        records = AlignIO.read(StringIO(result.format(file_format)), file_format)
        assert tuple(str(record.seq) for record in records) == result.gapped
    assert result.format("a2m").split()[3].upper().replace("-", "") == b
    assert "Mass per residue" in cli("align", trained_directory / "runs/first", "a.fa", "b.fa", "--plot", "plan.png")
    assert Path("plan.png").stat().st_size > 5000
    with pytest.raises(CatalogError, match="at most 1,022"):
        catalog.Aligner(trained_directory / "runs/first").align("A" * 1023, b)


def test_batched_alignments_match_single_alignments_and_score_like_the_run(trained_directory, built, cli):
    run = trained_directory / "runs/first"
    cache = trained_directory / "runs/embeddings"
    built.export("val", format="jsonl", out="text")
    (pairs_path,) = Path("text/val").glob("*.jsonl")
    cli("align", run, "--pairs", pairs_path, "--out", "aligned.jsonl")
    alignments = pl.read_ndjson("aligned.jsonl")
    aligner = catalog.Aligner(run)
    assert alignments["domain_b"].equals(pl.read_ndjson(pairs_path)["domain_b"])
    for row in alignments[::9].to_dicts():
        single_alignment = aligner.align(row["sequence_a"], row["sequence_b"])
        assert (single_alignment.mass, single_alignment.probability) == pytest.approx(
            (row["mass"], row["probability"]), abs=0.02
        )
    run_evaluation = catalog.evaluate(run, cache=cache)
    file_evaluation = catalog.evaluate(
        predictions="aligned.jsonl", shards=trained_directory / "shards", model=MODEL, cache=cache
    )
    assert file_evaluation.methods[1:] == run_evaluation.methods[1:]
    for key in ("f1", "score_auroc", "calibration_error"):
        assert file_evaluation[key] == pytest.approx(run_evaluation[key], abs=0.02)
    assert run_evaluation.calibration_error < 0.15
    assert run_evaluation.auroc_on == "matched negatives"
    Path("unrelated.jsonl").write_text('{"label": 1}')
    assert "no earlier results" in cli("align", run, "--pairs", pairs_path, "--out", "unrelated.jsonl", fails=True)
    cli("align", run, "--pairs", pairs_path, "--out", "aligned.jsonl")
    assert len(copy.deepcopy(aligner).align("MKVLAAGIVG", "MKVLAAGIVG").aligned_a)
    assert "is an input" in cli("align", run, "--pairs", "aligned.jsonl", "--out", "aligned.jsonl", fails=True)


def test_ranking_puts_the_homolog_first_and_skips_long_targets(trained_directory, cli):
    pair = next(pair for pair in catalog.PairDataset(trained_directory / "shards/val") if pair["label"])
    rng = np.random.default_rng(0)
    targets = {f"d{index}": generate_sequence(rng, 60) for index in range(5)} | {
        "homolog": pair["sequence_b"],
        "d5": "MKV",
    }
    Path("query.fa").write_text(f">query\n{pair['sequence_a']}\n")
    Path("targets.fa").write_text(format_cath_fasta(targets | {"long": generate_sequence(rng, 1023)}))
    result = json.loads(cli("align", trained_directory / "runs/first", "query.fa", "targets.fa", "--json"))
    ranked = result["pairs"]
    assert "such as long" in result["notes"][0]
    assert sorted(row["domain_b"] for row in ranked) == sorted(targets)
    assert ranked[0]["domain_b"] == "homolog"
    assert ranked[0]["probability"] > 0.5
    assert "has 8 sequences" in cli("align", trained_directory / "runs/first", "targets.fa", "query.fa", fails=True)


def test_predictions_match_in_any_order_and_invalid_or_missing_ones_are_rejected(trained_directory):
    def evaluate_predictions(rows):
        Path("predictions.jsonl").write_text(
            "".join(json.dumps(row, default=lambda array: array.tolist()) + "\n" for row in rows)
        )
        return catalog.evaluate(
            predictions="predictions.jsonl",
            shards=trained_directory / "shards",
            model=MODEL,
            cache=trained_directory / "runs/embeddings",
        )

    pairs = list(catalog.PairDataset(trained_directory / "shards/val"))
    # The release has duplicate sequences, and a pair that shares both with another can be named only by its ids.
    sequence_pairs = [{pair["sequence_a"], pair["sequence_b"]} for pair in pairs]
    key_names = [
        name if sequence_pairs.count(sequences) == 1 else "domain"
        for sequences, name in zip(sequence_pairs, itertools.cycle(["domain", "sequence"]))
    ]
    swapped = [
        {f"{key}_{new}": pair[f"{key}_{old}"] for key in (name, "aligned") for new, old in ("ab", "ba")}
        | {"score": pair["label"] - 5}
        for pair, name in zip(pairs, key_names, strict=True)
    ][::-1]
    result = evaluate_predictions(swapped)
    assert (result.f1, result.auroc, result.mass_ratio, result.notes) == (1, 1, None, None)
    positives = [row for row in swapped if row["score"] == -4]
    assert "no AUROC" in evaluate_predictions(positives).notes[0]
    partly_scored = [row | {"score": None, "probability": 0.5} for row in swapped[1:]] + swapped[:1]
    assert "have no score" in evaluate_predictions(partly_scored).notes[0]
    for rows, message in (
        (positives[1:], "no alignment for 1 of"),
        ([*positives, positives[0] | {"score": 0}], "conflicting predictions for the same pair"),
        (
            [positives[0] | {"aligned_a": [999], "aligned_b": [0]}, *positives[1:]],
            "line 1: an index .* is out of range",
        ),
        ([positives[0] | {"probability": 97}], "between 0 and 1"),
    ):
        with pytest.raises(CatalogError, match=message):
            evaluate_predictions(rows)
