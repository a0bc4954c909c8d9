"""TM-align: agreement with the reference implementation in tmtools, invariants and input validation."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import align_with_tmtools

from catalog import CatalogError, tm_align, tm_align_many
from catalog.tmalign.algorithm import REJECTED, ScoreLimits
from catalog.tmalign.alignment import align_batch
from catalog.tmalign.workspace import allocate_workspace


def matches_tmtools(trace_a, trace_b):
    actual = tm_align(trace_a, trace_b)
    *expected_scores, expected_a, expected_b = align_with_tmtools(trace_a, trace_b)
    return (
        np.allclose([actual.tm_a, actual.tm_b, actual.rmsd], expected_scores, atol=1e-3)
        and np.array_equal(actual.aligned_a, expected_a)
        and np.array_equal(actual.aligned_b, expected_b)
    )


def test_random_pairs_match_tmtools(traces):
    pairs = np.random.default_rng(0).integers(len(traces), size=(150, 2))
    assert sum(matches_tmtools(traces[a], traces[b]) for a, b in pairs) >= 149


@pytest.mark.parametrize("length", [9, 12, 15, 19, 20, 21, 22, 40, 41])
def test_short_chains_match_tmtools(traces, length):
    assert matches_tmtools(traces[3][:length], traces[50])
    assert matches_tmtools(traces[70][5 : 5 + length], traces[120][:length])


def test_chain_breaks_and_duplicate_atoms_match_tmtools(traces):
    with_breaks = np.delete(traces[10], np.s_[::7], axis=0)
    with_duplicates = traces[11].copy()
    with_duplicates[20:23] = with_duplicates[20]
    assert matches_tmtools(with_breaks, traces[12])
    assert matches_tmtools(traces[20][::2], traces[21][::3])
    assert matches_tmtools(with_duplicates, traces[12])


def test_long_chains_match_tmtools(traces):
    trace_a, trace_b = (np.vstack([traces[start + k] + 25 * k for k in range(5)]) for start in (30, 32))
    assert min(len(trace_a), len(trace_b)) > 500
    assert matches_tmtools(trace_a, trace_b)


def test_kernels_do_not_read_past_the_coordinate_buffer(traces, monkeypatch):
    """The buffer ends at an unreadable guard page, so an out-of-bounds read is a segmentation fault."""
    points = np.concatenate(traces)
    x = points[:560]
    y = points[600:900]
    expected = tm_align(x, y)
    workspace = allocate_workspace(len(x), len(y))
    guard_offset = 4 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, guard_offset + mmap.PAGESIZE), np.uint8)
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard_offset), mmap.PAGESIZE, 0)
    buffer = memory[guard_offset - workspace.x_xyz.nbytes : guard_offset]
    guarded_workspace = workspace._replace(x_xyz=buffer.view(np.float32).reshape(workspace.x_xyz.shape))
    monkeypatch.setattr("catalog.tmalign.alignment.get_workspace", lambda *lengths: guarded_workspace)
    assert tm_align(x, y).tm_a == expected.tm_a


def test_score_is_invariant_under_rigid_transform_but_not_reflection(traces):
    rotation, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))
    result = tm_align(traces[0], traces[0] @ (rotation * np.linalg.det(rotation)) + 5000)
    assert result.tm_a == pytest.approx(1, abs=1e-6)
    assert result.rmsd < 1e-3
    assert result.aligned_a.tolist() == result.aligned_b.tolist() == list(range(len(traces[0])))
    assert tm_align(traces[0], traces[0] * [1, 1, -1]).tm_a < 0.6


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        *((np.random.default_rng(0).normal(size=(n, 3)), "takes 9 to 5,000") for n in (0, 1, 2, 3, 4, 5, 8, 5001)),
        (np.outer(np.arange(30), [3.8, 0, 0]), "one line"),
        (np.outer(np.arange(30), [2.19, 2.2, 2.21]).round(3), "one line"),
        (np.ones((30, 3)), "one line or point"),
        (np.full((30, 3), np.nan), "not finite"),
        (np.r_[np.eye(3).repeat(9, 0), [[np.inf, 0, 0]]], "not finite"),
        (np.eye(3).repeat(9, 0) * 1e30, "angstroms"),
        (np.zeros((3, 30)), r"shape \(n, 3\)"),
        (["ACDE"], "array of numbers"),
        ("ACDE", "no file ACDE"),
    ],
)
def test_tm_align_rejects_invalid_chains(traces, chain, message):
    with pytest.raises(CatalogError, match=message):
        tm_align(traces[0], chain)


def test_tm_align_many_matches_individual_calls(traces):
    pairs = [(traces[k], traces[-k]) for k in range(70)]
    assert [result.tm_a for result in tm_align_many(pairs, workers=2)] == [tm_align(*pair).tm_a for pair in pairs]


def test_score_limits_reject_only_high_scoring_pairs(traces):
    pairs = np.random.default_rng(2).integers(len(traces), size=(300, 2))
    unlimited = align_batch(traces, pairs)
    limited = align_batch(traces, pairs, ScoreLimits(0.3, 2.0))
    is_rejected = limited.counts == REJECTED
    assert 20 < is_rejected.sum() < 280
    assert unlimited.scores[is_rejected, :2].min() > 0.28
    assert np.array_equal(unlimited.scores[~is_rejected], limited.scores[~is_rejected])


@pytest.mark.slow
def test_result_is_independent_of_vector_width(traces, tmp_path):
    """The subprocess compiles for a generic CPU, as on a machine without AVX."""
    np.savez("pair.npz", a=traces[0], b=traces[100])
    code = "import catalog, numpy; r = catalog.tm_align(*numpy.load('pair.npz').values()); print(r.tm_a, *r.aligned_a)"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    score, *aligned_indices = subprocess.check_output([sys.executable, "-c", code], env=environment).split()
    expected = tm_align(traces[0], traces[100])
    assert float(score) == pytest.approx(expected.tm_a, abs=1e-5)
    assert list(map(int, aligned_indices)) == expected.aligned_a.tolist()
