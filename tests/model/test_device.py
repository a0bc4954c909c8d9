"""The accelerator code path, on a simulated GPU and on a real one if there is one."""

import json
import subprocess
import sys
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from accelerator import SIMULATED_DEVICE, simulate_gpu, use_real_gpu
from helpers import MODEL, SAMPLE, generate_sequence

import catalog
from catalog.model import posterior, prefixes_cpu
from catalog.model.cache import EmbeddingCache
from catalog.model.device import select_device
from catalog.model.encoder import Encoder
from catalog.model.network import _split_into_batches
from catalog.model.threads import TorchWorkers
from catalog.settings import TrainSettings
from catalog.support.progress import ignore_progress
from catalog.training.loop import Trainer
from catalog.training.processes import ProcessGroup
from catalog.training.run import Run
from catalog.training.setup import open_shards

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
GPU_CONTEXTS = [simulate_gpu, pytest.param(use_real_gpu, marks=requires_gpu)]


@pytest.mark.slow
def test_simulated_gpu_counts_synchronizations_and_rejects_mixed_devices(monkeypatch):
    with simulate_gpu(monkeypatch) as gpu:
        tensor = torch.ones(3).to(SIMULATED_DEVICE, non_blocking=True) * 2
        assert gpu.sync_count == 0
        assert tensor.tolist() == [2, 2, 2]
        assert tensor.sum().item() == 6
        assert bool(torch.ones(1).to(SIMULATED_DEVICE))
        assert gpu.sync_count == 4
        with pytest.raises(AssertionError, match="mixes devices"):
            tensor + torch.ones(3)


@pytest.mark.parametrize(("epsilon", "rho", "max_cost"), [(0.1, 0.02, 1), (0.1, 1, 1), (0.01, 1, 5)])
@pytest.mark.parametrize("gpu_context", GPU_CONTEXTS)
def test_plans_and_gradients_match_the_cpu(monkeypatch, gpu_context, epsilon, rho, max_cost):
    cost = torch.rand(3, 12, 9, generator=torch.Generator().manual_seed(0)) * max_cost
    mask = torch.arange(12) < torch.tensor([[12], [5], [0]])

    def compute_plan_and_gradient(device):
        device_cost = cost.to(device).detach().requires_grad_()
        plan = catalog.uot_plan(device_cost, epsilon, rho, mask_a=mask)
        return plan.detach().cpu(), torch.autograd.grad(plan.square().sum(), device_cost)[0].cpu()

    cpu_results = compute_plan_and_gradient("cpu")
    with gpu_context(monkeypatch) as gpu:
        gpu_results = compute_plan_and_gradient(gpu.device)
    for actual, expected in zip(gpu_results, cpu_results, strict=True):
        assert (actual - expected).norm() < 3e-3 * expected.norm()


@pytest.mark.parametrize(("batch_size", "lora_rank"), [(2, 0), (16, 0), (2, 1)])
@pytest.mark.parametrize("gpu_context", GPU_CONTEXTS)
@pytest.mark.slow
def test_train_step_synchronizes_at_most_ten_times_and_matches_cpu_gradients(
    built, monkeypatch, gpu_context, batch_size, lora_rank
):
    assert (
        0
        < assert_gradients_match_and_count_syncs(built, partial(gpu_context, monkeypatch), batch_size, lora_rank)
        <= 10
    )


def test_train_step_without_triton_matches_cpu_gradients(built, monkeypatch):
    assert assert_gradients_match_and_count_syncs(built, partial(simulate_gpu, monkeypatch, has_triton=False), 2, 0) > 6


def test_embeddings_stay_on_the_device_within_the_memory_budget(monkeypatch):
    a, b, c = "MKV", "ACDEF", "GH"
    cache = EmbeddingCache(Path("cache"), Encoder(MODEL, torch.device("cpu"), use_float32=True))
    cache.fill([a, b, c], ignore_progress)
    cache._available_gpu_bytes = cache[a].nbytes + cache[b].nbytes
    with simulate_gpu(monkeypatch):
        cache.encoder.device = SIMULATED_DEVICE
        batches = [cache.load_to_device(sequences) for sequences in ([a], [b, a, b], [c, b], [c])]
        assert batches[0][a] is batches[1][a]
        assert batches[1][b] is batches[2][b]
        assert batches[2][c] is not batches[3][c]
        for batch in batches:
            assert all(torch.equal(embedding.cpu(), cache[sequence]) for sequence, embedding in batch.items())


def test_batch_size_is_limited_for_a_long_query_against_peptides():
    pairs = [("A" * 1000, "C" * 8)] * 250
    batches = list(_split_into_batches(pairs))
    assert [pair for batch in batches for pair in batch] == pairs
    assert max(map(len, batches)) == 39


@requires_gpu
@pytest.mark.slow
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_run_started_on_the_gpu_and_resumed_on_either_device_matches_a_cpu_run(cli, monkeypatch, lora_rank):
    """Noise and dropout are off, because each device has its own random number generator."""
    cli("build", SAMPLE, "--ratios=50/30/20", "--positives=160", "--negative-kind=matched", "--rounds=1")
    cli("export")
    settings = {"model": MODEL, "epochs": 2, "noise": 0, "dropout": 0, "lora_rank": lora_rank}

    def run_on_cpu(*arguments):
        command = [sys.executable, "-m", "catalog", *arguments, "--device=cpu", "--json"]
        summary = json.loads(subprocess.check_output(command))
        assert summary["device"] == "cpu"
        return summary

    def interrupt_second_epoch(step_name, completed, total):
        if step_name == "Epoch 2 of 2":
            raise KeyboardInterrupt

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    cpu_summary = run_on_cpu("train", "shards", "--out=cpu", "--float32", *flags)
    for run_directory in ("gpu", "moved"):
        with pytest.raises(KeyboardInterrupt):
            catalog.train("shards", out=run_directory, float32=True, progress=interrupt_second_epoch, **settings)
    resumed_summaries = [
        catalog.train("shards", out="gpu", resume=True),
        run_on_cpu("train", "shards", "--out=moved", "--resume"),
    ]
    assert resumed_summaries[0].device == "cuda:0"
    comparisons = [
        (summary["epochs"][1], cpu_summary["epochs"][1], ("train_loss", "val_loss", "val_f1"))
        for summary in resumed_summaries
    ]
    comparisons.append((catalog.evaluate("cpu"), run_on_cpu("evaluate", "cpu"), ("f1", "gain_over_untrained", "auroc")))
    for actual, expected, keys in comparisons:
        print({key: (actual[key], expected[key]) for key in keys})
        assert [actual[key] for key in keys] == pytest.approx([expected[key] for key in keys], rel=2e-3, abs=2e-3)


@requires_gpu
def test_triton_kernels_pass_their_check():
    assert posterior._select_backend(torch.device("cuda", 0)).__name__ == "catalog.model.prefixes_gpu"


@pytest.mark.parametrize("corrupted_kernel", [None, "run_forward", "run_backward"])
@pytest.mark.parametrize("error_factor", [1.01, float("nan")])
def test_backend_check_detects_wrong_sums_and_gradients(corrupted_kernel, error_factor):
    def run_corrupted_kernel(*tables):
        getattr(prefixes_cpu, corrupted_kernel)(*tables)
        tables[-2].mul_(error_factor)

    backend = SimpleNamespace(run_forward=prefixes_cpu.run_forward, run_backward=prefixes_cpu.run_backward)
    if corrupted_kernel:
        setattr(backend, corrupted_kernel, run_corrupted_kernel)
    expectation = pytest.raises(ArithmeticError, match="differ from the CPU's") if corrupted_kernel else nullcontext()
    with expectation, torch.inference_mode():
        posterior.verify_backend(backend, torch.device("cpu"))


@pytest.mark.parametrize("gpu_context", GPU_CONTEXTS)
def test_padded_embeddings_on_the_device_match_the_cpu(monkeypatch, gpu_context):
    rng = np.random.default_rng(0)
    sequences = [generate_sequence(rng, length) for length in (1, 40, 41, 90)]
    expected = Encoder(MODEL, torch.device("cpu"), use_float32=True)(sequences)
    with gpu_context(monkeypatch) as gpu:
        encoder = Encoder(MODEL, gpu.device, use_float32=True)
        (quantized,) = encoder.embed_quantized(sequences)
    for sequence in sequences:
        step = encoder.quantization_step
        torch.testing.assert_close(quantized[sequence] * step, expected[sequence], rtol=0, atol=0.6 * step)


def test_outdated_driver_gives_a_note_for_auto_and_an_error_for_cuda(trained_directory, cli, monkeypatch):
    def report_outdated_driver():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old.", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", report_outdated_driver)
    device, (note,) = select_device("auto")
    assert device.type == "cpu"
    assert "too old. Install a build of torch" in note
    assert select_device("cpu").notes == []
    message = cli("train", trained_directory / "shards", "--device=cuda", fails=True)
    assert all(part in message for part in ("--device cuda needs a GPU", "too old", "--device cpu"))
    assert not Path("runs").exists()


def test_gpu_without_kernels_or_with_a_wrong_index_gives_advice(trained_directory, cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("CUDA error: no kernel image is available")))
    run = trained_directory / "runs/first"
    assert "no kernel image is available. Install a build of torch" in cli("evaluate", run, fails=True)
    assert "no GPU cuda:1" in cli("evaluate", run, "--device=cuda:1", fails=True)
    assert "--device must be auto, cpu, cuda or cuda:N" in cli("evaluate", run, "--device=gpu", fails=True)


def assert_gradients_match_and_count_syncs(built, gpu_context, batch_size, lora_rank):
    """Assert that one training step has the same gradients on both devices, and return its synchronization count."""
    built.export()
    settings = TrainSettings(model=MODEL, lora_rank=lora_rank, width=16, dropout=0, noise=0, float32=True)
    run = Run(Path("run"), {"format_version": 2, "settings": vars(settings)})
    train_pairs, val_pairs = open_shards(Path("shards"))
    pair_indices = list(range(0, 7 * batch_size, 7))
    sequences = {train_pairs[index][f"sequence_{side}"] for index in pair_indices for side in "ab"}
    cache = EmbeddingCache(Path("cache"), run.create_encoder(torch.device("cpu")))
    cache.fill([] if lora_rank else sequences, ignore_progress)

    def create_trainer(device):
        trainer = Trainer(run, ProcessGroup(device), train_pairs, val_pairs, ignore_progress)
        trainer.model.cache = None if lora_rank else cache
        cache.encoder = trainer.model.encoder
        return trainer

    def run_step(trainer):
        with TorchWorkers(trainer.processes.device) as workers:
            trainer._train_step(trainer._load_micro_batches(pair_indices), batch_size, workers)

    def get_gradients(trainer):
        return torch.cat([parameter.grad.flatten() for parameter in trainer.parameters.values()]).cpu()

    cpu_trainer = create_trainer(torch.device("cpu"))
    run_step(cpu_trainer)
    expected = get_gradients(cpu_trainer)
    with gpu_context() as gpu:
        gpu_trainer = create_trainer(gpu.device)
        gpu.sync_count = 0
        run_step(gpu_trainer)
        sync_count = gpu.sync_count
        assert (get_gradients(gpu_trainer) - expected).norm() < 0.01 * expected.norm()
    return sync_count
