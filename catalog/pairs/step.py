"""Sample, align and store the pairs of each split or partition of a scheme."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog.errors import CatalogError, format_command, format_option
from catalog.holdouts.registration import require_searched_holdouts
from catalog.options import NegativeKind, PairOptions
from catalog.pairs.analogues import sample_analogues
from catalog.pairs.domains import SplitDomains
from catalog.pairs.imported import align_imported_pairs
from catalog.pairs.labeller import Labeller
from catalog.pairs.matched import sample_matched_negatives
from catalog.pairs.mixture import sample_mixed_negatives
from catalog.pairs.negatives import NegativeSampler
from catalog.pairs.positives import count_positive_pairs, generate_positive_pairs
from catalog.pairs.random_negatives import sample_random_negatives
from catalog.pairs.rule import NegativeRule
from catalog.settings import SPLITS, PairSettings
from catalog.store.database import Database
from catalog.store.tables.pairs import PairRequest, PairRule
from catalog.support.declarations import merge_options
from catalog.support.files import compute_digest
from catalog.support.limits import MAX_PAIRS
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.support.sampling import apportion_total, create_rng
from catalog.tmalign.algorithm import ScoreLimits

# If less than this fraction of the requested matched negatives is found, the note names too few folds as the cause.
_MINOR_SHORTFALL_FRACTION = 0.98
_MAX_OMISSION_NOTES = 3  # The notes name this many omitted domains, and only count the rest.
_PARTITION_NAMES_QUERY = """select partition_name from assignments where scheme = $scheme and partition is not null
    group by partition, partition_name order by partition"""
_NO_PAIRS = np.empty((0, 2), np.int64)


def resolve_pair_settings(
    database: Database, scheme: str, options: dict[str, Any], *, draws: bool = True
) -> PairSettings:
    """Merge ``options`` with the scheme's stored pair request. An omitted option keeps its stored value.

    ``draws`` is whether to sample pairs by default. If it is false and no request is stored, ``positives`` defaults
    to 0.
    """
    stored_options: dict[str, Any] = {} if draws else {"positives": 0}
    if request := database.get_row(PairRequest, scheme=scheme):
        stored_options = request.to_keywords()
    return PairSettings(**merge_options(PairOptions, stored_options, options))


def sample_scheme_pairs(
    database: Database, scheme: str, settings: PairSettings, workers: Workers, progress: Progress
) -> None:
    """Store the request, replace each split's sampled pairs in the catalog, and align its imported pairs.

    The requested counts are apportioned by the scheme's ratios, or equally among numbered partitions. A split whose
    domains and request are unchanged keeps its pairs.
    """
    scheme_row = database.load_scheme(scheme)
    if not database.fetch_value("select bool_or(has_structure) from domains"):
        raise CatalogError(
            "Pairs need coordinates, and no domain has any. Ingest structures, or use "
            f"{format_command('export', what='domains')}."
        )
    require_searched_holdouts(database)
    splits: Sequence[str] = SPLITS
    weights = [scheme_row.train_percent, scheme_row.val_percent, scheme_row.test_percent]
    if scheme_row.partitions:  # No pair spans two partitions, so that any partition can serve as test.
        splits = database.fetch_column(_PARTITION_NAMES_QUERY, scheme=scheme)
        weights = [1.0] * len(splits)
    total_positives = None if settings.positives == "all" else settings.positives
    unspecified = [None] * len(splits)
    positive_counts = unspecified if total_positives is None else apportion_total(total_positives, weights)
    negative_counts = unspecified if settings.negatives is None else apportion_total(settings.negatives, weights)
    split_counts = zip(positive_counts, negative_counts, apportion_total(settings.analogues, weights), strict=True)
    with database.open_transaction():
        database.upsert_row(
            PairRequest.model_validate(asdict(settings) | {"scheme": scheme, "positives": total_positives})
        )
    for split, counts in zip(splits, split_counts, strict=True):
        domains = SplitDomains.load(database, scheme, split)
        sampler = _SplitPairSampler(database, scheme, split, scheme_row.seed, settings, domains, workers, progress)
        sampler.update_pairs(*counts)
        align_imported_pairs(database, scheme, split, domains, workers, progress)


@dataclass
class _SplitPairSampler:
    """Samples the pairs of one split or partition. Pairs are arrays of shape (pairs, 2) that index ``domains``."""

    database: Database
    scheme: str
    split: str
    seed: int
    settings: PairSettings
    domains: SplitDomains
    workers: Workers
    progress: Progress

    def update_pairs(self, positive_count: int | None, negative_count: int | None, analogue_count: int) -> None:
        """Replace the split's stored pairs, unless they were sampled from the same inputs.

        Args:
            positive_count: The number of positives, or None for all.
            negative_count: The number of negatives, or None for as many as there are positives.
            analogue_count: The number of analogues, which are additional negatives.
        """
        database = self.database
        cutoffs = ScoreLimits(float(self.settings.negative_cutoff), float(self.settings.shorter_cutoff))
        request_digest = self._compute_digest(positive_count, negative_count, analogue_count, cutoffs)
        if database.get_row(PairRule, scheme=self.scheme, split=self.split, digest=request_digest):
            return
        labeller = Labeller(database, self.domains, self.workers, cutoffs)
        omissions = self.domains.omission_messages
        notes = [f"Left out: {message}" for message in omissions[:_MAX_OMISSION_NOTES]]
        if len(omissions) > _MAX_OMISSION_NOTES:
            notes.append(f"{len(omissions) - _MAX_OMISSION_NOTES:,} more domains are left out.")
        positives = self._sample_positives(labeller, positive_count, notes)
        negative_count = len(positives) if negative_count is None else negative_count
        labeller.flush_results()
        pairs_by_kind = {"homologous": positives, **self._sample_negatives(positives, negative_count, cutoffs, notes)}
        if analogue_count:
            analogue_rule = NegativeRule(database, self.domains, "analogous", cutoffs)
            used_pairs = np.concatenate(list(pairs_by_kind.values()))
            analogues, shortfall_reason = self._sample_by_rule(analogue_rule, positives, used_pairs, analogue_count)
            if len(analogues) < analogue_count:
                notes.append(_describe_shortfall(len(analogues), analogue_count, "analogues", shortfall_reason))
            pairs_by_kind["analogous"] = analogues
        with database.open_transaction():
            database.delete_rows("pair_samples", scheme=self.scheme, drawn_for=self.split)
            for kind, pairs in pairs_by_kind.items():
                rows = self.domains.name_pairs(pairs)
                label = int(kind == "homologous")
                database.insert_frame(
                    "pair_samples", rows, scheme=self.scheme, drawn_for=self.split, label=label, kind=kind
                )
            rule = PairRule(
                scheme=self.scheme,
                split=self.split,
                positives=positive_count,
                negatives=negative_count,
                min_tm=self.settings.min_tm,
                longer_cutoff=cutoffs.longer,
                shorter_cutoff=cutoffs.shorter,
                digest=request_digest,
                shortfall=" ".join(notes) or None,
            )
            database.upsert_row(rule)

    def _compute_digest(
        self, positive_count: int | None, negative_count: int | None, analogue_count: int, cutoffs: ScoreLimits
    ) -> str:
        """Hash the split's domains, the sequence searches and the request."""
        settings = self.settings
        search_digests = self.database.fetch_column("select digest from searches order by engine")
        parameters: list[object] = [positive_count, negative_count, float(settings.min_tm), cutoffs]
        # Options that catalog format 1 lacked are hashed only when used, so that its stored digests stay valid.
        has_raised_cutoff = settings.negative_cutoff > PairSettings.negative_cutoff
        if settings.negative_kinds != ("dissimilar",) or settings.plain or has_raised_cutoff:
            parameters += [settings.negative_kinds, settings.plain]
        if analogue_count:
            parameters.append(analogue_count)
        return compute_digest(self.domains.ids.to_list(), search_digests, *parameters)

    def _sample_positives(self, labeller: Labeller, count: int | None, notes: list[str]) -> NDArray[np.int64]:
        """Sample and align up to ``count`` homologous pairs that reach ``min_tm``; append any shortfall to ``notes``.

        A ``count`` of None requests all pairs, and raises ``CatalogError`` if they exceed ``MAX_PAIRS``.
        """
        candidate_count = count_positive_pairs(self.domains)
        if count is None and candidate_count > MAX_PAIRS:
            raise CatalogError(
                f"{self.split} has {candidate_count:,} positives, over the limit of {MAX_PAIRS:,}. Pass a number for "
                f"{format_option('positives')} instead of 'all'."
            )
        target_count = candidate_count if count is None else min(count, candidate_count)
        step_name = f"Positives for {self.split}"
        candidates = generate_positive_pairs(self.domains, self.seed)
        accepted_pairs = _NO_PAIRS

        def report_progress(completed_count: int) -> None:
            self.progress(step_name, len(accepted_pairs) + completed_count, target_count)

        while len(batch := np.fromiter(islice(candidates, target_count - len(accepted_pairs)), (np.int64, 2))):
            scores = labeller.score_pairs(batch, screen=False, report_progress=report_progress)
            accepted_pairs = np.concatenate([accepted_pairs, batch[scores[:, 1] >= self.settings.min_tm]])
        accepted_count = len(accepted_pairs)
        self.progress(step_name, accepted_count, accepted_count)
        if count is not None and accepted_count < count:
            relation = "within a superfamily" if self.domains.is_classified.all() else "that are known homologs"
            rejected_count = candidate_count - accepted_count
            rejected_clause = f", and {rejected_count:,} of those score under --min-tm" if rejected_count > 0 else ""
            reason = (
                f"The {len(self.domains):,} domains with coordinates form only {candidate_count:,} pairs of different "
                f"sequences {relation}{rejected_clause}."
            )
            notes.append(_describe_shortfall(accepted_count, count, "positives", reason))
        return accepted_pairs

    def _sample_negatives(
        self, positives: NDArray[np.int64], count: int, cutoffs: ScoreLimits, notes: list[str]
    ) -> dict[str, NDArray[np.int64]]:
        """Sample and align up to ``count`` negatives, return them by kind, and append any shortfall to ``notes``."""
        if count and not len(positives) and not self.settings.plain:
            notes.append(
                _describe_shortfall(0, count, "negatives", "There are no positives whose lengths they could match.")
            )
            return {}
        kinds = self.settings.negative_kinds
        rules = {kind: NegativeRule(self.database, self.domains, kind, cutoffs) for kind in kinds}
        shortfall_reason = ""

        def sample_kind(kind: NegativeKind, requested_count: int, used_pairs: NDArray[np.int64]) -> NDArray[np.int64]:
            nonlocal shortfall_reason
            if not requested_count:
                return _NO_PAIRS
            pairs, shortfall_reason = self._sample_by_rule(rules[kind], positives, used_pairs, requested_count)
            return pairs

        pairs_by_kind: dict[str, NDArray[np.int64]]
        if len(kinds) == 1:
            pairs_by_kind = {kinds[0]: sample_kind(kinds[0], count, _NO_PAIRS)}
        else:
            matched_count = (count + 1) // 2 if kinds[0] == "matched" else 0
            dissimilar, matched = sample_mixed_negatives(sample_kind, rules["matched"], count, matched_count)
            pairs_by_kind = {"dissimilar": dissimilar, "matched": matched}
            shortfall_reason = f"The dissimilar candidates ran out. {shortfall_reason}"
        if (found_count := sum(map(len, pairs_by_kind.values()))) < count:
            notes.append(_describe_shortfall(found_count, count, "negatives", shortfall_reason))
        return pairs_by_kind

    def _sample_by_rule(
        self, rule: NegativeRule, positives: NDArray[np.int64], used_pairs: NDArray[np.int64], count: int
    ) -> tuple[NDArray[np.int64], str]:
        """Sample up to ``count`` negatives of the rule's kind, and store their TM-align results in the catalog.

        Returns:
            The pairs, and the reason to report if there are fewer than ``count``.
        """
        domains = self.domains
        step_name = f"{rule.kind.capitalize()} negatives for {self.split}"
        labeller = Labeller(self.database, domains, self.workers, rule.cutoffs)
        kind_keys = () if rule.kind == "dissimilar" else (rule.kind,)
        rng = create_rng(self.seed, "negatives", self.split, *kind_keys)

        def report_progress(completed_count: int) -> None:
            self.progress(step_name, completed_count, count)

        if rule.kind == "matched":
            pairs = sample_matched_negatives(labeller, rule, rng, positives, used_pairs, count, report_progress)
            positives_per_fold = np.unique(domains.fold_indices[positives[:, 0]], return_counts=True)[1]
            group_singular, group_noun = (
                ("fold", "folds") if domains.is_classified.all() else ("group", "groups of homologs")
            )
            if len(pairs) < _MINOR_SHORTFALL_FRACTION * count:
                shortfall_reason = (
                    f"Matched negatives need positives from several {group_noun}, but one "
                    f"{group_singular} has {positives_per_fold.max() / len(positives):.0%} of them."
                )
            else:
                shortfall_reason = f"The remaining domains have no partner of similar length in other {group_noun}."
        elif rule.kind == "analogous":
            pairs = sample_analogues(labeller, rule, rng, used_pairs, count, report_progress)
            shortfall_reason = (
                f"No more pairs of nearest structural neighbours among the {domains.is_classified.sum():,} domains "
                "with a superfamily reach a TM-score of 0.4."
            )
        elif self.settings.plain:
            pairs = sample_random_negatives(labeller, rule, rng, count, report_progress)
            shortfall_reason = (
                f"No more unrelated pairs among the {len(domains):,} domains have a TM-score under "
                f"{rule.cutoffs.longer:g}."
            )
        else:
            sampler = NegativeSampler(labeller, rule, rng, used_pairs)
            pairs = sampler.sample_pairs(positives, count, report_progress)
            pair_noun = "pairs of one fold" if rule.kind == "hard" else "unrelated pairs"
            shortfall_reason = (
                f"{sampler.attempt_count:,} attempts among {len(domains):,} domains found no more {pair_noun} that "
                f"have a TM-score under {rule.cutoffs.longer:g}, match the positives' lengths and use no sequence more "
                f"than {sampler.use_limit} times."
            )
        labeller.flush_results()
        self.progress(step_name, len(pairs), len(pairs))
        return pairs, shortfall_reason


def _describe_shortfall(count: int, requested_count: int, noun: str, reason: str) -> str:
    return f"{count:,} of the {requested_count:,} requested {noun} were found. {reason}"
