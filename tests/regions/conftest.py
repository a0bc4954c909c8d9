import pytest
from helpers import SAMPLE, parse_single_chain

from catalog.ingest.sources import find_files


@pytest.fixture(scope="session")
def domain_traces():
    """Four real domains of different folds, by a short name."""
    names = {"1a0jA01": "barrel", "1a5zA01": "rossmann", "1a5zA02": "ldh", "1a7gE00": "plait"}
    return {
        names[file.name[:7]]: parse_single_chain(file.read_bytes(1 << 20), file.name).trace.coordinates.astype(float)
        for file in find_files([SAMPLE / "domains.pdb.tgz"])
        if file.name[:7] in names
    }
