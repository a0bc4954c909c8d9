"""The encoder, its cache, the decoder and the metrics, with the real ESM-2 8M."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import MODEL, generate_sequence
from scipy.special import expit

import catalog
from catalog import CatalogError
from catalog.model.cache import EmbeddingCache
from catalog.model.encoder import Encoder
from catalog.model.evidence import discount_log_odds
from catalog.support.progress import ignore_progress
from catalog.support.statistics import compute_auroc
from catalog.training.batches import make_batches
from catalog.training.metrics import compute_calibration_error, compute_probability, fit_calibration, score_alignment


def test_embeddings_are_identical_after_concurrent_fills_and_a_truncated_file():
    rng = np.random.default_rng(0)
    encoder = Encoder(MODEL, torch.device("cpu"))
    sequences = [generate_sequence(rng, length) for length in rng.integers(20, 90, 12)]
    reference_cache = EmbeddingCache(Path("a"), encoder)
    writers = [EmbeddingCache(Path("b"), encoder) for _ in range(2)]
    reference_cache.fill(sequences, ignore_progress)
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda cache, subset: cache.fill(subset, ignore_progress), writers, (sequences[:7], sequences[4:]))
        )
    del writers  # Closes their memory maps.
    truncated_path = next(Path("b").glob("*/*.safetensors"))
    truncated_path.write_bytes(truncated_path.read_bytes()[:-9])
    repaired_cache = EmbeddingCache(Path("b"), encoder)
    repaired_cache.fill(sequences, ignore_progress)
    assert all(torch.equal(reference_cache[sequence], repaired_cache[sequence]) for sequence in sequences)


def test_cache_stores_one_byte_per_value_and_checks_disk_space_first(monkeypatch):
    sequence = generate_sequence(np.random.default_rng(0), 100)
    encoder = Encoder(MODEL, torch.device("cpu"), use_float32=True)
    cache = EmbeddingCache(Path("new/cache"), encoder)
    with monkeypatch.context() as patch, pytest.raises(CatalogError, match=r"need 0\.000192 GB in new"):
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=191_999))
        cache.fill([sequence], ignore_progress)
    cache.fill([sequence], ignore_progress)
    assert sum(path.stat().st_size for path in Path("new").rglob("*.safetensors")) < 192_200
    torch.testing.assert_close(
        cache[sequence] * encoder.quantization_step,
        encoder([sequence])[sequence],
        rtol=0,
        atol=0.51 * encoder.quantization_step,
    )


def test_decode_plan_preserves_order_and_rejects_batches_and_logarithms():
    plan = torch.zeros(4, 5, requires_grad=True) + torch.eye(5)[[0, 4, 2, 3]] * 1e-3
    assert np.array_equal(catalog.decode_plan(plan), [[0, 2, 3], [0, 2, 3]])
    assert np.shape(catalog.decode_plan(np.zeros((3, 0)))) == (2, 0)
    for invalid_plan, message in ((plan[None], "shape"), (plan.log(), "negative")):
        with pytest.raises(CatalogError, match=message):
            catalog.decode_plan(invalid_plan)


def test_calibration_recovers_the_true_odds_with_imbalanced_classes():
    """For two normal distributions with variance 1 and means 2 apart, the log-odds have a slope of 2."""
    rng = np.random.default_rng(0)
    scores = rng.normal(-2, 1, 2000), rng.normal(-4, 1, 20_000)
    coefficients = fit_calibration(*scores)
    assert coefficients == pytest.approx([2, 6], rel=0.07)
    errors = [
        compute_calibration_error(
            *([compute_probability(score, calibration) for score in class_scores] for class_scores in scores)
        )
        for calibration in (coefficients, [2, 8])
    ]
    assert errors[0] < 0.02 < 0.15 < errors[1]
    assert fit_calibration(scores[0], scores[1][:9]) is None


def test_peptide_probability_is_proportional_to_its_length():
    for log_odds in (-800, -2, 0, 3, 800):
        assert discount_log_odds(log_odds, 30) == discount_log_odds(log_odds, 500) == log_odds
        assert expit(discount_log_odds(log_odds, 10)) == pytest.approx(expit(log_odds) / 3)


def test_batches_are_bucketed_by_length_and_balanced_by_class():
    rng = np.random.default_rng(0)
    lengths = rng.integers(30, 600, 1200)
    labels = (np.arange(1200) % 4 > 0).astype(int)
    batches = make_batches(lengths, labels, 8, rng)
    assert sorted(index for batch in batches for index in batch) == list(range(1200))
    assert {labels[batch].sum() for batch in batches} == {6}
    assert np.mean([lengths[batch].mean() / lengths[batch].max() for batch in batches]) > 0.85


def test_alignment_accuracy_and_auroc_match_manual_calculation():
    reference = {"aligned_a": [0, 1], "aligned_b": [0, 1]}
    assert score_alignment(np.array([[0, 1, 5], [0, 2, 5]]), reference) == (1 / 3, 1 / 2, 2 / 5)
    assert compute_auroc([3, 2], [1, 2]) == 3.5 / 4
