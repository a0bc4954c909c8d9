"""The training loop, for a frozen encoder and for LoRA, on one process or several."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from catalog.errors import CatalogError, format_option
from catalog.model.cache import EmbeddingCache
from catalog.model.threads import TorchWorkers, use_torch_threads
from catalog.model.untrained import UntrainedModel
from catalog.shards.datasets import PairDataset
from catalog.support.parallel import Workers, split_into_chunks
from catalog.support.progress import Progress
from catalog.support.sampling import create_rng
from catalog.training.batches import Batch, compute_max_lengths, make_batches
from catalog.training.processes import ProcessGroup
from catalog.training.run import BEST_CHECKPOINT, LATEST_CHECKPOINT, Run
from catalog.training.schedule import build_parameter_groups, compute_learning_rate_factor, compute_noise_factor
from catalog.training.selection import select_best_epoch
from catalog.training.validation import ValidationResult, Validator, summarize_losses
from catalog.transport.loss import Loss

_CHECKPOINT_INTERVAL_SECONDS = 60.0
_MAX_GRADIENT_NORM = 1.0
# The pairs that one CPU thread takes from a batch. For the head alone, fewer would spend much of their time on
# overhead. The sizes are fixed, so that the noise does not depend on the number of threads.
_MICRO_BATCH_SIZE = 4
_LORA_MICRO_BATCH_SIZE = 1
# The number of training sequences that the whitening is fitted on: about 20,000 residues, if they are domains. That is
# few enough to embed for a LoRA run, which caches no other training sequences.
_WHITENING_SAMPLE_SIZE = 128


@dataclass
class _TrainingState:
    """What a resumed run needs besides the weights and the optimizer's state. The field names are checkpoint keys."""

    step: int = 0
    """The number of optimizer steps taken."""
    sums: list[float] = field(default_factory=lambda: [0.0] * len(Loss._fields))
    """The sum of each loss term over the current epoch's pairs so far, in the order of the fields of ``Loss``."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished epoch."""
    untrained_f1: float | None = None
    """The untrained encoder's mean F1 on val's positives; None until ``Trainer.prepare`` has computed it."""
    untrained_f1_scores: list[float] | None = None
    """Its F1 on each of those positives. A run of format 2 does not store them."""


class Trainer:
    """Trains a run's model, from its latest checkpoint if it has one. Call ``prepare``, then ``fit``."""

    def __init__(
        self, run: Run, processes: ProcessGroup, train_pairs: PairDataset, val_pairs: PairDataset, progress: Progress
    ) -> None:
        self.run = run
        self.processes = processes
        self.train_pairs = train_pairs
        self.val_pairs = val_pairs
        self.progress = progress
        self.settings = run.settings
        self.validator = Validator(val_pairs, processes, progress)
        torch.manual_seed(self.settings.seed)
        self.model = run.create_model(processes.device)
        self.parameters = self.model.get_trainable_parameters()
        for pairs in (train_pairs, val_pairs):
            lengths = compute_max_lengths(pairs)
            longest = pairs[int(lengths.argmax())]
            self.model.encoder.validate_length(int(lengths.max()), f"{longest['domain_a']} or {longest['domain_b']}")
        self.optimizer = torch.optim.AdamW(build_parameter_groups(self.parameters), fused=True)
        self.state = _TrainingState()
        self.steps_per_epoch = math.ceil(len(train_pairs) / self.settings.batch_size)
        if (run.directory / LATEST_CHECKPOINT).is_file():
            self._restore_checkpoint()

    def prepare(self, cache_directory: Path) -> None:
        """Fill the embedding cache, fit the head's whitening to train, and score the untrained encoder on val."""
        settings = self.settings
        state = self.state
        if len(state.history) == settings.epochs or (settings.lora_rank and state.untrained_f1_scores):
            return  # A resumed run needs no cache if it has finished or uses LoRA.
        encoder = self.run.create_encoder(self.processes.device) if settings.lora_rank else self.model.encoder
        cache = EmbeddingCache(cache_directory, encoder)
        train_sequences = _list_sequences(self.train_pairs)
        val_sequences = _list_sequences(self.val_pairs)
        whitening_sample = train_sequences[:: math.ceil(len(train_sequences) / _WHITENING_SAMPLE_SIZE)]
        sequences = sorted({*(whitening_sample if settings.lora_rank else train_sequences), *val_sequences})
        cache.fill(self.processes.take_shard(sequences), self.progress)
        self.processes.wait_for_all()
        cache.fill(sequences, self.progress)  # Without a shared file system, each machine must embed the rest too.
        self.model.cache = None if settings.lora_rank else cache
        if not state.step:
            embeddings = [cache[sequence] for sequence in whitening_sample]
            with use_torch_threads(1):
                self.model.head.fit_whitening(embeddings, encoder.quantization_step)
            for buffer in self.model.head.buffers():
                self.processes.broadcast_tensor(buffer)
        if state.untrained_f1_scores is None:
            state.untrained_f1_scores = self.validator.score_untrained_encoder(UntrainedModel(encoder, cache))
        if state.untrained_f1 is None:
            state.untrained_f1 = float(np.mean(state.untrained_f1_scores))

    @property
    def untrained_f1(self) -> float:
        """The untrained encoder's mean F1 on val."""
        assert self.state.untrained_f1 is not None, "The untrained encoder has not been scored yet."
        return self.state.untrained_f1

    def fit(self) -> list[dict[str, Any]]:
        """Train the remaining epochs, write checkpoints and metrics to the run, and return every epoch's metrics."""
        with TorchWorkers(self.processes.device) as workers, use_torch_threads(1):
            for epoch in range(len(self.state.history), self.settings.epochs):
                self._train_epoch(epoch, workers)
                self._finish_epoch(epoch, self.validate(workers))
        return self.state.history

    def validate(self, workers: TorchWorkers) -> ValidationResult:
        """Score the model's current weights on val."""
        assert self.state.untrained_f1_scores is not None, "The untrained encoder has not been scored yet."
        batches = self._make_epoch_batches(self.val_pairs, 0)
        return self.validator.validate_model(self.model, batches, self.state.untrained_f1_scores, workers)

    def _train_epoch(self, epoch: int, workers: TorchWorkers) -> None:
        """Take the remaining steps of the 0-based ``epoch``."""
        last_checkpoint_time = time.monotonic()
        batches = self._make_epoch_batches(self.train_pairs, epoch)
        start_index = self.state.step - epoch * self.steps_per_epoch
        for batch_index, micro_batches in enumerate(self._prefetch_batches(batches[start_index:]), start_index):
            self._train_step(micro_batches, len(batches[batch_index]), workers)
            self.progress(f"Epoch {epoch + 1} of {self.settings.epochs}", batch_index + 1, len(batches))
            if time.monotonic() - last_checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
                last_checkpoint_time = time.monotonic()

    def _make_epoch_batches(self, pairs: PairDataset, epoch: int) -> list[list[int]]:
        """Return the pair indices of each batch. Negatives, positives and analogues are stratified separately."""
        rng = create_rng(self.settings.seed, "batches", epoch)
        classes = pairs.column("label").to_numpy() + 2 * pc.equal(pairs.column("kind"), "analogous").to_numpy()
        return make_batches(compute_max_lengths(pairs), classes, self.settings.batch_size, rng)

    def _prefetch_batches(self, batches: list[list[int]]) -> Iterator[list[Batch]]:
        """Yield the micro-batches of each batch. With an accelerator, a background thread loads them ahead."""
        if self.processes.device.type == "cpu":
            yield from map(self._load_micro_batches, batches)
            return
        with Workers(1) as worker:
            yield from worker.map_tasks(self._load_micro_batches, batches)

    def _load_micro_batches(self, pair_indices: list[int]) -> list[Batch]:
        """Return this process's shard of a batch, divided into the parts that run in parallel. A GPU gets one part."""
        pairs = [self.train_pairs[index] for index in self.processes.take_shard(pair_indices)]
        size = len(pair_indices)
        if self.processes.device.type == "cpu":
            size = _LORA_MICRO_BATCH_SIZE if self.settings.lora_rank else _MICRO_BATCH_SIZE
        return [Batch(part, self.model) for part in split_into_chunks(pairs, size)]

    def _train_step(self, micro_batches: list[Batch], global_batch_size: int, workers: TorchWorkers) -> None:
        """Take one optimizer step. Raise ``CatalogError`` if the gradient is not finite.

        Gradients are summed over all micro-batches and processes, so they do not depend on how the batch is divided.
        """
        state = self.state
        settings = self.settings
        self.model.head.train()
        self.model.head.noise = settings.noise * compute_noise_factor(state.step)
        parameters = list(self.parameters.values())

        def compute_loss_and_gradients(index: int) -> list[torch.Tensor]:
            seed = int(create_rng(settings.seed, state.step, self.processes.rank, index).integers(2**62))
            *_, loss = micro_batches[index].run_model(seed)
            gradients = torch.autograd.grad(loss.total.sum() / global_batch_size, parameters)
            return [torch.stack(loss).detach().sum(1), *gradients]

        results = workers.map_tasks(compute_loss_and_gradients, range(len(micro_batches)))
        # A process has no micro-batch if the batch has fewer pairs than there are processes.
        sums = next(results, None) or [parameters[0].new_zeros(len(Loss._fields)), *map(torch.zeros_like, parameters)]
        for tensors in results:
            sums = [total + tensor for total, tensor in zip(sums, tensors, strict=True)]
        loss_terms, *summed_gradients = self.processes.sum_tensors(sums)
        for parameter, gradient in zip(parameters, summed_gradients, strict=True):
            parameter.grad = gradient
        norm = torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        norm_value, *batch_sums = torch.cat([norm[None], loss_terms]).tolist()  # One transfer from the device.
        if not math.isfinite(norm_value):
            raise CatalogError(
                f"Training diverged at step {state.step + 1}. "
                f"Start again with a lower {format_option('learning_rate')}."
            )
        rate_factor = compute_learning_rate_factor(state.step, settings.epochs * self.steps_per_epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = settings.learning_rate * group["lr_scale"] * rate_factor
        self.optimizer.step()
        state.sums = [epoch_sum + batch_sum for epoch_sum, batch_sum in zip(state.sums, batch_sums, strict=True)]
        state.step += 1

    def _finish_epoch(self, epoch: int, validation: ValidationResult) -> None:
        """Record the metrics of the 0-based ``epoch``, and save the checkpoints."""
        state = self.state
        train_losses = summarize_losses("train", np.array(state.sums) / len(self.train_pairs))
        metrics = {"epoch": epoch + 1, **train_losses, **validation.metrics}
        state.history.append(metrics)
        state.sums = _TrainingState().sums
        if self.processes.is_main:
            best_epoch, _ = select_best_epoch(state.history, self.untrained_f1)
            if best_epoch in (0, epoch + 1):
                metadata = {"epoch": best_epoch, "calibration": validation.calibration, "subtracts_null": True}
                metadata |= self.model.encoder.checkpoint_metadata
                tensors = self.model.get_checkpoint_tensors() if best_epoch else {}
                self.run.write_checkpoint(BEST_CHECKPOINT, tensors, metadata)
            self.run.write_metrics(state.history, self.untrained_f1)
        # Save the training state last: if the process is killed earlier, resuming repeats the validation.
        self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        """Write the weights, the optimizer's state and the training state, on the main process only."""
        if not self.processes.is_main:
            return
        tensors = self.model.get_checkpoint_tensors()
        for name, parameter in self.parameters.items():
            tensors |= {f"{name}/{key}": value for key, value in self.optimizer.state[parameter].items()}
        metadata = {"position": asdict(self.state), **self.model.encoder.checkpoint_metadata}
        self.run.write_checkpoint(LATEST_CHECKPOINT, tensors, metadata)

    def _restore_checkpoint(self) -> None:
        tensors, metadata = self.run.read_checkpoint(LATEST_CHECKPOINT)
        optimizer_shapes = {
            f"{name}/{state_key}": torch.Size() if state_key == "step" else parameter.shape
            for name, parameter in self.parameters.items()
            for state_key in ("step", "exp_avg", "exp_avg_sq")
        }
        self.run.restore_weights(LATEST_CHECKPOINT, self.model, tensors, metadata, optimizer_shapes)
        self.state = _TrainingState(**metadata["position"])
        for key in optimizer_shapes:
            name, state_key = key.split("/")
            parameter = self.parameters[name]
            self.optimizer.state[parameter][state_key] = tensors[key].to(parameter.device)


def _list_sequences(pairs: PairDataset) -> list[str]:
    """Return the distinct sequences of ``pairs``, sorted."""
    return sorted({sequence for side in "ab" for sequence in pc.unique(pairs.column(f"sequence_{side}")).to_pylist()})
