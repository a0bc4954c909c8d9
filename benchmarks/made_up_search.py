"""``graph`` on the catalog that is named, with 25 million made-up edges in place of the engine's; for redundancy.py."""

import sys

import numpy as np
import polars as pl

import catalog
from catalog.search import hmmer
from catalog.search.hits import build_hit_frame

EDGES, QUERIES_AT_ONCE = 25_000_000, 256


def search_all(job, workers, progress):
    """Random pairs of relatives, and one in a thousand of any two; each is found from both ends."""
    random, numbers = np.random.default_rng(0), np.arange(len(job.sequences))
    members = dict(pl.DataFrame({"label": labels, "number": numbers}).group_by("label").agg("number").rows())
    members = {label: np.array(group) for label, group in members.items()}
    share = EDGES / sum(len(each) * (len(each) - 1) / 2 for each in members.values())
    for queries in np.array_split(numbers, len(numbers) // QUERIES_AT_ONCE):
        pairs = []
        for query in queries:
            group = members[labels[query]]
            targets = group[(group > query) & (random.random(len(group)) < share)]
            targets = np.r_[targets, random.choice(numbers, random.binomial(len(targets), 0.001))]
            pairs += [np.c_[np.full(len(targets), query), targets], np.c_[targets, np.full(len(targets), query)]]
        ends = np.concatenate(pairs).T
        columns = random.integers(30, 160, count := len(ends[0]))
        identity, evalue = np.ceil(columns * random.beta(2, 5, count)) / columns, 10 ** -random.uniform(3, 90, count)
        values = [*ends, identity, columns, evalue, *random.integers(160, size=(4, count))]
        yield queries[-1].item() + 1, pl.DataFrame(values, build_hit_frame([]).schema, orient="col")


database = catalog.Catalog(sys.argv[1])
labels = database.sql("select superfamily from domains order by length desc, sequence")["superfamily"].to_list()
hmmer.search_all = search_all
database.graph()
