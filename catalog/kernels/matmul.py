"""A register-blocked matrix multiplication with a fixed summation order.

BLAS is avoided because it starts its own threads and rounds differently on each machine.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point, jit_kernel
from catalog.kernels.simd import LANES, add_products, full, load, store

# The shape of the output block that is accumulated in registers.
BLOCK_ROWS = 4
BLOCK_COLUMNS = 2 * LANES


def multiply_matrices(left: NDArray, right: NDArray) -> NDArray:
    """Return ``left @ right`` in float32.

    ``right`` must be C-contiguous float32, and its number of columns must be a multiple of BLOCK_COLUMNS.
    """
    padded_left = np.zeros((len(left) + BLOCK_ROWS, left.shape[1]), np.float32)
    padded_left[: len(left)] = left
    out = np.empty((len(padded_left), right.shape[1]), np.float32)
    multiply_blocks(padded_left, len(left), right, right.shape[1], out)
    return out[: len(left)]


@jit_kernel
def copy_matrix(source: NDArray, destination: NDArray) -> None:
    """Copy ``source`` to the top left corner of ``destination``, converting the dtype."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            destination[i, j] = source[i, j]


@jit_borrowing_entry_point
def multiply_blocks(left: NDArray, row_count: int, right: NDArray, column_count: int, out: NDArray) -> None:
    """Write ``left[:row_count] @ right[:, :column_count]`` to ``out``, with a row stride of ``column_count``.

    Only complete blocks are computed, so ``column_count`` must be a multiple of BLOCK_COLUMNS, and ``left`` and ``out``
    must have capacity for ``row_count`` rounded up to a multiple of BLOCK_ROWS. All arrays are float32, or else
    int32: each element of ``left`` and ``right`` then holds two consecutive int16 values along the summed axis.
    """
    for j in range(0, column_count, BLOCK_COLUMNS):
        for i in range(0, row_count, BLOCK_ROWS):
            # Row r of the block is accumulated in two vectors: a<r> for its first half, and b<r> for its second.
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = full(0, out.dtype.type)
            row0, row1, row2, row3 = left[i], left[i + 1], left[i + 2], left[i + 3]
            for k in range(left.shape[1]):
                a = load(right, k * right.shape[1] + j)
                b = load(right, k * right.shape[1] + j + LANES)
                a0, b0 = add_products(a0, a, row0[k]), add_products(b0, b, row0[k])
                a1, b1 = add_products(a1, a, row1[k]), add_products(b1, b, row1[k])
                a2, b2 = add_products(a2, a, row2[k]), add_products(b2, b, row2[k])
                a3, b3 = add_products(a3, a, row3[k]), add_products(b3, b, row3[k])
            for row, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                store(out, (i + row) * column_count + j, a)
                store(out, (i + row) * column_count + j + LANES, b)
