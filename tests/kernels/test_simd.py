"""The vector operations that have different code on different processors."""

import os
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import numpy as np
import pytest

from catalog.kernels.matmul import BLOCK_COLUMNS, multiply_blocks

TESTS_DIRECTORY = Path(__file__).parent.parent


def test_integer_matrix_product_adds_both_halves_of_each_element():
    rng = np.random.default_rng(0)
    left = rng.integers(-127, 128, (8, 32), dtype=np.int16)
    right = rng.integers(-127, 128, (BLOCK_COLUMNS, 32), dtype=np.int16)
    product = np.empty((8, BLOCK_COLUMNS), np.int32)
    multiply_blocks(left.view(np.int32), 8, right.view(np.int32).T.copy(), BLOCK_COLUMNS, product)
    assert np.array_equal(product, left.astype(int) @ right.T)


@pytest.mark.slow
@pytest.mark.parametrize("features", [[], ["avx2"], ["avx2", "avx512bw"]], ids=["generic", "avx2", "avx512bw"])
def test_integer_kernels_match_their_references_on_other_processors(features, tmp_path):
    host_features = llvmlite.binding.get_host_cpu_features()
    if not all(map(host_features.get, features)):
        pytest.skip(f"This processor lacks one of {features}.")
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in features),
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    tests = [
        "kernels/test_simd.py::test_integer_matrix_product_adds_both_halves_of_each_element",
        "search/test_prefilter.py::test_gapped_scores_match_scalar_reference",
        "graph/test_graph.py::test_profile_scan_matches_scalar_reference",
    ]
    command = [sys.executable, "-m", "pytest", "-q", *(str(TESTS_DIRECTORY / test) for test in tests)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
