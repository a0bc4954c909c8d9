"""Preallocated buffers for aligning pairs. Each thread reuses one set for chains up to ``_MAX_REUSED_LENGTH``.

Throughout the package, ``x`` is the first chain of a pair and ``y`` the second. An alignment is an int32 array that
holds, for each residue of y, the index of its partner in x, or -1.
"""

import threading
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.simd import LANES, allocate_aligned

PADDING = 2 * LANES
"""The number of unused columns before and after a chain, so that a vector load may extend past either end."""
VISITED_TABLE_SIZE = 1 << 13  # The number of entries in ``SearchBuffers.visited``; a power of two.
CACHE_CAPACITY = 200  # Slots in ``AlignmentCache``: more than the refinement iterations of all initial alignments.
TRANSFORM_SIZE = 12
"""The number of values in a ``RigidTransform``: 9 for the rotation and 3 for the translation."""
MOMENT_COUNT = 16
"""The number of values in ``Moments``: the pair count, 3 sums of x, 3 sums of y and 9 sums of products."""
HASH_MULTIPLIER = 0x5851F42D4C957F2D
"""An odd constant for multiplicative hashing."""

_THREAD_LOCAL = threading.local()
_MAX_REUSED_LENGTH = 400  # The chain length that a thread's reusable workspace is allocated for.


class Chain(NamedTuple):
    """A chain loaded into padded buffers: residue i is in column ``PADDING + i``."""

    xyz: NDArray[np.float32]
    """Centred C-alpha coordinates, of shape (3, capacity)."""
    secondary_structure: NDArray[np.int32]
    """Each residue's COIL, HELIX, STRAND or TURN code."""
    length: int
    """The number of residues, without padding."""


class SearchBuffers(NamedTuple):
    """The buffers of the rotation search. A selection is a subset of the aligned pairs to superpose on."""

    x: NDArray[np.float32]
    """The coordinates of the aligned residues of x, without gaps or padding, of shape (3, capacity)."""
    y: NDArray[np.float32]
    """The coordinates of the aligned residues of y, in the same columns as their partners in ``x``."""
    prefix_sums: NDArray[np.float64]
    """Shape (pairs + 1, MOMENT_COUNT): row k holds the moments of the first k pairs."""
    queue: NDArray[np.float32]
    """Shape (queue capacity, MOMENT_COUNT): the moments of the selections whose superposition is pending."""
    batch_moments: NDArray[np.float32]
    """Shape (MOMENT_COUNT, LANES): the current batch of LANES queue rows, transposed."""
    batch_transforms: NDArray[np.float32]
    """Shape (TRANSFORM_SIZE, LANES): the superpositions of the current batch."""
    best_transform: NDArray[np.float32]
    """Shape (TRANSFORM_SIZE, LANES): the best superposition so far, in column 0."""
    selection_bits: NDArray[np.int64]
    """A row for each new selection that the batch produces: a bitset over the aligned pairs."""
    visited: NDArray[np.int64]
    """A direct-mapped hash table of visited selections. Entries are salted with ``generation``."""
    generation: NDArray[np.int64]
    """Shape (1,): a counter that each search increments, which invalidates ``visited`` without clearing it."""


class AlignmentCache(NamedTuple):
    """Memoized rotation searches for the current pair of chains, with one slot for each distinct alignment."""

    hashes: NDArray[np.int64]
    """Shape (CACHE_CAPACITY,): the hash of each slot's alignment."""
    scores: NDArray[np.float64]
    """Shape (CACHE_CAPACITY,): each slot's TM-score, not divided by a chain length."""
    transforms: NDArray[np.float32]
    """Shape (TRANSFORM_SIZE, CACHE_CAPACITY + LANES): column k is the superposition that gives slot k its score."""
    successors: NDArray[np.int64]
    """Shape (slots, gap penalties): the slot of the result of realigning under this slot's transform.

    It is -1 until that realignment has been computed.
    """
    size: NDArray[np.int64]
    """Shape (1,): the number of slots in use."""


class DpBuffers(NamedTuple):
    """The buffers of the dynamic programming kernels."""

    reversed_xyz: NDArray[np.float32]
    """The coordinates of chain y in reverse order, with padding."""
    reversed_secondary_structure: NDArray[np.int32]
    """The secondary structure codes of chain y, indexed like a row of ``reversed_xyz``."""
    boundary_scores: NDArray[np.int32]
    """Indexed like the reversed chain: a large negative score before the first matrix column, otherwise 0."""
    values: NDArray[np.int32]
    """The previous row of the score matrix."""
    gap_open_scores: NDArray[np.int32]
    """``values`` minus the penalty for opening a gap after each cell."""
    traceback: NDArray[np.int32]
    """A word for each vector of cells: bit k is set if lane k is a gap, and bit 16 + k if that is from above."""
    partners: NDArray[np.int32]
    """One alignment in each lane: for each residue of y, a vector of indices into x, with -1 where it is unaligned."""
    partner_xyz: NDArray[np.float32]
    """Shape (3, length of y * LANES): the coordinates of ``partners``. Also a temporary buffer for fragments."""


class Workspace(NamedTuple):
    """All buffers needed to align one pair of chains."""

    x_xyz: NDArray[np.float32]
    y_xyz: NDArray[np.float32]
    x_secondary_structure: NDArray[np.int32]
    y_secondary_structure: NDArray[np.int32]
    search_buffers: SearchBuffers
    cache: AlignmentCache
    dp_buffers: DpBuffers
    trial_alignment: NDArray[np.int32]
    """The alignment that is being evaluated."""
    best_alignment: NDArray[np.int32]
    """The highest-scoring alignment so far."""
    threading_mask: NDArray[np.int32]
    """Padded like a chain: 0 for the residues of x that gapless threading may align, otherwise -1."""
    fragment_pairs: NDArray[np.int32]
    """Shape (3, capacity): the start in x, the start in y and the length of each pair of fragments."""


def get_workspace(max_x_length: int, max_y_length: int) -> Workspace:
    """Return the calling thread's reusable workspace, or a new one if the chains are too long for it.

    It is reused because allocating a workspace takes longer than aligning two short chains.
    """
    if max(max_x_length, max_y_length) > _MAX_REUSED_LENGTH:
        return allocate_workspace(max_x_length, max_y_length)
    if not hasattr(_THREAD_LOCAL, "workspace"):
        _THREAD_LOCAL.workspace = allocate_workspace(_MAX_REUSED_LENGTH, _MAX_REUSED_LENGTH)
    return cast(Workspace, _THREAD_LOCAL.workspace)


def allocate_workspace(max_x_length: int, max_y_length: int) -> Workspace:
    """Allocate a workspace for chains of up to these lengths."""
    capacity = -(-max(max_x_length, max_y_length) // LANES) * LANES + 3 * PADDING

    def allocate_floats(row_count: int, column_count: int) -> NDArray[np.float32]:
        return allocate_aligned(row_count * column_count, np.float32).reshape(row_count, column_count)

    def allocate_integers(size: int) -> NDArray[np.int32]:
        return allocate_aligned(size, np.int32)

    search_buffers = SearchBuffers(
        x=allocate_floats(3, capacity),
        y=allocate_floats(3, capacity),
        prefix_sums=allocate_aligned(capacity * MOMENT_COUNT, np.float64).reshape(capacity, MOMENT_COUNT),
        queue=allocate_floats(6 * capacity + LANES, MOMENT_COUNT),
        batch_moments=allocate_floats(MOMENT_COUNT, LANES),
        batch_transforms=allocate_floats(TRANSFORM_SIZE, LANES),
        best_transform=allocate_floats(TRANSFORM_SIZE, LANES),
        selection_bits=np.zeros((LANES, capacity // 64 + 1), np.int64),
        visited=np.zeros(VISITED_TABLE_SIZE, np.int64),
        generation=np.zeros(1, np.int64),
    )
    cache = AlignmentCache(
        hashes=np.zeros(CACHE_CAPACITY, np.int64),
        scores=np.zeros(CACHE_CAPACITY),
        transforms=allocate_floats(TRANSFORM_SIZE, CACHE_CAPACITY + LANES),
        successors=np.zeros((CACHE_CAPACITY, 2), np.int64),
        size=np.zeros(1, np.int64),
    )
    dp_buffers = DpBuffers(
        reversed_xyz=allocate_floats(3, capacity),
        reversed_secondary_structure=allocate_integers(capacity),
        boundary_scores=allocate_integers(capacity),
        values=allocate_integers(capacity * LANES),
        gap_open_scores=allocate_integers(capacity * LANES),
        traceback=np.empty((max_x_length + PADDING) * (max_y_length + PADDING), np.int32),
        partners=allocate_integers(capacity * LANES),
        partner_xyz=allocate_floats(3, capacity * LANES),
    )
    max_fragment_pairs = 2 * (max_x_length // 15 + 5) * (max_y_length // 15 + 5)
    return Workspace(
        x_xyz=allocate_floats(3, capacity),
        y_xyz=allocate_floats(3, capacity),
        x_secondary_structure=allocate_integers(capacity),
        y_secondary_structure=allocate_integers(capacity),
        search_buffers=search_buffers,
        cache=cache,
        dp_buffers=dp_buffers,
        trial_alignment=allocate_integers(capacity),
        best_alignment=allocate_integers(capacity),
        threading_mask=allocate_integers(capacity),
        fragment_pairs=np.zeros((3, max_fragment_pairs + LANES), np.int32),
    )
