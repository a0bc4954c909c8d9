"""The encoder, the head and the transport solver as one module, which maps two sequences to a plan."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from catalog.model.cache import EmbeddingCache
from catalog.model.decode import FORMAT_1_MATCH_THRESHOLD, MATCH_THRESHOLD, decode_matches
from catalog.model.encoder import Encoder
from catalog.model.evidence import discount_difference, discount_log_odds, find_informative_residues
from catalog.model.head import Head, ResidueFeatures
from catalog.model.threads import TorchWorkers
from catalog.settings import TrainSettings
from catalog.shards.datasets import build_length_mask
from catalog.support.parallel import split_into_chunks
from catalog.transport.solver import uot_plan

_PAIRS_PER_CHUNK = 512  # A chunk's sequences are encoded once each, and their features take a few kB per residue.
_MAX_CELLS_PER_BATCH = 2_000_000  # The limit on pairs * n * m, the size of a batch's padded plans.
_CELLS_PER_RESIDUE = 50  # A padded residue's features take the memory of this many plan cells.


class Model(nn.Module):
    """The trainable aligner.

    Args:
        settings: The run's settings.
        encoder: A frozen encoder, or one with LoRA adapters.
        is_format_1: Use the head and decoding threshold of run format 1, which has no whitening.
    """

    def __init__(self, settings: TrainSettings, encoder: Encoder, *, is_format_1: bool) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = encoder
        self.head = Head(
            len(encoder.layers),
            encoder.width,
            settings.width,
            settings.dropout,
            settings.noise,
            use_whitening=not is_format_1,
        ).to(encoder.device)
        self._match_threshold = FORMAT_1_MATCH_THRESHOLD if is_format_1 else MATCH_THRESHOLD
        self.cache: EmbeddingCache | None = None
        """Precomputed embeddings of every sequence that the model is called on, or None to run the encoder."""
        self.calibration: list[float] | None = None
        """The slope and intercept that map a homology score to calibrated log-odds; None if none were fitted."""
        self.subtracts_null = True
        """Whether a homology score is relative to the pair's log-odds with one side's features reversed. That null
        model has the same compositions but no common order (Karplus et al., Bioinformatics 21:4107, 2005), so a shared
        bias cancels. False for a checkpoint of format 1 or 2, whose calibration is of the plain log-odds."""

    def get_trainable_parameters(self) -> dict[str, nn.Parameter]:
        """Return the head's parameters and any LoRA matrices, by name."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def get_checkpoint_tensors(self) -> dict[str, Tensor]:
        """Return the trainable parameters and the head's buffers, by name."""
        return {**self.get_trainable_parameters(), **dict(self.head.named_buffers("head"))}

    def forward(
        self,
        pairs: Sequence[tuple[str, str]],
        is_gated: Sequence[bool],
        embeddings: dict[str, Tensor] | None,
        seed: int,
    ) -> tuple[Tensor, Tensor]:
        """Compute the plans of one batch, with gradients.

        Args:
            pairs: The pairs of sequences.
            is_gated: For each pair, whether low log-odds of homology reduce its plan's mass.
            embeddings: The result of ``load_cached_embeddings``. If it is None, the encoder is run.
            seed: The seed of the head's noise and dropout.

        Returns:
            The plans, of shape (pairs, longest a, longest b) and padded with zeros, and the homology scores, of
            shape (pairs,). While the head is in training mode, those are the gate's log-odds for all residues.
        """
        features = self._compute_features(embeddings or self.encoder(set(chain(*pairs))), seed)
        return self._solve_plans(pairs, features, is_gated)

    def predict_plans(self, pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[NDArray[np.float32], float]]:
        """Yield each pair's plan, of shape (n, m), and its homology score, in input order."""
        with TorchWorkers(self.encoder.device) as workers:
            for chunk in split_into_chunks(pairs, _PAIRS_PER_CHUNK):
                features: dict[str, ResidueFeatures] = {}
                embedding_batches = self._generate_embeddings(set(chain(*chunk)))
                for batch_features in workers.map_tasks(torch.no_grad()(self._compute_features), embedding_batches):
                    features |= batch_features
                for results in workers.map_tasks(partial(self._predict_batch, features), _split_into_batches(chunk)):
                    yield from results

    def decode_plan(self, plan: NDArray[np.floating]) -> NDArray[np.int64]:
        """Return the indices of the matched residues, of shape (2, matches)."""
        return decode_matches(plan, self._match_threshold)

    def load_cached_embeddings(self, sequences: Iterable[str]) -> dict[str, Tensor] | None:
        """Return each sequence's int8 embedding on the model's device, or None if the model has no cache."""
        return None if self.cache is None else self.cache.load_to_device(sequences)

    def _generate_embeddings(self, sequences: set[str]) -> Iterator[dict[str, Tensor]]:
        """Yield batches of int8 embeddings on the model's device: from the cache, or without one from the encoder."""
        if self.cache:
            yield from map(self.cache.load_to_device, self.encoder.split_into_batches(sequences))
            return
        for batch in self.encoder.embed_quantized(sequences):
            yield {sequence: embedding.to(self.encoder.device) for sequence, embedding in batch.items()}

    def _compute_features(self, embeddings: dict[str, Tensor], seed: int = 0) -> dict[str, ResidueFeatures]:
        """Run the head on each sequence's embedding, which may be quantized."""
        tensors = list(embeddings.values())
        scale = 1 if tensors[0].is_floating_point() else self.encoder.quantization_step
        with self.encoder.create_autocast():
            return dict(zip(embeddings, self.head.compute_features(tensors, scale, seed), strict=True))

    @torch.no_grad()
    def _predict_batch(
        self, features: dict[str, ResidueFeatures], pairs: list[tuple[str, str]]
    ) -> list[tuple[NDArray[np.float32], float]]:
        """Return each pair's plan, without padding, and its homology score."""
        plans, scores = self._solve_plans(pairs, features, [True] * len(pairs))
        return [
            (plan[: len(a), : len(b)].copy(), score)
            for plan, score, (a, b) in zip(plans.cpu().numpy(), scores.tolist(), pairs, strict=True)
        ]

    def _solve_plans(
        self, pairs: Sequence[tuple[str, str]], features: dict[str, ResidueFeatures], is_gated: Sequence[bool]
    ) -> tuple[Tensor, Tensor]:
        """Return the padded plans and the scores. A match costs ``-epsilon * (log-weight + log P(homology))``."""
        log_weights, log_odds = self.head.score_pairs([(features[a], features[b]) for a, b in pairs])
        scores = log_odds
        if not self.head.training:
            log_odds, scores = self._weigh_evidence(pairs, features, log_odds)
        mask_a, mask_b = (build_length_mask(list(map(len, side))) for side in zip(*pairs, strict=True))
        n, m = mask_a.shape[1], mask_b.shape[1]
        epsilon = self.settings.epsilon
        log_gates = nn.functional.logsigmoid(log_odds) * torch.tensor(is_gated).to(log_odds.device, non_blocking=True)
        block_log_gates = log_gates[:, None, None].split([len(block) for block in log_weights])
        costs = [
            nn.functional.pad(-epsilon * (block + log_gate), (0, m - block.shape[2], 0, n - block.shape[1]))
            for block, log_gate in zip(log_weights, block_log_gates, strict=True)
        ]
        return uot_plan(torch.cat(costs), epsilon, self.settings.rho, mask_a=mask_a, mask_b=mask_b), scores

    def _weigh_evidence(
        self, pairs: Sequence[tuple[str, str]], features: dict[str, ResidueFeatures], log_odds: Tensor
    ) -> Tensor:
        """Return the log-odds for the gate and the homology scores, of shape (2, pairs), from informative residues.

        ``log_odds`` are the values for all residues. A pair that has uninformative ones is scored again without them.
        """
        indices = {sequence: np.flatnonzero(find_informative_residues(sequence)) for sequence in set(chain(*pairs))}

        def score_informative_rows(subset: list[tuple[str, str]], step_b: int) -> dict[tuple[str, str], float]:
            selected = [
                (features[a].select_rows(indices[a]), features[b].select_rows(indices[b][::step_b].copy()))
                for a, b in subset
            ]
            return dict(zip(subset, self.head.score_pairs(selected)[1].tolist(), strict=True)) if subset else {}

        length_by_pair = {(a, b): min(len(indices[a]), len(indices[b])) for a, b in pairs}
        scorable_pairs = [pair for pair, length in length_by_pair.items() if length]
        masked_pairs = [(a, b) for a, b in scorable_pairs if len(indices[a]) + len(indices[b]) < len(a) + len(b)]
        log_odds_by_pair = dict(zip(pairs, log_odds.tolist(), strict=True)) | score_informative_rows(masked_pairs, 1)
        gates = scores = [discount_log_odds(log_odds_by_pair[pair], length_by_pair[pair]) for pair in pairs]
        if self.subtracts_null:
            nulls = score_informative_rows(scorable_pairs, -1)
            scores = [
                discount_difference(log_odds_by_pair[pair] - nulls[pair], length_by_pair[pair])
                if pair in nulls
                else 0.0
                for pair in pairs
            ]
        return torch.tensor([gates, scores]).to(log_odds.device, non_blocking=True)


def _split_into_batches(pairs: Sequence[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    """Yield consecutive batches whose padded size is at most ``_MAX_CELLS_PER_BATCH``, or that hold one pair."""
    batch: list[tuple[str, str]] = []
    n = m = 0
    for a, b in pairs:
        n, m = max(n, len(a)), max(m, len(b))
        if batch and (len(batch) + 1) * max(n * m, _CELLS_PER_RESIDUE * (n + m)) > _MAX_CELLS_PER_BATCH:
            yield batch
            batch = []
            n, m = len(a), len(b)
        batch.append((a, b))
    yield batch
