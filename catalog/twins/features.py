"""Geometric features of each residue's environment, computed from C-alpha coordinates only.

They are expressed in the residue's local coordinate frame, so they are invariant under rigid transforms. A feature
vector has two sections:

1. The position of each residue within _WINDOW_RADIUS along the chain.
2. A histogram of all other residues, binned by sequence separation and by radial shell. Each bin holds the weighted
   sums of 1, of the unit direction to the residue, and of the cosine between the two residues' chain tangents.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point, jit_inline
from catalog.tmalign.geometry import Point, add_points, cross, dot, scale_point, subtract_points

_WINDOW_RADIUS = 4  # In residues.
_WINDOW_FEATURE_COUNT = 2 * _WINDOW_RADIUS * 3
_SEPARATION_BOUNDS = (12, 28, 64)  # The inclusive upper bounds of all sequence separation bins but the last.
_SEPARATION_BIN_COUNT = 2 * (len(_SEPARATION_BOUNDS) + 1)  # Preceding and following residues have separate bins.
# A residue's weight is linearly interpolated between two adjacent shells, and falls to zero at 21 angstroms.
_SHELL_COUNT = 5
_FIRST_SHELL_RADIUS = 5.0  # In angstroms.
_SHELL_SPACING = 3.2  # In angstroms.
_VALUES_PER_BIN = 5  # The total weight, three components of the direction, and the cosine between the tangents.
FEATURE_COUNT = _WINDOW_FEATURE_COUNT + _SEPARATION_BIN_COUNT * _SHELL_COUNT * _VALUES_PER_BIN


@jit_entry_point
def compute_features(trace: NDArray) -> NDArray:
    """Return float32 features of shape (residues, FEATURE_COUNT) for a trace of shape (residues, 3)."""
    length = len(trace)
    max_distance = _FIRST_SHELL_RADIUS + _SHELL_COUNT * _SHELL_SPACING
    features = np.zeros((length, FEATURE_COUNT), np.float32)
    tangents = np.empty((length, 3))
    for i in range(length):
        chord = subtract_points(_get_clamped_row(trace, i + 2), _get_clamped_row(trace, i - 2))
        tangents[i, 0], tangents[i, 1], tangents[i, 2] = _normalize(chord)
    for i in range(length):
        frame_index = min(max(i, 1), length - 2)  # A terminal residue uses the axes of its neighbour.
        frame_point = _get_clamped_row(trace, frame_index)
        to_next = _normalize(subtract_points(_get_clamped_row(trace, frame_index + 1), frame_point))
        to_previous = _normalize(subtract_points(_get_clamped_row(trace, frame_index - 1), frame_point))
        x_axis = _normalize(subtract_points(to_next, to_previous))
        y_axis = _normalize(add_points(to_next, to_previous))
        z_axis = cross(x_axis, y_axis)
        origin = _get_clamped_row(trace, i)
        tangent = _get_clamped_row(tangents, i)
        for j in range(length):
            displacement = subtract_points(_get_clamped_row(trace, j), origin)
            separation = abs(j - i)
            if j == i or dot(displacement, displacement) >= max_distance * max_distance:
                continue
            x, y, z = dot(displacement, x_axis), dot(displacement, y_axis), dot(displacement, z_axis)
            if separation <= _WINDOW_RADIUS:
                offset = 3 * (j - i + _WINDOW_RADIUS - (j > i))
                features[i, offset], features[i, offset + 1], features[i, offset + 2] = x, y, z
                continue
            separation_bin = (j > i) * _SEPARATION_BIN_COUNT // 2
            for bound in _SEPARATION_BOUNDS:
                separation_bin += separation > bound
            distance = np.sqrt(dot(displacement, displacement)) + 1e-9
            values = (1.0, x / distance, y / distance, z / distance, dot(tangent, _get_clamped_row(tangents, j)))
            fractional_shell = max(0.0, (distance - _FIRST_SHELL_RADIUS) / _SHELL_SPACING)
            for shell in range(int(fractional_shell), min(int(fractional_shell) + 2, _SHELL_COUNT)):
                offset = _WINDOW_FEATURE_COUNT + (separation_bin * _SHELL_COUNT + shell) * _VALUES_PER_BIN
                weight = 1 - abs(fractional_shell - shell)
                for k in range(_VALUES_PER_BIN):
                    features[i, offset + k] += weight * values[k]
    return features


@jit_inline
def _get_clamped_row(points: NDArray, index: int) -> Point:
    """Return row ``index`` of an array of shape (n, 3), or the nearest row if the index is out of range."""
    row = min(max(index, 0), len(points) - 1)
    return points[row, 0], points[row, 1], points[row, 2]


@jit_inline
def _normalize(a: Point) -> Point:
    return scale_point(a, 1 / np.sqrt(dot(a, a) + 1e-9))
