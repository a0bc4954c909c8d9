"""TM-align's search for the superposition that maximizes the TM-score of a fixed alignment.

Each fragment of the alignment is a seed: superpose on it, select the pairs that are then close, superpose on that
selection, and repeat. This implementation is breadth-first: it superposes one selection in each SIMD lane, and skips a
selection that any seed has already reached.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_inline, jit_kernel
from catalog.kernels.simd import (
    LANES,
    Vector,
    convert,
    count_ones,
    count_trailing_zeros,
    full,
    get_lane_indices,
    load,
    pack_mask,
    store,
    sum_lanes,
    transpose_block,
    where,
)
from catalog.tmalign.geometry import (
    Moments,
    Point,
    RigidTransform,
    accumulate_pair,
    apply_transform,
    compute_squared_distance,
    fit_transform,
    get_point,
    load_points,
    load_transform,
    make_empty_moments,
    make_identity_transform,
    set_point,
    store_transforms,
)
from catalog.tmalign.parameters import DistanceScales, compute_fixed_point_unit
from catalog.tmalign.workspace import (
    HASH_MULTIPLIER,
    MOMENT_COUNT,
    PADDING,
    TRANSFORM_SIZE,
    VISITED_TABLE_SIZE,
    Chain,
    SearchBuffers,
)

_MAX_REFINEMENTS = 20
_SEED_LENGTH_COUNT = 6  # The maximum number of different seed lengths.
_MIN_SEED_LENGTH = 4  # In aligned pairs.
# Each coordinate of the y point in the dummy pairs that pad the last vector. They are too distant to score or select.
_SENTINEL_COORDINATE = 1e12


@jit_kernel
def collect_pairs(x: Chain, y: Chain, alignment: NDArray, buffers: SearchBuffers) -> int:
    """Copy the aligned residues' coordinates to ``buffers.x`` and ``buffers.y``, and return the number of pairs."""
    pair_count = 0
    for j in range(y.length):  # Branch-free: the next iteration overwrites an unaligned residue.
        set_point(buffers.x, pair_count, get_point(x.xyz, PADDING + alignment[j]))
        set_point(buffers.y, pair_count, get_point(y.xyz, PADDING + j))
        pair_count += alignment[j] >= 0
    return pair_count


@jit_kernel
def search_rotation(
    pair_count: int,
    seed_stride: int,
    scales: DistanceScales,
    buffers: SearchBuffers,
    max_refinements: int = _MAX_REFINEMENTS,
) -> tuple[float, RigidTransform]:
    """Search for the best superposition of the pairs from ``collect_pairs``, using ``buffers`` as temporary storage.

    Args:
        pair_count: The number of collected pairs.
        seed_stride: The number of pairs between the starts of consecutive seeds.
        scales: The distance scales of the score.
        buffers: Holds the collected pairs, which are preserved. All other contents are overwritten.
        max_refinements: How many times a seed's selection is updated and superposed again, at most.

    Returns:
        The highest unnormalized TM-score, and its transform in every lane.
    """
    buffers.generation[0] += 1
    unit = compute_fixed_point_unit(pair_count + 1)  # Fixed-point sums do not depend on the vector width.
    best_score = -1
    store_transforms(buffers.best_transform, 0, make_identity_transform())
    queue_size = _enqueue_seeds(pair_count, seed_stride, buffers)
    for index in range(pair_count, pair_count + LANES):
        set_point(buffers.x, index, (0, 0, 0))
        set_point(buffers.y, index, (_SENTINEL_COORDINATE, _SENTINEL_COORDINATE, _SENTINEL_COORDINATE))
    for refinement in range(max_refinements + 1):
        radius = scales.selection_radius + (1.0 if refinement else -1.0)
        next_queue_size = 0  # The next queue overwrites the rows of this one that have been dequeued.
        for batch_start in range(0, queue_size, LANES):
            store_transforms(buffers.batch_transforms, 0, fit_transform(_dequeue_batch(buffers, batch_start)))
            new_count = 0
            for lane in range(min(LANES, queue_size - batch_start)):
                transform = load_transform(buffers.batch_transforms, lane)
                score, selection_hash = _score_and_store_selection(
                    transform, pair_count, radius, scales, unit, buffers, new_count
                )
                if score > best_score:
                    best_score = score
                    for row in range(TRANSFORM_SIZE):
                        buffers.best_transform[row, 0] = buffers.batch_transforms[row, lane]
                new_count += _mark_visited(selection_hash, buffers)  # A branch here would stall the pipeline.
            for row in range(new_count):
                _enqueue_selection(pair_count, buffers, row, next_queue_size + row)
            next_queue_size += new_count
        queue_size = next_queue_size
    return best_score / unit, load_transform(buffers.best_transform, 0)


@jit_kernel
def fit_all_pairs(pair_count: int, buffers: SearchBuffers) -> RigidTransform:
    """Return the least-squares transform of all collected pairs, in every lane."""
    moments = make_empty_moments()
    all_lanes = get_lane_indices() >= 0
    for k in range(pair_count):
        moments = accumulate_pair(moments, all_lanes, get_point(buffers.x, k), get_point(buffers.y, k))
    return fit_transform(moments)


@jit_kernel
def _enqueue_seeds(pair_count: int, seed_stride: int, buffers: SearchBuffers) -> int:
    """Fill ``buffers.prefix_sums``, enqueue the moments of all seeds, and return the number of seeds.

    The seeds are fragments of the alignment's full length, half of it, a quarter of it, and so on.
    """
    prefix_sums = buffers.prefix_sums
    for offset in range(0, MOMENT_COUNT, LANES):
        # Moment 4 * i + j is the sum of (1, *y)[i] * (1, *x)[j].
        y_axes = get_lane_indices() + offset >> 2
        x_axes = get_lane_indices() & 3
        sums = full(0, np.float64)
        for k in range(pair_count):
            sums += _spread_point(get_point(buffers.y, k), y_axes) * _spread_point(get_point(buffers.x, k), x_axes)
            store(prefix_sums, (k + 1) * MOMENT_COUNT + offset, sums)
    min_length = min(_MIN_SEED_LENGTH, pair_count)
    seed_count = 0
    for level in range(_SEED_LENGTH_COUNT):
        length = min_length if level == _SEED_LENGTH_COUNT - 1 else max(min_length, pair_count >> level)
        for unclipped_start in range(0, pair_count - length + seed_stride, seed_stride):
            start = min(unclipped_start, pair_count - length)
            for offset in range(0, MOMENT_COUNT, LANES):
                end_sums = load(prefix_sums, (start + length) * MOMENT_COUNT + offset)
                start_sums = load(prefix_sums, start * MOMENT_COUNT + offset)
                store(buffers.queue, seed_count * MOMENT_COUNT + offset, convert(end_sums - start_sums, np.float32))
            seed_count += 1
        if length == min_length:
            break
    return seed_count


@jit_inline
def _spread_point(point: Point, axes: Vector) -> Vector:
    """Return ``(1, *point)[axes]`` in float64."""
    values = where(axes == 1, point[0], where(axes == 2, point[1], where(axes == 3, point[2], full(1, np.float32))))
    return convert(values, np.float64)


@jit_inline
def _score_and_store_selection(
    transform: RigidTransform,
    pair_count: int,
    radius: float,
    scales: DistanceScales,
    unit: int,
    buffers: SearchBuffers,
    row: int,
) -> tuple[int, int]:
    """Score one transform, and write the set of pairs within ``radius`` to ``buffers.selection_bits[row]``.

    The radius grows until at least three pairs are selected.

    Returns:
        The fixed-point score, and a hash of the selection.
    """
    d0_squared = np.float32(scales.d0**2)
    squared_cutoff = np.float32(scales.cutoff**2)
    numerator = d0_squared * np.float32(unit)
    while True:
        score = full(0, np.int32)
        squared_radius = np.float32(radius * radius)
        selection_hash = selected_count = 0
        for word in range(pair_count // 64 + 1):
            selected_bits = 0
            for start in range(64 * word, min(64 * word + 64, pair_count), LANES):
                transformed_x = apply_transform(transform, load_points(buffers.x, start))
                squared_distance = compute_squared_distance(transformed_x, load_points(buffers.y, start))
                pair_score = convert(numerator / (d0_squared + squared_distance), np.int32)
                score = where(squared_distance <= squared_cutoff, score + pair_score, score)
                selected_bits |= pack_mask(squared_distance < squared_radius) << (start & 63)
            buffers.selection_bits[np.uint64(row), np.uint64(word)] = selected_bits
            selection_hash = (selection_hash ^ selected_bits) * HASH_MULTIPLIER
            selection_hash = selection_hash ^ selection_hash >> 32 & 0xFFFFFFFF
            selected_count += count_ones(selected_bits)
        if selected_count >= 3 or pair_count <= 3:
            return sum_lanes(score), selection_hash
        radius += 0.5


@jit_inline
def _mark_visited(selection_hash: int, buffers: SearchBuffers) -> bool:
    """Record a selection as visited, and return whether it is new.

    A selection that a collision has evicted counts as new and is refined twice, which does not change the result.
    """
    tag = (selection_hash + buffers.generation[0]) * HASH_MULTIPLIER
    slot = np.uint64(selection_hash * HASH_MULTIPLIER >> 40 & (VISITED_TABLE_SIZE - 1))
    is_new = buffers.visited[slot] != tag
    buffers.visited[slot] = tag
    return is_new


@jit_inline
def _enqueue_selection(pair_count: int, buffers: SearchBuffers, row: int, queue_index: int) -> None:
    """Write the moments of the selection in ``buffers.selection_bits[row]`` to ``buffers.queue[queue_index]``.

    Selected pairs form contiguous runs, so their moments are the alternating sum of the prefix sums at run boundaries.
    """
    first_sums = last_sums = full(0, np.float64)  # With 16 lanes, the two vectors are the same.
    carry_bit = 0
    for word in range(pair_count // 64 + 1):
        selected_bits = buffers.selection_bits[np.uint64(row), np.uint64(word)]
        boundary_bits = selected_bits ^ (selected_bits << 1 | carry_bit)
        carry_bit = selected_bits >> 63 & 1
        while boundary_bits:
            offset = (64 * word + count_trailing_zeros(boundary_bits)) * MOMENT_COUNT
            first_sums = load(buffers.prefix_sums, offset) - first_sums
            last_sums = load(buffers.prefix_sums, offset + MOMENT_COUNT - LANES) - last_sums
            boundary_bits &= boundary_bits - 1
    store(buffers.queue, queue_index * MOMENT_COUNT, convert(first_sums, np.float32))
    store(buffers.queue, (queue_index + 1) * MOMENT_COUNT - LANES, convert(last_sums, np.float32))


@jit_inline
def _dequeue_batch(buffers: SearchBuffers, batch_start: int) -> Moments:
    """Return LANES queue rows from ``batch_start``, one in each lane, overwriting ``buffers.batch_moments``."""
    batch = buffers.batch_moments
    for offset in range(0, MOMENT_COUNT, LANES):
        row_starts = (get_lane_indices() + batch_start) * MOMENT_COUNT + offset
        transpose_block(buffers.queue, row_starts, batch, offset * LANES)
    sum_y = load(batch, 4 * LANES), load(batch, 8 * LANES), load(batch, 12 * LANES)
    sum_yx = _load_three_rows(batch, 5), _load_three_rows(batch, 9), _load_three_rows(batch, 13)
    return Moments(load(batch, 0), _load_three_rows(batch, 1), sum_y, sum_yx)


@jit_inline
def _load_three_rows(batch: NDArray, first_row: int) -> Point:
    return load(batch, first_row * LANES), load(batch, (first_row + 1) * LANES), load(batch, (first_row + 2) * LANES)
