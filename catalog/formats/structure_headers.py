"""Read the metadata of a PDB or mmCIF file. A missing or malformed item is None, and never an error."""

import math
import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import gemmi

_FIRST_ATOM_RECORD = re.compile(rb"(?m)^(?:ATOM|HETATM)")
# Programs write placeholders such as XXXX, 0000 and 9XXX where a file has no PDB id.
_PDB_ID = re.compile(r"(?:pdb_0000)?([1-9](?!xxx)[0-9a-z]{3})|(pdb_[0-9a-z]{8})")
_PDB_ID_COLUMNS = slice(62, 66)
_PDB_RESOLUTIONS = (
    re.compile(r"(?m)^REMARK   2 +RESOLUTION\. *(\d\S*) *ANGSTROM"),
    re.compile(r"(?m)^REMARK   3 +RESOLUTION RANGE HIGH \(ANGSTROMS\) *: *(\S+)"),
)
_PDB_FIRST_REVISION = re.compile(r"(?m)^REVDAT +1 +(\d\d)-([A-Z]{3})-(\d\d)\s")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_PDB_FOUNDING_YEAR = 1971  # A two-digit year is read as this year or a later one.
_MMCIF_RESOLUTIONS = (
    ("_refine.", "ls_d_res_high"),
    ("_em_3d_reconstruction.", "resolution"),
    ("_reflns.", "d_resolution_high"),
)
_PREDICTOR = r"(?:Alpha|Colab|ESM|Open|Omega)Fold|Boltz\b|Chai\b|Protenix"
_PREDICTOR_TITLE = re.compile(rf"(?i)(?:{_PREDICTOR}).* PREDICTION")
_PLACEHOLDER_CELL_LENGTH = 1.0  # In angstroms. A structure without a crystal has this length, or zero.


class StructureHeader(NamedTuple):
    """What a structure file states about itself."""

    pdb_id: str | None = None
    """In lower case."""
    method: str | None = None
    """In upper case, such as ``X-RAY DIFFRACTION``. Several methods are sorted and joined by semicolons."""
    resolution: float | None = None
    """In angstroms."""
    release_date: date | None = None
    """The date of the first release, which is later than that of deposition."""
    has_unit_cell: bool = False
    declares_prediction: bool = False
    """Whether the file has a pLDDT metric, or the signature of a predictor that writes pLDDT as B-factors."""


def extract_pdb_header(data: bytes) -> str:
    """Return the text before the first atom record of a PDB file."""
    first_atom = _FIRST_ATOM_RECORD.search(data)
    return data[: first_atom.start() if first_atom else 0].decode("latin-1")


def parse_pdb_header(text: str) -> StructureHeader:
    """Parse the result of ``extract_pdb_header``. gemmi does not read REVDAT, which has the release date."""
    if not text:
        return StructureHeader()

    def join_records(record_name: str) -> str:
        return " ".join(line[10:72] for line in re.findall(rf"\n({record_name}.*)", f"\n{text}"))

    header_record = re.search(r"(?m)^HEADER.*", text)
    cell_record = re.search(r"(?m)^CRYST1(.{9})", text)
    # The HEADER's date is that of deposition, so it is not used.
    return StructureHeader(
        pdb_id=_parse_pdb_id(header_record[0][_PDB_ID_COLUMNS]) if header_record else None,
        method=_join_methods(method.partition(",")[0] for method in join_records("EXPDTA").split(";")),
        resolution=_find_positive_number(value for pattern in _PDB_RESOLUTIONS for value in pattern.findall(text)),
        release_date=_parse_pdb_release_date(text),
        has_unit_cell=_is_unit_cell([cell_record[1]] if cell_record else []),
        # OpenFold and ESMFold list their templates in a PARENT record, which is N/A if there are none.
        declares_prediction=bool(_PREDICTOR_TITLE.match(join_records("TITLE").strip()) or "PARENT N/A" in text),
    )


def parse_mmcif_header(block: gemmi.cif.Block) -> StructureHeader:
    """Parse the metadata categories of an mmCIF or ModelCIF data block."""

    def read_values(category: str, item: str) -> list[str]:
        return [value for (value,) in read_mmcif_rows(block, category, [item])]

    metrics = read_values("_ma_qa_metric.", "type") + read_values("_ma_qa_metric.", "name")
    is_modelcif = bool(block.find_mmcif_category("_ma_model_list."))
    names_predictor = any(re.match(_PREDICTOR, name, re.IGNORECASE) for name in read_values("_software.", "name"))
    return StructureHeader(
        pdb_id=_parse_pdb_id("".join(read_values("_entry.", "id"))),
        method=_join_methods(read_values("_exptl.", "method")),
        resolution=_find_positive_number(value for tag in _MMCIF_RESOLUTIONS for value in read_values(*tag)),
        release_date=_parse_mmcif_release_date(block, is_modelcif),
        has_unit_cell=_is_unit_cell(read_values("_cell.", "length_a")),
        declares_prediction=any("plddt" in metric.lower() for metric in metrics) or (is_modelcif and names_predictor),
    )


def read_mmcif_rows(block: gemmi.cif.Block, category: str, items: list[str]) -> list[list[str]]:
    """Return the unquoted values of ``items``, with "" for a null; no rows if an item is missing or is not UTF-8."""
    try:
        return [[gemmi.cif.as_string(value) for value in row] for row in block.find(category, items)]
    except UnicodeDecodeError:
        return []


def _parse_pdb_id(text: str) -> str | None:
    match = _PDB_ID.fullmatch(text.lower())
    return match[1] or match[2] if match else None


def _join_methods(methods: Iterable[str]) -> str | None:
    return ";".join(sorted({" ".join(method.upper().split()) for method in methods} - {""})) or None


def _find_positive_number(values: Iterable[str]) -> float | None:
    """Return the first of ``values`` that is a finite number above zero."""
    numbers = (gemmi.cif.as_number(value.strip()) for value in values)
    return next((number for number in numbers if 0 < number < math.inf), None)


def _is_unit_cell(cell_lengths: list[str]) -> bool:
    return (_find_positive_number(cell_lengths) or 0) > _PLACEHOLDER_CELL_LENGTH


def _parse_pdb_release_date(text: str) -> date | None:
    """Return the date of the REVDAT record with the modification number 1."""
    if not (match := _PDB_FIRST_REVISION.search(text)):
        return None
    day, month, short_year = match.groups()
    year = _PDB_FOUNDING_YEAR + (int(short_year) - _PDB_FOUNDING_YEAR) % 100
    try:
        return date(year, _MONTHS.index(month) + 1, int(day))
    except ValueError:
        return None


def _parse_mmcif_release_date(block: gemmi.cif.Block, is_modelcif: bool) -> date | None:
    """Return the date of revision 1, or the earliest date if ``is_modelcif``.

    AlphaFold DB numbers revisions by database version, so the history of a model that was added later starts above 1.
    """
    revisions = read_mmcif_rows(block, "_database_PDB_rev.", ["num", "date"])
    revisions += read_mmcif_rows(block, "_pdbx_audit_revision_history.", ["ordinal", "revision_date"])
    try:
        return min(date.fromisoformat(text) for number, text in revisions if text and (number == "1" or is_modelcif))
    except ValueError:  # A date is malformed, or there is none.
        return None
