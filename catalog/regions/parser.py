"""Find a chain's regions by cutting it recursively. A small network scores each proposed cut.

``data/fit_parser.py`` trains the network to predict how well a cut agrees with CATH's domains.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from catalog.kernels.network import load_network, run_network
from catalog.regions.contacts import ContactGraph, build_contact_graph
from catalog.regions.cuts import MIN_REGION_LENGTH, propose_cuts
from catalog.regions.features import compute_cut_features

# The best cut is made if its probability reaches _CUT_PROBABILITY, which was chosen by cross-validation. Within the
# doubtful range, the other reading is returned too.
_CUT_PROBABILITY = 0.3
_DOUBTFUL_PROBABILITIES = (0.15, 0.6)
# A linker is a run of at least this many residues whose pLDDT, averaged over a window, is below the minimum.
_MIN_LINKER_LENGTH = 10
_MIN_PLDDT = 60
_PLDDT_WINDOW_LENGTH = 7


class Region(NamedTuple):
    """One structural domain of a chain."""

    indices: NDArray[np.int64]
    """The increasing 0-based indices of its residues."""
    is_alternative: bool
    """Whether it belongs to the less likely reading of a doubtful cut. The other regions of a chain do not overlap."""


def find_regions(trace: NDArray[np.float64], plddt: NDArray[np.floating] | None = None) -> list[Region]:
    """Return at least one region. They are ordered by their first residue, with the alternative ones last.

    Args:
        trace: The C-alpha coordinates, of shape (residues, 3).
        plddt: For a predicted model, each residue's confidence, from 0 to 100 or to 1. Linkers are in no region.
    """
    indices = np.arange(len(trace)) if plddt is None else np.flatnonzero(~_find_linkers(plddt))
    if len(indices) < MIN_REGION_LENGTH:
        return [Region(np.arange(len(trace)), is_alternative=False)]
    regions = _divide_graph(build_contact_graph(trace[indices]), len(indices), is_alternative=False)
    return sorted(
        (region._replace(indices=indices[region.indices]) for region in regions),
        key=lambda region: (region.is_alternative, region.indices.tolist()),
    )


def _divide_graph(graph: ContactGraph, chain_length: int, *, is_alternative: bool) -> Iterator[Region]:
    """Yield the regions of ``graph``. Within an alternative reading, doubtful cuts have no further alternatives."""
    probability = 0.0
    if len(cuts := propose_cuts(graph)):
        log_odds = run_network(load_network("parser.npz"), compute_cut_features(graph, cuts, chain_length))[:, 0]
        probability = (1 + math.tanh(log_odds.max() / 2)) / 2
    is_cut = probability >= _CUT_PROBABILITY
    is_doubtful = not is_alternative and _DOUBTFUL_PROBABILITIES[0] <= probability < _DOUBTFUL_PROBABILITIES[1]
    if is_doubtful or not is_cut:
        yield Region(graph.indices, is_alternative or is_cut)
    if is_doubtful or is_cut:
        best_cut = cuts[log_odds.argmax()]
        for part in (~best_cut, best_cut):
            part_graph = graph.select_residues(part)
            yield from _divide_graph(part_graph, chain_length, is_alternative=is_alternative or not is_cut)


def _find_linkers(plddt: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Return the mask of the residues in linkers and in disordered tails."""
    padded = np.pad(plddt if plddt.max() > 1 else 100 * plddt, _PLDDT_WINDOW_LENGTH // 2, mode="edge")
    is_uncertain = sliding_window_view(padded, _PLDDT_WINDOW_LENGTH).mean(axis=1) < _MIN_PLDDT
    run_indices = np.cumsum(np.diff(is_uncertain, prepend=False))
    return np.asarray(is_uncertain & (np.bincount(run_indices)[run_indices] >= _MIN_LINKER_LENGTH))
