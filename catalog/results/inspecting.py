"""The results of the calls that inspect a catalog: ``info``, ``audit``, ``report`` and ``explain``, among others."""

from typing import Any, Literal

from catalog.results.building import GraphSummary, HoldoutCount, IngestSummary, SchemeCount
from catalog.results.record import Record


class CatalogSummary(IngestSummary, GraphSummary):
    """The result of ``info``. ``format_version`` is that of the file, and may be older than the current format."""

    format_version: int
    alignments: int
    twins: int
    holdouts: list[HoldoutCount]
    schemes: list[SchemeCount]


class Audit(Record):
    """The result of one audit. An invariant (a promise) fails if it has any row; an observation never fails."""

    name: str
    question: str
    status: Literal["passed", "failed", "observation"]
    rows: list[dict[str, Any]]


class AuditWarning(Record):
    """An observation that is beyond its threshold. ``audit`` names the audit whose rows show it."""

    audit: str
    message: str


class AuditSummary(Record):
    """The result of ``audit``."""

    passed: bool
    """Whether no audit failed. Warnings do not affect it."""
    verdict: str
    """The outcome in one line. It speaks only of the audits that were run."""
    warnings: list[AuditWarning]
    audits: list[Audit]
    notes: list[str] | None = None
    """How the file of an imported split was interpreted."""


class ReportSummary(Record):
    """The result of ``report``: the path of the HTML page, and whether all of its audits passed."""

    report: str
    passed: bool


class DomainFacts(Record):
    """A domain's classification and source. ``name`` is the name of its superfamily."""

    domain_id: str
    superfamily: str | None
    name: str | None
    length: int | None
    has_structure: bool
    representative: str | None
    sequence_source: str | None


class Place(Record):
    """A domain's assignment in one scheme. ``why`` is the reason for it."""

    scheme: str
    domain_id: str
    split: str
    tier: int | None
    role: str | None
    why: str


class CrossingLink(Record):
    """A sequence edge to a domain that was assigned to another split."""

    scheme: str
    neighbour_id: str
    assigned_to: str
    tier: int | None
    identity: float


class HoldoutReason(Record):
    """The reason why a holdout excludes a domain from train and val."""

    holdout: str
    reason: str


class Neighbour(Record):
    """A domain that shares a sequence edge with the queried one, which has ``of_links`` such neighbours in total."""

    neighbour_id: str
    superfamily: str | None
    identity: float
    of_links: int


class ClusterCentre(Record):
    """The representative of a domain's cluster at one identity threshold, in percent."""

    threshold: int
    centre_id: str


class StructureAlignment(Record):
    """The TM-align result for two domains. If they cannot be aligned, only ``refused`` is set, to the reason."""

    tm_a: float | None = None
    tm_b: float | None = None
    are_twins: bool | None = None
    rmsd: float | None = None
    aligned: int | None = None
    stored: bool | None = None
    gapped_a: str | None = None
    gapped_b: str | None = None
    refused: str | None = None


class Superposition(Record):
    """The TM-align result for two structures. ``rotation @ x + translation`` superposes the first on the second."""

    length_a: int
    length_b: int
    tm_a: float
    """Normalised by ``length_a``."""
    tm_b: float
    are_twins: bool
    rmsd: float
    aligned: int
    gapped_a: str
    gapped_b: str
    rotation: list[list[float]]
    translation: list[float]


class Twin(Record):
    """A structural twin of the queried domain, which has ``of_twins`` known twins in total.

    ``tm`` is the lower of the two TM-scores.
    """

    twin_id: str
    superfamily: str | None
    tm: float
    of_twins: int
    residues: str | None
    """The matching region of the queried domain; None if the best match is between the whole structures."""
    twin_residues: str | None


class CrossingTwin(Record):
    """A structural twin that was assigned to another split."""

    scheme: str
    twin_id: str
    assigned_to: str
    tm: float
    residues: str | None
    """The matching region of the queried domain; None if the best match is between the whole structures."""
    twin_residues: str | None


class CrossingCustomEdge(Record):
    """A user-supplied edge to a domain that was assigned to another split."""

    scheme: str
    neighbour_id: str
    assigned_to: str


class Explanation(Record):
    """The result of ``explain``: a domain's assignments and their reasons, or how two domains are related."""

    domains: list[DomainFacts]
    places: list[Place]
    # Set only for a single domain:
    links_to_other_splits: list[CrossingLink] | None = None
    twins_in_other_splits: list[CrossingTwin] | None = None
    custom_edges_to_other_splits: list[CrossingCustomEdge] | None = None
    holdouts: list[HoldoutReason] | None = None
    nearest: list[Neighbour] | None = None
    twins: list[Twin] | None = None
    clusters: list[ClusterCentre] | None = None
    regions: list[dict[str, Any]] | None = None
    """Rows of ``regions``, without domain_id."""
    own_labels: list[dict[str, str]] | None = None
    notes: list[str] | None = None
    # Set only for two domains:
    labels: str | None = None
    """How their classifications compare, such as ``same superfamily``."""
    identical: bool | None = None
    has_custom_edge: bool | None = None
    """None if the catalog has no custom edges."""
    path: list[str] | None = None
    """The domain ids on a shortest path of sequence edges between the two."""
    overlaps: list[dict[str, Any]] | None = None
    """Rows of ``overlap_edges``."""
    region_twins: list[dict[str, Any]] | None = None
    """Rows of ``region_edges``."""
    alignment: StructureAlignment | None = None
