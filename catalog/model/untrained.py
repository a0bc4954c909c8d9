"""The baseline of an encoder without a head.

Training falls back to this baseline if every epoch has a significantly lower F1 on val.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from catalog.model.cache import EmbeddingCache
from catalog.model.decode import decode_untrained_plan
from catalog.model.encoder import Encoder
from catalog.model.evidence import find_informative_residues
from catalog.model.threads import TorchWorkers
from catalog.settings import DEFAULT_LENGTH_RANGE
from catalog.transport.solver import uot_plan

# OTalign's solver settings.
_EPSILON = 0.1
_RHO = 1.0


class UntrainedModel(nn.Module):
    """Aligns by the cosine distance of the encoder's last layer. It has the inference interface of ``Model``."""

    decode_plan = staticmethod(decode_untrained_plan)
    calibration = None

    def __init__(self, encoder: Encoder, cache: EmbeddingCache | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.cache = cache

    def predict_plans(self, pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[NDArray[np.float32], float]]:
        """Yield each pair's plan, of shape (n, m), and its homology score, in input order.

        The score is the mass between informative residues, divided by the lower of the two sequences' counts of them,
        or by the minimum domain length if that is greater.
        """
        width = self.encoder.width
        last_layers: dict[str, torch.Tensor] = {}
        if not self.cache:
            sequences = {sequence for pair in pairs for sequence in pair}
            for batch in self.encoder.embed_quantized(sequences):
                last_layers |= {sequence: embedding[:, -width:].clone() for sequence, embedding in batch.items()}
        embeddings = self.cache or last_layers

        def predict_plan(pair: tuple[str, str]) -> tuple[NDArray[np.float32], float]:
            a, b = (nn.functional.normalize(embeddings[sequence][:, -width:].float()) for sequence in pair)
            plan = uot_plan(1 - a @ b.T, _EPSILON, _RHO).numpy()
            informative_plan = plan[np.ix_(*map(find_informative_residues, pair))]
            return plan, float(informative_plan.sum()) / max(DEFAULT_LENGTH_RANGE[0], min(informative_plan.shape))

        with TorchWorkers(torch.device("cpu")) as workers:
            yield from workers.map_tasks(predict_plan, pairs)
