"""Load a pretrained protein language model through transformers. No code from the checkpoint is ever run."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from catalog.errors import CatalogError, format_option
from catalog.model.download import CONFIG_FILE, locate_checkpoint, summarize_error
from catalog.model.tokens import ResidueTokenizer
from catalog.support.files import compute_digest

_LAYER_COUNT = 6  # The number of layers in an embedding; chosen on val.
_DEPTH_IN_STRIDES = 7.5  # The stride between those layers makes them span at least the upper half of the model.
_UNUSED_MODULES = ("contact_head.",)  # ESM's contact predictor, which some checkpoints lack.


@dataclass(frozen=True)
class _Architecture:
    """What differs between the supported values of ``model_type``."""

    class_name: str
    """The class in transformers that has only the encoder."""
    attention_projections: str
    """A regular expression for the names of the query, key, value and output projections, which LoRA adapts."""
    reserved_positions: int | None
    """How many of ``max_position_embeddings`` cannot hold a residue; None if positions are relative."""
    class_options: dict[str, Any] = field(default_factory=dict)


_ARCHITECTURES = {
    "esm": _Architecture(
        "EsmModel", r".*\.attention\.(self\.(query|key|value)|output\.dense)", 4, {"add_pooling_layer": False}
    ),
    "esmc": _Architecture("EsmcModel", r".*\.self_attn\.[qkvo]_proj", 2),
    "t5": _Architecture("T5EncoderModel", r".*\.SelfAttention\.[qkvo]", None),
}
_MAX_LENGTH_WITH_RELATIVE_POSITIONS = 2046  # As for ESM-C. It bounds the memory of attention and of a plan.


class PretrainedModel:
    """A model of the ESM-1b, ESM-2, ESM-C, ProtT5, ProstT5 or Ankh family. It starts frozen, in float32 on the CPU.

    Args:
        name: A hub name or a directory.

    Attributes:
        network: The encoder, as a module of transformers.
        tokenizer: Its token ids.
        layers: The indices of the hidden states that an embedding contains; 0 would be the token embeddings.
        width: The hidden size.
        max_length: The maximum number of residues in a sequence.
    """

    def __init__(self, name: str) -> None:
        directory = locate_checkpoint(name, lambda config_directory: _read_architecture(config_directory, name))
        self._architecture = _read_architecture(directory, name)
        try:
            with _silence_transformers(), torch.random.fork_rng([]):
                tokenizer = transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
                self.tokenizer = ResidueTokenizer.from_tokenizer(tokenizer, name)
                self.network, loading_info = getattr(transformers, self._architecture.class_name).from_pretrained(
                    directory,
                    dtype=torch.float32,
                    attn_implementation="sdpa",  # The configuration could name a kernel to download.
                    weights_only=True,
                    output_loading_info=True,
                    **self._architecture.class_options,
                )
        except CatalogError:
            raise
        except Exception as error:  # Each file format's parser has its own exception classes.
            raise CatalogError(
                f"The model {name} could not be loaded from {directory}: {summarize_error(error)}"
            ) from error
        # transformers would leave missing weights random.
        if missing := sorted(key for key in loading_info["missing_keys"] if not key.startswith(_UNUSED_MODULES)):
            raise CatalogError(
                f"The checkpoint {name} lacks {len(missing):,} of the weights of {self._architecture.class_name}, "
                f"such as {missing[0]}. Use a complete checkpoint in the format of transformers."
            )
        self.network.requires_grad_(False).eval()
        config = self.network.config
        self.width: int = config.hidden_size
        stride = max(1, round(config.num_hidden_layers / _DEPTH_IN_STRIDES))
        self.layers = list(range(config.num_hidden_layers, 0, -stride))[:_LAYER_COUNT][::-1]
        reserved_positions = self._architecture.reserved_positions
        self.max_length: int = (
            _MAX_LENGTH_WITH_RELATIVE_POSITIONS
            if reserved_positions is None
            else config.max_position_embeddings - reserved_positions
        )

    def compute_fingerprint(self) -> str:
        """Return a digest of the token ids and of every weight. It does not depend on the checkpoint's file format."""
        weight_digests = {
            name: hashlib.sha256(weight.contiguous().numpy()).hexdigest()
            for name, weight in self.network.named_parameters()
            if not name.startswith(_UNUSED_MODULES)
        }
        return compute_digest(asdict(self.tokenizer), sorted(weight_digests.items()))

    def compute_format_2_fingerprint(self) -> str:
        """Return the digest that runs of formats 1 and 2 store: of 16 values of each tensor in ESM-2's layers."""
        weights = (weight for name, weight in self.network.named_parameters() if name.startswith("encoder."))
        return compute_digest([weight.flatten()[:16].tolist() for weight in weights])

    def prepare(self, device: torch.device, dtype: torch.dtype, lora_rank: int) -> None:
        """Add any LoRA adapters, convert the frozen linear layers to ``dtype``, and move the network to ``device``.

        The conversion changes the fingerprints. Without it, autocast would convert those layers again on every call.
        """
        frozen_layers = [module for module in self.network.modules() if isinstance(module, torch.nn.Linear)]
        if lora_rank:
            import peft

            targets = self._architecture.attention_projections
            config = peft.LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules=targets)
            peft.inject_adapter_in_model(config, self.network)
        for layer in frozen_layers:
            layer.to(dtype)
        self.network.to(device)

    def embed(self, sequences: Sequence[str]) -> torch.Tensor:
        """Return the hidden states of all residues, concatenated, of shape (residues, layers, width)."""
        token_ids, token_mask, residue_indices = (
            tensor.to(self.network.device, non_blocking=True) for tensor in self.tokenizer.encode_batch(sequences)
        )
        outputs = self.network(input_ids=token_ids, attention_mask=token_mask, output_hidden_states=True)
        # The last layer is taken after the model's final normalization.
        layer_states = [*(outputs.hidden_states[layer] for layer in self.layers[:-1]), outputs.last_hidden_state]
        return torch.stack([states.flatten(0, 1).index_select(0, residue_indices) for states in layer_states], dim=1)


def _read_architecture(directory: Path, name: str) -> _Architecture:
    """Return the architecture that the configuration in ``directory`` names, or raise ``CatalogError``."""
    try:
        model_type = dict(json.loads((directory / CONFIG_FILE).read_bytes())).get("model_type")
    except (OSError, TypeError, ValueError) as error:
        raise CatalogError(
            f"The model {name} has no valid {CONFIG_FILE}, so it is not a checkpoint of transformers: "
            f"{summarize_error(error)}"
        ) from error
    if model_type not in _ARCHITECTURES:
        raise CatalogError(
            f"{name} has the model_type {model_type!r}. {format_option('model')} takes the types esm (ESM-1b, ESM-2), "
            f"esmc (ESM-C) and t5 (ProtT5, ProstT5, Ankh). For any other model, use {format_option('encoder')}."
        )
    return _ARCHITECTURES[model_type]


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Hide the progress bar of loading, and the report of unused weights, such as a language modelling head's."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    had_progress_bar = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()
