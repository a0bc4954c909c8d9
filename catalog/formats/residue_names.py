"""Map residue names to one-letter codes, for the PDB's dictionary and for simulation force fields."""

from functools import cache

import gemmi
from Bio.Data.PDBData import protein_letters_3to1_extended

# Protonation states and disulfides, as Amber, CHARMM and GROMACS name them.
_VARIANTS_BY_PARENT = {
    "ARG": "ARN ARGN",
    "ASP": "ASH AS4 ASPH ASPP",
    "CYS": "CYM CYX CYS1 CYS2 CYSH",
    "GLU": "GLH GL4 GLUH GLUP",
    "HIS": "HID HIE HIP HSD HSE HSP HIS1 HISA HISB HISD HISE HISH HISP",
    "LYS": "LSN LYN LYP LYSH LYSN",
    "TYR": "TYM",
}
_PARENTS = {name: parent for parent, names in _VARIANTS_BY_PARENT.items() for name in names.split()}
_STANDARD_NAMES = gemmi.expand_one_letter_sequence("ACDEFGHIKLMNPQRSTVWY", gemmi.ResidueKind.AA)
# Amber puts N or C before the name of a chain's first or last residue.
_PARENTS |= {
    terminus + name: _PARENTS.get(name, name)
    for terminus in "NC"
    for name in (*_STANDARD_NAMES, *_PARENTS)
    if len(name) == 3
}
_CAPS = {"NAC", "NMA", "NME"}  # N-methylamide caps. Some force fields name their methyl carbon CA.

FOUR_LETTER_NAMES = {name.encode(): parent.encode() for name, parent in _PARENTS.items() if len(name) == 4}
"""Maps each name that overflows the three columns of the PDB format to its standard parent residue."""


@cache
def get_one_letter_code(residue_name: bytes, is_hetero: bool) -> str:
    """Return the code of the residue or its parent: X if it is unknown, and NUL for an ion, a solvent or a cap.

    Args:
        residue_name: The name in the file, such as ``b"MSE"``.
        is_hetero: Whether the record is HETATM. The PDB uses some force-field names for other compounds (HSE is
            homoserine), and writes those as HETATM.
    """
    name = residue_name.decode("latin-1").upper()
    if name in _PARENTS and not (is_hetero and name in protein_letters_3to1_extended):
        name = _PARENTS[name]
    residue_info = gemmi.find_tabulated_residue(name)
    if name in _CAPS or (residue_info.found() and not residue_info.is_amino_acid()):
        return "\0"
    return residue_info.one_letter_code.upper().strip() or protein_letters_3to1_extended.get(name, "X")


def is_modified_amino_acid(residue_name: bytes) -> bool:
    """Return whether gemmi lists ``residue_name`` as a non-standard amino acid."""
    residue_info = gemmi.find_tabulated_residue(residue_name.decode("latin-1"))
    return residue_info.is_amino_acid() and not residue_info.is_standard()
