"""Compute per-residue embeddings, with a pretrained checkpoint or with a user's custom language model."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from catalog.errors import CatalogError, format_option
from catalog.model.custom_encoder import ResidueEncoder
from catalog.model.custom_model import CustomModel, is_same_probe
from catalog.model.device import supports_bfloat16
from catalog.model.pretrained import PretrainedModel
from catalog.model.threads import TorchWorkers, count_torch_threads, use_torch_threads
from catalog.support.files import compute_digest

_CPU_RESIDUES_PER_BATCH = 2048
_GPU_RESIDUES_PER_BATCH = 16_384


class Encoder(nn.Module):
    """One interface to pretrained and custom encoders, with normalization, batching and int8 quantization.

    Args:
        name: A checkpoint's hub name or directory, or the name of ``custom_encoder``.
        device: The device that embeddings are computed on.
        use_float32: Never multiply in bfloat16.
        lora_rank: The rank of the checkpoint's LoRA adapters; 0 leaves it frozen.
        custom_encoder: The user's model, which replaces a checkpoint.

    Attributes:
        dtype: The type of matrix products. The residual stream and the normalizations are always in float32.
        layers: The indices of the layers that an embedding contains.
        width: The hidden size of one layer.
        max_length: The maximum number of residues in a sequence.
        fingerprint: A digest of the checkpoint's weights and token ids, or of a custom encoder's name and shape.
        probe: A custom encoder's projected embedding of a fixed sequence; empty for a checkpoint.
    """

    def __init__(
        self,
        name: str,
        device: torch.device,
        *,
        use_float32: bool = False,
        lora_rank: int = 0,
        custom_encoder: ResidueEncoder | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self.device = device
        self.dtype = torch.bfloat16 if supports_bfloat16(device) and not use_float32 else torch.float32
        self._source = PretrainedModel(name) if custom_encoder is None else CustomModel(custom_encoder, device)
        self.layers = self._source.layers
        self.width = self._source.width
        self.max_length = self._source.max_length
        if isinstance(self._source, CustomModel):
            self.probe = self._source.probe
            self.fingerprint = self._format_2_fingerprint = compute_digest(name, self.layers, self.width)
        else:
            self.probe = []
            self.fingerprint = self._source.compute_fingerprint()
            self._format_2_fingerprint = self._source.compute_format_2_fingerprint()
            try:
                self._source.prepare(device, self.dtype, lora_rank)
            except torch.OutOfMemoryError as error:
                raise CatalogError(
                    f"The weights of {name} do not fit in the free memory of {device}. Choose a smaller model or "
                    f"another {format_option('device')}."
                ) from error
            self.model = self._source.network  # Registers the adapters. The name is part of their checkpoint keys.

    @property
    def quantization_step(self) -> float:
        """The quantization step: the value of 1 in int8. No normalized value exceeds sqrt(width), so none overflows."""
        return math.sqrt(self.width) / torch.iinfo(torch.int8).max

    @property
    def checkpoint_metadata(self) -> dict[str, Any]:
        """The values that a checkpoint stores for ``matches_checkpoint``."""
        return {"encoder": self.fingerprint, "probe": self.probe}

    def matches_checkpoint(self, fingerprint: str, probe: list[float]) -> bool:
        """Return whether a checkpoint's encoder has this one's fingerprint and, within a tolerance, its probe."""
        return fingerprint in (self.fingerprint, self._format_2_fingerprint) and is_same_probe(probe, self.probe)

    def validate_length(self, length: int, sequence_name: str) -> None:
        """Raise ``CatalogError`` if ``length`` exceeds ``max_length``."""
        if length > self.max_length:
            raise CatalogError(
                f"{sequence_name} has {length:,} residues, and {self.name} reads at most {self.max_length:,}. "
                "Sequences are never truncated: divide the sequence into domains, or create the split with "
                f"{format_option('max_length', self.max_length)}."
            )

    def create_autocast(self) -> AbstractContextManager[Any]:
        """Return a context in which matrix products use ``dtype``."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def forward(self, sequences: Collection[str]) -> dict[str, Tensor]:
        """Return each sequence's embedding, of shape (residues, layers * width), with gradients for any adapters.

        Each layer of each residue is normalized to mean 0 and variance 1.
        """
        embeddings: dict[str, Tensor] = {}
        for batch in self._split_into_model_inputs(sequences):
            embeddings |= self._embed_batch(batch, lambda states: states)
        return embeddings

    def embed_quantized(self, sequences: Collection[str]) -> Iterator[dict[str, Tensor]]:
        """Yield, batch by batch, each sequence's embedding as int8 on the CPU, in units of the quantization step."""

        @torch.no_grad()
        def embed_batch(batch: list[str]) -> dict[str, Tensor]:
            return self._embed_batch(batch, lambda states: (states / self.quantization_step).round_().char().cpu())

        batches = self._split_into_model_inputs(sequences)
        if isinstance(self._source, CustomModel):  # The user's code may not be thread-safe.
            yield from map(use_torch_threads(count_torch_threads())(embed_batch), batches)
            return
        with TorchWorkers(self.device) as workers:
            yield from workers.map_tasks(embed_batch, batches)

    def split_into_batches(self, sequences: Collection[str]) -> Iterator[list[str]]:
        """Yield batches of similar lengths, longest first. Each fits the device's residue budget when it is padded."""
        budget = _CPU_RESIDUES_PER_BATCH if self.device.type == "cpu" else _GPU_RESIDUES_PER_BATCH
        ordered = sorted(sequences, key=lambda sequence: (-len(sequence), sequence))
        start = 0
        while start < len(ordered):
            batch = ordered[start : start + max(1, budget // len(ordered[start]))]
            start += len(batch)
            yield batch

    def _split_into_model_inputs(self, sequences: Collection[str]) -> Iterator[list[str]]:
        """Return the batches to call the language model on. Raise ``CatalogError`` if a sequence is too long.

        On the CPU, a checkpoint gets one sequence at a time. That is the fastest way there, since nothing is padded
        and the activations stay in the processor's cache. It also makes an embedding's rounding independent of the
        other sequences, so that the embedding cache never changes a result.
        """
        self.validate_length(max(map(len, sequences), default=0), "A sequence")
        batches = self.split_into_batches(sequences)
        if self.device.type == "cpu" and isinstance(self._source, PretrainedModel):
            return ([sequence] for batch in batches for sequence in batch)
        return batches

    def _embed_batch(self, batch: list[str], postprocess: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        """Return each sequence's normalized embedding. ``postprocess`` is called once, on their concatenation."""
        with self.create_autocast():
            states = self._source.embed(batch)
        embeddings = postprocess(nn.functional.layer_norm(states.float(), (self.width,)).flatten(1))
        return dict(zip(batch, embeddings.split([len(sequence) for sequence in batch]), strict=True))
