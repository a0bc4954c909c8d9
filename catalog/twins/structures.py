"""The traces that the structure search compares: each whole structure, and each region of an unclassified one."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from catalog.regions.ranges import parse_ranges
from catalog.store.database import Database
from catalog.support.parallel import Workers
from catalog.support.progress import Progress
from catalog.tmalign.traces import is_alignable, load_alignable_traces
from catalog.twins.batches import EncodedTraces
from catalog.twins.cascade import StructureEdges
from catalog.twins.survey import predict_edges

# A shorter region is not searched. It is usually one or two helices or a hairpin, which resemble parts of many folds.
_MIN_SEARCHED_REGION_LENGTH = 40
_ORIGIN_SCHEMA = {"domain_id": pl.String, "residues": pl.String, "is_whole": pl.Boolean, "is_region": pl.Boolean}


class EdgeRows(NamedTuple):
    """New rows for the two tables of the same names."""

    structure_edges: pl.DataFrame
    region_edges: pl.DataFrame


@dataclass
class AlignableStructures:
    """The traces that TM-align accepts, sorted by domain. A domain without one can have no edge."""

    origins: pl.DataFrame
    """Row k describes ``encoded.traces[k]``, by domain_id, residues, is_whole and is_region. A whole structure is also
    a region if the parser lists it as one, or if it is a classified domain."""
    encoded: EncodedTraces

    @classmethod
    def load(
        cls, database: Database, domains: pl.DataFrame, workers: Workers, new_regions: pl.DataFrame | None = None
    ) -> Self:
        """Load the traces of ``domains``, which has the column domain_id.

        ``new_regions`` is the result of ``find_missing_regions`` for them. It may be omitted if none are missing.
        """
        with database.register_frames(requested_domains=domains):
            structures = database.fetch_frame("from structures semi join requested_domains using (domain_id)")
            stored_regions = database.fetch_frame("from regions semi join requested_domains using (domain_id)")
        regions = stored_regions if new_regions is None else pl.concat([stored_regions, new_regions])
        return cls.from_frames(structures, regions, workers)

    @classmethod
    def from_frames(cls, structures: pl.DataFrame, regions: pl.DataFrame, workers: Workers) -> Self:
        """Build the traces from rows of ``structures`` and ``regions``. A structure without regions is classified."""
        structures = structures.sort("domain_id")
        whole_traces, _ = load_alignable_traces(structures["domain_id"], structures["coordinates"])
        residues_by_id = dict(regions.group_by("domain_id").agg(pl.col("residues").sort_by("region")).iter_rows())
        origins = []
        traces = []
        for domain_id, whole_trace in whole_traces.items():
            all_residues = f"1-{len(whole_trace)}"
            region_residues = residues_by_id.get(domain_id, [all_residues])
            origins.append((domain_id, all_residues, True, all_residues in region_residues))
            traces.append(whole_trace)
            for residues in region_residues:
                trace = whole_trace[parse_ranges(residues)]
                if _MIN_SEARCHED_REGION_LENGTH <= len(trace) < len(whole_trace) and is_alignable(trace):
                    origins.append((domain_id, residues, False, True))
                    traces.append(trace)
        return cls(pl.DataFrame(origins, _ORIGIN_SCHEMA, orient="row"), EncodedTraces(traces, workers))

    @cached_property
    def is_whole(self) -> NDArray[np.bool_]:
        """For each trace, whether it has all residues of its structure."""
        return self.origins["is_whole"].to_numpy()

    @cached_property
    def is_region(self) -> NDArray[np.bool_]:
        """For each trace, whether it is a structural domain."""
        return self.origins["is_region"].to_numpy()

    def expand_to_traces(self, domains: pl.DataFrame) -> pl.DataFrame:
        """Return, for each trace, the row of ``domains`` that has its domain_id, or nulls if there is none."""
        return self.origins.select("domain_id").join(domains, on="domain_id", how="left", maintain_order="left")

    def predict_edges(self, domains: pl.DataFrame, min_tm: float, progress: Progress) -> pl.DataFrame:
        """Return domain_a and domain_b of pairs that stand for the edges between different group_ids of ``domains``."""
        groups = encode_groups(self.expand_to_traces(domains), "group_id")
        pairs = predict_edges(self.encoded, groups, min_tm, partial(progress, "Surveying structures"))
        ids = self.origins["domain_id"]
        return pl.DataFrame({"domain_a": ids.gather(pairs[:, 0]), "domain_b": ids.gather(pairs[:, 1])})

    def build_edge_rows(self, edges: StructureEdges) -> EdgeRows:
        """Convert edges between traces to rows. One between two whole structures is not repeated as a region edge."""
        origins_a, origins_b = (self.origins[indices] for indices in edges.pairs.T)
        rows = pl.DataFrame(
            {
                "domain_a": origins_a["domain_id"],
                "domain_b": origins_b["domain_id"],
                "residues_a": origins_a["residues"],
                "residues_b": origins_b["residues"],
                "tm_a": edges.scores[:, 0],
                "tm_b": edges.scores[:, 1],
            }
        )
        is_between_wholes = origins_a["is_whole"] & origins_b["is_whole"]
        return EdgeRows(
            rows.filter(is_between_wholes).drop("residues_a", "residues_b"), rows.filter(~is_between_wholes)
        )


def encode_groups(rows: pl.DataFrame, column: str) -> NDArray[np.int64]:
    """Return an integer code for each value of ``column``. A null gets a negative code, by its domain_id."""
    ranks = pl.coalesce(pl.col(column).rank("dense").cast(pl.Int64), -pl.col("domain_id").rank("dense").cast(pl.Int64))
    return rows.select(ranks).to_series().to_numpy()
