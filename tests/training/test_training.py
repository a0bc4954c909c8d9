"""Training, with the real ESM-2 8M."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import (
    MODEL,
    ROOT,
    SAMPLE,
    SMALL_TRAINING_OPTIONS,
    add_edges,
    get_domain_in_split,
    patch_untrained_baseline,
)
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import catalog
from catalog import CatalogError
from catalog.model import threads
from catalog.model.encoder import Encoder
from catalog.model.head import Head
from catalog.model.network import Model
from catalog.support.progress import ignore_progress
from catalog.training import loop
from catalog.training.processes import ProcessGroup
from catalog.training.run import Run
from catalog.training.setup import open_shards


@pytest.fixture
def zero_baseline():
    """Mock the untrained encoder's F1 as 0, so that a run keeps a trained epoch instead of falling back."""
    with patch_untrained_baseline():
        yield


@pytest.fixture
def train(trained_directory):
    return lambda **options: catalog.train(
        trained_directory / "shards", cache=trained_directory / "runs/embeddings", **SMALL_TRAINING_OPTIONS | options
    )


def load_state(run_directory):
    return load_file(Path(run_directory) / "state.safetensors")


def test_run_writes_metrics_and_curves_and_its_loss_decreases(trained_directory):
    run = trained_directory / "runs/first"
    first, second = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    assert second["train_loss"] < first["train_loss"]
    assert first["val_loss"] == pytest.approx(first["val_alignment"] + first["val_sparsity"] + first["val_emptiness"])
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert catalog.evaluate(run)["f1"] == pytest.approx(max(first["val_f1"], second["val_f1"]), abs=0.01)


@pytest.mark.slow
def test_head_starts_near_the_untrained_encoder_and_does_not_collapse(cli):
    """On these real pairs, the head collapses without the warm-up, noise ramp and reduced context learning rate."""
    cli("build", SAMPLE, "--ratios=50/30/20", "--positives=160", "--negatives=0", "--rounds=1")
    cli("export")
    result = catalog.train("shards", model=MODEL, epochs=1, seed=2)
    assert result.epochs[0].val_f1 > result.untrained_f1 - 0.02 > 0.5


def test_run_falls_back_on_the_untrained_encoder_if_no_epoch_is_as_good(trained_directory, train, monkeypatch):
    monkeypatch.setattr(Model, "decode_plan", lambda self, plan: np.zeros((2, 1), np.int64))
    result = train(out="run", epochs=1)
    assert (result.best_epoch, result.val_f1) == (0, result.untrained_f1)
    evaluation = catalog.evaluate("run", cache=trained_directory / "runs/embeddings")
    assert evaluation.f1 == evaluation.methods[1].f1 == pytest.approx(result.untrained_f1)
    alignment = catalog.Aligner("run").align("MKVLAAGIVGLLLAQ", "MKILAAGVLLAQ")
    assert all("untrained encoder" in output.notes[0] for output in (result, evaluation, alignment))


@pytest.mark.usefixtures("zero_baseline")
def test_run_is_locked_during_training(train):
    concurrent_runs = []

    def run_concurrent_commands(step_name, completed, total):
        if (step_name, completed) == ("Epoch 1 of 1", 1):
            for call in (lambda: train(out="runs/run-1", seed=1), lambda: catalog.evaluate("runs/run-1")):
                with pytest.raises(CatalogError, match="Another command is writing runs/run-1"):
                    call()
            concurrent_runs.append(train(epochs=1, seed=2).run)

    assert train(epochs=1, progress=run_concurrent_commands).run == "runs/run-1"
    assert concurrent_runs == ["runs/run-2"]
    descriptions = [json.loads(Path("runs", name, "run.json").read_text()) for name in ("run-1", "run-2")]
    assert [description["settings"]["seed"] for description in descriptions] == [0, 2]


@pytest.mark.usefixtures("zero_baseline")
def test_out_of_memory_error_names_batch_size(train, monkeypatch):
    monkeypatch.setattr(loop.Trainer, "_train_step", Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(CatalogError, match="a lower batch_size"):
        train()


def test_checkpoint_with_a_missing_tensor_is_rejected(trained_directory):
    shutil.copytree(trained_directory / "runs/first", "run")
    with safe_open("run/model.safetensors", "pt") as file:
        metadata = file.metadata()
    tensors = load_file(trained_directory / "runs/first/model.safetensors")
    del tensors["head.traits.bias"]
    save_file(tensors, "run/model.safetensors", metadata)
    with pytest.raises(CatalogError, match=r"head\.traits\.bias is missing"):
        catalog.Aligner("run")


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU")
@pytest.mark.usefixtures("zero_baseline")
def test_cpu_training_does_not_initialize_cuda(train, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_rng_state", None)
    assert train(epochs=1).epochs


@pytest.mark.slow
@pytest.mark.usefixtures("zero_baseline")
def test_lora_lowers_the_loss_and_changes_the_encoder(train):
    epochs = train(out="lora", lora_rank=4, epochs=2)["epochs"]
    assert epochs[1]["train_loss"] < epochs[0]["train_loss"]
    assert all(tensor.any() for name, tensor in load_file("lora/model.safetensors").items() if "lora_B" in name)
    assert sum("lora_B" in name for name in load_file("lora/model.safetensors")) == 24
    assert catalog.evaluate("lora")["f1"] == pytest.approx(max(epoch["val_f1"] for epoch in epochs), abs=0.01)


@pytest.mark.usefixtures("zero_baseline")
@pytest.mark.parametrize("stop_at", [("Epoch 1 of 2", 3), ("Validating", 1), ("Epoch 2 of 2", 4)])
def test_resumed_run_matches_an_uninterrupted_run(trained_directory, train, monkeypatch, stop_at):
    def interrupt_training(step_name, completed, total):
        if (step_name, completed) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(epochs=2, progress=interrupt_training)
    with pytest.raises(CatalogError, match="resume=True"):
        train(out="runs/run-1")
    with pytest.raises(CatalogError, match="began with epochs=2"):
        train(resume=True, epochs=5)
    assert train(resume=True)["run"] == "runs/run-1"
    torch.testing.assert_close(load_state("runs/run-1"), load_state(trained_directory / "runs/first"), rtol=0, atol=0)
    assert Path("runs/run-1/metrics.jsonl").read_text() == (trained_directory / "runs/first/metrics.jsonl").read_text()


def test_run_of_format_1_cannot_be_resumed_but_still_aligns():
    with tarfile.open(ROOT / "tests/store/released/v1.tar.xz") as archive:
        archive.extractall(filter="data")
    with pytest.raises(
        CatalogError, match=r"evaluated and used for alignment, but not trained further\. Start a new run"
    ):
        catalog.train("shards", out="run", resume=True)
    assert len(catalog.Aligner("run").align("MKVLAAGIVGLLLAQ", "MKVLAAGIVGLLLAQ").aligned_a)


@pytest.mark.slow
def test_two_processes_take_the_same_step_as_one(trained_directory, train):
    options = {"epochs": 1, "dropout": 0, "noise": 0} | SMALL_TRAINING_OPTIONS | {"batch_size": 200}
    single_process_summary = train(out="one", float32=True, **options)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [
        "-m",
        "catalog",
        "train",
        trained_directory / "shards",
        "--out=two",
        "--float32",
        "--json",
        f"--cache={trained_directory}/runs/embeddings",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    stdout = subprocess.check_output([*launcher, *command, *flags], env=environment)
    for name, value in json.loads(stdout)["epochs"][0].items():
        # These metrics change in discrete steps when rounding breaks a tie.
        tolerance = 0.01 if name in ("val_auroc", "val_f1", "val_gain_interval") else 0
        assert value == pytest.approx(single_process_summary["epochs"][0][name], rel=1e-3, abs=tolerance), name
    expected = load_state("one")
    actual = load_state("two")
    moment_keys = [name for name in expected if name.endswith("/exp_avg")]
    assert expected["head.project.weight/exp_avg"].abs().max() > 1e-5
    torch.testing.assert_close(
        [expected[name] for name in moment_keys], [actual[name] for name in moment_keys], rtol=1e-3, atol=1e-6
    )


def test_analogue_is_an_alignment_target_and_bypasses_the_gate(trained_directory):
    run = Run.open(trained_directory / "runs/first")
    trainer = loop.Trainer(
        run, ProcessGroup(torch.device("cpu")), *open_shards(trained_directory / "shards"), ignore_progress
    )
    pair = next(pair for pair in trainer.train_pairs if not pair["label"])
    plans, log_odds, loss = loop.Batch([pair, pair | {"kind": "analogous"}], trainer.model).run_model()
    assert (loss.alignment[0], loss.emptiness[1]) == (0, 0)
    assert loss.alignment[1] > 2 * plans[1].sum()
    assert plans[1].sum() > 2 * plans[0].sum()
    assert torch.autograd.grad(loss.total[0], log_odds, retain_graph=True)[0].tolist()[0] > 0
    assert not torch.autograd.grad(loss.total[1], log_odds)[0].any()


@pytest.mark.usefixtures("zero_baseline")
def test_train_never_opens_test_and_reuses_cached_embeddings(trained_directory, monkeypatch):
    shutil.copytree(trained_directory / "shards", "shards")
    Path("shards/test/manifest.json").write_text("unreadable")
    monkeypatch.setattr(Encoder, "_embed_batch", None)
    assert (
        catalog.train("shards", cache=trained_directory / "runs/embeddings", epochs=1, **SMALL_TRAINING_OPTIONS)[
            "best_epoch"
        ]
        == 1
    )


def test_mismatched_misplaced_and_corrupt_shards_are_rejected(trained_directory, built):
    shutil.copytree(trained_directory / "shards", "shards")
    add_edges(built, [(get_domain_in_split(built, "train"), get_domain_in_split(built, "val"), 0.2)])
    built.export("val", replace=True)
    with pytest.raises(CatalogError, match="different fingerprints"):
        catalog.train("shards", **SMALL_TRAINING_OPTIONS)
    with pytest.raises(CatalogError, match="a different fingerprint"):
        catalog.evaluate(trained_directory / "runs/first", shards="shards")
    shutil.rmtree("shards/val")
    shutil.copytree("shards/test", "shards/val")
    with pytest.raises(CatalogError, match="contains the test split"):
        catalog.train("shards", **SMALL_TRAINING_OPTIONS)
    shutil.copytree(trained_directory / "shards", "shards", dirs_exist_ok=True)
    Path("shards/train/pairs-00000.parquet").write_text("")
    with pytest.raises(CatalogError, match="checksum"):
        catalog.train("shards", **SMALL_TRAINING_OPTIONS)


@pytest.mark.slow
@pytest.mark.usefixtures("zero_baseline")
def test_shards_older_than_a_holdout_are_rejected_and_runs_record_holdouts(trained_directory, built):
    built.export()
    Path("casp.fa").write_text(f">x\n{built.domain(get_domain_in_split(built, 'train')).sequence}\n")
    built.holdout("casp.fa")
    with pytest.raises(CatalogError, match=r"The holdout 'casp' .* excludes"):
        catalog.train("shards", **SMALL_TRAINING_OPTIONS)
    built.export()
    catalog.train("shards", out="run", cache=trained_directory / "runs/embeddings", epochs=1, **SMALL_TRAINING_OPTIONS)
    recorded = built.sql("select holdout, digest from holdouts").to_dicts()
    assert json.loads(Path("run/run.json").read_text())["holdouts"] == recorded
    assert json.loads(Path("shards/val/manifest.json").read_text())["holdouts"] == recorded


CUSTOM_ENCODER_SOURCE = """
import numpy as np

class LookupEncoder:
    name = "lookup"
    max_length = 500
    seed = 0
    end_token = ""

    def embed(self, sequences):
        table = np.random.default_rng(self.seed).normal(size=(128, 24))
        return [table[list((sequence + self.end_token).encode())] for sequence in sequences]
"""


@pytest.mark.usefixtures("zero_baseline")
def test_custom_encoder_trains_and_must_be_passed_again_unchanged(trained_directory, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("custom_encoder.py").write_text(CUSTOM_ENCODER_SOURCE)
    encoder_flags = ("--encoder", "custom_encoder:LookupEncoder")
    cli(
        "train",
        trained_directory / "shards",
        "--out=run",
        "--epochs=1",
        "--width=32",
        "--batch-size=16",
        *encoder_flags,
    )
    assert json.loads(cli("evaluate", "run", "--json", *encoder_flags))["f1"] > 0.8
    assert "Pass it with --encoder" in cli("evaluate", "run", fails=True)
    encoder = sys.modules["custom_encoder"].LookupEncoder()
    assert len(catalog.Aligner("run", encoder=encoder).align("MKVLAAGIVGLLLAQW", "MKVLAAGIVGLLLAQW").aligned_a) > 12
    for change, message in (({"seed": 1}, "other weights"), ({"end_token": "$"}, "without special tokens")):
        vars(encoder).update(change)
        with pytest.raises(CatalogError, match=message):
            catalog.Aligner("run", encoder=encoder)


def test_newer_run_formats_and_unknown_models_are_rejected(trained_directory, train):
    shutil.copytree(trained_directory / "runs/first", "newer")
    Path("newer/run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(CatalogError, match="Upgrade"):
        catalog.Aligner("newer")
    with pytest.raises(CatalogError, match="is not a directory, and could not be downloaded"):
        train(model="./no/such/directory")


@pytest.mark.usefixtures("zero_baseline")
def test_run_does_not_depend_on_the_thread_count_and_never_uses_openmp_threads(train, monkeypatch):
    openmp_thread_counts = set()
    compute_features = Head.compute_features

    def record_thread_count(*arguments):
        openmp_thread_counts.add(torch.get_num_threads())
        return compute_features(*arguments)

    monkeypatch.setattr(Head, "compute_features", record_thread_count)
    monkeypatch.setattr(threads, "count_usable_cores", lambda: 64)
    for thread_count in (1, 3):
        with threads.use_torch_threads(thread_count):
            train(out=f"threads-{thread_count}", epochs=1)
            next(catalog.Aligner("threads-1").align_many([("MKVLAAGIVG", "MKILAAGV")]))
            with ThreadPoolExecutor(1) as pool:
                assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == thread_count
    assert openmp_thread_counts == {1}
    torch.testing.assert_close(load_state("threads-1"), load_state("threads-3"), rtol=0, atol=0)
