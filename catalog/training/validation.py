"""Score a model in training on val, together with the run's other processes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from catalog.model.network import Model
from catalog.model.threads import TorchWorkers
from catalog.model.untrained import UntrainedModel
from catalog.shards.datasets import PairDataset, is_analogue
from catalog.support.progress import Progress
from catalog.training.batches import Batch
from catalog.training.metrics import (
    MIN_CALIBRATION_PAIRS,
    compute_mass_per_residue,
    compute_separation,
    fit_calibration,
    score_alignment,
)
from catalog.training.predictions import predict_pairs
from catalog.training.processes import ProcessGroup
from catalog.training.selection import compute_gain_interval
from catalog.transport.loss import Loss


class ValidationResult(NamedTuple):
    """The result of ``Validator.validate_model``."""

    metrics: dict[str, Any]
    """The ``val_`` fields of ``Epoch``."""
    calibration: list[float] | None
    """The result of ``fit_calibration`` for the homology scores."""


@dataclass
class Validator:
    """Scores models on ``pairs``. Each process scores a shard of them, and every process gets the full result."""

    pairs: PairDataset
    processes: ProcessGroup
    progress: Progress

    def score_untrained_encoder(self, baseline: UntrainedModel) -> list[float]:
        """Return the F1 of ``baseline`` on each positive, in the order of the pairs."""
        indices = self.processes.take_shard(np.flatnonzero(self.pairs.column("label").to_numpy()).tolist())
        positives = [self.pairs[index] for index in indices]
        predictions = predict_pairs(baseline, positives, "Scoring the baseline", self.progress)
        indexed_scores = [
            (index, score_alignment(np.asarray(prediction.matches), pair).f1)
            for index, prediction, pair in zip(indices, predictions, positives, strict=True)
        ]
        return [f1 for _, f1 in sorted(self.processes.gather_items(indexed_scores))]

    def validate_model(
        self, model: Model, batches: list[list[int]], untrained_f1_scores: list[float], workers: TorchWorkers
    ) -> ValidationResult:
        """Put the head in eval mode, and score ``model``.

        Args:
            model: The model.
            batches: The indices of all pairs, divided into batches.
            untrained_f1_scores: The result of ``score_untrained_encoder``.
            workers: The workers that run the batches.
        """
        model.head.eval()
        local_batches = self.processes.take_shard(batches)
        local_rows = []
        for batch_count, rows in enumerate(workers.map_tasks(partial(self._compute_rows, model), local_batches), 1):
            local_rows += rows
            self.progress("Validating", batch_count, len(local_batches))
        columns = np.array(sorted(self.processes.gather_items(local_rows))).T
        is_positive, is_matched, is_analogous = columns[1:4] == 1
        scores, masses, f1_scores, *loss_terms = columns[4:]
        is_negative = ~is_positive & ~is_analogous
        positives = [self.pairs[index] for index in np.flatnonzero(is_positive).tolist()]
        separation = compute_separation(masses[is_positive], masses[is_negative])
        metrics = {
            **summarize_losses("val", np.mean(loss_terms, axis=1)),
            "val_f1": float(f1_scores[is_positive].mean()),
            "val_gain_interval": compute_gain_interval(f1_scores[is_positive] - untrained_f1_scores, positives),
            **{f"val_{name}": value for name, value in separation.items()},
        }
        negative_scores = scores[is_matched if is_matched.sum() >= MIN_CALIBRATION_PAIRS else is_negative]
        return ValidationResult(metrics, fit_calibration(scores[is_positive], negative_scores))

    @torch.no_grad()
    def _compute_rows(self, model: Model, indices: list[int]) -> list[list[float]]:
        """Return one row for each pair of the batch ``indices``.

        The columns are: the pair's index, its label, whether it is a matched negative, whether it is an analogue, the
        homology score, the mass per residue, the F1 (0 for a negative), and the three loss terms.
        """
        pairs = [self.pairs[index] for index in indices]
        plans, scores, loss = Batch(pairs, model).run_model()
        outputs = torch.stack([scores, *loss]).T.tolist()
        rows = []
        for index, pair, padded_plan, output in zip(indices, pairs, plans.cpu().numpy(), outputs, strict=True):
            score, *loss_terms = output
            plan = padded_plan[: len(pair["sequence_a"]), : len(pair["sequence_b"])]
            f1 = score_alignment(model.decode_plan(plan), pair).f1 if pair["label"] else 0.0
            flags = pair["label"], pair["kind"] == "matched", is_analogue(pair)
            rows.append([index, *flags, score, compute_mass_per_residue(plan), f1, *loss_terms])
        return rows


def summarize_losses(split: str, term_means: NDArray[np.float64]) -> dict[str, float]:
    """Return the loss fields of ``Epoch`` for ``split``, from the mean of each term of ``Loss``."""
    terms = {f"{split}_{term}": mean for term, mean in zip(Loss._fields, term_means.tolist(), strict=True)}
    return {f"{split}_loss": float(term_means.sum()), **terms}
