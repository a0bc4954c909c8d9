"""A simulated GPU. Its tensors report another device, cannot be mixed with CPU tensors, and count synchronizations.

It verifies that code puts every tensor on the right device. It does not test CUDA's own kernels, or speed.
"""

import contextlib
import sys
import warnings
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from catalog.model import posterior, prefixes_cpu
from catalog.transport import solver

aten = torch.ops.aten
SIMULATED_DEVICE = torch.device("meta")
SYNCHRONIZING_OPERATORS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal}


class DeviceTensor(torch.Tensor):
    """A wrapper around a CPU tensor that reports ``SIMULATED_DEVICE``."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, cpu_tensor):
        tensor = cls._make_wrapper_subclass(
            cls,
            cpu_tensor.shape,
            device=SIMULATED_DEVICE,
            strides=cpu_tensor.stride(),
            storage_offset=cpu_tensor.storage_offset(),
            dtype=cpu_tensor.dtype,
        )
        tensor.cpu_tensor = cpu_tensor
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        raise AssertionError("A DeviceTensor was used outside simulate_gpu().")


class SimulatedDeviceMode(TorchDispatchMode):
    """Runs every operation on the CPU, and counts in ``sync_count`` those that would block the host on a GPU."""

    sync_count = 0
    device = SIMULATED_DEVICE

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = dict(options or {})
        operator = operation.overloadpacket
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        wrappers = {id(tensor.cpu_tensor): tensor for tensor in tensors if isinstance(tensor, DeviceTensor)}
        is_output_on_device = options["device"] == SIMULATED_DEVICE if options.get("device") else bool(wrappers)
        if operator is aten._to_copy and is_output_on_device != bool(wrappers):
            # Only a non-blocking copy to the device is asynchronous.
            self.sync_count += not (is_output_on_device and options.get("non_blocking"))
            options |= {"non_blocking": False}
        elif wrappers:
            is_mixed = any(tensor.ndim and not isinstance(tensor, DeviceTensor) for tensor in tensors)
            assert not is_mixed or operator in (aten.copy_, aten.index), f"{operation} mixes devices"
            self.sync_count += is_mixed or operator in SYNCHRONIZING_OPERATORS
        if "device" in options:
            options["device"] = torch.device("cpu")
        arguments, options = tree_map(
            lambda leaf: leaf.cpu_tensor if isinstance(leaf, DeviceTensor) else leaf, (arguments, options)
        )

        def wrap_output(output):
            if not (is_output_on_device and isinstance(output, torch.Tensor)):
                return output
            if operator is aten.copy_ and id(output) not in wrappers:
                return output
            if operation._schema.is_mutable and id(output) in wrappers:
                return wrappers[id(output)]
            return DeviceTensor(output)

        return tree_map(wrap_output, operation(*arguments, **options))


def _wrap_cpu_kernel(kernel):
    def launch_kernel(*tables):
        with _disable_current_modes():
            kernel(*(table.cpu_tensor for table in tables))

    return launch_kernel


@contextlib.contextmanager
def simulate_gpu(monkeypatch, *, has_triton=True):
    """Yield a ``SimulatedDeviceMode``. Autocast, which lacks this device, is off; Numba's kernels replace Triton's."""
    with monkeypatch.context() as patch, SimulatedDeviceMode() as mode:
        if has_triton:
            backend = SimpleNamespace(
                run_forward=_wrap_cpu_kernel(prefixes_cpu.run_forward),
                run_backward=_wrap_cpu_kernel(prefixes_cpu.run_backward),
            )
            patch.setattr(posterior, "_select_backend", lambda device: backend)
        patch.setattr(torch, "autocast", lambda *arguments, **options: contextlib.nullcontext())
        patch.setattr(torch, "is_autocast_enabled", lambda *device: False)
        patch.setattr(solver, "_SUPPORTED_DEVICE_TYPES", ("cpu", SIMULATED_DEVICE.type))
        patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *arguments: None)
        yield mode


@contextlib.contextmanager
def use_real_gpu(monkeypatch):
    """Yield an object with the ``device`` and a ``sync_count``, which counts torch's synchronization warnings."""
    counter = SimpleNamespace(sync_count=0, device=torch.device("cuda"))

    def count_warning(message, *details):
        counter.sync_count += "synchronizing" in str(message)

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = count_warning
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield counter
        finally:
            torch.cuda.set_sync_debug_mode("default")
