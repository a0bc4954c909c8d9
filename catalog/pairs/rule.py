"""Evaluate the SQL macro ``is_negative``, so that the samplers and the view ``split_pairs`` share one definition."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from catalog.pairs.domains import SplitDomains
from catalog.settings import MIN_STRUCTURE_EDGE_TM
from catalog.store.database import Database
from catalog.tmalign.algorithm import ScoreLimits
from catalog.tmalign.alignment import NO_LIMITS

_FLAG_NAMES = ("same_fold", "same_superfamily", "same_sequence", "linked")


class NegativeRule:
    """Decides which pairs of a split's domains are negatives of one kind.

    Attributes:
        kind: ``dissimilar``, ``matched``, ``hard`` or ``analogous``.
        cutoffs: The TM-scores at or above which a candidate is rejected.
    """

    def __init__(self, database: Database, domains: SplitDomains, kind: str, dissimilar_cutoffs: ScoreLimits) -> None:
        self.database = database
        self.domains = domains
        self.kind = kind
        fixed_cutoffs = {
            "matched": ScoreLimits(MIN_STRUCTURE_EDGE_TM, MIN_STRUCTURE_EDGE_TM),
            "hard": ScoreLimits(MIN_STRUCTURE_EDGE_TM, 1.0),
            "analogous": NO_LIMITS,
        }
        self.cutoffs = fixed_cutoffs.get(kind, dissimilar_cutoffs)
        # The final sentinel keeps the result of a binary search in bounds.
        sentinel = np.iinfo(np.int64).max
        self._sorted_linked_keys = np.append(np.unique(self.encode_sequence_pairs(domains.linked_pairs)), sentinel)
        # The macro's truth table for the most favourable scores, so that ``is_eligible`` needs no query.
        flag_combinations = np.indices((2,) * len(_FLAG_NAMES)).reshape(len(_FLAG_NAMES), -1) == 1
        favourable_scores = np.full((flag_combinations.shape[1], 2), float(kind == "analogous"))
        self._eligibility_table = self._evaluate_macro(flag_combinations, favourable_scores)

    def is_negative(self, pairs: NDArray[np.int64], scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return whether each pair is a negative, given its ``Labeller`` scores. Both arrays have shape (pairs, 2)."""
        return self._evaluate_macro(self._compute_flags(pairs), scores)

    def is_eligible(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each pair would be a negative with the most favourable scores: 1 for analogues, else 0."""
        return self._eligibility_table[np.ravel_multi_index(tuple(self._compute_flags(pairs)), (2,) * len(_FLAG_NAMES))]

    def _compute_flags(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return the macro's boolean arguments, with a row for each of ``_FLAG_NAMES`` and a column for each pair."""
        domains = self.domains
        a, b = pairs.T
        keys = self.encode_sequence_pairs(pairs)
        is_classified = domains.is_classified[a] & domains.is_classified[b]
        # Hard negatives and analogues are defined by labels, so unclassified domains must fail those two rules.
        same_fold = (domains.fold_indices[a] == domains.fold_indices[b]) & (is_classified | (self.kind != "hard"))
        same_superfamily = domains.superfamily_indices[a] == domains.superfamily_indices[b]
        same_superfamily |= ~is_classified & (self.kind == "analogous")
        same_sequence = domains.sequence_indices[a] == domains.sequence_indices[b]
        linked = self._sorted_linked_keys[np.searchsorted(self._sorted_linked_keys, keys)] == keys
        return np.array([same_fold, same_superfamily, same_sequence, linked])

    def _evaluate_macro(self, flags: NDArray[np.bool_], scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        arguments = dict(zip((*_FLAG_NAMES, "tm_longer", "tm_higher"), (*flags, *scores.T), strict=True))
        cutoff_literals = (f"'{cutoff!r}'::double" for cutoff in self.cutoffs)
        call = f"is_negative('{self.kind}', {', '.join([*arguments, *cutoff_literals])})"
        relation = self.database.connection.from_arrow(pa.table(arguments)).select(f"{call} as result")
        return np.asarray(relation.fetchnumpy()["result"], bool)

    @property
    def linked_keys(self) -> NDArray[np.int64]:
        """The sorted, distinct sequence pair keys of the domains' ``linked_pairs``."""
        return self._sorted_linked_keys[:-1]

    def encode_sequence_pairs(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return, for each pair of domains, an integer key that identifies its unordered pair of sequences."""
        a, b = self.domains.sequence_indices[pairs].T
        return np.asarray(np.minimum(a, b) * len(self.domains) + np.maximum(a, b))
