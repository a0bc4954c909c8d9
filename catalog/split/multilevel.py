"""Compute an initial assignment by multilevel graph partitioning (Hendrickson and Leland, 1995).

Annealing moves one group at a time, so it cannot relocate a set of small, densely linked groups. Linked groups are
therefore merged into blocks over several rounds. The coarsest blocks are assigned greedily, and the assignment is
annealed at each level on the way back to single groups.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point, jit_inline
from catalog.split.annealing import (
    RANDOM_START_TEMPERATURES,
    REFINEMENT_TEMPERATURES,
    SIZE_FEATURE,
    AssignmentProblem,
    anneal_assignment,
)

# The maximum block size relative to the smallest partition. It is a heuristic: a larger block would leave too few
# other blocks to balance that partition.
_MAX_BLOCK_RATIO = 0.5
_COARSENING_SCHEDULE = (1 / 64, 1 / 16, 1 / 4, 1)  # Each round's size limit, relative to the maximum block size.


def compute_max_block_fraction(target_fractions: NDArray[np.float64]) -> float:
    """Return the maximum size of a block as a fraction of all domains, given the partitions' target fractions."""
    return _MAX_BLOCK_RATIO * float(target_fractions[target_fractions > 0].min())


def compute_initial_assignment(
    problem: AssignmentProblem, fixed_assignment: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return each group's partition index. The caller anneals the finest level.

    Args:
        problem: The groups, links and targets.
        fixed_assignment: Shape (groups,): the partition index of a group that must not move, otherwise -1.
        rng: The random generator.
    """
    levels = [problem]
    contractions = []
    for size_ratio in _COARSENING_SCHEDULE:
        max_size = size_ratio * compute_max_block_fraction(problem.target_fractions)
        representatives, block_indices = _find_blocks(levels[-1], fixed_assignment, max_size, rng)
        if len(representatives) < len(block_indices):
            contractions.append((block_indices, fixed_assignment))
            levels.append(_contract_problem(levels[-1], block_indices))
            fixed_assignment = fixed_assignment[representatives]
    coarsest = levels[-1]
    assignment = fixed_assignment.copy()
    movable = np.flatnonzero(fixed_assignment < 0)
    perturbed_sizes = coarsest.features[movable, 1, SIZE_FEATURE] * rng.uniform(1, 2, len(movable))
    _assign_greedily(coarsest, assignment, movable[np.argsort(-perturbed_sizes)], rng.random(len(movable)))
    coarsest_temperatures = (RANDOM_START_TEMPERATURES[0], REFINEMENT_TEMPERATURES[1])
    for level, (block_indices, finer_fixed_assignment) in zip(levels[:0:-1], contractions[::-1], strict=True):
        temperatures = coarsest_temperatures if level is coarsest else REFINEMENT_TEMPERATURES
        anneal_assignment(level, assignment, movable, temperatures, rng)
        assignment = assignment[block_indices]
        movable = np.flatnonzero(finer_fixed_assignment < 0)
    return assignment


def contract_components(problem: AssignmentProblem) -> tuple[AssignmentProblem, NDArray[np.int64]]:
    """Return a problem with one group per connected component, and each original group's index in that problem.

    Only links that would exclude domains connect groups.
    """
    is_excluding = problem.link_costs[:, 2] > 0
    roots = merge_linked_nodes(
        problem.link_sources[is_excluding], problem.link_targets[is_excluding], np.zeros(len(problem.features)), np.inf
    )
    component_indices = np.unique(roots, return_inverse=True)[1]
    return _contract_problem(problem, component_indices), component_indices


def _find_blocks(
    problem: AssignmentProblem, fixed_assignment: NDArray, max_size: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Merge linked movable groups up to ``max_size``. Return each block's first group and each group's block index."""
    sources, targets = problem.link_sources, problem.link_targets
    sizes = problem.features[:, 1, SIZE_FEATURE].copy()
    links = np.flatnonzero((sources < targets) & (fixed_assignment[sources] < 0) & (fixed_assignment[targets] < 0))
    # Links are merged in descending order of their cut cost, relative to the total cut cost at both endpoints.
    cut_costs = problem.link_costs[:, :2].min(axis=1) + 1e-12
    group_costs = np.bincount(sources, cut_costs, len(sizes))
    strengths = cut_costs[links] ** 2 / (group_costs[sources[links]] * group_costs[targets[links]])
    ordered_links = links[np.argsort(-strengths * rng.uniform(1, 1.5, len(links)))]
    roots = merge_linked_nodes(sources[ordered_links], targets[ordered_links], sizes, max_size)
    representatives, block_indices = np.unique(roots, return_inverse=True)
    return representatives, block_indices


@jit_entry_point
def merge_linked_nodes(sources: NDArray, targets: NDArray, sizes: NDArray, max_size: float) -> NDArray:
    """Merge the endpoints of each link in order, by union-find with path halving.

    Args:
        sources: Shape (links,): the node index of each link's first endpoint.
        targets: Shape (links,): the node index of its second endpoint.
        sizes: Shape (nodes,): each node's size.
        max_size: A link is skipped if the merged set would exceed this total size.

    Returns:
        Shape (nodes,): the lowest node index in each node's set.
    """
    parents = np.arange(len(sizes))
    sizes = sizes.copy()
    for link in range(len(sources)):
        root_a = _find_root(parents, sources[link])
        root_b = _find_root(parents, targets[link])
        if root_a != root_b and sizes[root_a] + sizes[root_b] <= max_size:
            parents[max(root_a, root_b)] = min(root_a, root_b)
            sizes[min(root_a, root_b)] = sizes[root_a] + sizes[root_b]
    for node in range(len(parents)):  # A parent precedes its children, so one pass points every node to its root.
        parents[node] = parents[parents[node]]
    return parents


@jit_inline
def _find_root(parents: NDArray, node: int) -> int:
    """Return the root of the set that contains ``node``, and halve the path to it by modifying ``parents``."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def _contract_problem(problem: AssignmentProblem, block_indices: NDArray[np.int64]) -> AssignmentProblem:
    """Return the problem whose groups are the blocks. Features and costs add up; links within a block vanish."""
    block_count = int(block_indices.max()) + 1
    features = np.zeros((block_count, *problem.features.shape[1:]))
    np.add.at(features, block_indices, problem.features)
    assignment_costs = np.zeros((block_count, len(problem.target_fractions)))
    np.add.at(assignment_costs, block_indices, problem.assignment_costs)
    sources, targets = block_indices[problem.link_sources], block_indices[problem.link_targets]
    is_between_blocks = sources != targets
    link_keys, link_indices = np.unique((sources * block_count + targets)[is_between_blocks], return_inverse=True)
    link_costs = np.zeros((len(link_keys), problem.link_costs.shape[1]))
    np.add.at(link_costs, link_indices, problem.link_costs[is_between_blocks])
    return problem._replace(
        features=features,
        link_offsets=np.searchsorted(link_keys // block_count, np.arange(block_count + 1)),
        link_targets=link_keys % block_count,
        link_costs=link_costs,
        assignment_costs=assignment_costs,
    )


@jit_entry_point
def _assign_greedily(problem: AssignmentProblem, assignment: NDArray, block_order: NDArray, uniforms: NDArray) -> None:
    """Assign each block of ``block_order``, in place, to the partition with the lowest link cost plus overflow.

    Overflow is the part of the block's size that exceeds the partition's remaining capacity. Ties are broken at random,
    in proportion to those capacities; ``uniforms`` has one random number in [0, 1) per entry of ``block_order``.
    """
    capacities = problem.target_fractions.copy()
    costs = np.empty(len(capacities))
    cumulative_weights = np.empty(len(capacities))
    for block in range(len(assignment)):
        if assignment[block] >= 0:
            capacities[assignment[block]] -= problem.features[block, 1, SIZE_FEATURE]
    for step, block in enumerate(block_order):
        size = problem.features[block, 1, SIZE_FEATURE]
        min_cost = np.inf
        for partition in range(len(capacities)):
            costs[partition] = max(0.0, size - capacities[partition]) if problem.target_fractions[partition] else np.inf
            for link in range(problem.link_offsets[block], problem.link_offsets[block + 1]):
                linked_partition = assignment[problem.link_targets[link]]
                if linked_partition >= 0 and linked_partition != partition:
                    costs[partition] += problem.link_costs[link, int(partition > linked_partition)]
            min_cost = min(min_cost, costs[partition])
        total_weight = 0.0
        for partition in range(len(capacities)):
            total_weight += (costs[partition] == min_cost) * max(capacities[partition], 1e-9)
            cumulative_weights[partition] = total_weight
        assignment[block] = np.searchsorted(cumulative_weights, uniforms[step] * total_weight, side="right")
        capacities[assignment[block]] -= size
