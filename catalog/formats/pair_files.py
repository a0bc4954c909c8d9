"""Parse JSON Lines files of sequence pairs: reference alignments such as MALIDUP's, and predictions."""

import json
import math
from collections.abc import Callable
from typing import Any

from catalog.errors import CatalogError
from catalog.formats.fasta import clean_sequence
from catalog.support.limits import MAX_ALIGNED_LENGTH, MAX_TEXT_BYTES

SCORE_KEYS = ("score", "probability", "mass")
"""The keys for a prediction's score, by priority. Pairs are ranked by the first key that the file uses."""


def parse_pairs(text: str, location: str, *, aligned: bool) -> list[dict[str, Any]]:
    """Return each line's record, with normalized sequences and with default ids where they are missing.

    Args:
        text: The file's content.
        location: The file's name in error messages.
        aligned: Require a reference alignment in each record, and also normalize its ``kind`` and ``label``.

    Raises:
        CatalogError: A line is invalid, or the file has no pairs.
    """
    return _parse_lines(text, location, lambda pair, line_number: _normalize_pair_in_place(pair, line_number, aligned))


def parse_predictions(text: str, location: str) -> list[dict[str, Any]]:
    """Return one prediction for each line of ``text``.

    A prediction has its line number under ``line``, and ``sequences`` or ``ids`` or both. It has ``aligned`` (two lists
    of indices) and the ``SCORE_KEYS`` if the line gives them.

    Raises:
        CatalogError: A line is invalid, or the file has no pairs. The message names ``location``.
    """
    return _parse_lines(text, location, _parse_prediction)


def _parse_lines(text: str, location: str, parse_record: Callable[[Any, int], dict[str, Any]]) -> list[dict[str, Any]]:
    """Apply ``parse_record`` to each line's object and line number, and raise its errors as CatalogError."""
    pairs = []
    for line_number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            if not isinstance(pair := json.loads(line), dict):
                raise ValueError("expected one JSON object per line")
            pairs.append(parse_record(pair, line_number))
        except json.JSONDecodeError as error:
            raise CatalogError(
                f"{location}, line {line_number}: expected one JSON object per line ({error.msg})."
            ) from None
        except ValueError as error:
            raise CatalogError(f"{location}, line {line_number}: {error}.") from None
    if not pairs:
        raise CatalogError(f"{location} has no pairs.")
    return pairs


def _parse_prediction(pair: dict[str, Any], line_number: int) -> dict[str, Any]:
    """Convert a line's object to a prediction, or raise ValueError."""
    prediction: dict[str, Any] = {"line": line_number}
    if all(isinstance(pair.get(f"sequence_{side}"), str) for side in "ab"):
        prediction["sequences"] = tuple(clean_sequence(pair[f"sequence_{side}"]) for side in "ab")
    if all(pair.get(f"domain_{side}") is not None for side in "ab"):
        prediction["ids"] = tuple(str(pair[f"domain_{side}"]) for side in "ab")
    if "sequences" not in prediction and "ids" not in prediction:
        raise ValueError("expected the keys domain_a and domain_b, or sequence_a and sequence_b")
    if (indices := (pair.get("aligned_a"), pair.get("aligned_b"))) != (None, None):
        if not all(
            isinstance(values, list) and all(index in range(MAX_ALIGNED_LENGTH) for index in values)
            for values in indices
        ):
            raise ValueError("aligned_a and aligned_b must list 0-based indices")
        prediction["aligned"] = [[int(index) for index in values or []] for values in indices]
        _validate_equal_lengths(*prediction["aligned"])
    for key in SCORE_KEYS:
        if (value := pair.get(key)) is not None:
            if type(value) not in (int, float) or not math.isfinite(value):
                raise ValueError(f"{key} must be a finite number, not {value!r}")
            prediction[key] = value
    if not 0 <= prediction.get("probability", 0) <= 1:
        raise ValueError(f"probability must be between 0 and 1, not {prediction['probability']}")
    return prediction


def _normalize_pair_in_place(pair: dict[str, Any], line_number: int, aligned: bool) -> dict[str, Any]:
    """Normalize ``pair`` in place and return it, or raise ValueError."""
    for side in "ab":
        if not isinstance(pair.get(f"sequence_{side}"), str):
            raise ValueError(f"expected text under the key sequence_{side}")
        sequence = pair[f"sequence_{side}"] = clean_sequence(
            pair[f"sequence_{side}"], MAX_ALIGNED_LENGTH if aligned else MAX_TEXT_BYTES
        )
        name = pair.get(f"domain_{side}")
        pair[f"domain_{side}"] = f"line{line_number}{side}" if name in (None, "") else str(name)
        if not aligned:
            continue
        indices = pair.get(f"aligned_{side}")
        if not isinstance(indices, list) or not all(index in range(len(sequence)) for index in indices):
            raise ValueError(f"aligned_{side} must list 0-based indices under {len(sequence)}, the sequence's length")
        pair[f"aligned_{side}"] = [int(index) for index in indices]
    if not aligned:
        return pair
    pair["kind"] = str(pair.get("kind") or "").strip().lower()
    _validate_equal_lengths(pair["aligned_a"], pair["aligned_b"])
    if pair.setdefault("label", 1) not in (0, 1):
        raise ValueError(f"label must be 1 or 0, not {pair['label']!r}")
    return pair


def _validate_equal_lengths(aligned_a: list[int], aligned_b: list[int]) -> None:
    if len(aligned_a) != len(aligned_b):
        raise ValueError(f"aligned_a and aligned_b differ in length: {len(aligned_a)} and {len(aligned_b)} indices")
