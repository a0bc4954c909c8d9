"""Run the multilayer perceptrons whose weights are shipped in ``catalog.data``, with the same result on any machine."""

from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.matmul import multiply_matrices

type Network = dict[str, NDArray[np.float32]]
"""The arrays ``layer_N``, of shape (inputs, outputs), and ``bias_N``. Each layer's outputs are a multiple of 32."""


@cache
def load_network(file_name: str) -> Network:
    """Load all arrays of an .npz file in ``catalog.data``, as float32."""
    with (resources.files("catalog.data") / file_name).open("rb") as stream:
        return {name: np.ascontiguousarray(array, np.float32) for name, array in np.load(stream).items()}


def run_network(network: Network, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the last layer's outputs for each row of ``inputs``. There is a ReLU between layers."""
    activations = inputs
    for layer in range(sum(name.startswith("layer_") for name in network)):
        layer_inputs = activations.clip(0) if layer else activations
        activations = multiply_matrices(layer_inputs, network[f"layer_{layer}"]) + network[f"bias_{layer}"]
    return activations
