"""Recover the rigid transform that gives a finished alignment its TM-score."""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_borrowing_entry_point
from catalog.tmalign.alignment import TMAlignment
from catalog.tmalign.geometry import store_transforms
from catalog.tmalign.parameters import compute_final_scales
from catalog.tmalign.rotation_search import search_rotation
from catalog.tmalign.workspace import Workspace, allocate_workspace


def compute_superposition(trace_a: NDArray, trace_b: NDArray, alignment: TMAlignment) -> tuple[NDArray, NDArray]:
    """Compute the transform under which ``trace_a @ rotation.T + translation`` scores ``alignment.tm_b``.

    Args:
        trace_a: The first chain's C-alpha coordinates, of shape (n, 3).
        trace_b: The second chain's, of shape (m, 3).
        alignment: The result of ``tm_align(trace_a, trace_b)``.

    Returns:
        The rotation, of shape (3, 3), and the translation, of shape (3,), in float64.
    """
    workspace = allocate_workspace(len(trace_a), len(trace_b))
    pair_count = len(alignment.aligned_a)
    centroid_a = trace_a.mean(axis=0)
    centroid_b = trace_b.mean(axis=0)
    workspace.search_buffers.x[:, :pair_count] = (trace_a[alignment.aligned_a] - centroid_a).T
    workspace.search_buffers.y[:, :pair_count] = (trace_b[alignment.aligned_b] - centroid_b).T
    _store_best_transform(pair_count, len(trace_b), workspace)
    rotation, translation = np.split(workspace.cache.transforms[:, 0].astype(np.float64), [9])
    rotation = rotation.reshape(3, 3)
    return rotation, translation + centroid_b - rotation @ centroid_a


@jit_borrowing_entry_point
def _store_best_transform(pair_count: int, length: int, workspace: Workspace) -> None:
    """Write the transform that maximizes the TM-score normalized by ``length`` to slot 0 of the cache."""
    _, transform = search_rotation(pair_count, np.int64(1), compute_final_scales(length), workspace.search_buffers)
    store_transforms(workspace.cache.transforms, 0, transform)
