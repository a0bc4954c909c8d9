"""Which residues count as evidence of homology."""

import numpy as np
import pytest
from helpers import generate_sequence
from scipy.stats import entropy

from catalog.model.evidence import find_informative_residues

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


@pytest.mark.parametrize(
    "construct", ["MGSSHHHHHHSSGLVPRGSHM", "GGGGS" * 3 + "HHHHHH", "EAAAK" * 3, "DYKDDDDK", "Q" * 20, "XXX"]
)
def test_construct_is_uninformative_and_the_domain_beside_it_stays_informative(construct):
    is_informative = find_informative_residues(construct + UBIQUITIN)
    assert not is_informative[: len(construct)].any()
    assert is_informative[len(construct) + 8 :].all()


@pytest.mark.parametrize("seed", range(10))
def test_mask_matches_a_direct_calculation(seed):
    rng = np.random.default_rng(seed)
    biased_region = "".join(rng.choice(list("ASPEKGQTDR")[: 2 + seed], 60))
    sequence = generate_sequence(rng, 50) + biased_region + generate_sequence(rng, 50)
    expected = np.ones(len(sequence), bool)
    for window_length, max_entropy in ((12, 2.0), (45, 3.2)):
        indices = np.flatnonzero(expected)
        for start in range(len(indices) - window_length + 1):
            window = indices[start : start + window_length]
            _, counts = np.unique([sequence[index] for index in window], return_counts=True)
            if entropy(counts, base=2) <= max_entropy:
                expected[window] = False
    assert 0 < expected.sum() < len(sequence)
    assert find_informative_residues(sequence).tolist() == expected.tolist()
