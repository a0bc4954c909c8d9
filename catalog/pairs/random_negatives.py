"""Sample negatives as OTalign does: random pairs that score below the cutoff, with no matching to the positives."""

from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from catalog.pairs.labeller import Labeller
from catalog.pairs.positives import generate_distinct_pairs
from catalog.pairs.rule import NegativeRule

_BATCH_SIZE = 512
_MAX_FAILED_ATTEMPTS = 20_000  # Sampling stops after this many consecutive candidates without a negative.


def sample_random_negatives(
    labeller: Labeller,
    rule: NegativeRule,
    random: np.random.Generator,
    requested_count: int,
    report_progress: Callable[[int], None],
) -> NDArray[np.int64]:
    """Sample up to ``requested_count`` negatives by rejection sampling.

    ``labeller`` stores the candidates' TM-align results in the catalog.

    Returns:
        Shape (pairs, 2): domain indices, the lower first.
    """
    domains = labeller.domains
    candidates = generate_distinct_pairs(random.permutation(len(domains)), domains, random)
    accepted_batches = [np.empty((0, 2), np.int64)]
    accepted_count = failed_attempts = 0
    while accepted_count < requested_count and failed_attempts < _MAX_FAILED_ATTEMPTS:
        pairs = np.fromiter(islice(candidates, _BATCH_SIZE), (np.int64, 2))
        if not len(pairs):
            break
        pairs = pairs[rule.is_eligible(pairs)]
        negatives = pairs[rule.is_negative(pairs, labeller.score_pairs(pairs, screen=True))]
        accepted_batches.append(negatives[: requested_count - accepted_count])
        accepted_count += len(accepted_batches[-1])
        failed_attempts = 0 if len(negatives) else failed_attempts + _BATCH_SIZE
        report_progress(accepted_count)
    return np.concatenate(accepted_batches)
