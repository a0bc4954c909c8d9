"""Predictions for pairs: computed by a run's model, or read from another model's JSON Lines file."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catalog.errors import CatalogError
from catalog.formats.pair_files import SCORE_KEYS, parse_predictions
from catalog.model.network import Model
from catalog.model.untrained import UntrainedModel
from catalog.shards.datasets import is_analogue
from catalog.support.files import read_text
from catalog.support.progress import Progress
from catalog.training.metrics import compute_mass_per_residue, compute_probability

type _RecordIndex = defaultdict[tuple[str, tuple[str, ...]], list[dict[str, Any]]]
"""A file's records, by ("ids", both ids) and by ("sequences", both sequences)."""


class Prediction(NamedTuple):
    """A model's output for one pair. A field is None if the model did not provide it."""

    matches: NDArray[np.int64] | None = None
    """The indices of the matched residues, of shape (2, matches). Needed for a positive or an analogue."""
    score: float | None = None
    """The homology score, on the model's own scale: higher for a likelier homologue."""
    probability: float | None = None
    """The probability of homology, from 0 to 1."""
    mass: float | None = None
    """The plan's mass per residue of the shorter sequence. None for a prediction that was read from a file."""


def predict_pairs(
    model: Model | UntrainedModel, rows: list[dict[str, Any]], step_name: str, progress: Progress
) -> list[Prediction]:
    """Return one prediction per row, and report ``progress`` under ``step_name``."""
    predictions: list[Prediction] = []
    scored_plans = model.predict_plans([(row["sequence_a"], row["sequence_b"]) for row in rows])
    for row, (plan, score) in zip(rows, scored_plans, strict=True):
        matches = model.decode_plan(plan) if row.get("label") or is_analogue(row) else None
        probability = compute_probability(score, model.calibration)
        predictions.append(Prediction(matches, score, probability, compute_mass_per_residue(plan)))
        progress(step_name, len(predictions), len(rows))
    return predictions


def read_predictions(path: Path, rows: list[dict[str, Any]]) -> tuple[list[Prediction], list[str]]:
    """Match the records of a predictions file to ``rows``.

    Returns:
        One prediction per row, which is empty if the file lacks the pair, and any warnings.

    Raises:
        CatalogError: A positive has no alignment, or a record is ambiguous, contradictory or out of range.
    """
    records = parse_predictions(read_text(path), str(path))
    score_key = next((key for key in SCORE_KEYS if any(key in record for record in records)), "score")
    record_index: _RecordIndex = defaultdict(list)
    for record in records:
        record["score"] = record.get(score_key)
        for key in {"ids", "sequences"} & record.keys():
            record_index[key, record[key]].append(record)

    predictions = []
    sequences_by_used_line: dict[int, tuple[str, ...]] = {}
    for row in rows:
        sequences = (row["sequence_a"], row["sequence_b"])
        row_records, direction = _find_records(record_index, (row["domain_a"], row["domain_b"]), sequences)
        predictions.append(_build_prediction(path, row_records, sequences, direction) if row_records else Prediction())
        for record in row_records:
            if sequences_by_used_line.setdefault(record["line"], sequences[::direction]) != sequences[::direction]:
                raise CatalogError(
                    f"{path}, line {record['line']}: several pairs have these ids. Add sequence_a and sequence_b."
                )

    row_predictions = list(zip(rows, predictions, strict=True))
    if unaligned := [row for row, prediction in row_predictions if row["label"] and prediction.matches is None]:
        raise CatalogError(
            f"{path} has no alignment for {len(unaligned):,} of the positives, such as {unaligned[0]['domain_a']} and "
            f"{unaligned[0]['domain_b']}. Check that it was made for these pairs. Where no residues align, set "
            "aligned_a and aligned_b to empty lists."
        )
    return predictions, _collect_warnings(row_predictions, len(records) - len(sequences_by_used_line), score_key)


def _find_records(
    record_index: _RecordIndex, ids: tuple[str, ...], sequences: tuple[str, ...]
) -> tuple[list[dict[str, Any]], int]:
    """Look a pair up by its ``ids``, or else by its ``sequences``, in either order.

    Returns:
        Its records, and their direction as a slice step: 1 for the pair's order, and -1 if a and b are swapped.
    """
    for key, values in (("ids", ids), ("sequences", sequences)):
        for direction in (1, -1):
            # Ids that were generated from line numbers may refer to other sequences, so compare those too.
            expected = sequences[::direction]
            candidates = record_index[key, values[::direction]]
            if records := [record for record in candidates if record.get("sequences", expected) == expected]:
                return records, direction
    return [], 1


def _build_prediction(
    path: Path, records: list[dict[str, Any]], sequences: tuple[str, ...], direction: int
) -> Prediction:
    """Return the prediction in one pair's ``records``. Raise if they conflict, or if an index is out of range."""
    first = records[0]
    for other in records:
        scores = np.array([[record.get(key) for key in SCORE_KEYS] for record in (first, other)], float)
        if other.get("aligned") != first.get("aligned") or not np.allclose(
            scores[0], scores[1], rtol=1e-3, equal_nan=True
        ):
            raise CatalogError(
                f"{path}: lines {first['line']} and {other['line']} have conflicting predictions for the same pair. "
                "Remove one of them."
            )
    matches = np.array(first["aligned"][::direction], np.int64) if "aligned" in first else None
    if matches is not None and (matches >= [[len(sequence)] for sequence in sequences]).any():
        raise CatalogError(
            f"{path}, line {first['line']}: an index in aligned_a or aligned_b is out of range for its sequence. "
            "Indices are 0-based."
        )
    return Prediction(matches, first.get("score"), first.get("probability"))


def _collect_warnings(
    row_predictions: list[tuple[dict[str, Any], Prediction]], unused_count: int, score_key: str
) -> list[str]:
    """Return warnings about unused records, and about the metrics that missing values prevent."""
    warnings = []
    if unused_count > 0:
        warnings.append(f"{unused_count:,} predictions were not used: they are for other pairs, or are duplicates.")
    non_analogues = [(row, prediction) for row, prediction in row_predictions if not is_analogue(row)]
    unscored_count = sum(prediction.score is None for _, prediction in non_analogues)
    if unscored_count and any(not row["label"] for row, _ in non_analogues):
        warnings.append(
            f"There is no AUROC, since {unscored_count:,} of the {len(non_analogues):,} pairs have no {score_key}."
        )
    if unaligned_count := sum(is_analogue(row) and prediction.matches is None for row, prediction in row_predictions):
        warnings.append(f"There is no F1 for the analogues, since {unaligned_count:,} of them have no alignment.")
    return warnings
