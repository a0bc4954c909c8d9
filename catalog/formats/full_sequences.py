"""Read the full sequences of a structure file, which include the residues without coordinates."""

import re
from collections import defaultdict

import gemmi

from catalog.formats.residue_names import get_one_letter_code
from catalog.formats.structure_headers import read_mmcif_rows

type FullSequences = dict[tuple[str, str], list[str]]
"""The sequences by ``("chain", author chain id)`` and by ``("entity", entity id)``.

Each item of a sequence has the one-letter codes of one position: several if the position is microheterogeneous.
"""

_SEQRES_CHAIN_ID = slice(10, 12)
_SEQRES_LENGTH = slice(13, 17)
_SEQRES_RESIDUES = slice(19, 70)
_MONOMER = re.compile(r"\((\w+)\)|([A-Z])")  # In _entity_poly, a non-standard residue is a name in parentheses.


def parse_pdb_sequences(header_text: str) -> FullSequences:
    """Parse the SEQRES records. A chain is omitted if it lists fewer or more residues than its stated length."""
    names_by_chain: dict[str, list[str]] = defaultdict(list)
    stated_lengths = {}
    for line in re.findall(r"(?m)^SEQRES.*", header_text):
        chain_id = line[_SEQRES_CHAIN_ID].strip()
        names_by_chain[chain_id] += line[_SEQRES_RESIDUES].split()
        stated_lengths[chain_id] = line[_SEQRES_LENGTH].strip()
    return {
        ("chain", chain_id): list(map(_encode_residue_name, names))
        for chain_id, names in names_by_chain.items()
        if stated_lengths[chain_id] == str(len(names))
    }


def parse_mmcif_sequences(block: gemmi.cif.Block) -> FullSequences:
    """Parse _entity_poly_seq, and _entity_poly for the entities that it lacks."""
    sequences: FullSequences = {}
    for entity_id, text in read_mmcif_rows(block, "_entity_poly.", ["entity_id", "pdbx_seq_one_letter_code"]):
        monomers = _MONOMER.findall("".join(text.split()))
        sequences["entity", entity_id] = [code or _encode_residue_name(name) for name, code in monomers]
    codes_by_entity: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for entity_id, number, name in read_mmcif_rows(block, "_entity_poly_seq.", ["entity_id", "num", "mon_id"]):
        codes_by_entity[entity_id][number] += _encode_residue_name(name)
    for entity_id, codes_by_number in codes_by_entity.items():
        # Some programs list only the observed residues here, so that the numbers have gaps.
        if all(codes := [codes_by_number.get(str(index + 1), "") for index in range(len(codes_by_number))]):
            sequences["entity", entity_id] = codes
    for entity_id, chain_ids in read_mmcif_rows(block, "_entity_poly.", ["entity_id", "pdbx_strand_id"]):
        if codes := sequences.get(("entity", entity_id), []):
            sequences |= {("chain", chain_id.strip()): codes for chain_id in chain_ids.split(",")}
    return sequences


def _encode_residue_name(name: str) -> str:
    """Return the one-letter code of a residue or its parent, or X for any other monomer, such as a cap."""
    return get_one_letter_code(name.encode(), True).replace("\0", "X")
