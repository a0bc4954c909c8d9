"""Learned residue descriptors: residues that TM-align would align get vectors with a high cosine similarity.

A multilayer perceptron maps geometric features to a descriptor, and a codebook quantizes the descriptor to a token.
``data/fit_descriptions.py`` trains both.
"""

import numpy as np
from numpy.typing import NDArray

from catalog.kernels.matmul import multiply_matrices
from catalog.kernels.network import load_network, run_network
from catalog.twins.features import compute_features

DESCRIPTOR_SIZE = 32
CODEBOOK_SIZE = 256
DESCRIPTOR_NORM = 127
"""The Euclidean norm of descriptors and codebook vectors, chosen so that their components fit in an int8."""
_WEIGHTS_FILE = "descriptions.npz"  # The network, and the ``codebook`` of shape (DESCRIPTOR_SIZE, CODEBOOK_SIZE).


def encode_trace(trace: NDArray[np.float64]) -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
    """Encode each residue of a C-alpha trace of shape (residues, 3).

    Returns:
        The descriptors, of shape (residues, DESCRIPTOR_SIZE), and the tokens, of shape (residues,). A token is the
        index of the codebook vector that is most similar to the descriptor.
    """
    activations = run_network(load_network(_WEIGHTS_FILE), compute_features(trace))
    norms = np.linalg.norm(activations.astype(np.float64), axis=1, keepdims=True)
    descriptors = np.rint(activations * (DESCRIPTOR_NORM / norms)).astype(np.int8)
    return descriptors, compute_codebook_similarities(descriptors).argmax(axis=1).astype(np.uint8)


def compute_codebook_similarities(descriptors: NDArray) -> NDArray[np.float32]:
    """Return the dot products of descriptors with the codebook, of shape (residues, CODEBOOK_SIZE).

    The values are exact integers, and a cosine of 1 corresponds to ``DESCRIPTOR_NORM**2``.
    """
    return np.asarray(multiply_matrices(descriptors, load_network(_WEIGHTS_FILE)["codebook"]))
