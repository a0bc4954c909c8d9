"""Convert between residue indices and their text form, such as ``1-80,190-231``, which is 1-based and inclusive."""

import numpy as np
from numpy.typing import NDArray


def format_ranges(indices: NDArray[np.int64]) -> str:
    """Return the text form of increasing 0-based ``indices``."""
    segments = np.split(indices + 1, np.flatnonzero(np.diff(indices) > 1) + 1)
    return ",".join(f"{segment[0]}-{segment[-1]}" for segment in segments)


def parse_ranges(text: str) -> NDArray[np.int64]:
    """Return the 0-based indices for the result of ``format_ranges``."""
    bounds = (segment.split("-") for segment in text.split(","))
    return np.concatenate([np.arange(int(first) - 1, int(last)) for first, last in bounds])
