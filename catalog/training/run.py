"""Read and write a run directory. Each file in it is replaced atomically, and none is a pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from catalog.errors import CatalogError, format_command, format_option
from catalog.model.custom_encoder import ResidueEncoder
from catalog.model.encoder import Encoder
from catalog.model.network import Model
from catalog.model.untrained import UntrainedModel
from catalog.settings import TrainSettings
from catalog.support.files import compute_digest, write_atomically
from catalog.support.versions import RUN_FORMAT, require_known_format
from catalog.training.inputs import DESCRIPTION_FILE, read_run_description
from catalog.training.locking import lock_for_reading

BEST_CHECKPOINT = "model.safetensors"
LATEST_CHECKPOINT = "state.safetensors"
TRAINING_DOMAINS_FILE = "trained_on.parquet"
FALLBACK_NOTE = (
    "Every epoch had a lower F1 on val than the untrained encoder, so the run uses the untrained encoder. Its mass "
    "is not trained to separate homologs from unrelated sequences."
)


@dataclass
class Run:
    """A training run's directory, and the models and checkpoints that belong to it."""

    directory: Path
    description: dict[str, Any]
    """The content of run.json: the settings, and the shards' fingerprint, holdouts and path."""
    custom_encoder: ResidueEncoder | None = None
    """The user's custom encoder, if any. A run names no code to import, so each caller must pass it."""

    @classmethod
    def open(cls, directory: Path) -> Run:
        """Read and validate the description of the run in ``directory``."""
        return cls(directory, read_run_description(directory))

    @property
    def settings(self) -> TrainSettings:
        """The settings that the run was started with."""
        return TrainSettings(**self.description["settings"])

    @property
    def default_cache_directory(self) -> Path:
        """The default directory of cached embeddings, which sibling runs share."""
        return self.directory.absolute().parent / "embeddings"

    @property
    def is_format_1(self) -> bool:
        """Whether the run has format 1, whose head has no whitening. Such a run can be loaded but not resumed."""
        return bool(self.description["format_version"] == 1)

    def create_encoder(self, device: torch.device, lora_rank: int = 0) -> Encoder:
        """Return a new instance of the run's pretrained encoder, with untrained adapters if ``lora_rank`` > 0."""
        name = self.settings.model
        needs_custom_encoder = self.description.get("own_encoder", False)
        if needs_custom_encoder != (self.custom_encoder is not None) or (
            self.custom_encoder and self.custom_encoder.name != name
        ):
            advice = (
                f"Pass it with {format_option('encoder')}"
                if needs_custom_encoder
                else f"Omit {format_option('encoder')}"
            )
            raise CatalogError(f"{self.directory} was trained with the encoder {name}. {advice}.")
        return Encoder(
            name, device, use_float32=self.settings.float32, lora_rank=lora_rank, custom_encoder=self.custom_encoder
        )

    def create_model(self, device: torch.device) -> Model:
        """Return a newly initialized model with the run's settings."""
        return Model(self.settings, self.create_encoder(device, self.settings.lora_rank), is_format_1=self.is_format_1)

    def load_best_model(self, device: torch.device) -> Model | UntrainedModel:
        """Return the best epoch's model, or the untrained encoder for epoch 0. Fail while the run is being trained."""
        with lock_for_reading(self.directory):
            if not (self.directory / BEST_CHECKPOINT).is_file():
                advice = (
                    "Start a new run"
                    if self.is_format_1
                    else f"Continue it with {format_command('train', resume=True)}"
                )
                raise CatalogError(f"{self.directory} has not finished an epoch. {advice}.")
            tensors, metadata = self.read_checkpoint(BEST_CHECKPOINT)
        if metadata["epoch"] == 0:
            untrained_model = UntrainedModel(self.create_encoder(device))
            self._validate_provenance(BEST_CHECKPOINT, untrained_model.encoder, metadata)
            return untrained_model
        model = self.create_model(device)
        self.restore_weights(BEST_CHECKPOINT, model, tensors, metadata)
        model.calibration = metadata.get("calibration")
        model.subtracts_null = metadata.get("subtracts_null", False)
        return model.eval()

    def restore_weights(
        self,
        file_name: str,
        model: Model,
        tensors: dict[str, torch.Tensor],
        metadata: dict[str, Any],
        extra_shapes: dict[str, torch.Size] | None = None,
    ) -> None:
        """Validate a checkpoint, and copy its weights into ``model``.

        Args:
            file_name: The checkpoint's name, for error messages.
            model: The model to overwrite.
            tensors: The checkpoint's tensors. They must be exactly the model's and those of ``extra_shapes``.
            metadata: The checkpoint's metadata.
            extra_shapes: The expected shapes of its other tensors, such as the optimizer's state.
        """
        self._validate_provenance(file_name, model.encoder, metadata)
        weights = model.get_checkpoint_tensors()
        expected_shapes = {key: weight.shape for key, weight in weights.items()} | (extra_shapes or {})
        actual_shapes = {key: tensor.shape for key, tensor in tensors.items()}
        if mismatches := expected_shapes.items() ^ actual_shapes.items():
            raise CatalogError(
                f"{self.directory / file_name} does not match the settings in {DESCRIPTION_FILE}: "
                f"{min(mismatches)[0]} is "
                "missing, unknown or of another shape. Copy the run again, or train a new one."
            )
        for key, weight in weights.items():
            weight.data.copy_(tensors[key])

    def _validate_provenance(self, file_name: str, encoder: Encoder, metadata: dict[str, Any]) -> None:
        """Raise ``CatalogError`` unless a checkpoint matches ``encoder`` and this run's settings and shards."""
        if not encoder.matches_checkpoint(metadata["encoder"], metadata.get("probe", [])):
            raise CatalogError(
                f"{encoder.name} has other weights than the encoder that {self.directory} was trained with. "
                "Restore the original encoder."
            )
        if any(metadata.get(key, value) != value for key, value in self._provenance.items()):
            raise CatalogError(
                f"{self.directory / file_name} was trained with other settings or shards than those recorded in "
                f"{DESCRIPTION_FILE}. Copy the run again, or train a new one."
            )

    @property
    def _provenance(self) -> dict[str, str]:
        """The digests of the shards and the settings. ``model`` is omitted, so the encoder's directory may move."""
        settings = {name: value for name, value in self.description["settings"].items() if name != "model"}
        return {"fingerprint": self.description["fingerprint"], "settings": compute_digest(settings)}

    def write_checkpoint(self, file_name: str, tensors: dict[str, torch.Tensor], metadata: dict[str, Any]) -> None:
        """Write a safetensors file. ``metadata`` must be JSON-serializable; the format and provenance are added."""
        metadata = {"format_version": RUN_FORMAT, **self._provenance, **metadata}
        encoded_metadata = {key: json.dumps(value) for key, value in metadata.items()}
        with write_atomically(self.directory / file_name) as temporary_path:
            cpu_tensors = {key: tensor.detach().cpu() for key, tensor in tensors.items()}
            temporary_path.write_bytes(save(cpu_tensors, encoded_metadata))

    def read_checkpoint(self, file_name: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """Return a checkpoint's tensors, on the CPU, and its decoded metadata."""
        path = self.directory / file_name
        try:
            with safe_open(path, "pt") as file:
                metadata = {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
                require_known_format(path, metadata["format_version"], RUN_FORMAT)
                return {key: file.get_tensor(key).clone() for key in list(file.keys())}, metadata
        except (SafetensorError, KeyError, ValueError) as error:
            raise CatalogError(f"{path} is damaged ({error}). Copy it again, or train a new run.") from error

    def write_metrics(self, history: list[dict[str, float]], untrained_f1: float) -> None:
        """Write each epoch's metrics to metrics.jsonl, and plot them to curves.png."""
        from catalog.training.plots import plot_curves

        with write_atomically(self.directory / "metrics.jsonl") as temporary_path:
            temporary_path.write_text("".join(json.dumps(metrics) + "\n" for metrics in history))
        with write_atomically(self.directory / "curves.png") as temporary_path:
            plot_curves(history, untrained_f1, temporary_path)
