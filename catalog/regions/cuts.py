"""Propose ways to cut a contact graph in two, where few contacts cross.

A cut's cost is the weight of the crossing contacts, divided by a power of the product of the parts' sizes, as in UniDoc
(Zhu et al., Bioinformatics 39:btad070, 2023). The search moves one interval of the chain to the other part. From an
uncut graph, that gives every cut at one or two points; from such a cut, it gives parts with several segments each.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point
from catalog.regions.contacts import ContactGraph

MIN_REGION_LENGTH = 28
SIZE_EXPONENT = 0.43
_STRAND_PAIR_WEIGHT = 1.0  # Added to a contact between strands, because a sheet rarely spans two domains.
# Cuts fall between blocks of consecutive residues. The cost of a search is quadratic in the number of blocks.
_MIN_BLOCK_LENGTH = 2
_MAX_BLOCK_COUNT = 96
_SINGLE_CUT_COUNT = 5
_DOUBLE_CUT_COUNT = 6
_EXTENDED_CUT_COUNT = 3  # The number of cheapest cuts from which a second interval is moved.
_MIN_CUT_DISTANCE = 12  # In residues: how far apart two proposed cuts must be, and the length of a moved interval.


def propose_cuts(graph: ContactGraph) -> NDArray[np.bool_]:
    """Return distinct cuts, of shape (cuts, residues). True marks the part that lacks the first residue."""
    residue_count = len(graph.points)
    block_length = max(_MIN_BLOCK_LENGTH, -(-residue_count // _MAX_BLOCK_COUNT))
    blocks = np.arange(residue_count) // block_length
    block_sizes = np.bincount(blocks)
    block_count = len(block_sizes)
    cells = blocks[graph.endpoints[:, 0]] * block_count + blocks[graph.endpoints[:, 1]]
    weights = graph.weights[:, 0] + _STRAND_PAIR_WEIGHT * graph.weights[:, 1]
    matrix = np.bincount(cells, weights, block_count**2).astype(float).reshape(block_count, block_count)
    matrix = matrix + matrix.T
    part_sizes = np.arange(residue_count + 1)
    smaller_sizes = np.minimum(part_sizes, part_sizes[::-1])
    products = np.maximum(1, part_sizes * part_sizes[::-1])
    factors = np.where(smaller_sizes >= MIN_REGION_LENGTH, products**-SIZE_EXPONENT, np.inf)
    min_distance = -(-_MIN_CUT_DISTANCE // block_length)

    def move_intervals(cut: NDArray[np.bool_], counts: tuple[int, int]) -> list[tuple[float, NDArray[np.bool_]]]:
        """Return the cheapest moves with their costs: ``counts`` for intervals that end the chain, and for others."""
        costs = _compute_move_costs(matrix, block_sizes, cut, factors, min_distance)
        moves = []
        for cost, start, end in _select_minima(costs, *counts, min_distance).tolist():
            moved = cut.copy()
            moved[int(start) : int(end)] ^= True
            moves.append((cost, moved))
        return moves

    moves = move_intervals(np.zeros(block_count, bool), (_SINGLE_CUT_COUNT, _DOUBLE_CUT_COUNT))
    for _, cut in sorted(moves, key=lambda move: move[0])[:_EXTENDED_CUT_COUNT]:
        moves += move_intervals(cut, (1, 1))
    distinct_cuts = {cut.tobytes(): cut for _, cut in moves}
    return np.ascontiguousarray(np.array(list(distinct_cuts.values()), bool).reshape(-1, block_count)[:, blocks])


@jit_entry_point
def _compute_move_costs(
    matrix: NDArray, block_sizes: NDArray, cut: NDArray, factors: NDArray, min_interval_length: int
) -> NDArray:
    """Return at [start, end] the cost of ``cut`` after the blocks start:end have changed sides, or else infinity.

    Args:
        matrix: The symmetric contact weights between blocks.
        block_sizes: The number of residues in each block.
        cut: Each block's side. The first block never moves.
        factors: By the number of residues on the true side, the factor on the crossing weight.
        min_interval_length: The minimum number of blocks that move.
    """
    block_count = len(cut)
    # A contact adds its weight to the crossing weight if one endpoint moves, or subtracts it if it crosses now.
    prefix_sums = np.zeros((block_count + 1, block_count + 1))
    size_changes = np.zeros(block_count + 1, np.int64)
    crossing_weight = 0.0
    size = 0
    for i in range(block_count):
        row_sum = 0.0
        for j in range(block_count):
            is_crossing = cut[i] != cut[j]
            row_sum += -matrix[i, j] if is_crossing else matrix[i, j]
            prefix_sums[i + 1, j + 1] = prefix_sums[i, j + 1] + row_sum
            crossing_weight += is_crossing * matrix[i, j] / 2
        size += cut[i] * block_sizes[i]
        size_changes[i + 1] = size_changes[i] + (-block_sizes[i] if cut[i] else block_sizes[i])
    costs = np.full((block_count + 1, block_count + 1), np.inf)
    for start in range(1, block_count):
        for end in range(start + min_interval_length, block_count + 1):
            internal = prefix_sums[end, end] - 2 * prefix_sums[start, end] + prefix_sums[start, start]
            change = prefix_sums[end, block_count] - prefix_sums[start, block_count] - internal
            costs[start, end] = (1 + crossing_weight + change) * factors[size + size_changes[end] - size_changes[start]]
    return costs


@jit_entry_point
def _select_minima(costs: NDArray, suffix_count: int, interior_count: int, min_distance: int) -> NDArray:
    """Return (cost, start, end) rows of the cheapest intervals that end the chain, and of the cheapest others.

    Each selected interval overwrites the costs of those whose ends are both within ``min_distance`` of its own.
    """
    last = len(costs) - 1
    minima = np.empty((suffix_count + interior_count, 3))
    count = 0
    for rank in range(len(minima)):
        first_end, last_end = (last, last) if rank < suffix_count else (0, last - min_distance)
        best_start = best_end = 0
        best_cost = np.inf
        for start in range(min_distance, last):
            for end in range(max(start, first_end), last_end + 1):
                if costs[start, end] < best_cost:
                    best_cost, best_start, best_end = costs[start, end], start, end
        if best_start:
            minima[count, 0], minima[count, 1], minima[count, 2] = best_cost, best_start, best_end
            count += 1
            for start in range(max(0, best_start - min_distance), min(last, best_start + min_distance) + 1):
                for end in range(max(0, best_end - min_distance), min(last, best_end + min_distance) + 1):
                    costs[start, end] = np.inf
    return minima[:count]
