"""Align two structures with TM-align, each of which is a file or a domain of the catalog."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from catalog.errors import CatalogError, format_option
from catalog.formats.gapped import gapped_rows
from catalog.formats.structure_files import (
    read_chain,
    split_chain_argument,
    validate_structure_suffix,
    write_transformed_structure,
)
from catalog.formats.structures import Trace
from catalog.results.inspecting import Superposition
from catalog.settings import MIN_STRUCTURE_EDGE_TM
from catalog.tmalign.alignment import tm_align
from catalog.tmalign.superposition import compute_superposition
from catalog.tmalign.traces import restore_trace, validate_trace


def compare_structures(
    names: tuple[str, str], output_path: Path | None, load_trace: Callable[[str], Trace]
) -> Superposition:
    """Align and superpose two structures.

    Args:
        names: For each structure, a file path with an optional ``:chain`` suffix, or a domain id.
        output_path: A file to write the first structure to, superposed on the second, or None.
        load_trace: Returns the C-alpha trace of a catalog domain. It is called for a name that is not a file.
    """
    paths = [split_chain_argument(name)[0] for name in names]
    if output_path:
        validate_structure_suffix(output_path)
        if output_path.exists() and any(path.exists() and output_path.samefile(path) for path in paths):
            raise CatalogError(f"{format_option('out')} is one of the two inputs: {output_path}. Choose another file.")
    traces = [
        read_chain(name).trace if path.is_file() else load_trace(name) for name, path in zip(names, paths, strict=True)
    ]
    coordinates_a, coordinates_b = (
        validate_trace(restore_trace(trace.coordinates), name) for trace, name in zip(traces, names, strict=True)
    )
    alignment = tm_align(coordinates_a, coordinates_b)
    rotation, translation = compute_superposition(coordinates_a, coordinates_b, alignment)
    if output_path:
        write_transformed_structure(paths[0] if paths[0].is_file() else traces[0], rotation, translation, output_path)
    gapped_a, gapped_b = gapped_rows(traces[0].sequence, traces[1].sequence, alignment.aligned_a, alignment.aligned_b)
    return Superposition(
        length_a=len(coordinates_a),
        length_b=len(coordinates_b),
        tm_a=alignment.tm_a,
        tm_b=alignment.tm_b,
        are_twins=min(alignment.tm_a, alignment.tm_b) >= MIN_STRUCTURE_EDGE_TM,
        rmsd=alignment.rmsd,
        aligned=len(alignment.aligned_a),
        gapped_a=gapped_a,
        gapped_b=gapped_b,
        rotation=np.round(rotation, 7).tolist(),
        translation=np.round(translation, 5).tolist(),
    )
