"""Derive the labels entry, method, resolution, release_date and mean_plddt from a structure file."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from catalog.formats.identifiers import parse_id
from catalog.ingest.structure_ids import PREDICTOR_STEM, StructureFile

if TYPE_CHECKING:
    from catalog.formats.structure_headers import StructureHeader
    from catalog.formats.structures import ProteinChain

# The file names of ColabFold and of AlphaFold DB.
_PREDICTION_NAME = re.compile(r"_(un)?relaxed_(rank|model)_\d+|^AF-[\w-]+-model_v\d+$")
_COMPUTATIONAL_METHOD = re.compile(r"THEORETICAL MODEL|[^;]*(PREDICT|COMPUTATION)[^;]*")
_MAX_PLDDT = 100
_PLACEHOLDER_B_FACTORS = (0, 1, 100)  # A program that has no pLDDT to write gives all atoms one of these.


def derive_chain_labels(stem: str, chains: Sequence[ProteinChain]) -> list[dict[str, str]]:
    """Return the labels of each of a file's usable ``chains``, except ``entry``, which depends on the final ids."""
    header = chains[0].header
    if _is_classified_domain(stem):
        return [{} for _ in chains]
    values = {"method": header.method, "resolution": header.resolution, "release_date": header.release_date}
    labels = {name: str(value) for name, value in values.items() if value is not None}
    if not _is_predicted_model(stem, header) or not (scale := _find_plddt_scale(chains)):
        return [labels for _ in chains]
    return [labels | {"mean_plddt": f"{scale * chain.backbone.b_factors.mean(dtype=float):.2f}"} for chain in chains]


def derive_entry_label(file: StructureFile, prefix: str) -> str | None:
    """Return the PDB id in a file's name or header, or else the file's own id. A classified domain gets None.

    Args:
        file: The structure file.
        prefix: The directory prefix of its ids, from ``compute_id_prefixes``.
    """
    if _is_classified_domain(file.stem):
        return None
    (name, *_), _, is_pdb = parse_id(file.stem)
    if is_pdb and not name.isdecimal():
        return name
    # Four digits are more often a serial number than a PDB id, so they do not join files of different directories.
    file_id = name if is_pdb and not prefix else prefix + file.stem
    return file.pdb_id or file_id.replace(";", "%3B")  # A semicolon would separate two label values.


def _is_classified_domain(stem: str) -> bool:
    """Return whether ``stem`` is the id of a domain of CATH, SCOPe or ECOD."""
    key, _, is_pdb = parse_id(stem)
    return is_pdb and len(key) == 4


def _is_predicted_model(stem: str, header: StructureHeader) -> bool:
    """Return whether the header or the name is that of a predictor's output, and nothing indicates an experiment.

    The B-factors themselves are no evidence: a low-resolution refinement also gives each residue one value below 100.
    """
    if header.resolution or header.has_unit_cell:
        return False
    if header.method and not _COMPUTATIONAL_METHOD.fullmatch(header.method):
        return False
    return header.declares_prediction or bool(PREDICTOR_STEM.fullmatch(stem) or _PREDICTION_NAME.search(stem))


def _find_plddt_scale(chains: Sequence[ProteinChain]) -> int | None:
    """Return the factor that converts a model's B-factors to pLDDT from 0 to 100, or None if they cannot be pLDDT."""
    b_factors = np.concatenate([chain.backbone.b_factors for chain in chains])
    minimum, maximum = b_factors.min(), b_factors.max()  # Both are NaN if any B-factor is missing.
    if not 0 <= minimum <= maximum <= _MAX_PLDDT or (minimum == maximum and maximum in _PLACEHOLDER_B_FACTORS):
        return None
    return _MAX_PLDDT if maximum <= 1 else 1
