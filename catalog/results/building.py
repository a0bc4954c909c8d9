"""The results of the steps that build and export a catalog."""

from catalog.options import EngineName
from catalog.results.record import Record
from catalog.settings import Method, Split

SUPERSEDED_REASONS = ("sequence superseded", "name superseded")
"""The reasons in ``skipped_inputs`` that lose no data, because a better source supplied the same domain."""


class FetchedFile(Record):
    """One file of a CATH release. ``downloaded`` is false if it was already on disk."""

    path: str
    bytes: int
    downloaded: bool


class FetchSummary(Record):
    """The result of ``fetch``: the directory of a CATH release, and its files."""

    folder: str
    files: list[FetchedFile]
    notes: list[str]
    """The optional files that could not be downloaded."""


class SourceCount(Record):
    """An input file, archive or directory, and the number of records read from it."""

    source: str
    kind: str
    records: int


class SubsetCount(Record):
    """A subset, and how many of its ids are domains of the catalog."""

    subset: str
    domains: int


class LabelCount(Record):
    """A label, the number of domains that have it, and the number of its distinct values."""

    label: str
    domains: int
    different_values: int


class SkipCount(Record):
    """The number of inputs that were skipped for one reason, with an example."""

    reason: str
    inputs: int
    example: str


class IngestSummary(Record):
    """The result of ``ingest``: counts of all domains in the catalog, and their sources."""

    domains: int
    with_sequence: int
    with_structure: int
    superfamilies: int
    folds: int
    sources: list[SourceCount]
    subsets: list[SubsetCount]
    labels: list[LabelCount]
    skipped: list[SkipCount]
    notes: list[str] | None = None


class SearchCount(Record):
    """An engine's last finished search, and how many distinct sequences it covered."""

    engine: EngineName
    rounds: int
    profiles_from: str | None
    sequences: int


class EdgeCount(Record):
    """The number of edges that one engine found."""

    engine: str
    edges: int


class ClusterCount(Record):
    """The number of clusters at one identity threshold, in percent."""

    threshold: int
    clusters: int


class GraphSummary(Record):
    """The result of ``graph``: the finished searches, with their edge and cluster counts."""

    searches: list[SearchCount]
    edges: list[EdgeCount]
    clusters: list[ClusterCount]
    notes: list[str] | None = None


class HoldoutCount(Record):
    """The counts of one holdout. ``domains_kept_out`` is the number of domains that it excludes from train and val.

    ``protect_nothing`` counts the records that exclude no domain: those that are not proteins, or that have no
    sequence hit, no structural twin and no id that matches a domain.
    """

    holdout: str
    sequences: int
    searched: bool
    with_a_hit: int
    domains_kept_out: int
    records: int
    protect_nothing: int


class SchemeCount(Record):
    """A scheme, with the number of domains in each split and the number of sampled pairs."""

    scheme: str
    method: Method
    subset: str | None
    train: int
    val: int
    test: int
    excluded: int
    pairs_drawn: int


class HoldoutSummary(Record):
    """The result of ``holdout``: all holdouts, and the resulting split sizes of each scheme.

    ``schemes`` is None within the result of ``build``, which creates its scheme after the holdouts.
    """

    holdouts: list[HoldoutCount]
    schemes: list[SchemeCount] | None = None
    notes: list[str]


class SplitSize(Record):
    """The actual and requested size of one split."""

    split: Split
    domains: int
    percent: float
    requested_percent: float | None
    superfamilies: int
    folds: int


class PartitionSize(Record):
    """The size of one cross-validation partition."""

    partition: int
    domains: int
    percent: float


class TierSize(Record):
    """The domain and pair counts of one validation tier.

    ``in_band`` counts the entries whose identity to train is at least the threshold of the next lower tier.
    """

    tier: int
    entries: int
    in_band: int
    partners: int
    positives: int
    negatives: int


class ExclusionCount(Record):
    """The number of domains that are excluded from all splits for one reason, with an example."""

    reason: str
    domains: int
    example: str


class SplitSummary(Record):
    """The result of ``split``: the sizes of a scheme. ``notes`` explain any request that was not met.

    Structural twins with TM-scores of at least ``max_tm`` are separated. ``compared_by_structure`` is the number of
    domains in train, val and test that this covers.
    """

    scheme: str
    method: Method
    guarantees: list[str]
    """Sentences that state what never spans two splits."""
    max_tm: float | None
    compared_by_structure: int | None
    sizes: list[SplitSize]
    architecture_distances: dict[str, float]
    """By split: the total variation distance of its CATH architectures, if any, from those of all splits."""
    partitions: list[PartitionSize]
    tiers: list[TierSize]
    excluded: list[ExclusionCount]
    notes: list[str]


class PairCount(Record):
    """The actual and requested pair counts of one split or partition.

    ``requested_positives`` is None if all positives were requested. ``given`` counts the user-supplied pairs.
    """

    split: str
    positives: int
    requested_positives: int | None
    negatives: int
    requested_negatives: int
    dissimilar: int
    matched: int
    hard: int
    analogous: int
    """Not counted among the negatives."""
    given: int


class PairSummary(Record):
    """The result of ``pairs``. Only ``notes`` is set if ``build`` had no coordinates to sample pairs from."""

    scheme: str | None = None
    pairs: list[PairCount] | None = None
    tiers: list[TierSize] | None = None
    notes: list[str]


class RecipeCheck(Record):
    """Whether a rebuild reproduced the rows of every split. ``notes`` list the differences in rows and inputs."""

    same_rows: bool
    notes: list[str]


class BuildSummary(Record):
    """The result of ``build``: the result of each of its steps."""

    ingest: IngestSummary
    graph: GraphSummary
    holdout: HoldoutSummary | None = None
    split: SplitSummary
    pairs: PairSummary
    recipe: RecipeCheck | None = None


class ExportedSplit(Record):
    """The row counts of one exported split. Only an export of pairs has positives, negatives and analogues.

    ``folder`` is the split's shard directory, or the table's path if the export is one table.
    """

    split: Split
    folder: str
    rows: int
    positives: int | None = None
    negatives: int | None = None
    analogous: int | None = None


class ExportSummary(Record):
    """The result of ``export``. ``fingerprint`` is a hash of every domain's split, tier and sequence."""

    fingerprint: str
    exported: list[ExportedSplit]
    partitions: list[PartitionSize] | None = None
    """Set if the export is one table of ids and partitions."""
    notes: list[str]


class DemoEpoch(Record):
    """One epoch of the demo's training."""

    epoch: int
    train_loss: float
    val_loss: float
    val_f1: float


class DemoSummary(Record):
    """The result of ``demo``: the main counts and scores of each step."""

    domains: int
    audits_passed: bool
    sizes: list[SplitSize]
    pairs: list[PairCount]
    training: list[DemoEpoch]
    device: str
    """The device that training ran on."""
    notes: list[str]
