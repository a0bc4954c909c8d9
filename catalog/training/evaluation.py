"""Score a run or a file of predictions against two baselines, on a split or on a file of pairs."""

from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from catalog.errors import CatalogError, format_option
from catalog.formats.pair_files import parse_pairs
from catalog.model.cache import EmbeddingCache
from catalog.model.custom_encoder import ResidueEncoder
from catalog.model.device import select_device
from catalog.model.encoder import Encoder
from catalog.model.network import Model
from catalog.model.untrained import UntrainedModel
from catalog.results.learning import Evaluation, KindScores
from catalog.settings import Split, TrainSettings, drop_none_values
from catalog.shards.datasets import PairDataset, is_analogue
from catalog.support.files import PathLike, read_text
from catalog.support.progress import Progress
from catalog.training.baselines import align_needleman_wunsch
from catalog.training.counting import count_evaluation
from catalog.training.homologs import collect_domains, flag_pairs_with_homologs
from catalog.training.inputs import validate_pair_manifest
from catalog.training.metrics import compute_calibration_error, compute_separation, score_alignment
from catalog.training.predictions import Prediction, predict_pairs, read_predictions
from catalog.training.run import FALLBACK_NOTE, TRAINING_DOMAINS_FILE, Run
from catalog.training.scores import AlignmentScores

type PairRows = list[dict[str, Any]]

_DEFAULT_CACHE_DIRECTORY = "runs/embeddings"  # As for train.


def run_evaluation(
    opened_run: Run | None,
    *,
    predictions: PathLike | None,
    split: Split | None,
    pairs: PathLike | None,
    shards: PathLike | None,
    model: str | None,
    encoder: ResidueEncoder | None,
    cache: PathLike | None,
    device_name: str,
    progress: Progress,
) -> Evaluation:
    """Do the work of ``evaluate``, whose validated arguments these are. ``shards`` is set whenever ``split`` is."""
    device, notes = select_device(device_name)
    cache_directory = Path(cache or (opened_run.default_cache_directory if opened_run else _DEFAULT_CACHE_DIRECTORY))
    if split:
        rows = _read_split_rows(opened_run, split, Path(shards or ""))
    else:
        rows = parse_pairs(read_text(pairs or ""), str(pairs), aligned=True)
    is_positive = np.array([row["label"] == 1 for row in rows])
    positives = list(compress(rows, is_positive))
    if not positives:
        raise CatalogError(f"{split or pairs} has no positives, so there are no alignments to score.")

    if opened_run:
        run_model, baseline = _load_run_models(opened_run, device, rows, cache_directory, progress)
        predicted = predict_pairs(run_model, rows, "Scoring pairs", progress)
        notes += [FALLBACK_NOTE] if isinstance(run_model, UntrainedModel) else []
    else:
        predicted, prediction_notes = read_predictions(Path(predictions or ""), rows)
        notes += prediction_notes
        encoder_name = encoder.name if encoder else model or TrainSettings.model
        baseline_encoder = Encoder(encoder_name, device, custom_encoder=encoder)
        baseline = _create_baseline(baseline_encoder, positives, cache_directory, progress)

    # Only a file of pairs can overlap train; a split was separated from it on export.
    training_domains = None if split else _load_training_domains(opened_run, shards)
    if training_domains is None:
        has_homolog = np.zeros(len(rows), bool)
    else:
        has_homolog = np.array(flag_pairs_with_homologs(rows, training_domains, cache_directory, progress))

    all_scores = _score_methods(positives, list(compress(predicted, is_positive)), baseline, progress)
    scores = all_scores.select_pairs(~has_homolog[is_positive])
    shuffled_predictions = []
    if opened_run:
        shuffled_rows = _shuffle_partners(scores.pairs)
        shuffled_predictions = predict_pairs(run_model, shuffled_rows, "Scoring unrelated pairs", progress)
    homology_metrics = _compute_homology_metrics(
        list(compress(rows, ~has_homolog)),
        list(compress(predicted, ~has_homolog)),
        shuffled_predictions,
        has_mass=bool(opened_run),
    )
    report = {
        "positives": len(scores.pairs),
        "negatives": int((~is_positive & ~has_homolog).sum()),
        **scores.summarize_model(),
        **homology_metrics,
        "methods": scores.summarize_methods(),
        "by_identity": scores.summarize_by_identity(),
        "by_tier": scores.summarize_by_tier() if split else [],
    }
    if split and opened_run:
        report["times_scored"] = _record_evaluation(opened_run, split, notes)
    elif not split:
        report |= _report_homologs(None if training_domains is None else has_homolog, all_scores, notes)
    notes += _describe_dominant_superfamily(scores.pairs)
    return Evaluation(scored=split or str(pairs), device=str(device), **report, **drop_none_values(notes=notes or None))


def _describe_dominant_superfamily(positives: PairRows) -> list[str]:
    """Return a warning if one superfamily has most of the positives, since the bootstrap resamples superfamilies."""
    pair_counts = Counter(row["superfamily_a"] for row in positives if row.get("superfamily_a"))
    if 2 * max(pair_counts.values(), default=0) <= len(positives):
        return []
    ((superfamily, pair_count),) = pair_counts.most_common(1)
    return [
        f"Superfamily {superfamily} has {pair_count / len(positives):.0%} of the positives. The scores mostly describe "
        "that superfamily, and the intervals, which resample superfamilies, are unreliable."
    ]


def _score_methods(
    positives: PairRows, predictions: list[Prediction], baseline: UntrainedModel, progress: Progress
) -> AlignmentScores:
    """Score the model's, the untrained encoder's and Needleman-Wunsch's alignment of each positive pair."""
    baseline_predictions = predict_pairs(baseline, positives, "Scoring the baseline", progress)
    values = []
    for row, prediction, baseline_prediction in zip(positives, predictions, baseline_predictions, strict=True):
        global_matches = align_needleman_wunsch(row["sequence_a"], row["sequence_b"])
        alignments = (prediction.matches, baseline_prediction.matches, global_matches)
        values.append([score_alignment(np.asarray(matches), row) for matches in alignments])
    return AlignmentScores(positives, np.array(values))


def _compute_homology_metrics(
    rows: PairRows, predictions: list[Prediction], shuffled_predictions: list[Prediction], *, has_mass: bool
) -> dict[str, Any]:
    """Return the ``Evaluation`` fields on separating positives from negatives, and the analogues' F1.

    Args:
        rows: The pairs.
        predictions: One prediction per row.
        shuffled_predictions: The predictions for ``_shuffle_partners``, the negatives of ``auroc_unfiltered``.
        has_mass: Whether the predictions come from a run. If so, ``auroc`` uses their mass instead of their score.
    """
    positives: list[Prediction] = []
    negatives_by_kind: dict[str, list[Prediction]] = {}
    for row, prediction in zip(rows, predictions, strict=True):
        if row["label"]:
            positives.append(prediction)
        else:
            negatives_by_kind.setdefault(str(row.get("kind") or "given"), []).append(prediction)
    non_analogues = [
        prediction for kind, negatives in negatives_by_kind.items() if kind != "analogous" for prediction in negatives
    ]
    main_negatives = negatives_by_kind.get("matched") or non_analogues

    def separate_from(negatives: list[Prediction], field: str = "mass" if has_mass else "score") -> dict[str, Any]:
        """Return the AUROC and mass ratio of ``field``. Both are None if a pair lacks a score."""
        if any(prediction.score is None for prediction in (*positives, *non_analogues, *negatives)):
            return compute_separation([], [])
        return compute_separation(
            [getattr(prediction, field) for prediction in positives],
            [getattr(prediction, field) for prediction in negatives],
            is_mass=field == "mass",
        )

    analogue_f1_scores = [
        np.nan if prediction.matches is None else score_alignment(prediction.matches, row).f1
        for row, prediction in zip(rows, predictions, strict=True)
        if is_analogue(row)
    ]
    has_analogue_f1 = bool(analogue_f1_scores) and np.isfinite(analogue_f1_scores).all()
    return {
        **separate_from(main_negatives),
        **drop_none_values(analogue_f1=float(np.mean(analogue_f1_scores)) if has_analogue_f1 else None),
        "score_auroc": separate_from(main_negatives, "score")["auroc"],
        "calibration_error": compute_calibration_error(
            [prediction.probability for prediction in positives],
            [prediction.probability for prediction in main_negatives],
        ),
        "auroc_on": (
            "matched negatives" if "matched" in negatives_by_kind else "all negatives" if main_negatives else None
        ),
        "by_kind": [
            KindScores(kind=kind, negatives=len(negatives), **separate_from(negatives))
            for kind, negatives in sorted(negatives_by_kind.items())
        ],
        "auroc_unfiltered": separate_from(shuffled_predictions)["auroc"],
    }


def _record_evaluation(run: Run, split: str, notes: list[str]) -> int:
    """Count this scoring of ``split``, append any warnings to ``notes``, and return the total count."""
    count, is_stored = count_evaluation(run, split)
    if not is_stored:
        notes.append(f"{run.directory} cannot be written to, so later counts will miss this scoring.")
    if split == "test":
        unit = "times" if count > 1 else "time"
        notes.append(f"Test has now been scored {count} {unit}. Choose settings on val only.")
    return count


def _report_homologs(has_homolog: np.ndarray | None, all_scores: AlignmentScores, notes: list[str]) -> dict[str, Any]:
    """Return the ``Evaluation`` fields on homologs in train, and append any warning to ``notes``.

    ``has_homolog`` has one flag per pair, or is None if the training domains are unknown.
    """
    if has_homolog is None:
        notes.append(
            "The file could not be checked against train, because the model's training domains are not recorded. "
            "Pass its shards directory with --shards."
        )
        return {"with_relative": None}
    if not has_homolog.any():
        return {"with_relative": 0}
    notes.append(
        f"{has_homolog.sum():,} of {len(has_homolog):,} pairs have a homolog in train, and are left out of the main "
        "scores. To score them fairly, register the file as a holdout, export and train again."
    )
    return {"with_relative": int(has_homolog.sum()), "methods_on_all": all_scores.summarize_methods()}


def _load_training_domains(run: Run | None, shards: PathLike | None) -> pl.DataFrame | None:
    """Return the domains that the model trained on, or None if they are unknown.

    A run of format 1 does not store them, so they are read from its shards.
    """
    if run is None:
        return None if shards is None else collect_domains(_open_split(Path(shards), "train"))
    if (run.directory / TRAINING_DOMAINS_FILE).is_file():
        return pl.read_parquet(run.directory / TRAINING_DOMAINS_FILE)
    try:
        train_pairs = _open_split(Path(shards or run.description["shards"]), "train")
        expected_digests = run.description["fingerprint"], run.description["contents"][0]
        if (train_pairs.manifest.fingerprint, train_pairs.manifest.content) != expected_digests:
            raise CatalogError(
                f"{train_pairs.directory} differs from the shards that {run.directory} was trained on. "
                "Pass the original "
                f"export with {format_option('shards')}."
            )
    except CatalogError:
        if shards is not None:
            raise
        return None
    return collect_domains(train_pairs)


def _open_split(directory: Path, split: str) -> PairDataset:
    pairs = PairDataset(directory / split)
    validate_pair_manifest(directory, split, pairs.manifest)
    return pairs


def _read_split_rows(run: Run | None, split: str, directory: Path) -> PairRows:
    """Return the pairs of ``split`` in the export ``directory``, after checking that its fingerprint is the run's."""
    pairs = _open_split(directory, split)
    if run and pairs.manifest.fingerprint != run.description["fingerprint"]:
        raise CatalogError(
            f"{directory / split} has a different fingerprint from the shards that {run.directory} was trained on, so "
            f"it may overlap the training set. Pass the original export with {format_option('shards')}, or train again."
        )
    return [pairs[index] for index in range(len(pairs))]


def _load_run_models(
    run: Run, device: torch.device, rows: PairRows, cache_directory: Path, progress: Progress
) -> tuple[Model | UntrainedModel, UntrainedModel]:
    """Return the run's best model and its untrained baseline. They share one embedding cache unless LoRA was used."""
    model = run.load_best_model(device)
    uses_lora = run.settings.lora_rank and not isinstance(model, UntrainedModel)
    frozen_encoder = run.create_encoder(device) if uses_lora else model.encoder
    baseline = _create_baseline(frozen_encoder, rows, cache_directory, progress)
    model.cache = None if uses_lora else baseline.cache
    return model, baseline


def _create_baseline(encoder: Encoder, rows: PairRows, cache_directory: Path, progress: Progress) -> UntrainedModel:
    """Return the untrained model of ``encoder``, with every sequence of ``rows`` in its embedding cache."""
    name_by_sequence = {row[f"sequence_{side}"]: row[f"domain_{side}"] for row in rows for side in "ab"}
    for sequence, name in name_by_sequence.items():
        encoder.validate_length(len(sequence), name)
    cache = EmbeddingCache(cache_directory, encoder)
    cache.fill(name_by_sequence, progress, must_save=False)
    return UntrainedModel(encoder, cache)


def _shuffle_partners(positives: PairRows) -> PairRows:
    """Return negatives that pair each ``sequence_a`` with a random ``sequence_b`` of another superfamily.

    Unlike the shards' negatives, they are not filtered by TM-score, edges or length.
    """
    partners = (positives[index] for index in np.random.default_rng(0).permutation(len(positives)))
    return [
        {"sequence_a": row["sequence_a"], "sequence_b": partner["sequence_b"]}
        for row, partner in zip(positives, partners, strict=True)
        if row.get("superfamily_a") != partner.get("superfamily_a")
    ]
