"""Seeded random generators, a lazy permutation, systematic sampling, and integer apportionment."""

import math

import numpy as np
from numpy.typing import NDArray

from catalog.support.files import compute_digest


def create_rng(seed: int, *names: object) -> np.random.Generator:
    """Return a random generator seeded from ``seed`` and ``names``.

    Each purpose passes different names and gets an independent stream, so sampling for one never affects another.
    """
    return np.random.default_rng(int(compute_digest(seed, *names), 16))


class LazyPermutation:
    """A permutation of ``range(size)`` that is generated on demand, in constant memory.

    It is an arithmetic progression modulo ``size``, with a random start and a random stride that is coprime to
    ``size``. Consecutive indices are far apart, but not independent. ``len`` is the number of remaining indices.
    """

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self._next_index = int(rng.integers(max(size, 1)))
        self._remaining_count = size
        self._stride = int(size * rng.uniform(0.55, 0.7)) | 1
        while size and math.gcd(self._stride, size) != 1:
            self._stride += 1

    def __len__(self) -> int:
        return self._remaining_count

    def take(self, count: int) -> NDArray[np.int64]:
        """Consume and return the next ``count`` indices, or all remaining ones if there are fewer."""
        count = min(count, self._remaining_count)
        indices = (self._next_index + self._stride * np.arange(count + 1)) % max(self.size, 1)
        self._next_index = int(indices[-1])
        self._remaining_count -= count
        return indices[:-1]


def apportion_total(total: int, weights: list[float]) -> list[int]:
    """Divide ``total`` into integers in proportion to ``weights``, by the largest remainder method."""
    quotas = total * np.array(weights) / sum(weights)
    counts = np.floor(quotas + 1e-9).astype(int)
    counts[np.argsort(counts - quotas, kind="stable")[: total - counts.sum()]] += 1
    return counts.tolist()


def compute_evenly_spaced_indices(count: int, size: int) -> NDArray[np.int64]:
    """Return ``count`` evenly spaced indices in ``range(size)``, with repeats if ``count`` exceeds ``size``."""
    return (2 * np.arange(count) + 1) * size // max(1, 2 * count)
