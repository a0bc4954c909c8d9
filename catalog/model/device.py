"""Choose the device, and the precision of matrix products on it."""

import warnings
from typing import NamedTuple

import torch

from catalog.errors import CatalogError, format_option
from catalog.model.download import summarize_error

_INSTALLATION_ADVICE = "Install a build of torch that matches the GPU and its driver (https://pytorch.org/get-started)"


class DeviceChoice(NamedTuple):
    """The result of ``select_device``."""

    device: torch.device
    notes: list[str]
    """A warning if ``auto`` chose the CPU although the machine has a GPU."""


def select_device(name: str, default_gpu_index: int | None = None) -> DeviceChoice:
    """Return the device that ``name`` asks for. Raise ``CatalogError`` if it is a GPU that torch cannot compute on.

    Args:
        name: A valid value of the option ``device``: auto, cpu, cuda or cuda:N.
        default_gpu_index: The GPU for auto and cuda; by default torch's current one.
    """
    if name == "cpu":
        return DeviceChoice(torch.device("cpu"), [])
    cpu_advice = f"{_INSTALLATION_ADVICE}, or pass {format_option('device', 'cpu')}."
    # torch reports an outdated driver and an unsupported GPU as warnings.
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        if not torch.cuda.is_available():
            reason = summarize_error(caught_warnings[0].message) if caught_warnings else None  # type: ignore[arg-type]
            if name == "auto":
                notes = [f"The CPU was used, because torch cannot use the GPU: {reason} {_INSTALLATION_ADVICE}."]
                return DeviceChoice(torch.device("cpu"), notes if reason else [])
            raise CatalogError(
                f"{format_option('device', name)} needs a GPU, but torch {torch.__version__} "
                f"{f'cannot use it: {reason}' if reason else 'finds none.'} {cpu_advice}"
            )
        try:
            requested_index = name.partition(":")[2] or default_gpu_index
            index = torch.cuda.current_device() if requested_index is None else int(requested_index)
            if index >= (gpu_count := torch.cuda.device_count()):
                raise CatalogError(f"There is no GPU cuda:{index}. torch finds {gpu_count}, numbered from 0.")
            device = torch.device("cuda", index)
            matrix = torch.ones(2, 2, device=device)
            (matrix @ matrix).sum().item()  # Fails if this build of torch has no kernels for the GPU.
        except RuntimeError as error:
            raise CatalogError(
                f"torch {torch.__version__} cannot compute on the GPU: {summarize_error(error)} {cpu_advice}"
            ) from error
    return DeviceChoice(device, [])


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` has bfloat16 instructions, which multiply two or three times as fast as float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
