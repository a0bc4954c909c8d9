"""Compare TM-align with tmtools on one core: agreement, speed by chain length, and early rejection of negatives.

Pairs are sampled from cath/5k, half of them within a superfamily. Times are CPU time.
"""

import sys
from pathlib import Path

import numpy as np
from common import measure_time, parse_arguments, print_table

import catalog
from catalog.pairs.labeller import SCREENING_MARGIN
from catalog.tmalign.algorithm import REJECTED, ScoreLimits
from catalog.tmalign.alignment import align_batch

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import align_with_tmtools

CHUNK_SIZE = 25  # The methods alternate after this many pairs, so that drift in machine speed affects them equally.

options = parse_arguments(__doc__, pairs=1000, seed=2027)
rng = np.random.default_rng(options.seed)
database = catalog.Catalog(options.work / "structures.duckdb")
database.ingest(options.data / "cath/5k")
domains = database.sql(
    "select superfamily, coordinates from domains join structures using (domain_id) order by domain_id"
)
traces = [np.round(points.to_numpy().astype(float), 3) for points in domains["coordinates"]]
superfamilies = domains["superfamily"].to_numpy()
lengths = np.array([len(trace) for trace in traces])
catalog.tm_align(traces[0], traces[1])  # Compiles the kernels before anything is timed.


def sample_pairs(count, min_length, max_length):
    """Sample distinct pairs of traces with lengths in [min_length, max_length), every second one in a superfamily."""
    pool = np.flatnonzero((lengths >= min_length) & (lengths < max_length))
    pairs = set()
    for _ in range(1000 * count):  # A length bin may have fewer than ``count`` pairs.
        if len(pairs) == count:
            break
        a = rng.choice(pool)
        b = rng.choice(pool[(superfamilies[pool] == superfamilies[a]) == bool(len(pairs) % 2)])
        if a != b:
            pairs.add((a, b))
    return [(traces[a], traces[b]) for a, b in sorted(pairs)]


def compare_with_tmtools(label, pairs):
    """Return a table row with the speed of both implementations and their agreement on ``pairs``."""
    expected_results = []
    actual_results = []
    tmtools_seconds = batch_seconds = single_call_seconds = 0
    for start in range(0, len(pairs), CHUNK_SIZE):
        chunk = pairs[start : start + CHUNK_SIZE]
        with measure_time() as timer:
            expected_results += [align_with_tmtools(*pair) for pair in chunk]
        tmtools_seconds += timer.cpu
        with measure_time() as timer:
            actual_results += catalog.tm_align_many(chunk, workers=1)
        batch_seconds += timer.cpu
        with measure_time() as timer:
            for pair in chunk:
                catalog.tm_align(*pair)
        single_call_seconds += timer.cpu
    scores_agree = []
    alignments_agree = []
    for actual, (tm_a, tm_b, _, aligned_a, aligned_b) in zip(actual_results, expected_results, strict=True):
        scores_agree.append(max(abs(actual.tm_a - tm_a), abs(actual.tm_b - tm_b)) <= 1e-3)
        alignments_agree.append(np.array_equal([actual.aligned_a, actual.aligned_b], [aligned_a, aligned_b]))
    return {
        "Residues": label,
        "Pairs": len(pairs),
        "tmtools, ms": 1000 * tmtools_seconds / len(pairs),
        "Ours, ms": 1000 * batch_seconds / len(pairs),
        "Times as fast": tmtools_seconds / batch_seconds,
        "Called singly": tmtools_seconds / single_call_seconds,
        "Scores within 0.001, %": 100 * np.mean(scores_agree),
        "Same alignment, %": 100 * np.mean(alignments_agree),
    }


def is_negative(pair, tm_a, tm_b):
    """Return whether the TM-score by the longer domain is below 0.2, and both are below 0.3."""
    return (tm_a if lengths[pair[0]] >= lengths[pair[1]] else tm_b) < 0.2 and max(tm_a, tm_b) < 0.3


pair_count = options.pairs
length_bins = {
    "all": (pair_count, 0, 9999),
    "under 70": (pair_count, 0, 70),
    "70-200": (pair_count, 70, 200),
    "200-400": (pair_count // 2, 200, 400),
    "over 400": (pair_count // 8, 400, 9999),
}
print_table([compare_with_tmtools(label, sample_pairs(*length_bin)) for label, length_bin in length_bins.items()])

# Candidate negatives as the sampler would take them without ranking: different superfamilies, and lengths within 20%.
random_pairs = rng.integers(len(traces), size=(100 * pair_count, 2))
pair_lengths = lengths[random_pairs]
is_unrelated = superfamilies[random_pairs[:, 0]] != superfamilies[random_pairs[:, 1]]
has_similar_lengths = (pair_lengths.min(1) >= 30) & (pair_lengths.min(1) > 0.8 * pair_lengths.max(1))
candidate_pairs = random_pairs[is_unrelated & has_similar_lengths][: 20 * pair_count]

with measure_time() as screening_timer:
    screened = align_batch(traces, candidate_pairs, ScoreLimits(0.2 + SCREENING_MARGIN, 0.3 + SCREENING_MARGIN))
with measure_time() as tmtools_timer:
    for a, b in candidate_pairs[:pair_count]:
        align_with_tmtools(traces[a], traces[b])
unscreened = align_batch(traces, candidate_pairs)
accepted_pairs = [
    pair
    for pair, count, scores in zip(candidate_pairs, screened.counts, screened.scores, strict=True)
    if count != REJECTED and is_negative(pair, *scores[:2])
]
print_table(
    [
        {
            "Candidates": len(candidate_pairs),
            "tmtools, ms": 1000 * tmtools_timer.cpu / pair_count,
            "Screening, ms": 1000 * screening_timer.cpu / len(candidate_pairs),
            "Times as fast": tmtools_timer.cpu / pair_count / (screening_timer.cpu / len(candidate_pairs)),
            "Kept": len(accepted_pairs),
            "Confirmed by tmtools": sum(
                is_negative(pair, *align_with_tmtools(traces[pair[0]], traces[pair[1]])[:2]) for pair in accepted_pairs
            ),
            "Kept without the early exit": sum(
                is_negative(pair, *scores[:2]) for pair, scores in zip(candidate_pairs, unscreened.scores, strict=True)
            ),
        }
    ]
)
