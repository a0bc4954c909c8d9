"""The classical alignment that a model is compared with."""

import re

import numpy as np
from Bio import Align
from numpy.typing import NDArray

# Of the usual gap costs, with and without free end gaps, these scored best on the val split of a fold scheme.
_GLOBAL_ALIGNER = Align.PairwiseAligner(
    substitution_matrix=Align.substitution_matrices.load("BLOSUM62"), open_gap_score=-11, extend_gap_score=-1
)


def align_needleman_wunsch(sequence_a: str, sequence_b: str) -> NDArray[np.int64]:
    """Align two sequences globally, and return the indices of the matched residues, of shape (2, matches)."""
    sequences = (re.sub("[JOU]", "X", sequence) for sequence in (sequence_a, sequence_b))  # Not in BLOSUM62.
    indices = _GLOBAL_ALIGNER.align(*sequences)[0].indices  # A gap has the index -1.
    return np.asarray(indices[:, (indices >= 0).all(axis=0)])
