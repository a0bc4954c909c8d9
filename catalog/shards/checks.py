"""The ``shards`` audit: check that an export is intact and still matches the catalog."""

from pathlib import Path

from catalog.audit.audits import AuditDefinition
from catalog.audit.scheme_query import SchemeQuery
from catalog.results.inspecting import Audit
from catalog.settings import SPLITS
from catalog.shards.manifest import (
    describe_staleness,
    find_corrupt_shards,
    find_unlisted_shards,
    read_manifest,
    read_split_manifests,
)

_SHARDS_AUDIT = AuditDefinition("shards", "Does the export still match the catalog?", is_invariant=True)


def audit_shards(scheme_query: SchemeQuery, root: Path) -> Audit:
    """Report corrupt or unlisted shards, and splits that are misplaced, stale or inconsistent with each other.

    Args:
        scheme_query: The scheme that the export is compared with.
        root: The directory of an export, or of one of its splits.

    Returns:
        An audit with one row for each problem, with the columns ``path`` and ``problem``.
    """
    manifests = {root / split: manifest for split, manifest in read_split_manifests(root).items()}
    problems = []
    for directory, manifest in (manifests or {root: read_manifest(root)}).items():
        problems += [(path, "missing, or its checksum fails") for path in find_corrupt_shards(directory, manifest)]
        listed_names = {file["name"] for file in manifest.files}
        problems += [(str(path), "not in the manifest") for path in find_unlisted_shards(directory, listed_names)]
        if directory.name in SPLITS and directory.name != manifest.split:
            problems.append((str(directory), f"holds the {manifest.split} split"))
        if reason := describe_staleness(manifest, scheme_query):
            problems.append((str(directory), f"stale: {reason}"))
    # If no split is stale, the fingerprints can differ only through the choice of the test partition.
    if len({manifest.fingerprint for manifest in manifests.values()}) > 1 and not problems:
        problems.append((str(root), "its splits have different partitions as test"))
    return _SHARDS_AUDIT.build_result([{"path": path, "problem": problem} for path, problem in problems])
