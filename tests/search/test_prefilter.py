"""The gapped filter against a scalar reference, and the shared first scan against separate scans."""

import numpy as np
import polars as pl
import pytest
from helpers import generate_sequence

from catalog.hmm import gapped_filter
from catalog.search import hmmer, prefilter
from catalog.search.targets import Targets
from catalog.support.parallel import Workers


def compute_reference_score(profile, target):
    """Return the Smith-Waterman score in which a gap opens only after a match."""
    match, insertion, deletion = np.zeros((3, len(profile) + 1, len(target) + 1), int)
    open_penalty, extension_penalty = gapped_filter._GAP_OPEN_PENALTY, gapped_filter._GAP_EXTENSION_PENALTY
    for i, row in enumerate(profile, 1):
        for j, code in enumerate(target, 1):
            previous = max(match[i - 1, j - 1], insertion[i - 1, j - 1], deletion[i - 1, j - 1])
            match[i, j] = min(255, max(0, previous + row[code]))
            insertion[i, j] = max(0, match[i, j - 1] - open_penalty, insertion[i, j - 1] - extension_penalty)
            deletion[i, j] = max(0, match[i - 1, j] - open_penalty, deletion[i - 1, j] - extension_penalty)
    return match.max()


@pytest.mark.parametrize("max_score", [15, 60])
def test_gapped_scores_match_scalar_reference(max_score):
    rng = np.random.default_rng(0)
    profile = rng.integers(-20, max_score, (25, 21), dtype=np.int8)
    targets = [rng.integers(21, size=size, dtype=np.uint8) for size in rng.integers(1, 40, 70)]
    offsets = np.cumsum([0, *map(len, targets)])
    scores = gapped_filter.compute_gapped_scores(profile, np.concatenate(targets), offsets[:-1], offsets[1:])
    assert scores.tolist() == [compute_reference_score(profile, target) for target in targets]


@pytest.fixture
def family_targets():
    """Twenty families whose members differ in length, and keep 25-90% of their ancestor's residues."""
    rng = np.random.default_rng(0)
    sequences = ["XXXXXXAC"]
    for length in rng.integers(60, 200, 20):
        ancestor = np.array(list(generate_sequence(rng, length)))
        for identity in (0.25, 0.3, 0.35, 0.5, 0.9):
            member = np.where(rng.random(length) < identity, ancestor, list(generate_sequence(rng, length)))
            sequences.append("".join(member[rng.random(length) < 0.97]))
    return Targets(rng.permutation(sequences).tolist(), range(90), len(sequences), are_queries=True)


@pytest.mark.parametrize(("skip_count", "block_size"), [(0, 1000), (21, 40)])
def test_shared_first_scan_gives_the_hits_of_separate_scans(family_targets, monkeypatch, skip_count, block_size):
    monkeypatch.setattr(prefilter, "_MAX_SHARING_QUERIES", block_size)
    queries = [hmmer.Query(index, family_targets.sequences[index]) for index in family_targets.reported_indices]
    with Workers(2) as workers:
        batches = list(hmmer.search_in_batches(queries, family_targets, 2, workers, skip_count=skip_count))
    expected = hmmer.search_queries(queries[skip_count:], family_targets, 2)
    assert len(expected) > 2 * len(queries)
    assert sorted(pl.concat([hits for _, hits in batches]).rows()) == sorted(expected.rows())


def test_gapped_filter_loses_no_hit(family_targets, monkeypatch):
    queries = [hmmer.Query(index, sequence) for index, sequence in enumerate(family_targets.sequences)]
    filtered = hmmer.search_queries(queries, family_targets, 3)
    monkeypatch.setattr(prefilter, "_HIT_MARGIN_BITS", np.inf)
    assert filtered.equals(hmmer.search_queries(queries, family_targets, 3))
