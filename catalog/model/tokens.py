"""Convert protein sequences to a language model's token ids, with exactly one token per residue.

The ids are looked up in the checkpoint's vocabulary. Calling its tokenizer would need spaces for some families and
none for others, and could merge unknown residues into one token.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from catalog.errors import CatalogError

_REQUIRED_RESIDUES = "ACDEFGHIKLMNPQRSTVWYX"
_MAX_VOCABULARY_SIZE = 1000  # A larger vocabulary has multi-residue tokens, or is that of a natural language.
_WORD_START = "▁"  # SentencePiece's mark on a token that follows a space, as each residue does in ProtT5.
_RESIDUES_REPLACED_IN_PROTTRANS = "BOUZ"  # ProtT5 and ProstT5 have these tokens, but were trained with X instead.
_TASK_PREFIXES = ("<AA2fold>", "[NLU]")  # The token that ProstT5 and Ankh3, respectively, expect before amino acids.


@dataclass(frozen=True)
class ResidueTokenizer:
    """The token ids of one checkpoint."""

    id_by_residue: dict[str, int]
    """An id for each uppercase letter. A letter that the model does not know has the id of X."""
    prefix_ids: list[int]
    end_id: int
    padding_id: int

    @classmethod
    def from_tokenizer(cls, tokenizer: Any, model_name: str) -> Self:
        """Read the ids from a tokenizer of transformers. Raise ``CatalogError`` unless it has one token per residue."""
        vocabulary = tokenizer.get_vocab()
        mark = _WORD_START if all(_WORD_START + residue in vocabulary for residue in _REQUIRED_RESIDUES) else ""
        if len(vocabulary) > _MAX_VOCABULARY_SIZE or any(mark + code not in vocabulary for code in _REQUIRED_RESIDUES):
            raise CatalogError(
                f"The vocabulary of {model_name} does not have one token per amino acid. Either it is not a protein "
                "language model of a supported family, or its tokenizer files are missing."
            )
        unknown_id = vocabulary[mark + "X"]
        id_by_residue = {letter: vocabulary.get(mark + letter, unknown_id) for letter in string.ascii_uppercase}
        if mark:
            id_by_residue |= dict.fromkeys(_RESIDUES_REPLACED_IN_PROTTRANS, unknown_id)
        prefix_ids = [vocabulary[token] for token in (tokenizer.cls_token, *_TASK_PREFIXES) if token in vocabulary]
        return cls(id_by_residue, prefix_ids, tokenizer.eos_token_id, tokenizer.pad_token_id)

    def encode_batch(self, sequences: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Encode ``sequences`` as one batch, padded on the right.

        Returns:
            The token ids, of shape (sequences, tokens); the attention mask, of the same shape; and the indices of the
            residues in the flattened token ids.
        """
        unknown_id = self.id_by_residue["X"]
        rows = [
            [*self.prefix_ids, *(self.id_by_residue.get(code, unknown_id) for code in sequence), self.end_id]
            for sequence in sequences
        ]
        token_ids = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=self.padding_id)
        residue_indices = [
            row_index * token_ids.shape[1] + len(self.prefix_ids) + torch.arange(len(sequence))
            for row_index, sequence in enumerate(sequences)
        ]
        return token_ids, token_ids != self.padding_id, torch.cat(residue_indices)
