"""The memory layout of a padded batch of plans, and matrix-vector products over it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

type Vectors = Any
"""One value per row, or per column, of each plan: an array of ``BatchLayout.xp``, of shape (batch, n) or (batch, m)."""

_CALL_OVERHEAD_IN_CELLS = 8_000  # On a CPU, one torch call takes as long as processing this many matrix cells.
# Each convergence check synchronizes an accelerator with the host. Training needs about this many iterations.
_ACCELERATOR_CHECK_INTERVAL = 5


class BatchLayout:
    """The blocks of a padded (batch, n, m) tensor that the solver processes.

    By default the batch is one block. On a CPU, a heavily padded batch is cropped to one block per plan.

    Attributes:
        row_mask: Of shape (batch, n); false for padding, and throughout a plan that has no rows or no columns.
        column_mask: The same, of shape (batch, m).
        mask_vectors: Both masks as ``Vectors``.
        blocks: For each block, its slice of the batch, its row count and its column count.
        xp: The array library of ``Vectors``: NumPy on a CPU, where its calls cost a fraction of torch's; else torch.
        check_interval: The number of iterations between convergence checks.
    """

    def __init__(self, mask_a: Tensor, mask_b: Tensor) -> None:
        is_nonempty = (mask_a.any(1) & mask_b.any(1))[:, None]
        self.row_mask = mask_a & is_nonempty
        self.column_mask = mask_b & is_nonempty
        batch_size, n = mask_a.shape
        m = mask_b.shape[1]
        self.blocks = [(slice(0, batch_size), n, m)]
        self.xp: Any = np if mask_a.is_cpu else torch
        self.mask_vectors = self.as_vectors(self.row_mask), self.as_vectors(self.column_mask)
        self.check_interval = 1 if mask_a.is_cpu else _ACCELERATOR_CHECK_INTERVAL
        if mask_a.is_cpu and n * m > _CALL_OVERHEAD_IN_CELLS:
            shapes = zip(_compute_extents(self.row_mask), _compute_extents(self.column_mask), strict=True)
            cropped = [(slice(index, index + 1), rows, columns) for index, (rows, columns) in enumerate(shapes)]
            if sum(rows * columns + _CALL_OVERHEAD_IN_CELLS for _, rows, columns in cropped) < batch_size * n * m:
                self.blocks = cropped

    def as_vectors(self, tensor: Tensor) -> Vectors:
        """Return an ``xp`` array that shares the memory of ``tensor``."""
        return tensor.numpy() if self.xp is np else tensor

    def as_tensor(self, vectors: Vectors, dtype: torch.dtype = torch.float64) -> Tensor:
        """Return ``vectors`` as a tensor on the masks' device."""
        return torch.as_tensor(vectors, dtype=dtype, device=self.row_mask.device)

    def slice_matrices(self, matrices: Tensor) -> list[Tensor]:
        """Return a view of each block of ``matrices``, of shape (batch, n, m)."""
        return [matrices[batch_slice, :n, :m] for batch_slice, n, m in self.blocks]

    def slice_vectors(self, row_values: Tensor, column_values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each block's views of per-row and per-column values, shaped to broadcast against the block."""
        for batch_slice, n, m in self.blocks:
            yield row_values[batch_slice, :n, None], column_values[batch_slice, None, :m]


class MatrixVectorProduct:
    """A callable that multiplies each matrix of a batch by a vector, through buffers that are sliced only once.

    Args:
        layout: The batch's layout.
        blocks: The matrices, as one tensor per block of ``layout``.
        transpose: Multiply by the transposes, so that the result has one entry per column instead of per row.
    """

    def __init__(self, layout: BatchLayout, blocks: list[Tensor], *, transpose: bool = False) -> None:
        masks = (layout.row_mask, layout.column_mask) if transpose else (layout.column_mask, layout.row_mask)
        inputs, outputs = (blocks[0].new_zeros(mask.shape) for mask in masks)
        self._input_buffer = layout.as_vectors(inputs)
        self._output_buffer = layout.as_vectors(outputs)
        self._float64_zero = layout.as_vectors(inputs.new_zeros(1, dtype=torch.float64))
        self._operations: list[tuple[Any, Tensor, Tensor, Tensor]] = []
        for (batch_slice, *_), block in zip(layout.blocks, blocks, strict=True):
            matrices = block.mT if transpose else block
            block_input = inputs[batch_slice, : matrices.shape[2]]
            block_output = outputs[batch_slice, : matrices.shape[1]]
            if len(block) == 1:
                self._operations.append((torch.mv, matrices[0], block_input[0], block_output[0]))
            else:
                self._operations.append((torch.bmm, block_input[:, None], matrices.mT, block_output[:, None]))

    def __call__(self, vectors: Vectors) -> Vectors:
        """Return the products as a new float64 array."""
        self._input_buffer[:] = vectors
        for multiply, left, right, output in self._operations:
            multiply(left, right, out=output)
        return self._output_buffer + self._float64_zero  # Copies and promotes, in NumPy and torch alike.


def _compute_extents(mask: Tensor) -> list[int]:
    """Return, for each row of ``mask``, the index after its last true entry, or 1 if it has none."""
    return (mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(1).clamp_min(1).tolist()
