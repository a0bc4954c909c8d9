"""TM-align's distance scales, with the constants of TM-align 20210224."""

from typing import NamedTuple

from catalog.kernels.compilation import jit_inline

NO_CUTOFF = 1e18  # A value of ``DistanceScales.cutoff``, in angstroms, that no distance exceeds.


class DistanceScales(NamedTuple):
    """The distances, in angstroms, that parameterize a TM-score and the search for its superposition."""

    d0: float
    """The distance at which a residue pair scores 0.5."""
    selection_radius: float
    """Pairs within about this distance are selected for the next superposition."""
    cutoff: float
    """Pairs beyond this distance score 0."""


@jit_inline
def compute_search_scales(shorter_length: int) -> DistanceScales:
    """Return the scales used while searching for an alignment, which have a larger d0 than the final ones."""
    d0 = (0.168 if shorter_length <= 19 else _compute_d0(shorter_length)) + 0.8
    return DistanceScales(d0, _compute_selection_radius(d0), 1.5 * shorter_length**0.3 + 3.5)


@jit_inline
def compute_final_scales(length: int) -> DistanceScales:
    """Return the scales of the TM-score that is normalized by ``length``."""
    d0 = 0.5 if length <= 21 else max(0.5, _compute_d0(length))
    return DistanceScales(d0, _compute_selection_radius(d0), NO_CUTOFF)


@jit_inline
def _compute_d0(length: int) -> float:
    return 1.24 * (length - 15.0) ** (1 / 3) - 1.8


@jit_inline
def _compute_selection_radius(d0: float) -> float:
    return min(8.0, max(4.5, d0))


@jit_inline
def compute_fixed_point_unit(max_value: float) -> int:
    """Return the power of two that represents 1.0 in 32-bit fixed point, such that ``max_value`` does not overflow."""
    unit = 1 << 23
    while unit * max_value >= 2**31:
        unit >>= 1
    return unit
