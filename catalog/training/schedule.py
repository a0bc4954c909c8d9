"""The per-parameter learning rates, and the schedules of the learning rate and the noise. All were chosen on val."""

from collections import defaultdict
from typing import Any

import torch

_WARM_UP_FRACTION = 0.03  # The fraction of all steps over which the learning rate rises.
_MIN_WARM_UP_STEPS = 100  # The minimum length of the warm-up, so a shorter run stays near its initial weights.
# The noise rises to its full strength over this many steps. Full noise would dominate the initial projection, and the
# head would compensate with scores that are far too high without noise.
_NOISE_RAMP_STEPS = 200

_SMALL_PARAMETER_SIZE = 200  # At the default width, all but the head's wide layers have fewer entries than this.
# Multiples of the learning rate.
_SMALL_PARAMETER_LR_SCALE = 5.0  # For parameters with fewer than _SMALL_PARAMETER_SIZE entries: scales and biases.
_ENCODER_LR_SCALE = 0.2  # For the encoder's LoRA matrices.
# The context layers' inputs have a positive mean, so an Adam step moves all residues in the same direction. At the full
# rate, the residues' features soon collapse.
_CONTEXT_LR_SCALE = 0.1


def build_parameter_groups(parameters: dict[str, torch.nn.Parameter]) -> list[dict[str, Any]]:
    """Group the parameters by their optimizer options, so that the fused optimizer needs one launch per group.

    Each group has an ``lr_scale``, the factor that the training loop applies to its learning rate.
    """
    parameters_by_options = defaultdict(list)
    for name, parameter in parameters.items():
        parameters_by_options[tuple(_get_optimizer_options(name, parameter).items())].append(parameter)
    return [{"params": group, **dict(options)} for options, group in parameters_by_options.items()]


def compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Return the factor for the 0-based ``step``: a linear warm-up, times a linear decay to 0 at ``step_count``."""
    warm_up = (step + 1) / (1 + max(_MIN_WARM_UP_STEPS, _WARM_UP_FRACTION * step_count))
    decay = 1 - step / step_count
    return min(warm_up, 1) * decay


def compute_noise_factor(step: int) -> float:
    """Return the factor on the embedding noise for the 0-based ``step``: a linear ramp from 0 to 1."""
    return min(step / _NOISE_RAMP_STEPS, 1.0)


def _get_optimizer_options(name: str, parameter: torch.Tensor) -> dict[str, float]:
    if parameter.numel() < _SMALL_PARAMETER_SIZE:
        return {"lr_scale": _SMALL_PARAMETER_LR_SCALE, "weight_decay": 0.0}
    if name.startswith("head.context."):
        return {"lr_scale": _CONTEXT_LR_SCALE}
    return {"lr_scale": _ENCODER_LR_SCALE if name.startswith("encoder.") else 1.0}
