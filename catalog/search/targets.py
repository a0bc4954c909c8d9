"""The sequence database of the profile search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catalog.hmm.priors import encode_sequence
from catalog.hmm.profile import UNITS_PER_BIT


@dataclass
class Targets:
    """The sequence database of a search, and the options for reporting its hits."""

    sequences: list[str]
    """Tag-masked sequences."""
    reported_indices: Sequence[int]
    """The targets whose hits are reported, as sorted indices into ``sequences``."""
    includable_count: int
    """Only the first ``includable_count`` sequences can be included in profiles."""
    report_segments: bool = False
    """Whether to report each alignment, of any length, as one hit for every segment between its long gaps."""
    unrestricted_start: int = 0
    """Every query searches the targets from this index on, regardless of ``Query.candidate_indices``."""
    are_queries: bool = False
    """Whether each reported target is also the query with the same index, and so finds its own near-duplicates."""

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached arrays from the pickled state."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def get_residues(self, index: int) -> NDArray[np.uint8]:
        """Return the residue codes of ``sequences[index]``."""
        return self.residues[self.starts[index] : self.starts[index + 1]]

    @cached_property
    def residues(self) -> NDArray[np.uint8]:
        """The residue codes of all sequences, concatenated."""
        return encode_sequence("".join(self.sequences))

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The offset of each sequence in ``residues``, followed by the total length."""
        return np.cumsum([0, *map(len, self.sequences)])

    @cached_property
    def is_reported(self) -> NDArray[np.bool_]:
        """``reported_indices`` as a mask over the sequences."""
        return np.isin(np.arange(len(self.sequences)), self.reported_indices)

    @cached_property
    def length_penalties(self) -> NDArray[np.float32]:
        """For each sequence, the cost of HMMER's length model relative to the null model, in gapless score units."""
        lengths = np.diff(self.starts)
        null_bits = lengths * np.log2(lengths / (lengths + 1)) - np.log2(lengths + 1)
        return (UNITS_PER_BIT * (null_bits + 3 / math.log(2) - 2 * np.log2(3 / (lengths + 3)))).astype(np.float32)
