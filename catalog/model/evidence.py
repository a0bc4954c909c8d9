"""Find the residues whose similarity is evidence of homology: all but tags and regions of biased composition."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from catalog.search.tags import mask_tags
from catalog.settings import DEFAULT_LENGTH_RANGE

# A window's length, and the entropy in bits up to which its composition is biased, as in SEG (Wootton and Federhen,
# 1993). The short window finds linkers and runs, and the long one a milder bias.
_SHORT_WINDOW = (12, 2.0)
_LONG_WINDOW = (45, 3.2)
_MIN_LENGTH_RATIO = 1e-4  # Keeps the score finite for a sequence that has no informative residue.


def find_informative_residues(sequence: str) -> NDArray[np.bool_]:
    """Return a mask that is false for each X, each residue of an expression tag, and each one in a biased window."""
    is_informative = np.frombuffer(mask_tags(sequence).encode(), np.uint8) != ord("X")
    residue_codes = np.frombuffer(sequence.encode(), np.uint8)
    is_informative &= ~_find_biased_residues(residue_codes, *_SHORT_WINDOW)
    # The long window skips what is masked already, since it would extend each run far into the adjacent domain.
    is_informative[is_informative] = ~_find_biased_residues(residue_codes[is_informative], *_LONG_WINDOW)
    return is_informative


def _find_biased_residues(residue_codes: NDArray, window_length: int, max_entropy: float) -> NDArray[np.bool_]:
    """Return the mask of the residues in a window whose composition has at most ``max_entropy`` bits."""
    if len(residue_codes) < window_length:
        return np.zeros(len(residue_codes), bool)
    is_residue_type = residue_codes[:, None] == np.unique(residue_codes)
    frequencies = sliding_window_view(is_residue_type, window_length, axis=0).mean(axis=2)
    entropies = -(frequencies * np.log2(np.maximum(frequencies, 1 / window_length))).sum(axis=1)
    return np.convolve(entropies <= max_entropy, np.ones(window_length)) > 0


def discount_log_odds(log_odds: float, informative_length: int) -> float:
    """Return the gate's ``log_odds``, lowered if either sequence has only as many informative residues as a peptide.

    A peptide finds a match in any sequence, so the probability of homology is multiplied by ``informative_length``,
    the lower of the two counts, divided by the default minimum domain length.
    """
    if (length_ratio := max(informative_length / DEFAULT_LENGTH_RANGE[0], _MIN_LENGTH_RATIO)) >= 1:
        return log_odds
    return float(np.log(length_ratio) - np.logaddexp(-log_odds, np.log1p(-length_ratio)))


def discount_difference(difference: float, informative_length: int) -> float:
    """Return a ``difference`` of two log-odds. A positive one is scaled by the ratio of ``discount_log_odds``."""
    return min(difference, difference * min(1, informative_length / DEFAULT_LENGTH_RANGE[0]))
