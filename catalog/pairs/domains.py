"""Load the domains of one split that can be paired."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.split.multilevel import merge_linked_nodes
from catalog.store.database import Database
from catalog.store.queries import load_sql
from catalog.support.limits import MAX_EMBEDDED_LENGTH
from catalog.tmalign.traces import load_alignable_traces


@dataclass
class SplitDomains:
    """The pairable domains of one split, as arrays with one value per domain.

    Domains are indexed in the order of their ids, so a pair of indices (a, b) with a < b is in the stored order.
    """

    ids: pl.Series
    fold_indices: NDArray[np.int64]
    """Equal for domains of one fold. A domain without a fold has the same index as all domains that a path of sequence
    edges or structural neighbours connects it to."""
    superfamily_indices: NDArray[np.int64]
    """Indices into ``superfamily_names``."""
    sequence_indices: NDArray[np.int64]
    """Equal for domains with identical sequences."""
    lengths: NDArray[np.int64]
    """The number of residues."""
    traces: list[NDArray[np.float64]]
    """C-alpha coordinates, each of shape (residues, 3)."""
    superfamily_names: list[str]
    """The distinct superfamilies, sorted."""
    omission_messages: list[str]
    """One message for each domain of the split that is omitted because it cannot be aligned or embedded."""
    is_classified: NDArray[np.bool_]
    """Whether the domain has a superfamily label. If not, its 10% sequence cluster substitutes for the superfamily,
    although a cluster's members need not all be related."""
    linked_pairs: NDArray[np.int64] = field(init=False)
    """Shape (pairs, 2): the indices of domains that share an edge and are not known to share a superfamily."""

    @classmethod
    def load(cls, database: Database, scheme: str, split: str) -> SplitDomains:
        """Load the domains with coordinates in ``split``, which is a split name or a name such as ``partition 1``."""
        frame = database.fetch_frame(load_sql("steps/pairs/members"), scheme=scheme, split=split)
        length_messages = [
            f"{domain_id} has {length:,} residues, but ESM-2 reads at most {MAX_EMBEDDED_LENGTH:,}."
            for domain_id, length in frame.filter(pl.col("length") > MAX_EMBEDDED_LENGTH)
            .select("domain_id", "length")
            .rows()
        ]
        frame = frame.filter(pl.col("length") <= MAX_EMBEDDED_LENGTH)
        traces, trace_messages = load_alignable_traces(frame["domain_id"], frame["coordinates"])
        frame = frame.filter(pl.col("domain_id").is_in(list(traces)))
        domains = cls(
            frame["domain_id"],
            _encode_labels(frame["fold"]),
            _encode_labels(frame["superfamily"]),
            _encode_labels(frame["representative"]),
            frame["length"].cast(pl.Int64).to_numpy(),
            list(traces.values()),
            frame["superfamily"].unique().sort().to_list(),
            length_messages + trace_messages,
            frame["is_classified"].to_numpy(),
        )
        domains.linked_pairs = (
            domains.select_pairs(database, load_sql("steps/pairs/linked")).select("a", "b").to_numpy()
        )
        if not domains.is_classified.all():
            domains.fold_indices = domains._infer_folds(database)
        return domains

    def _infer_folds(self, database: Database) -> NDArray[np.int64]:
        """Return a component index for each domain, which substitutes for its fold index.

        Two domains are connected if they share a fold, or if one has no fold and they share a sequence edge or are
        structural neighbours.
        Remote homologs often have no direct edge and a TM-score below 0.5, and would otherwise be matched as negatives.
        """
        sources, targets = self.select_pairs(database, load_sql("steps/pairs/related")).select("a", "b").to_numpy().T
        classified = np.flatnonzero(self.is_classified)
        fold_order = classified[np.argsort(self.fold_indices[classified], kind="stable")]
        is_same_fold = self.fold_indices[fold_order[1:]] == self.fold_indices[fold_order[:-1]]
        sources = np.r_[sources, fold_order[1:][is_same_fold]]
        targets = np.r_[targets, fold_order[:-1][is_same_fold]]
        return np.asarray(merge_linked_nodes(sources, targets, np.ones(len(self)), np.inf))

    def __len__(self) -> int:
        return len(self.ids)

    def name_pairs(self, pairs: NDArray[np.int64]) -> pl.DataFrame:
        """Convert pairs of indices, of shape (pairs, 2), to the id columns ``domain_a`` and ``domain_b``."""
        return pl.DataFrame({"domain_a": self.ids.gather(pairs[:, 0]), "domain_b": self.ids.gather(pairs[:, 1])})

    def select_pairs(self, database: Database, query: str, **parameters: object) -> pl.DataFrame:
        """Return the rows of ``query`` whose ``domain_a`` and ``domain_b`` are both among these domains.

        The two domains' indices are added as the columns ``a`` and ``b``, by which the rows are sorted.
        """
        with database.register_frames(
            domain_indices=pl.DataFrame({"id": self.ids, "domain_index": np.arange(len(self))})
        ):
            return database.fetch_frame(
                f"""select side_a.domain_index as a, side_b.domain_index as b, pair_rows.* from ({query}) as pair_rows
                join domain_indices as side_a on domain_a = side_a.id
                join domain_indices as side_b on domain_b = side_b.id order by a, b""",
                **parameters,
            )

    def encode_pairs(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return a unique integer key for each ordered pair of indices."""
        return pairs[:, 0] * len(self) + pairs[:, 1]


def _encode_labels(labels: pl.Series) -> NDArray[np.int64]:
    """Return each label's index among the sorted distinct labels, or -1 for null."""
    return labels.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
