"""The interface between the all-against-all sequence search and its engines."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import polars as pl

from catalog.options import EngineName
from catalog.support.parallel import Workers
from catalog.support.progress import Progress


@dataclass(frozen=True)
class SearchJob:
    """The input of an all-against-all search."""

    sequences: list[str]
    """Tag-masked sequences. Hits refer to them by index."""
    query_indices: list[int]
    """Sorted indices into ``sequences``: hits among these are required. Other sequences can still enter profiles."""
    enrichment: list[str]
    """Additional sequences, which can enter profiles but get no hits."""
    rounds: int
    """The maximum number of search iterations, at least 1. The first uses each query's sequence alone."""
    completed_count: int
    """The number of leading queries whose hits an interrupted run has already stored."""
    include_weak: bool
    """Whether the caller uses weak hits, which reach ``WEAK_EVALUE`` but do not qualify as edges."""


class Engine(Protocol):
    """A search engine, implemented by the module of ``catalog.search`` that has the engine's name."""

    VERSION: int
    """The engine's version. Increment it whenever the engine's edges change, so that stored searches run again."""
    SUPPORTS_PARTIAL_SEARCH: bool
    """Whether the engine restricts its search to ``SearchJob.query_indices``. If not, every sequence is a query."""

    def get_tool_version(self) -> str | None:
        """Return the name and version of the external program that the engine runs, if any."""

    def search_all(self, job: SearchJob, workers: Workers, progress: Progress) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield tuples of the number of queries that a resumed run could skip, and a frame of ``Hit`` rows."""


def load_engine(name: EngineName) -> Engine:
    """Import the module that implements the engine ``name``."""
    return import_module(f"catalog.search.{name}")
