"""Convert NumPy arrays to nested Arrow columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def build_list_column(rows: Sequence[NDArray | None], item_shape: tuple[int, ...] = ()) -> pa.ListArray:
    """Build an Arrow column with one variable-length list for each row.

    Args:
        rows: For each row, an array of shape (length, *item_shape), or None for a null. If there is no array, the
            element type is float32.
        item_shape: The shape of each list item, which becomes nested fixed-size lists. By default items are scalars.
    """
    non_null_rows = [row for row in rows if row is not None] or [np.empty(0, np.float32)]
    values = pa.array(np.concatenate(non_null_rows).ravel())
    for size in reversed(item_shape):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    offsets = np.cumsum([0, *(0 if row is None else len(row) for row in rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array([row is None for row in rows], pa.bool_()))
