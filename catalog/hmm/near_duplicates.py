"""Align a near-duplicate of the query in linear time, by chaining the k-mers that the two sequences share.

A diagonal is identified by its ``shift``: the model node minus the target position. ``match_bits`` is
``Profile.match_bits``, and ``nodes`` receives the node of each target residue, or -1 if the residue is unaligned.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.priors import DD, DM, MD, MM, SINGLE_SEQUENCE_TRANSITIONS, UNKNOWN
from catalog.kernels.compilation import jit_inline, jit_kernel, jit_single_use

MIN_IDENTITY = 0.7
"""The minimum fraction of identical columns in the alignment of a near-duplicate."""
MAX_GAP_LENGTH = 15
"""The maximum gap length in alignment columns: half of ``MIN_OVERLAP``, so that a gap cannot contain another domain."""

_KMER_LENGTH = 4
_BITS_PER_RESIDUE = 5
KMER_TABLE_SIZE = 1 << _KMER_LENGTH * _BITS_PER_RESIDUE
_AMBIGUOUS_KMER = -1  # The table entry of a k-mer that is repeated or starts with an unknown residue.
_MAX_REPEATED_FRACTION = 0.05  # With more repeated k-mers per query residue than this, k-mers are not used as seeds.
_MAX_FLANK_LENGTH = 25  # Residues of either sequence that may stay unaligned at one end: too few for another edge.
_MATCH_TRANSITION_BITS, _GAP_EXTEND_BITS = np.log2(SINGLE_SEQUENCE_TRANSITIONS[[MM, DD]])
_GAP_OPEN_BITS = np.log2(SINGLE_SEQUENCE_TRANSITIONS[[MD, DM]]).sum() - _GAP_EXTEND_BITS - _MATCH_TRANSITION_BITS


@jit_inline
def _encode_kmer(sequence: NDArray, start: int) -> int:
    """Pack the k-mer at ``start`` into an index of the k-mer table."""
    code = 0
    for position in range(start, start + _KMER_LENGTH):
        code = code << _BITS_PER_RESIDUE | sequence[np.uint64(position)]
    return code


@jit_kernel
def update_kmer_table(query: NDArray, kmer_table: NDArray, clear: bool) -> bool:
    """Record the positions of the query's k-mers in ``kmer_table``, or erase them if ``clear`` is set.

    Args:
        query: Residue codes.
        kmer_table: Shape (KMER_TABLE_SIZE,), initially zero. A k-mer that occurs once gets its start position plus 1.
            One that is repeated or starts with an unknown residue gets -1.
        clear: Reset the query's entries to zero instead, so that the table can be reused.

    Returns:
        Whether the query's k-mers can seed an alignment, which they cannot in repeats or in sequences of biased
        composition. The value is meaningless if ``clear`` is set.
    """
    repeated_count = 0
    for start in range(len(query) - _KMER_LENGTH + 1):
        code = _encode_kmer(query, start)
        is_known = query[start] != UNKNOWN
        repeated_count += is_known and kmer_table[code] != 0
        kmer_table[code] = 0 if clear else start + 1 if is_known and not kmer_table[code] else _AMBIGUOUS_KMER
    return repeated_count <= _MAX_REPEATED_FRACTION * len(query)


@jit_single_use
def align_near_duplicate(match_bits: NDArray, target: NDArray, kmer_table: NDArray, nodes: NDArray) -> float:
    """Fill ``nodes`` by greedy seed-and-extend alignment.

    1. Look up every second k-mer of the target. The first seed near the main diagonal starts the alignment.
    2. For a seed on a nearby diagonal, close the current ungapped segment and open a gap at the best position.
    3. Extend both ends without gaps.

    Returns:
        The score of the path in bits, or 0 unless it covers nearly all of both sequences.
    """
    if abs(len(match_bits) - len(target)) > 2 * _MAX_FLANK_LENGTH + MAX_GAP_LENGTH:
        return 0.0
    segment_start = last_seed = -1
    shift = alignment_start = 0
    score = 0.0
    length = len(target)
    for position in range(0, length - _KMER_LENGTH + 1, 2):
        query_position = kmer_table[np.uint64(_encode_kmer(target, position))] - 1
        if query_position < 0:
            continue
        shift_change = query_position - position - shift
        if segment_start < 0 and abs(shift_change) <= _MAX_FLANK_LENGTH:
            shift = shift_change
            segment_start = alignment_start = _extend_left(match_bits, target, shift, position)
            nodes[:segment_start] = -1
        elif (
            segment_start < 0
            or abs(shift_change) > MAX_GAP_LENGTH
            or position - max(0, -shift_change) + _KMER_LENGTH <= last_seed + 1
        ):
            continue
        elif shift_change:
            inserted_count = max(0, -shift_change)
            gap_limit = position - inserted_count + _KMER_LENGTH
            end = _find_gap_position(match_bits, target, shift, shift_change, last_seed + 1, gap_limit)
            segment_bits = _write_segment(match_bits, target, shift, segment_start, end, nodes)
            score += segment_bits + _GAP_OPEN_BITS + _GAP_EXTEND_BITS * abs(shift_change)
            nodes[end : end + inserted_count] = -1
            segment_start = end + inserted_count
            shift += shift_change
        last_seed = max(position, segment_start)
    if segment_start < 0:
        return 0.0
    end = _extend_right(match_bits, target, shift, last_seed + 1)
    score += _write_segment(match_bits, target, shift, segment_start, end, nodes)
    nodes[end:] = -1
    longest_flank = max(alignment_start, nodes[alignment_start], length - end, len(match_bits) - end - shift)
    return score if longest_flank <= _MAX_FLANK_LENGTH else 0.0


@jit_inline
def _write_segment(match_bits: NDArray, target: NDArray, shift: int, start: int, end: int, nodes: NDArray) -> float:
    """Write the nodes of the diagonal ``shift`` to ``nodes[start:end]``, and return the segment's score in bits."""
    score = np.float32(0)
    for position in range(np.uint64(start), np.uint64(end)):
        nodes[position] = node = np.int64(position) + shift
        score += match_bits[np.uint64(node), target[position]]
    return score + _MATCH_TRANSITION_BITS * (end - start)


@jit_inline
def _extend_left(match_bits: NDArray, target: NDArray, shift: int, start: int) -> int:
    """Return the start of the highest-scoring ungapped extension to the left of ``start``."""
    gain = best_gain = 0.0
    for position in range(start - 1, max(0, -shift) - 1, -1):
        gain += match_bits[position + shift, target[position]]
        if gain > best_gain:
            best_gain = gain
            start = position
    return start


@jit_inline
def _extend_right(match_bits: NDArray, target: NDArray, shift: int, end: int) -> int:
    """Return the exclusive end of the highest-scoring ungapped extension to the right of ``end``."""
    gain = best_gain = 0.0
    for position in range(end, min(len(target), len(match_bits) - shift)):
        gain += match_bits[position + shift, target[position]]
        if gain > best_gain:
            best_gain = gain
            end = position + 1
    return end


@jit_inline
def _find_gap_position(
    match_bits: NDArray, target: NDArray, shift: int, shift_change: int, start: int, limit: int
) -> int:
    """Return the target position in ``[start, limit)`` at which a change of diagonal gives the highest score."""
    gain = best_gain = 0.0
    best_position = start
    inserted_count = max(0, -shift_change)
    for position in range(start, limit - 1):
        after_gap = position + inserted_count
        gain += (
            match_bits[position + shift, target[position]]
            - match_bits[after_gap + shift + shift_change, target[after_gap]]
        )
        if gain > best_gain:
            best_gain = gain
            best_position = position + 1
    return best_position
