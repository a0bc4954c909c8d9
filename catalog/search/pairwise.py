"""Realign the overlapping regions of two sequences that share an edge, without a profile."""

import numpy as np
from Bio.Align import substitution_matrices
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point

# BLAST's gap costs for BLOSUM62.
_GAP_OPEN = 11
_GAP_EXTEND = 1
_NEGATIVE_INFINITY = -(10**8)
# The low two bits of a traceback cell hold its best state. The skip states leave a residue of that sequence unaligned.
_MATCH, _SKIP_QUERY, _SKIP_TARGET = range(3)
_STATE_MASK = 3
# Two further bits record whether each skip state extends a gap rather than opens one.
_SKIP_QUERY_EXTENDS = 4
_SKIP_TARGET_EXTENDS = 8
_GAP_BYTE = ord("-")


def _build_score_matrix() -> NDArray[np.int32]:
    """Return BLOSUM62 indexed by ASCII code. Characters outside its alphabet score as X."""
    blosum = substitution_matrices.load("BLOSUM62")
    indices = [blosum.alphabet.index(chr(code) if chr(code) in blosum.alphabet else "X") for code in range(128)]
    return np.array(blosum, np.int32)[np.ix_(indices, indices)]


_SCORE_MATRIX = _build_score_matrix()


def align_to_query(query: str, target: str, region: list[int]) -> str:
    """Align a region of ``target`` to a region of ``query``, and project it onto the query's columns.

    Args:
        query: The query sequence.
        target: The target sequence.
        region: The query's start and end, then the target's start and end; 0-based and half-open.

    Returns:
        For each query residue, the target residue that is aligned to it, or ``-``.
    """
    query_start, query_end, target_start, target_end = region
    query_bytes = np.frombuffer(query[query_start:query_end].encode(), np.uint8)
    target_bytes = np.frombuffer(target[target_start:target_end].encode(), np.uint8)
    row = _align_globally(query_bytes, target_bytes, _SCORE_MATRIX).tobytes().decode()
    return "-" * query_start + row + "-" * (len(query) - query_end)


@jit_entry_point
def _align_globally(query: NDArray, target: NDArray, score_matrix: NDArray) -> NDArray:
    """Return the target byte or gap at each query position, by global alignment with affine gaps (Gotoh, 1982)."""
    query_length = len(query)
    target_length = len(target)
    traceback = np.empty((query_length, target_length), np.uint8)
    best_scores = -_GAP_OPEN - _GAP_EXTEND * np.arange(1, target_length + 1)
    skip_query_scores = np.full(target_length, _NEGATIVE_INFINITY)
    for i in range(query_length):
        diagonal = -(_GAP_OPEN + _GAP_EXTEND * i) if i else 0
        left = -_GAP_OPEN - _GAP_EXTEND * (i + 1)
        skip_target_score = _NEGATIVE_INFINITY
        for j in range(target_length):
            flags = _SKIP_QUERY_EXTENDS * (skip_query_scores[j] > best_scores[j] - _GAP_OPEN)
            flags += _SKIP_TARGET_EXTENDS * (skip_target_score > left - _GAP_OPEN)
            skip_query_scores[j] = max(skip_query_scores[j], best_scores[j] - _GAP_OPEN) - _GAP_EXTEND
            skip_target_score = max(skip_target_score, left - _GAP_OPEN) - _GAP_EXTEND
            match_score = diagonal + score_matrix[query[i], target[j]]
            diagonal = best_scores[j]
            left = best_scores[j] = max(match_score, skip_query_scores[j], skip_target_score)
            traceback[i, j] = flags + (left != match_score) * (_SKIP_QUERY + (left != skip_query_scores[j]))
    row = np.full(query_length, _GAP_BYTE, np.uint8)
    i, j = query_length - 1, target_length - 1
    state = _MATCH
    while i >= 0 and j >= 0:
        state = traceback[i, j] & _STATE_MASK if state == _MATCH else state
        if state == _MATCH:
            row[i] = target[j]
            i, j = i - 1, j - 1
        elif state == _SKIP_QUERY:
            state = state if traceback[i, j] & _SKIP_QUERY_EXTENDS else _MATCH
            i -= 1
        else:
            state = state if traceback[i, j] & _SKIP_TARGET_EXTENDS else _MATCH
            j -= 1
    return row
