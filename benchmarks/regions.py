"""Measure the domain parser on chains, and the leaks between CATH's domains in splits of those chains.

``unseen`` is the chains that share no superfamily with the parser's training set; ``all`` is every chain. The judge
cuts the chains at CATH's boundaries, and runs the structure search between the held-out domains and those of train.
The rows without regions are of a scheme whose twins are whole structures, as in release 0.2.0.
"""

import shutil
import tarfile
import time
from unittest.mock import patch

import numpy as np
import polars as pl
from catalog.data.fit_parser import read_domains, select_training_chains
from common import measure_time, parse_arguments, print_table
from scipy.optimize import linear_sum_assignment

import catalog
from catalog.regions.parser import Region, find_regions
from catalog.regions.ranges import parse_ranges
from catalog.support.parallel import Workers
from catalog.tmalign.traces import is_alignable, restore_trace
from catalog.twins.batches import EncodedTraces, search_in_batches

options = parse_arguments(__doc__, parts="parser,leaks", sets="unseen,all", seeds="0,1,2", baseline=1)
domains = read_domains(options.data / "chains/domains.tsv")
unseen_chains = set(domains["chain"]) - select_training_chains(domains)
true_domains = {
    chain: list(map(parse_ranges, residues)) for chain, residues in domains.group_by("chain").agg("residues").rows()
}


def build_catalog(name):
    """Return a catalog of the set ``name``, with its sequences searched."""
    database = catalog.Catalog(options.work / f"chains-{name}.duckdb", workers=1)
    if not database.path.exists():
        with tarfile.open(options.data / "chains/chains.pdb.tgz") as archive:
            members = [
                member
                for member in archive
                if name == "all" or member.name.rpartition("/")[2].partition(".")[0] in unseen_chains
            ]
            archive.extractall(options.work / name, members, filter="data")
        database.ingest(options.work / name)
    database.graph()
    return database


def load_traces(database):
    return {chain: restore_trace(coordinates) for chain, coordinates in database.sql("from structures").rows()}


def compute_iou(expected_domains, regions):
    """Return the mean IoU of the true domains, weighted by length, each with a different region. As for Chainsaw."""
    lengths = np.array([len(domain) for domain in expected_domains])
    ious = [[len(np.intersect1d(a, b)) / len(np.union1d(a, b)) for b in regions] for a in expected_domains]
    scores = lengths[:, None] * np.array(ious)
    return scores[linear_sum_assignment(-scores)].sum() / lengths.sum()


def measure_parser(traces):
    find_regions(max(traces.values(), key=len))  # Compiles the kernels.
    results = []
    for chain, trace in traces.items():
        start_time = time.process_time()
        regions = [region.indices for region in find_regions(trace) if not region.is_alternative]
        milliseconds = 1000 * (time.process_time() - start_time)
        expected = true_domains[chain]
        results.append(
            {
                "Chains": "unseen" if chain in unseen_chains else "training",
                "Domains": "several" if len(expected) > 1 else "one",
                "Mean IoU": compute_iou(expected, regions),
                "Right count, %": 100.0 * (len(regions) == len(expected)),
                "ms per chain": milliseconds,
            }
        )
    summary = pl.DataFrame(results).group_by("Chains", "Domains").agg(pl.len().alias("Count"), pl.all().mean())
    print_table(summary.sort("Chains", "Domains", descending=True).to_dicts())


def find_leaking_chains(traces, train_chains, held_out_chains):
    """Return the held-out chains that have a CATH domain with a twin among the CATH domains of train."""
    owners = []
    domain_traces = []
    for chain in sorted(train_chains | held_out_chains):
        for indices in true_domains[chain]:
            if is_alignable(traces[chain][indices]):
                owners.append(chain)
                domain_traces.append(traces[chain][indices])
    is_held_out = np.array([chain in held_out_chains for chain in owners])
    with Workers(1) as workers:
        encoded = EncodedTraces(domain_traces, workers)
        batches = search_in_batches(encoded, is_held_out, lambda a, b: is_held_out[a] != is_held_out[b])
        return {owners[index] for _, edges in batches for index in edges.pairs.ravel() if is_held_out[index]}


def measure_split(source, traces, name, seed, *, uses_regions):
    path = options.work / f"split-{name}-{seed}-{int(uses_regions)}.duckdb"
    database = catalog.Catalog(shutil.copy(source.path, path), workers=1)
    with measure_time() as without_search:
        database.split(scheme="sequence", max_tm="none", seed=seed)
    parse = find_regions if uses_regions else lambda trace, plddt: [Region(np.arange(len(trace)), False)]
    with measure_time() as with_search, patch("catalog.regions.step.find_regions", parse):
        database.split(seed=seed)
    assert database.audit("leaks").passed
    rows = database.sql("from splits join domains using (domain_id) where scheme = 'default'")
    train_chains = set(rows.filter(split="train")["domain_id"])
    held_out = rows.filter(pl.col("split").is_in(["val", "test"]))
    held_out_chains = set(held_out["domain_id"])
    multi_domain_chains = {chain for chain in traces if len(true_domains[chain]) > 1}
    leaking_chains = find_leaking_chains(traces, train_chains, held_out_chains)
    train_superfamilies = domains.filter(pl.col("chain").is_in(train_chains))["superfamily"].to_list()
    related_chains = set(domains.filter(pl.col("superfamily").is_in(train_superfamilies))["chain"])

    def compute_percent(subset, chains):
        return 100 * len(subset & chains) / len(chains)

    row = {
        "Chains": name,
        "Regions": "yes" if uses_regions else "no",
        "Seed": seed,
        "Twin in train, %": compute_percent(leaking_chains, held_out_chains),
        "Of multi-domain, %": compute_percent(leaking_chains, held_out_chains & multi_domain_chains),
        "Superfamily in train, %": compute_percent(related_chains, held_out_chains),
        "Kept, %": compute_percent(train_chains | held_out_chains, set(traces)),
        "Held out, %": compute_percent(held_out_chains, train_chains | held_out_chains),
        "Relative length": held_out["length"].mean() / rows["length"].mean(),
        "Multi-domain, %": compute_percent(multi_domain_chains, held_out_chains),
        "Of all, %": compute_percent(multi_domain_chains, set(traces)),
        "CPU s": with_search.cpu - without_search.cpu,
    }
    print(row, flush=True)
    return row


if "parser" in options.parts:
    measure_parser(load_traces(build_catalog("all")))
if "leaks" in options.parts:
    table = []
    for set_name in options.sets.split(","):
        set_catalog = build_catalog(set_name)
        set_traces = load_traces(set_catalog)
        seeds = list(map(int, options.seeds.split(",")))
        if options.baseline:
            table.append(measure_split(set_catalog, set_traces, set_name, seeds[0], uses_regions=False))
        table += [measure_split(set_catalog, set_traces, set_name, seed, uses_regions=True) for seed in seeds]
    print_table(table)
