"""Mix matched and dissimilar negatives, so that either kind fills the shortfall of the other."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from catalog.options import NegativeKind
from catalog.pairs.rule import NegativeRule
from catalog.support.sampling import compute_evenly_spaced_indices

type _Pairs = NDArray[np.int64]


def sample_mixed_negatives(
    sample_kind: Callable[[NegativeKind, int, _Pairs], _Pairs], rule: NegativeRule, count: int, matched_count: int
) -> tuple[_Pairs, _Pairs]:
    """Return the dissimilar and the matched negatives: up to ``count`` distinct pairs in total.

    The result is the first mixture that has ``count`` pairs, or else the largest. A kind is sampled again, not
    extended, because its balance of lengths and domains holds for one whole sample. The last attempt requests ``count``
    dissimilar negatives, and matched ones for their shortfall. It is the only attempt if ``matched_count`` is 0, so a
    higher ``matched_count`` never yields fewer negatives.

    Args:
        sample_kind: Takes a kind, a count, and the pairs to avoid. Returns the sample.
        rule: Identifies the pairs that have the same two sequences.
        count: The requested number of negatives.
        matched_count: The number of matched negatives if neither kind runs short.
    """
    no_pairs = np.empty((0, 2), np.int64)
    initial_matched = sample_kind("matched", matched_count, no_pairs)
    matched_keys = rule.encode_sequence_pairs(initial_matched)
    remaining_count = count - len(initial_matched)
    mixtures = []
    for dissimilar_count in sorted({remaining_count, count}):
        dissimilar = sample_kind(
            "dissimilar", dissimilar_count, no_pairs if dissimilar_count == count else initial_matched
        )
        distinct = dissimilar[~np.isin(rule.encode_sequence_pairs(dissimilar), matched_keys)]
        if len(distinct) >= remaining_count:
            return distinct[compute_evenly_spaced_indices(remaining_count, len(distinct))], initial_matched
        matched = sample_kind("matched", count - len(dissimilar), dissimilar)
        if len(dissimilar) + len(matched) == count:
            return dissimilar, matched
        mixtures += [(distinct, initial_matched), (dissimilar, matched)]
    return max(mixtures, key=lambda mixture: (len(mixture[0]) + len(mixture[1]), len(mixture[1])))
