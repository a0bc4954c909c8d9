"""The processes that share one training run, as torchrun starts them."""

import atexit
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, distributed


def get_local_rank() -> int | None:
    """Return this process's index on its machine, or None if no launcher started it."""
    return int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else None


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank among ``size`` processes. Every process must call each method that communicates."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        """Connect to the launcher's other processes, if there are any. This process computes on ``device``."""
        if get_local_rank() is None or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not distributed.is_initialized():
            distributed.init_process_group(distributed.get_default_backend_for_device(device))
            atexit.register(distributed.destroy_process_group)
        return cls(device, distributed.get_rank(), distributed.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this process is the one that writes the run's files."""
        return self.rank == 0

    def take_shard[Item](self, items: list[Item]) -> list[Item]:
        """Return the ``items`` that this process is responsible for."""
        return items[self.rank :: self.size]

    def wait_for_all(self) -> None:
        """Block until every process has reached this call."""
        if self.size > 1:
            distributed.barrier()

    def gather_items[Item](self, items: list[Item]) -> list[Item]:
        """Return the ``items`` of all processes, concatenated in order of rank. They must be picklable."""
        if self.size == 1:
            return items
        items_by_rank: list[Any] = [None] * self.size
        distributed.all_gather_object(items_by_rank, items)
        return list(chain(*items_by_rank))

    def broadcast_tensor(self, tensor: Tensor) -> None:
        """Overwrite ``tensor`` with the main process's values."""
        if self.size > 1:
            distributed.broadcast(tensor, 0)

    def sum_tensors(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return each tensor's sum over all processes, in one collective operation."""
        if self.size == 1:
            return tensors
        flattened = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flattened)
        parts = flattened.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]
