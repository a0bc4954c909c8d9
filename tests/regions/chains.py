"""Multi-domain chains that are assembled from the bundled sample's real domains."""

from pathlib import Path

import numpy as np
from helpers import format_pdb, generate_sequence


def join_domains(*domain_traces):
    """Return one chain in which the domains follow each other along the x axis, and barely touch."""
    joined = []
    for trace in domain_traces:
        centred = trace - trace.mean(axis=0)
        offset = joined[-1][:, 0].max() - centred[:, 0].min() if joined else 0
        joined.append(centred + np.array([offset, 0, 0]))
    return np.concatenate(joined).round(3)


def write_structure(path, trace, *, plddt=None):
    """Write a PDB file with a random sequence that depends on its name. With ``plddt``, it is a predicted model."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    text = format_pdb(generate_sequence(np.random.default_rng(list(path.name.encode())), len(trace)), trace)
    if plddt is not None:
        lines = (f"{line[:60]}{value:6.2f}\n" for line, value in zip(text.splitlines(), plddt, strict=True))
        text = "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION\n" + "".join(lines)
    path.write_text(text)
    return path


def add_disordered_tail(trace, length):
    """Return the trace followed by ``length`` residues that wind loosely around it, and a pLDDT for each residue."""
    centre = trace.mean(axis=0)
    radius = np.linalg.norm(trace - centre, axis=1).max() + 4
    angles = 3.8 * np.arange(length) / radius
    tail = centre + np.column_stack([radius * np.cos(angles), radius * np.sin(angles), angles])
    return np.concatenate([trace, tail]).round(3), np.repeat([92.0, 30.0], [len(trace), length])
