"""Assign groups of domains to partitions by simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983).

Here a partition is either a split or a numbered partition, indexed in ascending priority: train, val, test. If two
linked groups are in different partitions, the group in the lower one loses its linked domains. The objective is the
sum of that link cost, each group's assignment cost, and the imbalance, which is each partition's deviation from its
target fraction of each feature, and from the whole set's distribution of architectures.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point, jit_inline

SIZE_FEATURE = 0
"""The index of the feature that counts domains."""
PAIRABLE_FEATURE = 1
"""The index of the feature that counts superfamilies that can form pairs."""
RANDOM_START_TEMPERATURES = (10.0, 0.1)
"""The initial and final temperature for annealing a random assignment, in units of the cost of one excluded domain."""
REFINEMENT_TEMPERATURES = (1.0, 0.01)
"""The initial and final temperature for refining the solution of a coarser level. The first is low enough to preserve
that solution, and the second is below the cost of a weak edge."""

# Either penalty outweighs any error in size.
_NO_PAIRS_COST = 100.0  # The penalty for a partition without a superfamily that can form pairs.
_EMPTY_COST = 1000.0  # The penalty for a partition without domains.
# A partition's architectures may be this far from the whole set's, in total variation. Beyond that, 0.01 costs as much
# as excluding 0.3% of all domains. On CATH's S40, matching them closely would exclude twice as many domains.
_FREE_ARCHITECTURE_DISTANCE = 0.195
_ARCHITECTURE_DISTANCE_COST = 0.3
_STEPS_PER_GROUP = 150
_MIN_STEPS = 60_000
_MAX_STEPS = 4_000_000  # About one second on CATH's S40 subset.


class AssignmentProblem(NamedTuple):
    """The groups' features, their links in compressed sparse row form, and the partitions' targets.

    Each link is stored once in each direction. An assignment is an int64 array of each group's partition index.
    """

    features: NDArray[np.float64]
    """Shape (groups, 2, features): each group's fraction of each feature's total. On axis 1, index 0 omits the domains
    that holdouts exclude, and index 1 counts all domains."""
    feature_weights: NDArray[np.float64]
    """Shape (features,): the weight of each feature's term in the imbalance."""
    architecture_fractions: NDArray[np.float64]
    """Shape (features,): for a feature that counts an architecture, its fraction of all such counts; otherwise 0."""
    target_fractions: NDArray[np.float64]
    """Shape (partitions,): the fraction of each feature that a partition should get. With 0, it receives no groups."""
    is_test: NDArray[np.int64]
    """Shape (partitions,): 1 for the test split, from which holdouts exclude nothing, and otherwise 0. The value is
    an index into axis 1 of ``features``."""
    link_offsets: NDArray[np.int64]
    """Shape (groups + 1,). The links of group k have the indices ``link_offsets[k]:link_offsets[k + 1]``."""
    link_targets: NDArray[np.int64]
    """Shape (links,): the index of the group that each link points to."""
    link_costs: NDArray[np.float64]
    """Shape (links, 3), as fractions of all domains: column 0 is the cost if the source group is in the lower
    partition; column 1 the cost if the target group is; and column 2 the part of column 0 that is due to excluded
    domains, without the penalty for weak edges."""
    assignment_costs: NDArray[np.float64]
    """Shape (groups, partitions), as fractions of all domains: the cost of the group being in the partition."""
    domain_fraction: float
    """One domain as a fraction of all domains."""

    @property
    def link_sources(self) -> NDArray[np.int64]:
        """The group that each link starts from."""
        return np.repeat(np.arange(len(self.features)), np.diff(self.link_offsets))

    def compute_link_cost(self, assignment: NDArray[np.int64]) -> float:
        """Return the cost of the links that cross partitions. A domain counts once per linked higher group."""
        return float(self.link_costs[assignment[self.link_sources] < assignment[self.link_targets], 0].sum())

    def compute_assignment_cost(self, assignment: NDArray[np.int64]) -> float:
        """Return the sum of the groups' assignment costs under ``assignment``."""
        return float(self.assignment_costs[np.arange(len(assignment)), assignment].sum())

    def estimate_exclusions(self, assignment: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return an upper bound on the fraction of all domains that each partition loses under ``assignment``."""
        is_lower = assignment[self.link_sources] < assignment[self.link_targets]
        group_exclusions = np.bincount(self.link_sources, self.link_costs[:, 2] * is_lower, len(assignment))
        group_sizes = self.features[:, 1, SIZE_FEATURE]
        return np.bincount(assignment, np.minimum(group_sizes, group_exclusions), len(self.target_fractions))

    def estimate_sizes(self, assignment: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return a lower bound on the fraction of all domains that each partition retains under ``assignment``."""
        group_sizes = self.features[np.arange(len(assignment)), self.is_test[assignment], SIZE_FEATURE]
        assigned_sizes = np.bincount(assignment, group_sizes, len(self.target_fractions))
        return (assigned_sizes - self.estimate_exclusions(assignment)).clip(0)

    def compensate_for_exclusions(self, assignment: NDArray[np.int64]) -> AssignmentProblem:
        """Return a copy whose target fractions are adjusted for what ``assignment`` excludes from each partition."""
        exclusions = self.estimate_exclusions(assignment)
        return self._replace(target_fractions=self.target_fractions * (1 - exclusions.sum()) + exclusions)


def anneal_assignment(
    problem: AssignmentProblem,
    assignment: NDArray,
    movable_groups: NDArray,
    temperatures: tuple[float, float],
    rng: np.random.Generator,
) -> float:
    """Improve ``assignment`` in place, and return its remaining imbalance, without link and assignment costs.

    Args:
        problem: The groups, links and targets.
        assignment: Shape (groups,), int64: each group's partition index.
        movable_groups: The indices of the groups that may change partition.
        temperatures: The initial and the final temperature, in units of the cost of one excluded domain.
        rng: The source of the proposals and acceptance tests.
    """
    initial, final = temperatures
    step_count = int(np.clip(_STEPS_PER_GROUP * len(movable_groups), _MIN_STEPS, _MAX_STEPS))
    uniforms = rng.random((step_count, 4))
    return float(_run_annealing(problem, assignment, movable_groups, uniforms, initial, final / initial))


@jit_entry_point
def _run_annealing(
    problem: AssignmentProblem,
    assignment: NDArray,
    movable_groups: NDArray,
    uniforms: NDArray,
    initial_temperature: float,
    cooling_ratio: float,
) -> float:
    """Update ``assignment`` in place by Metropolis steps with geometric cooling, and return the final imbalance.

    Each step moves one group or swaps two. Its row of ``uniforms`` selects the group, the swap partner, the kind of
    step together with a move's target partition, and the acceptance threshold.
    """
    partition_count = len(problem.target_fractions)
    totals = np.zeros((partition_count, len(problem.feature_weights)))
    sum_buffer = np.empty(len(problem.feature_weights))
    for group in range(len(assignment)):
        partition = assignment[group]
        for feature in range(len(sum_buffer)):
            totals[partition, feature] += problem.features[group, problem.is_test[partition], feature]
    imbalance = _compute_imbalance(problem, totals, sum_buffer)
    for step in range(len(uniforms)):
        group = movable_groups[int(uniforms[step, 0] * len(movable_groups))]
        partner = movable_groups[int(uniforms[step, 1] * len(movable_groups))]
        source = assignment[group]
        is_swap = uniforms[step, 2] < 0.5
        target = assignment[partner] if is_swap else int(2 * partition_count * uniforms[step, 2]) - partition_count
        if source == target or not problem.target_fractions[target]:
            continue
        cost_change = _move_group(problem, group, target, assignment, totals)
        if is_swap:
            cost_change += _move_group(problem, partner, source, assignment, totals)
        proposed_imbalance = _compute_imbalance(problem, totals, sum_buffer)
        temperature = initial_temperature * problem.domain_fraction * cooling_ratio ** (step / len(uniforms))
        if cost_change + proposed_imbalance - imbalance < -temperature * np.log(1 - uniforms[step, 3]):
            imbalance = proposed_imbalance
            continue
        # The step is rejected, so undo it.
        _move_group(problem, group, source, assignment, totals)
        if is_swap:
            _move_group(problem, partner, target, assignment, totals)
    return float(imbalance)


@jit_inline
def _move_group(problem: AssignmentProblem, group: int, target: int, assignment: NDArray, totals: NDArray) -> float:
    """Move ``group`` to ``target`` in ``assignment`` and ``totals``; return the change in link and assignment costs."""
    source = assignment[group]
    cost_change = problem.assignment_costs[group, target] - problem.assignment_costs[group, source]
    for link in range(problem.link_offsets[group], problem.link_offsets[group + 1]):
        linked_partition = assignment[problem.link_targets[link]]
        cost_change += problem.link_costs[link, 0] * (int(target < linked_partition) - int(source < linked_partition))
        cost_change += problem.link_costs[link, 1] * (int(target > linked_partition) - int(source > linked_partition))
    for feature in range(len(problem.feature_weights)):
        totals[source, feature] -= problem.features[group, problem.is_test[source], feature]
        totals[target, feature] += problem.features[group, problem.is_test[target], feature]
    assignment[group] = target
    return cost_change


@jit_inline
def _compute_imbalance(problem: AssignmentProblem, totals: NDArray, sum_buffer: NDArray) -> float:
    """Return the weighted chi-square distance from the target fractions, plus the penalties of the partitions.

    ``totals`` has shape (partitions, features). ``sum_buffer`` is overwritten with its column sums.
    """
    weights = problem.feature_weights
    targets = problem.target_fractions
    cost = 0.0
    for feature in range(len(weights)):
        sum_buffer[feature] = 0.0
        for partition in range(len(targets)):
            sum_buffer[feature] += totals[partition, feature]
    for partition in range(len(targets)):
        if targets[partition]:
            for feature in range(len(weights)):
                if weights[feature]:
                    fraction = totals[partition, feature] / sum_buffer[feature] if sum_buffer[feature] > 1e-9 else 0.0
                    cost += weights[feature] * (fraction - targets[partition]) ** 2 / targets[partition]
            distance = _compute_architecture_distance(problem.architecture_fractions, totals[partition])
            cost += _ARCHITECTURE_DISTANCE_COST * max(0.0, distance - _FREE_ARCHITECTURE_DISTANCE)
            lacks_pairs = weights[PAIRABLE_FEATURE] > 0 and totals[partition, PAIRABLE_FEATURE] < 1e-9
            cost += _EMPTY_COST * (totals[partition, SIZE_FEATURE] < 1e-9) + _NO_PAIRS_COST * lacks_pairs
    return cost


@jit_inline
def _compute_architecture_distance(overall_fractions: NDArray, totals: NDArray) -> float:
    """Return the total variation distance of a partition's architectures, given its fraction of each feature."""
    size = excess = 0.0
    for feature in range(len(totals)):
        size += overall_fractions[feature] * totals[feature]
    for feature in range(len(totals)):
        excess += overall_fractions[feature] * max(0.0, totals[feature] - size)
    return excess / size if size > 1e-9 else 0.0
