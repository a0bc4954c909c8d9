"""Compare peptides, which are too short for the profile search, by edit distance.

The shorter sequence is aligned to a substring of the longer one with the fewest edits (substitutions, insertions and
deletions). The identity of the two is ``(shorter length - edits) / shorter length``. The divisor is raised to 8, or to
the longer length if that is less, so that a dipeptide is not identical to every sequence that contains it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point
from catalog.search.hits import build_hit_frame

MAX_PEPTIDE_LENGTH = 44
"""The maximum length of a peptide, in residues. The SQL macro ``is_peptide`` has the same limit.

Above this length, an alignment of two thirds of a sequence has the 30 columns that an edge requires.
"""

_MIN_IDENTITY_DIVISOR = 8
# A near-duplicate may have 0.45 edits for each residue beyond the first 4: 2 of 9, 7 of 20, 18 of 44. About one
# unrelated pair in a million then matches. A long target has more positions for a chance match, so against such a
# target the peptide's first 8 residues do not count.
_EDITS_PER_RESIDUE = 0.45
_UNCOUNTED_RESIDUES = 4
_UNCOUNTED_RESIDUES_IN_LONG_TARGET = 8
_LONG_TARGET_LENGTH = 2 * MAX_PEPTIDE_LENGTH
_MIN_CONTAINED_LENGTH = 6  # A peptide with fewer residues gets no near-duplicate hit.
_CELLS_PER_BLOCK = 1 << 21  # Bounds the memory of one block of the distance matrix.
_MIN_BLOCK_SIZE = 32  # Enough queries to fill the vector lanes.


def find_near_duplicates(peptides: Sequence[str], targets: Sequence[str]) -> pl.DataFrame:
    """Return a ``Hit`` row for each peptide and target that match with fewer edits than are expected by chance.

    The target must be at least as long as the peptide. The column ``evalue`` is always 0.
    """
    target_lengths = _get_lengths(targets)[:, None]
    uncounted = np.where(target_lengths > _LONG_TARGET_LENGTH, _UNCOUNTED_RESIDUES_IN_LONG_TARGET, _UNCOUNTED_RESIDUES)
    frames = [build_hit_frame([])]
    encoded_targets = _encode_targets(targets)
    for block in _split_into_blocks(len(peptides), len(targets)):
        lengths = _get_lengths(peptides[block])
        edits, ends = _compute_edit_distances(*_encode_queries(peptides[block]), *encoded_targets)
        is_hit = (edits <= _EDITS_PER_RESIDUE * (lengths - uncounted)) & (lengths <= target_lengths)
        target, query = np.nonzero(is_hit & (lengths >= _MIN_CONTAINED_LENGTH))
        length = lengths[query]
        end = ends[target, query]
        columns = {
            "query": query + block.start,
            "target": target,
            "identity": _compute_identity(edits[target, query], length, target_lengths[target, 0]),
            "overlap_length": length,
            "evalue": 0.0,
            "query_start": 0,
            "query_end": length,
            "target_start": np.maximum(0, end - length),
            "target_end": end,
        }
        frames.append(pl.DataFrame(columns).cast(frames[0].schema))
    return pl.concat(frames)


def iterate_identities(peptides: Sequence[str], others: Sequence[str]) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yield the sequence identities of all ``peptides`` to all ``others``, in blocks of consecutive peptides.

    Yields:
        The index of the block's first peptide, and identities from 0 to 1, of shape (block size, ``len(others)``).
    """
    other_lengths = _get_lengths(others)
    others_as_queries = _encode_queries(others)
    others_as_targets = _encode_targets(others)
    for block in _split_into_blocks(len(peptides), len(others)):
        lengths = _get_lengths(peptides[block])[:, None]
        into_other = _compute_edit_distances(*_encode_queries(peptides[block]), *others_as_targets)[0].T
        into_peptide = _compute_edit_distances(*others_as_queries, *_encode_targets(peptides[block]))[0]
        edits = np.where(lengths < other_lengths, into_other, into_peptide)
        edits = np.where(lengths == other_lengths, np.minimum(into_other, into_peptide), edits)
        yield (
            block.start,
            _compute_identity(edits, np.minimum(lengths, other_lengths), np.maximum(lengths, other_lengths)),
        )


def find_nearest(peptides: Sequence[str], others: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return, for each of ``peptides``, the index into ``others`` with the highest identity, and that identity."""
    blocks = [(matrix.argmax(axis=1), matrix.max(axis=1)) for _, matrix in iterate_identities(peptides, others)]
    return np.concatenate([indices for indices, _ in blocks]), np.concatenate([identities for _, identities in blocks])


def _compute_identity(edits: NDArray, shorter_length: NDArray, longer_length: NDArray) -> NDArray[np.float64]:
    return (shorter_length - edits) / np.maximum(shorter_length, np.minimum(longer_length, _MIN_IDENTITY_DIVISOR))


def _get_lengths(sequences: Sequence[str]) -> NDArray[np.int32]:
    return np.fromiter(map(len, sequences), np.int32, len(sequences))


def _split_into_blocks(query_count: int, target_count: int) -> list[slice]:
    size = max(_MIN_BLOCK_SIZE, _CELLS_PER_BLOCK // max(1, target_count))
    return [slice(start, start + size) for start in range(0, query_count, size)]


def _encode_targets(sequences: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the concatenated residue codes, from 0 for A, and each sequence's offset with the total at the end."""
    return np.frombuffer("".join(sequences).encode(), np.uint8) - ord("A"), np.cumsum([0, *map(len, sequences)])


def _encode_queries(peptides: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return bit masks of shape (26 residue codes, peptides), and each peptide's length.

    Bit k of a mask is set if the peptide has that residue at position k. The masks of X are 0, so X matches nothing.
    """
    residues, offsets = _encode_targets(peptides)
    owners = np.repeat(np.arange(len(peptides)), np.diff(offsets))
    masks = np.zeros((26, len(peptides)), np.int64)
    np.add.at(masks, (residues, owners), 1 << (np.arange(len(residues)) - offsets[owners]))
    masks[ord("X") - ord("A")] = 0
    return masks, np.diff(offsets)


@jit_entry_point
def _compute_edit_distances(masks: NDArray, lengths: NDArray, residues: NDArray, offsets: NDArray) -> tuple:
    """Return each query's minimum edit distance to a substring of each target, and that substring's exclusive end.

    Both arrays have shape (targets, queries). The arguments come from ``_encode_queries`` and ``_encode_targets``.

    This is the bit-vector algorithm of Myers (J. ACM 46:395, 1999). The inner loop is over queries, so it vectorizes.
    """
    query_count = len(lengths)
    target_count = len(offsets) - 1
    min_edits = np.empty((target_count, query_count), np.int8)
    ends = np.empty((target_count, query_count), np.int32)
    # Per query: the vertical deltas of +1 and -1, the last row's value, and the minimum of (edits << 32 | end).
    plus = np.empty(query_count, np.int64)
    minus = np.empty(query_count, np.int64)
    edits = np.empty(query_count, np.int64)
    best = np.empty(query_count, np.int64)
    last_bits = 1 << (lengths - 1)
    for target in range(target_count):
        for query in range(query_count):
            plus[query] = -1
            minus[query] = 0
            edits[query] = lengths[query]
            best[query] = lengths[query] << 32
        for position in range(offsets[target + 1] - offsets[target]):
            matches = masks[residues[offsets[target] + position]]
            for query in range(query_count):
                equal = matches[query]
                vertical_plus = plus[query]
                vertical_minus = minus[query]
                vertical = equal | vertical_minus
                horizontal = (((equal & vertical_plus) + vertical_plus) ^ vertical_plus) | equal
                horizontal_plus = vertical_minus | ~(horizontal | vertical_plus)
                horizontal_minus = vertical_plus & horizontal
                change = int(horizontal_plus & last_bits[query] != 0) - int(horizontal_minus & last_bits[query] != 0)
                edits[query] += change
                plus[query] = horizontal_minus << 1 | ~(vertical | horizontal_plus << 1)
                minus[query] = horizontal_plus << 1 & vertical
                best[query] = min(best[query], edits[query] << 32 | position + 1)
        for query in range(query_count):
            min_edits[target, query] = best[query] >> 32
            ends[target, query] = best[query] & 0xFFFFFFFF
    return min_edits, ends
