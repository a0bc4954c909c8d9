"""The trainable head: from two sequences' embeddings to a log-weight for each match, and the log-odds of homology.

The gate is the small network that computes those log-odds. Its probability scales the weight of every match of the
pair, so that unrelated sequences get a transport plan with little mass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from catalog.model.posterior import compute_log_posteriors
from catalog.shards.datasets import build_length_mask

# The sizes, initial values and scales were chosen on the val split of a fold scheme.
_DILATIONS = (1, 2, 4)
# A match initially scores exp(1.5) = 4.5 times its features' cosine similarity, minus 0.7.
_INITIAL_LOG_SCALE = 1.5
_INITIAL_OFFSET = -0.7
# The initial biases of ``Head.traits``: a residue's log-norm, match bias, gap opening score and gap extension score.
_INITIAL_TRAITS = (0.0, 0.0, -1.0, -0.1)
_INITIAL_WEIGHT_FACTOR = 0.1  # Shrinks the residual layers' weights, so that the head starts near a linear projection.
_INITIAL_GATE_BIAS = -1.0
_INITIAL_WHITENED_WEIGHT = 0.5
_GATE_WIDTH = 16
# These scale the input of ``Head.traits``, the match bias and the gate's output, which sets their effective learning
# rates.
_TRAIT_GAIN = 8
_BIAS_DIVISOR = 5
_GATE_GAIN = 4
_GAP_SOFTPLUS_BETA = 4  # The softplus keeps gap scores negative.
_GATE_INPUT_SCALES = (1.0, 0.25, 4.0, 2.0, 2.0)  # One factor per gate input, which scales it to about 1.
_WHITENED_GATE_INPUT_SCALES = (6.0, 4.0)  # The factors for the two further inputs of a head with whitening.
_WHITENING_RIDGE = 0.1  # The fraction of the mean variance that is added to each eigenvalue before whitening.

_NOISE_PERIOD = 199  # Noise and dropout masks repeat after this many residues; a prime.
_ROW_MULTIPLE = 256  # Row counts are padded to a multiple of this, so that matrix kernels see few distinct shapes.
_MAX_SCORE = 30.0  # The upper bound on a match score. It keeps exp(score) far inside the range of float32.
_PROBABILITY_FLOOR = 1e-6  # Added to each cell's probability, which bounds the loss of a wrong label.


class ResidueFeatures(NamedTuple):
    """The head's representation of one sequence, with one row per residue."""

    learned: Tensor
    """Of shape (residues, head width + 3): the feature vector, whose norm weights the residue's similarities; the bias
    that the residue adds to the score of any match; and the residue's gap opening and extension scores."""
    whitened: Tensor
    """The encoder's whitened last layer, of shape (residues, encoder width). It preserves information that
    ``learned`` loses for families unlike those in train. For a run of format 1, the shape is (residues, 0)."""

    def select_rows(self, indices: NDArray[np.int64]) -> ResidueFeatures:
        """Return the features of the residues at ``indices``."""
        device_indices = torch.from_numpy(indices).to(self.learned.device, non_blocking=True)
        return ResidueFeatures(*(tensor.index_select(0, device_indices) for tensor in self))


class _PaddedFeatures:
    """The features of one side (a or b) of a batch of pairs, padded with zeros to shape (pairs, longest, ...)."""

    def __init__(self, sequences: Sequence[ResidueFeatures]) -> None:
        learned, whitened = (_pad_and_stack(tensors) for tensors in zip(*sequences, strict=True))
        lengths = [len(sequence.learned) for sequence in sequences]
        self.mask = build_length_mask(lengths).to(learned.device, non_blocking=True)
        self.lengths = self.mask.sum(1)
        self.features, self.bias, self.gap_scores = learned.split([learned.shape[2] - 3, 1, 2], 2)
        self.mean_features = self.features.sum(1) / self.lengths[:, None]
        self.mean_whitened = whitened.sum(1) / self.lengths[:, None]
        self.unit_whitened = nn.functional.normalize(whitened - self.mean_whitened[:, None], dim=2)


class _PairStatistics(NamedTuple):
    """The values that the gate's inputs are computed from. Each has shape (pairs,), except the four means."""

    shorter_length: Tensor
    """The number of residues in the shorter sequence."""
    log_partition: Tensor
    """The log of the total weight of all alignments."""
    posterior_sum: Tensor
    """The expected number of matches."""
    squared_posterior_sum: Tensor
    """The sum of the cells' squared posterior probabilities."""
    similarity_sum: Tensor
    """The sum of the cells' feature similarities, weighted by their posterior probabilities."""
    whitened_similarity_sum: Tensor
    """The same weighted sum of the cosine similarities of the whitened embeddings."""
    mean_features_a: Tensor
    """Of shape (pairs, head width): the feature vector, averaged over the residues of sequence a."""
    mean_features_b: Tensor
    mean_whitened_a: Tensor
    """Of shape (pairs, encoder width): the whitened embedding, averaged over the residues of sequence a."""
    mean_whitened_b: Tensor


class Head(nn.Module):
    """A projection with dilated residual convolutions, a match scorer, and a gate that estimates homology.

    The names of the parameters, buffers and submodules are checkpoint keys.

    Args:
        layer_count: The number of encoder layers in an embedding.
        encoder_width: The hidden size of one encoder layer.
        width: The head's hidden size.
        dropout: The dropout probability in the context layers.
        noise: The standard deviation of the noise that is added to the embeddings in training.
        use_whitening: Centre the embeddings and use the whitened last layer. False only for a run of format 1.

    Attributes:
        centre: The mean embedding of train. It is subtracted, because it makes up over half of a residue's embedding
            and would make all residues similar.
        whitening: The whitening matrix of the encoder's last layer.
        plain_weight: The weight of the whitened embeddings' cosine similarity in a match score.
        project: The projection from an embedding to ``width`` features.
        context: One residual convolution of kernel size 3 per dilation, each stored as a linear layer.
        traits: Predicts four scalars per residue: its features' log-norm, its match bias and its two gap scores.
        summary: Projects a sequence's mean features for the gate.
        log_scale: The log of the weight of the features' dot product in a match score.
        offset: The constant term of a match score.
        sharpness: The exponent that is applied to the posterior match probabilities.
        gate: Maps a pair's statistics to the log-odds of homology.
    """

    centre: Tensor | None
    whitening: Tensor | None

    def __init__(
        self, layer_count: int, encoder_width: int, width: int, dropout: float, noise: float, *, use_whitening: bool
    ) -> None:
        super().__init__()
        input_width = layer_count * encoder_width
        self.register_buffer("centre", torch.zeros(input_width) if use_whitening else None)
        self.register_buffer("whitening", torch.eye(encoder_width) if use_whitening else None)
        self.plain_weight = nn.Parameter(torch.tensor(_INITIAL_WHITENED_WEIGHT)) if use_whitening else None
        self.gate_input_scales = _GATE_INPUT_SCALES + (_WHITENED_GATE_INPUT_SCALES if use_whitening else ())
        self.dropout = dropout
        self.noise = noise
        self.project = nn.Linear(input_width, width)
        self.context = nn.ModuleList(nn.Linear(3 * width, width) for _ in _DILATIONS)
        self.traits = nn.Linear(width, len(_INITIAL_TRAITS))
        self.summary = nn.Linear(width, width // 2)
        self.log_scale = nn.Parameter(torch.tensor(_INITIAL_LOG_SCALE))
        self.offset = nn.Parameter(torch.tensor(_INITIAL_OFFSET))
        self.sharpness = nn.Parameter(torch.tensor(1.0))
        gate_hidden = nn.Linear(len(self.gate_input_scales), _GATE_WIDTH)
        gate_output = nn.Linear(_GATE_WIDTH, 1)
        self.gate = nn.Sequential(gate_hidden, nn.GELU(), gate_output)
        with torch.no_grad():
            for layer in (*self.context, self.traits):
                layer.weight *= _INITIAL_WEIGHT_FACTOR
            # The gate initially increases with every input, so that mass indicates homology even after a short run.
            for layer, bias in ((gate_hidden, 0.0), (gate_output, _INITIAL_GATE_BIAS)):
                layer.weight.abs_()
                layer.bias.fill_(bias)
            self.traits.bias.copy_(torch.tensor(_INITIAL_TRAITS))

    def fit_whitening(self, embeddings: Sequence[Tensor], embedding_scale: float) -> None:
        """Set ``centre`` and ``whitening`` from a sample of train. The arguments are as for ``compute_features``."""
        assert self.centre is not None
        assert self.whitening is not None
        embedding_sum = torch.stack([embedding.float().sum(0) for embedding in embeddings]).sum(0)
        self.centre.copy_(embedding_sum * (embedding_scale / sum(map(len, embeddings))))
        last_layers = (embedding[:, -len(self.whitening) :].float() for embedding in embeddings)
        centred = torch.cat([last_layer - last_layer.mean(0) for last_layer in last_layers])
        eigenvalues, eigenvectors = torch.linalg.eigh((centred.T @ centred).double())
        scales = (eigenvalues / (eigenvalues.mean() + 1e-30) + _WHITENING_RIDGE).rsqrt()
        self.whitening.copy_(eigenvectors * scales @ eigenvectors.T)

    def compute_features(
        self, embeddings: Sequence[Tensor], embedding_scale: float, seed: int
    ) -> list[ResidueFeatures]:
        """Return the features of each sequence.

        The sequences are processed as one, separated by enough zero rows that no convolution spans two of them.

        Args:
            embeddings: One tensor per sequence, of shape (residues, layers * encoder width).
            embedding_scale: The factor that ``embeddings`` are multiplied by: the quantization step for int8, else 1.
            seed: The seed of the noise and the dropout, which are applied in training mode only.
        """
        spacer = embeddings[0].new_zeros(max(_DILATIONS), embeddings[0].shape[1])
        segments = [segment for embedding in embeddings for segment in (embedding, spacer)]
        segment_lengths = [segment.shape[0] for segment in segments]
        segment_lengths[-1] += -sum(segment_lengths) % _ROW_MULTIPLE
        segments[-1] = spacer.new_zeros(segment_lengths[-1], spacer.shape[1])
        is_residue = torch.from_numpy(np.repeat([True, False] * len(embeddings), segment_lengths)[:, None])
        is_residue = is_residue.to(spacer.device, non_blocking=True)

        device_type = self.offset.device.type
        dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else torch.float32
        states = torch.cat(segments).to(dtype)
        shift = states.new_zeros(()) if self.centre is None else -self.centre.to(states.dtype)
        states = torch.add(shift, states, alpha=embedding_scale)
        whitened = states.new_zeros(len(states), 0)
        if self.whitening is not None:
            whitened = states[:, -len(self.whitening) :].detach() @ self.whitening.to(states.dtype)
        is_random = self.training and (self.noise or self.dropout)
        generator = torch.Generator(states.device).manual_seed(seed) if is_random else None
        if self.training and self.noise:
            noise = torch.empty_like(states[:_NOISE_PERIOD]).normal_(generator=generator)
            states = torch.add(states, _tile_rows(noise, len(states)), alpha=self.noise)

        states = self.project(states).float()
        for layer, dilation in zip(self.context, _DILATIONS, strict=True):
            activations = nn.functional.gelu(nn.functional.layer_norm(states, states.shape[1:])) * is_residue
            if self.training and self.dropout:
                is_kept = torch.empty_like(activations[:_NOISE_PERIOD]).uniform_(generator=generator) >= self.dropout
                activations = activations * _tile_rows(is_kept / (1 - self.dropout or 1), len(activations))
            activations = activations.to(dtype)
            windows = torch.cat([activations.roll(dilation, 0), activations, activations.roll(-dilation, 0)], dim=1)
            states = states + layer(windows)

        with torch.autocast(device_type, enabled=False):
            directions = nn.functional.normalize(states, dim=1)
            log_norm, bias, gap_scores = self.traits(_TRAIT_GAIN * directions).split([1, 1, 2], dim=1)
            gap_scores = -nn.functional.softplus(-gap_scores, beta=_GAP_SOFTPLUS_BETA)
            learned = torch.cat([directions * log_norm.tanh().exp(), bias / _BIAS_DIVISOR, gap_scores], 1)
        # Every second segment is a spacer.
        learned_rows = learned.split(segment_lengths)[::2]
        whitened_rows = whitened.float().split(segment_lengths)[::2]
        return list(map(ResidueFeatures, learned_rows, whitened_rows, strict=True))

    def score_pairs(self, pairs: Sequence[tuple[ResidueFeatures, ResidueFeatures]]) -> tuple[list[Tensor], Tensor]:
        """Score every possible match of each pair, and the pair's homology.

        Returns:
            The matches' log-weights, which are their log posterior probabilities times ``sharpness``, and the log-odds
            of homology, of shape (pairs,). The log-weights come in blocks of shape (pairs in the block, n, m): one for
            all pairs, or one per pair on a CPU, where padding costs more than an extra call.
        """
        blocks = [[pair] for pair in pairs] if self.offset.is_cpu else [pairs]
        results = [self._score_block(*map(_PaddedFeatures, zip(*block, strict=True))) for block in blocks]
        log_weights, block_statistics = zip(*results, strict=True)
        statistics = _PairStatistics(*map(torch.cat, zip(*block_statistics, strict=True)))
        return list(log_weights), self._compute_log_odds(statistics)

    def _score_block(self, a: _PaddedFeatures, b: _PaddedFeatures) -> tuple[Tensor, _PairStatistics]:
        """Return one block's log-weights, of shape (pairs, n, m), and its statistics for the gate."""
        similarity = a.features @ b.features.mT
        whitened_similarity = a.unit_whitened @ b.unit_whitened.mT
        score = torch.addcmul((a.bias + self.offset) + b.bias.mT, self.log_scale.exp(), similarity)
        if self.plain_weight is not None:
            score = torch.addcmul(score, self.plain_weight, whitened_similarity)
        padding = ~(a.mask[:, :, None] & b.mask[:, None]) if len(score) > 1 else None
        log_posterior, log_partition = compute_log_posteriors(
            score.clamp_max(_MAX_SCORE), a.gap_scores, b.gap_scores, padding
        )
        posterior = log_posterior.exp()
        statistics = _PairStatistics(
            shorter_length=a.lengths.minimum(b.lengths),
            log_partition=log_partition,
            posterior_sum=posterior.sum((1, 2)),
            squared_posterior_sum=(posterior * posterior).sum((1, 2)),
            similarity_sum=(posterior * similarity).sum((1, 2)),
            whitened_similarity_sum=(posterior * whitened_similarity).sum((1, 2)),
            mean_features_a=a.mean_features,
            mean_features_b=b.mean_features,
            mean_whitened_a=a.mean_whitened,
            mean_whitened_b=b.mean_whitened,
        )
        return self.sharpness * (posterior + _PROBABILITY_FLOOR).log(), statistics

    def _compute_log_odds(self, statistics: _PairStatistics) -> Tensor:
        """Return the gate's log-odds of homology, of shape (pairs,)."""
        cosine_similarity = nn.functional.cosine_similarity
        gate_inputs = [
            statistics.log_partition / statistics.shorter_length,
            statistics.log_partition.asinh(),
            statistics.similarity_sum / statistics.posterior_sum,
            statistics.squared_posterior_sum / statistics.posterior_sum,
            cosine_similarity(self.summary(statistics.mean_features_a), self.summary(statistics.mean_features_b)),
        ]
        if self.whitening is not None:
            gate_inputs += [
                statistics.whitened_similarity_sum / statistics.posterior_sum,
                cosine_similarity(statistics.mean_whitened_a, statistics.mean_whitened_b),
            ]
        scaled_inputs = [values * scale for values, scale in zip(gate_inputs, self.gate_input_scales, strict=True)]
        return _GATE_GAIN * self.gate(torch.stack(scaled_inputs, 1))[:, 0]


def _pad_and_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Pad tensors of shape (residues, width) with zeros, and stack them to shape (tensors, longest, width).

    ``pad_sequence`` would launch one copy per tensor, and its gradient would copy the full result once per tensor.
    """
    if len(tensors) == 1:
        return tensors[0][None]
    max_length = max(tensor.shape[0] for tensor in tensors)
    zeros = tensors[0].new_zeros(max_length, tensors[0].shape[1])
    segments = [segment for tensor in tensors for segment in (tensor, zeros[tensor.shape[0] :])]
    return torch.cat(segments).unflatten(0, (len(tensors), max_length))


def _tile_rows(rows: Tensor, row_count: int) -> Tensor:
    """Repeat random ``rows`` up to ``row_count``. Sampling every value would cost more than the layer that reads it."""
    return rows.repeat(row_count // len(rows) + 1, 1)[:row_count]
