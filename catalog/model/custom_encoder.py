"""The interface of a user's language model. This module does not import torch."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from catalog.errors import CatalogError, format_option


@runtime_checkable
class ResidueEncoder(Protocol):
    """The interface of a custom frozen language model, for ``encoder=`` in ``train``, ``evaluate`` and ``Aligner``.

    Example:
        >>> class OneHot:
        ...     name = "one-hot"
        ...     max_length = 5000
        ...
        ...     def embed(self, sequences):
        ...         return [torch.eye(26)[[ord(code) - ord("A") for code in sequence]] for sequence in sequences]
        >>> isinstance(OneHot(), catalog.ResidueEncoder)
        True
        >>> OneHot().embed(["MKV"])[0].shape
        torch.Size([3, 26])
    """

    name: str
    """Recorded with the run, and part of the embedding cache's key. Change it whenever you change the model."""
    max_length: int
    """The maximum number of residues. A longer sequence is an error; none is truncated."""

    def embed(self, sequences: Sequence[str]) -> Sequence[Any]:
        """Return a tensor or array for each sequence, of shape (residues, width) or (residues, layers, width).

        Rows for special tokens and padding must be omitted. It is called without gradients, on uppercase sequences.
        The untrained baseline uses the last layer.
        """


def require_encoder(encoder: object) -> None:
    """Raise ``CatalogError`` unless ``encoder`` is None or an instance that implements ``ResidueEncoder``."""
    is_valid = encoder is None or (
        isinstance(encoder, ResidueEncoder)
        and not isinstance(encoder, type)
        and isinstance(encoder.name, str)
        and isinstance(encoder.max_length, int)
    )
    if not is_valid:
        raise CatalogError(
            f"{format_option('encoder')} must be an object with a string name, "
            "an integer max_length and an embed method: see "
            f"catalog.ResidueEncoder. For a pretrained checkpoint, use {format_option('model')}."
        )
