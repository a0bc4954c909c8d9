"""Find the header in a delimited file or a workbook, where titles may precede it and it may be absent."""

import re
from collections.abc import Container

from catalog.formats.identifiers import IdResolver, is_standard_id
from catalog.formats.table_formats import Rows

ID_HEADER = re.compile(
    r"(?i)(?:.*[ _.-])?(?:(?:seq|pdb|s|protein|domain)?ids?|identifier|ac|acc|accession)"
    r"|entry|name|protein|domain|chain|pdb|uniprot|header"
)
SPLIT_HEADER = re.compile(r"(?i)(?:.*[ _.-])?(?:split|set|subset|partition|fold|cluster|cv)(?:[ _.-].*)?")
NUMBER = re.compile(r"[-+0-9.,]*")
# Published tables without a header: a pattern for the first cells of a row, and the documented column names.
_HEADERLESS_LAYOUTS = {
    r"d\d\S+ \d\w{3} .+ [a-z](\.\d+){3} \d+ cl=": "sid pdb region sccs sunid hierarchy",  # SCOPe's dir.cla.
    r"AF-\S+_TED\d+ \w{32} (high|medium) ": "ted_id md5_domain consensus_level chopping nres_domain num_segments plddt "
    "num_helix_strand_turn num_helix num_strand num_helix_strand num_turn proteome_id cath_label cath_assignment_level "
    "cath_assignment_method packing_density norm_rg tax_common_name tax_scientific_name tax_lineage",
}
_MAX_TITLE_ROWS = 30  # The number of leading rows that are searched for the header and for the first data row.
_COMPARED_ROWS = 2000  # A row is not the header if one of its cells recurs in its column within this many data rows.


def separate_header(rows: Rows, resolver: IdResolver, requested_names: Container[str]) -> tuple[list[str], Rows]:
    """Return the header, which is empty if there is none, and the data rows. A row with a known id is always data.

    ``requested_names`` are the column names that the user passed as options, in lower case.
    """
    data = [row for row in rows if not row[1][0].startswith("#") or row[1][0] in resolver.domain_ids]
    if not data:
        return [], []
    for pattern, names in _HEADERLESS_LAYOUTS.items():
        if re.match(pattern, " ".join(data[0][1])):
            return names.split(), data
    known_rows = (
        (number, cells)
        for number, cells in data[:_MAX_TITLE_ROWS]
        if is_standard_id(cells[0]) or any(cell in resolver for cell in cells)
    )
    first_known = next(known_rows, None)
    data_row_number, data_row = first_known or data[:_MAX_TITLE_ROWS][-1]
    candidates = []
    for number, cells in [row for row in rows if row[0] <= data_row_number and row != first_known][-_MAX_TITLE_ROWS:]:
        later_rows = (other for later, other in data[:_COMPARED_ROWS] if later > number and other != cells)
        is_repeated = any(cell and cell == other for row in later_rows for cell, other in zip(cells, row, strict=False))
        if not is_repeated and (rank := _rank_as_header(cells, data_row, resolver, requested_names)):
            candidates.append((rank, sum(map(bool, cells)), -number, cells))
    if candidates:
        *_, negated_number, header = max(candidates)
        return header, [(number, cells) for number, cells in data if number > -negated_number and cells != header]
    title_end = data_row_number if first_known and len(data_row) > 1 else 0
    return [], [(number, cells) for number, cells in data if number >= title_end or sum(map(bool, cells)) > 1]


def _rank_as_header(
    cells: list[str], data_row: list[str], resolver: IdResolver, requested_names: Container[str]
) -> int:
    """Score ``cells`` as a header: 2 if it has a known column name, 1 if it is unlike ``data_row``, and otherwise 0."""
    names = [cell.lstrip("# ").lower() for cell in cells if cell]
    is_comment = cells[0].startswith("#")
    if len(names) < min(2, len(data_row)) or (is_comment and len(cells) != len(data_row)):
        return 0
    has_split_value = any(re.match(r"train|val(id|\b)|test", name) for name in names)
    cells_above_ids = [cell for cell, below in zip(cells, data_row, strict=False) if below in resolver] or cells
    if any(name in requested_names or ID_HEADER.fullmatch(name) for name in names):
        return 2
    if any(map(SPLIT_HEADER.fullmatch, names)) and not has_split_value:
        return 2
    is_like_data = has_split_value or any(map(NUMBER.fullmatch, names)) or re.search(r"\d", "".join(cells_above_ids))
    return 0 if is_like_data or is_comment or len(data_row) == 1 else 1
