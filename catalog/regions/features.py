"""The features from which the parser's network judges a cut."""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.compilation import jit_entry_point
from catalog.regions.contacts import BURIAL, HELIX, ContactGraph
from catalog.regions.cuts import SIZE_EXPONENT

_MIN_LONG_RANGE_SEPARATION = 12
# The axes of the sums of _sum_over_parts: the two parts, then what lies between them; and the summed quantities.
_BETWEEN = 2
_CONTACT_WEIGHT, _STRAND_PAIRS, _LONG_RANGE_WEIGHT, _HELICAL_WEIGHT, _BURIED_WEIGHT = range(5)
_MEAN_BURIAL = 8.0  # A typical residue's total contact weight.


def compute_cut_features(graph: ContactGraph, cuts: NDArray[np.bool_], chain_length: int) -> NDArray[np.float32]:
    """Return one row of features for each of ``cuts``, which are the result of ``propose_cuts``."""
    centred = graph.points - graph.points.mean(axis=0)
    starts_segment = np.diff(graph.indices, prepend=-2) > 1
    residue_values = np.column_stack(
        [np.ones(len(centred)), centred, (centred * centred).sum(axis=1), graph.properties, starts_segment]
    )
    contact_sums, residue_sums, boundary_sums = _sum_over_parts(graph, residue_values, cuts)
    # Order the parts by size, so that the features do not depend on which one starts the chain.
    order = np.argsort(residue_sums[:, :, 0], axis=1, kind="stable")[:, :, None]
    residue_sums = np.take_along_axis(residue_sums, order, axis=1)
    internal = np.take_along_axis(contact_sums, order, axis=1)
    crossing = contact_sums[:, _BETWEEN]
    sizes = residue_sums[:, :, 0]
    means = residue_sums / sizes[:, :, None]
    centroids = means[:, :, 1:4]
    radii = np.sqrt(np.maximum(0, means[:, :, 4] - (centroids * centroids).sum(axis=2)) + 1)
    centroid_distances = np.sqrt(((centroids[:, 0] - centroids[:, 1]) ** 2).sum(axis=1) + 1)
    log_costs = np.log1p(crossing[:, _CONTACT_WEIGHT]) - SIZE_EXPONENT * np.log(sizes).sum(axis=1)
    whole_values = [len(centred), len(centred) / chain_length, residue_values[:, 4].mean() + 1]
    columns = [
        np.log(sizes),
        np.log1p(crossing),
        np.log1p(internal).reshape(len(cuts), -1) - np.log(sizes).repeat(internal.shape[2], axis=1),
        means[:, :, 5:].reshape(len(cuts), -1),
        np.log(radii) - np.log(sizes) / 3,
        np.log(centroid_distances / radii.sum(axis=1)),
        log_costs,
        log_costs - log_costs.min(),
        boundary_sums[:, 0],
        boundary_sums[:, 5:] / boundary_sums[:, :1],
        np.tile(np.log(whole_values), (len(cuts), 1)),
    ]
    return np.column_stack(columns).astype(np.float32)


@jit_entry_point
def _sum_over_parts(graph: ContactGraph, residue_values: NDArray, cuts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return three arrays of sums, with one row per cut.

    They are: five quantities over the contacts within each part and between the parts, of shape (cuts, 3, 5);
    ``residue_values`` over each part; and ``residue_values`` over the residues that follow a change of part.
    """
    contact_sums = np.zeros((len(cuts), 3, 5))
    residue_sums = np.zeros((len(cuts), 2, residue_values.shape[1]))
    boundary_sums = np.zeros((len(cuts), residue_values.shape[1]))
    properties = graph.properties
    for contact in range(len(graph.endpoints)):
        i, j = graph.endpoints[contact, 0], graph.endpoints[contact, 1]
        weight = graph.weights[contact, 0]
        long_range_weight = weight * (graph.indices[j] - graph.indices[i] >= _MIN_LONG_RANGE_SEPARATION)
        helical_weight = long_range_weight * properties[i, HELIX] * properties[j, HELIX]
        buried_weight = long_range_weight * (min(properties[i, BURIAL], properties[j, BURIAL]) / _MEAN_BURIAL) ** 2
        for cut in range(len(cuts)):
            part = _BETWEEN if cuts[cut, i] != cuts[cut, j] else np.int64(cuts[cut, i])
            contact_sums[cut, part, _CONTACT_WEIGHT] += weight
            contact_sums[cut, part, _STRAND_PAIRS] += graph.weights[contact, 1]
            contact_sums[cut, part, _LONG_RANGE_WEIGHT] += long_range_weight
            contact_sums[cut, part, _HELICAL_WEIGHT] += helical_weight
            contact_sums[cut, part, _BURIED_WEIGHT] += buried_weight
    for cut in range(len(cuts)):
        for i in range(len(residue_values)):
            is_boundary = i > 0 and cuts[cut, i] != cuts[cut, i - 1]
            for column in range(residue_values.shape[1]):
                residue_sums[cut, np.int64(cuts[cut, i]), column] += residue_values[i, column]
                boundary_sums[cut, column] += is_boundary * residue_values[i, column]
    return contact_sums, residue_sums, boundary_sums
