"""Convert and validate C-alpha traces for TM-align, whether they come from arrays, files or the catalog."""

import math
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from catalog.errors import CatalogError
from catalog.support.limits import MAX_ALIGNED_LENGTH
from catalog.tmalign.chains import measure_extent_and_line_rmsd

if TYPE_CHECKING:
    import polars as pl

MIN_RESIDUES = 9
"""The minimum chain length for TM-align, which is the length of CATH's shortest domain.

For a shorter chain, TM-align superposes only two points, so rounding errors determine the result.
"""
_MAX_CENTRED_COORDINATE = 10_000  # The maximum distance from a trace's centroid along any axis, in angstroms.
_MIN_LINE_DEVIATION = 0.05  # A trace whose RMS distance from a line is below this many angstroms is collinear.


def restore_trace(coordinates: ArrayLike) -> NDArray[np.float64]:
    """Convert the catalog's float32 coordinates to float64, rounded to the three decimals of the original file."""
    return np.asarray(coordinates, np.float64).round(3)


def validate_trace(coordinates: ArrayLike, name: str) -> NDArray[np.float64]:
    """Validate coordinates for TM-align, and return them as a float64 array of shape (n, 3).

    Args:
        coordinates: C-alpha coordinates in angstroms.
        name: The parameter, file or domain to name in an error message.

    Raises:
        CatalogError: If the shape or length is unsupported, or the coordinates are not finite, too large or collinear.
    """
    try:
        trace = np.asarray(coordinates, np.float64)
    except (TypeError, ValueError) as error:
        raise CatalogError(f"{name} must be an array of numbers with shape (n, 3).") from error
    if trace.ndim != 2 or trace.shape[1] != 3:
        raise CatalogError(f"{name} must have shape (n, 3), not {trace.shape}.")
    if not MIN_RESIDUES <= len(trace) <= MAX_ALIGNED_LENGTH:
        raise CatalogError(
            f"{name} has {len(trace):,} residues; TM-align takes {MIN_RESIDUES} to {MAX_ALIGNED_LENGTH:,}."
        )
    max_coordinate, line_deviation = measure_extent_and_line_rmsd(np.ascontiguousarray(trace))
    if not math.isfinite(max_coordinate):
        raise CatalogError(f"{name} has coordinates that are not finite. Remove the residues with NaN or infinity.")
    if max_coordinate > _MAX_CENTRED_COORDINATE:
        raise CatalogError(
            f"{name} has a coordinate {max_coordinate:.6g} from its centroid, but the maximum is "
            f"{_MAX_CENTRED_COORDINATE:,}. Coordinates must be in angstroms."
        )
    if line_deviation < _MIN_LINE_DEVIATION:
        raise CatalogError(f"{name} has all its atoms on one line or point, so no superposition is defined.")
    return trace


def is_alignable(trace: NDArray[np.float64]) -> bool:
    """Return whether ``validate_trace`` accepts ``trace``."""
    try:
        validate_trace(trace, "trace")
    except CatalogError:
        return False
    return True


def load_alignable_traces(names: pl.Series, coordinates: pl.Series) -> tuple[dict[str, NDArray[np.float64]], list[str]]:
    """Convert a column of stored coordinates to traces, skipping those that TM-align cannot align.

    Args:
        names: The id of each row.
        coordinates: Each row's list of C-alpha positions.

    Returns:
        The valid traces by id, in row order, and an error message for each skipped row.
    """
    points = restore_trace(coordinates.explode().drop_nulls().to_numpy())
    lengths = coordinates.list.len().to_list()
    traces = {}
    error_messages = []
    for name, end, length in zip(names, accumulate(lengths), lengths, strict=True):
        try:
            traces[name] = validate_trace(points[end - length : end], name)
        except CatalogError as error:
            error_messages.append(str(error))
    return traces, error_messages
