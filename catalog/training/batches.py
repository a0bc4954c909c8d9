"""Training batches, bucketed by length and stratified by class."""

from itertools import compress
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from catalog.model.network import Model
from catalog.shards.datasets import PairDataset, is_analogue
from catalog.transport.loss import Loss, compute_sparse_loss

_LENGTH_JITTER = 0.1  # Relative noise on the lengths that are sorted, so that batches differ between epochs.


class Batch:
    """The inputs and targets of ``pairs`` for ``model``.

    Attributes:
        is_gated: For each pair, whether low log-odds of homology reduce its plan's mass. False only for an analogue.
        target_cells: Of shape (cells, 3): the pair index, row and column of each match in the reference alignments.
        labels: Of shape (pairs,): true for a positive or an analogue, which the loss treats alike.
    """

    def __init__(self, pairs: list[dict[str, Any]], model: Model) -> None:
        self.model = model
        self.sequence_pairs = [(pair["sequence_a"], pair["sequence_b"]) for pair in pairs]
        self.embeddings = model.load_cached_embeddings(sequence for pair in self.sequence_pairs for sequence in pair)
        self.is_gated = [not is_analogue(pair) for pair in pairs]
        has_target = [bool(pair["label"]) or is_analogue(pair) for pair in pairs]
        target_cells = [
            np.c_[np.full(len(pair["aligned_a"]), pair_index), pair["aligned_a"], pair["aligned_b"]]
            for pair_index, pair in compress(enumerate(pairs), has_target)
        ]
        self.target_cells = torch.from_numpy(np.vstack([np.zeros((0, 3), int), *target_cells]))
        self.labels = torch.tensor(has_target)

    def run_model(self, seed: int = 0) -> tuple[torch.Tensor, torch.Tensor, Loss]:
        """Return the padded plans, the log-odds of homology, and the loss. ``seed`` is for the noise in training."""
        plans, log_odds = self.model(self.sequence_pairs, self.is_gated, self.embeddings, seed)
        settings = self.model.settings
        loss = compute_sparse_loss(plans, self.target_cells, self.labels, settings.sparsity, settings.emptiness)
        return plans, log_odds, loss


def compute_max_lengths(pairs: PairDataset) -> NDArray[np.int64]:
    """Return the length of each pair's longer sequence."""
    return np.maximum(*(pc.binary_length(pairs.column(f"sequence_{side}")).to_numpy() for side in "ab"))


def make_batches(lengths: NDArray, classes: NDArray, batch_size: int, rng: np.random.Generator) -> list[list[int]]:
    """Partition all pair indices into shuffled batches of similar lengths, with every class in proportion.

    Each pair gets its length quantile within its class. All pairs are sorted by that quantile and cut into batches.
    """
    quantiles = np.zeros(len(lengths))
    for pair_class in np.unique(classes):
        indices = np.flatnonzero(classes == pair_class)
        order = np.argsort(lengths[indices] * rng.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(indices)))
        quantiles[indices[order]] = (np.arange(len(indices)) + 0.5) / max(1, len(indices))
    sorted_indices = np.argsort(quantiles, kind="stable")
    starts = rng.permutation(range(0, len(sorted_indices), batch_size))
    return [sorted_indices[start : start + batch_size].tolist() for start in starts]
