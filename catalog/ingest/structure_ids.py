"""Give distinct ids to structure files that share a name, and derive the aliases of their chains."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from catalog.formats.identifiers import parse_id

# AlphaFold 2 and Chai-1 write these names into every job's directory.
PREDICTOR_STEM = re.compile(r"ranked_\d+|(un)?relaxed_model_\d+\w*|pred\.model_idx_\d+")


class StructureFile(NamedTuple):
    """The properties of a structure file that determine the ids and the entry of its chains."""

    stem: str
    """The file's name without its extensions."""
    directories: tuple[str, ...]
    """The directories that contain the file, the outermost first."""
    chains: list[tuple[str, str]]
    """Each chain's id without a directory, and its author chain name."""
    sequence_hash: int
    """Python's ``hash`` of the chains' sequences, which is comparable only within one process."""
    coordinate_hash: int
    """Python's ``hash`` of the chains' C-alpha coordinates."""
    pdb_id: str | None
    """The PDB id in the file's header."""


def compute_id_prefixes(files: Sequence[StructureFile]) -> list[str]:
    """Return, for each file, the directory prefix of its ids, such as ``job1/``. It is usually empty.

    Files that share a name and differ in content get the fewest directories that distinguish them. A file with a
    structure predictor's standard name, such as ``ranked_0``, always gets a prefix, so that its id does not depend on
    which jobs are ingested together.
    """
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem].append(file)
    depths = {stem: _count_required_directories(stem, group) for stem, group in by_stem.items()}
    return ["".join(f"{name}/" for name in file.directories[::-1][: depths[file.stem]][::-1]) for file in files]


def _count_required_directories(stem: str, files: list[StructureFile]) -> int:
    """Return how many enclosing directories the ids of ``files``, which all have this ``stem``, must include."""
    key, _, is_pdb = parse_id(stem)
    # Two formats of one PDB entry may differ in rounding. A classified domain's id must match its domain list.
    contents = {(file.sequence_hash, is_pdb or file.coordinate_hash) for file in files}
    if not PREDICTOR_STEM.fullmatch(stem) and (len(contents) == 1 or (is_pdb and len(key) == 4)):
        return 0
    directories = {file.directories for file in files}
    if len(directories) == 1 and not PREDICTOR_STEM.fullmatch(stem):
        return 0
    depth = 1
    while len({path[-depth:] for path in directories}) < len(directories):
        depth += 1
    return depth


def list_aliases(file: StructureFile, prefix: str) -> list[tuple[str, str]]:
    """Return rows of ``domain_aliases``: the names of a file's chains that cannot be derived from their ids."""
    key, _, is_pdb = parse_id(file.stem)
    rows = []
    for chain_id, chain_name in file.chains:
        aliases = [chain_id] if prefix and not PREDICTOR_STEM.fullmatch(file.stem) else []
        if len(file.chains) > 1 and not (is_pdb and len(file.stem) == 4 and not prefix):
            aliases.append(prefix + file.stem)
        elif len(file.chains) == 1 and chain_name and len(key) == 1:
            aliases.append(f"{prefix}{file.stem}_{chain_name}")
        rows += [(prefix + chain_id, alias) for alias in aliases]
    return rows
