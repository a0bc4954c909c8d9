"""Run a user's ``ResidueEncoder``, validate its output, and identify it by a probe."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from catalog.errors import CatalogError
from catalog.model.custom_encoder import ResidueEncoder

# The probe consists of random projections of the embedding of this sequence, which is human ubiquitin plus the residue
# codes that it lacks, repeated to the length of a long protein.
_PROBE_SEQUENCE = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGGCWXCW" * 7
_PROBE_PROJECTION_COUNT = 64
# The maximum distance between two probes of one encoder, relative to the stored probe's norm. Rounding on different
# hardware gives a smaller distance, and different weights a far larger one.
_PROBE_TOLERANCE = 0.1


class CustomModel:
    """A user's encoder. Construction fails if it returns two different embeddings for one sequence.

    Attributes:
        layers: The indices of the layers that it returns.
        width: The hidden size of one layer.
        max_length: The maximum number of residues in a sequence.
        probe: Its projected embedding of a fixed sequence.
    """

    def __init__(self, encoder: ResidueEncoder, device: torch.device) -> None:
        self._encoder = encoder
        self._device = device
        self.max_length = encoder.max_length
        embedding, repeated = (self.embed([_PROBE_SEQUENCE[: self.max_length]]) for _ in range(2))
        if (embedding - repeated).norm() > _PROBE_TOLERANCE / 10 * embedding.norm():
            raise CatalogError(
                f"The encoder {encoder.name} returned two different embeddings for one sequence. Put it in eval() mode."
            )
        self.layers = list(range(embedding.shape[1]))
        self.width = embedding.shape[2]
        self.probe = _compute_random_projections(embedding)

    def embed(self, sequences: Sequence[str]) -> Tensor:
        """Return the encoder's validated outputs, concatenated, as float32 of shape (residues, layers, width)."""
        name = self._encoder.name
        with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
            outputs = self._encoder.embed(list(sequences))
            embeddings = [torch.as_tensor(output).to(self._device, torch.float32) for output in outputs]
        if len(embeddings) != len(sequences):
            raise CatalogError(
                f"The encoder {name} returned {len(embeddings)} embeddings for {len(sequences)} sequences. "
                "It must return one per sequence."
            )
        for sequence, embedding in zip(sequences, embeddings, strict=True):
            if embedding.ndim not in (2, 3) or len(embedding) != len(sequence) or embedding.shape[-1] < 2:
                raise CatalogError(
                    f"The encoder {name} returned the shape {tuple(embedding.shape)} for {len(sequence)} residues. "
                    "Expected (residues, width) or (residues, layers, width), without special tokens or padding."
                )
            if not embedding.isfinite().all():
                raise CatalogError(f"The encoder {name} returned values that are not finite for {sequence}.")
        return torch.cat([embedding if embedding.ndim == 3 else embedding[:, None] for embedding in embeddings])


def is_same_probe(stored_probe: list[float], probe: list[float]) -> bool:
    """Return whether two probes differ by no more than rounding. Two empty probes are the same."""
    return math.dist(stored_probe, probe) <= _PROBE_TOLERANCE * math.hypot(*stored_probe)


def _compute_random_projections(embedding: Tensor) -> list[float]:
    """Return the dot products of the flattened ``embedding`` with fixed random vectors of +1 and -1."""
    generator = torch.Generator().manual_seed(0)
    shape = (_PROBE_PROJECTION_COUNT, embedding.numel())
    sign_vectors = torch.randint(2, shape, generator=generator, dtype=torch.int8) * 2 - 1
    return [float((signs * embedding.flatten().cpu()).sum()) for signs in sign_vectors]
