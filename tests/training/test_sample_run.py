"""One run on the bundled sample's real pairs, with the real ESM-2 8M and no mocks."""

import numpy as np
import pytest
from helpers import AMINO_ACIDS, MODEL, SAMPLE

import catalog

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def sample_run(tmp_path_factory):
    """Return the run's summary, and val's pairs of sequences by label."""
    directory = tmp_path_factory.mktemp("sample-run")
    database = catalog.Catalog(directory / "catalog.duckdb")
    database.build(SAMPLE, ratios="50/30/20", positives=500, negative_cutoff=0.4)
    database.export(out=directory / "shards")
    summary = catalog.train(directory / "shards", out=directory / "run", model=MODEL, epochs=1)
    rows = list(catalog.PairDataset(directory / "shards/val"))
    return summary, {
        label: [(row["sequence_a"], row["sequence_b"]) for row in rows if row["label"] == label][:20]
        for label in (0, 1)
    }


def compute_median_probability(summary, pairs):
    return np.median([alignment.probability for alignment in catalog.Aligner(summary.run).align_many(pairs)])


def test_training_beats_the_untrained_encoder(sample_run):
    summary, _ = sample_run
    lower_bound, upper_bound = summary.epochs[0].val_gain_interval
    assert summary.best_epoch == 1
    assert summary.untrained_f1 > 0.7
    assert 0 < lower_bound < summary.val_f1 - summary.untrained_f1 < upper_bound


def test_shared_tags_do_not_make_unrelated_pairs_homologous(sample_run):
    summary, pairs_by_label = sample_run
    template = "MDYKDDDDKENLYFQG{}" + "GGGGS" * 3 + "HHHHHH"
    unrelated_probability, homolog_probability = (
        compute_median_probability(summary, [tuple(map(template.format, pair)) for pair in pairs])
        for pairs in pairs_by_label.values()
    )
    assert unrelated_probability < 0.2 < 0.8 < homolog_probability


@pytest.mark.parametrize("alphabet_size", [1, 6, 12])
def test_shared_composition_does_not_make_random_sequences_homologous(sample_run, alphabet_size):
    summary, _ = sample_run
    rng = np.random.default_rng(0)
    alphabets = [rng.choice(AMINO_ACIDS, alphabet_size, replace=False) for _ in range(20)]
    pairs = [tuple("".join(rng.choice(alphabet, 80)) for _ in range(2)) for alphabet in alphabets]
    assert compute_median_probability(summary, pairs) < 0.2
