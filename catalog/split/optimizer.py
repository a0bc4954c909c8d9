"""Solve an ``AssignmentProblem`` by repeated annealing, with fallbacks for conflicting strata and dense links."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.settings import CLASSIFICATION_LEVELS
from catalog.split.annealing import (
    RANDOM_START_TEMPERATURES,
    REFINEMENT_TEMPERATURES,
    AssignmentProblem,
    anneal_assignment,
)
from catalog.split.multilevel import compute_initial_assignment, contract_components
from catalog.split.partitions import MIN_SIZE_RATIO
from catalog.store.tables.schemes import Scheme
from catalog.support.sampling import create_rng

_MAX_ATTEMPTS = 8  # The maximum number of independent annealing runs, of which the best is used.
_MAX_ATTEMPTS_WITH_TWINS = 24  # The maximum if twins link the groups.
_TARGET_COST = 1e-3  # Attempts stop below this cost: an error of about 0.2 percentage points in a 10% split.
# A fraction of all domains. If twins link the groups, any link cost above it is added to an attempt's
# cost, because the excluded domains are mostly of one CATH class and so unbalance the classes.
_LINK_COST_TOLERANCE = 0.008
_MIN_START_TEMPERATURE = 0.01  # As a fraction of all domains. It lets even large folds leave a random partition.
_FINAL_TEMPERATURES = (0.1, 0.005)  # For the last annealing pass, after the targets are adjusted for exclusions.
# Stratification may increase the error in a partition's fraction, and the excluded fraction, by at most this much.
_STRATIFICATION_TOLERANCE = 0.01
# Factors on the strata's weights, which are tried in order until that tolerance is met.
_STRATUM_WEIGHT_SCALES = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64, 1 / 256)


class Optimizer(NamedTuple):
    """The settings and constraints of the annealing runs."""

    scheme: Scheme
    has_twins: bool
    fixed_assignment: NDArray[np.int64]
    """Shape (groups,): the partition index of a group that must not move, otherwise -1."""
    previous_assignment: NDArray[np.int64] | None
    """The assignment to revise, if any."""

    def find_assignment(self, problem: AssignmentProblem) -> NDArray[np.int64]:
        """Return the best of several annealing runs, because a large group rarely leaves its initial partition."""
        scheme, has_twins, fixed_assignment, previous_assignment = self
        rng = create_rng(scheme.seed, "groups")
        targets = problem.target_fractions
        use_multilevel = scheme.partitions or scheme.group_level not in CLASSIFICATION_LEVELS
        attempts = []
        for attempt_index in range(_MAX_ATTEMPTS_WITH_TWINS if has_twins else _MAX_ATTEMPTS):
            movable = np.flatnonzero(fixed_assignment < 0)
            initial_temperature, final_temperature = RANDOM_START_TEMPERATURES
            if previous_assignment is not None and attempt_index % 2 == 0:
                assignment = previous_assignment.copy()
            elif use_multilevel:
                assignment = compute_initial_assignment(problem, fixed_assignment, rng)
            else:
                random_assignment = rng.choice(len(targets), len(fixed_assignment), p=targets / targets.sum())
                assignment = np.where(fixed_assignment < 0, random_assignment, fixed_assignment)
                if attempt_index % 2 == 0:  # A dominant group rarely leaves a partition, so do not let it enter one.
                    is_dominant = problem.assignment_costs[movable].any(axis=1)
                    assignment[movable[is_dominant]] = targets.argmax()
                    movable = movable if is_dominant.all() else movable[~is_dominant]
                initial_temperature = max(initial_temperature, _MIN_START_TEMPERATURE / problem.domain_fraction)
            if use_multilevel:
                anneal_assignment(problem, assignment, movable, REFINEMENT_TEMPERATURES, rng)
                compensated = problem.compensate_for_exclusions(assignment)
                cost = anneal_assignment(compensated, assignment, movable, _FINAL_TEMPERATURES, rng)
                cost += problem.compute_link_cost(assignment)
            else:
                cost = anneal_assignment(problem, assignment, movable, (initial_temperature, final_temperature), rng)
                if has_twins:
                    cost += max(0.0, problem.compute_link_cost(assignment) - _LINK_COST_TOLERANCE)
            cost += problem.compute_assignment_cost(assignment)
            attempts.append((cost, assignment))
            if cost < _TARGET_COST:
                break
        return min(attempts, key=lambda attempt: attempt[0])[1]


def compute_assignment(problem: AssignmentProblem, stratum_count: int, optimizer: Optimizer) -> NDArray[np.int64]:
    """Return each group's partition index. Sizes and retained domains take precedence over stratification."""
    weights = problem.feature_weights

    def optimize_with_scale(stratum_weight_scale: float) -> NDArray[np.int64]:
        scales = np.r_[np.ones(len(weights) - stratum_count), np.full(stratum_count, stratum_weight_scale)]
        return optimizer.find_assignment(problem._replace(feature_weights=weights * scales))

    assignment = optimize_with_scale(1)
    if stratum_count and (_measure_errors(problem, assignment) > _STRATIFICATION_TOLERANCE).any():
        # Lower the strata's weights until the errors are within the tolerance of an unstratified assignment's.
        unstratified = optimize_with_scale(0)
        limits = _measure_errors(problem, unstratified) + _STRATIFICATION_TOLERANCE
        candidates = chain([assignment], map(optimize_with_scale, _STRATUM_WEIGHT_SCALES))
        acceptable = (candidate for candidate in candidates if (_measure_errors(problem, candidate) <= limits).all())
        assignment = next(acceptable, unstratified)
    if _has_nearly_empty_partition(problem, assignment) and (optimizer.fixed_assignment < 0).all():
        # Dividing a densely linked family between partitions excludes nearly all of its domains. Assigning entire
        # connected components may miss the ratios, but excludes no domain.
        contracted, component_indices = contract_components(problem)
        unassigned = np.full(len(contracted.features), -1)
        component_optimizer = optimizer._replace(fixed_assignment=unassigned, previous_assignment=None)
        component_assignment = component_optimizer.find_assignment(contracted)[component_indices]
        if not _has_nearly_empty_partition(problem, component_assignment):
            return component_assignment
    return assignment


def _measure_errors(problem: AssignmentProblem, assignment: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the largest error in a partition's fraction of the retained domains, and the excluded fraction."""
    sizes = problem.estimate_sizes(assignment)
    size_error = np.abs(sizes / max(sizes.sum(), problem.domain_fraction) - problem.target_fractions).max()
    return np.array([size_error, problem.estimate_exclusions(assignment).sum()])


def _has_nearly_empty_partition(problem: AssignmentProblem, assignment: NDArray[np.int64]) -> bool:
    sizes = problem.estimate_sizes(assignment)
    available_fraction = sizes.sum() + problem.estimate_exclusions(assignment).sum()
    return bool((sizes < MIN_SIZE_RATIO * problem.target_fractions * available_fraction).any())
