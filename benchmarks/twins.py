"""Measure the structure search's recall and cost on scope40, and evaluate its splits of scope40 and cath/5k.

The reference is TM-align of 200 random domains against all domains of other folds. It takes 20 minutes, and is cached.
"""

import shutil

import numpy as np
import polars as pl
from common import (
    build_5k_catalog,
    build_scope40_catalog,
    measure_balance,
    measure_time,
    parse_arguments,
    print_table,
    time_command,
)

import catalog
from catalog.support.parallel import Workers
from catalog.tmalign.alignment import align_batch
from catalog.tmalign.traces import load_alignable_traces
from catalog.twins.batches import EncodedTraces, search_in_batches
from catalog.twins.cascade import DEFAULT_THRESHOLDS, StructureEdges
from catalog.twins.estimate import Thresholds

QUERY_COUNT = 200
DEEP_THRESHOLDS = Thresholds(
    scan=0.1, alignment=0.16, retries=(0.28, 0.3, 0.32, 0.34, 0.36, 0.38, 0.39), estimate=0.425
)


class AlignableDomains:
    """The ids, traces, fold indices and lengths of a catalog's domains that TM-align accepts, sorted by id."""

    def __init__(self, database):
        rows = database.sql("from domains join structures using (domain_id) order by domain_id")
        traces, _ = load_alignable_traces(rows["domain_id"], rows["coordinates"])
        rows = rows.filter(pl.col("domain_id").is_in(list(traces)))
        self.ids = rows["domain_id"].to_numpy()
        self.traces = list(traces.values())
        self.folds = rows["fold"].rank("dense").to_numpy()
        self.lengths = rows["length"].to_numpy()

    def find_targets(self, query):
        """Return the indices of the domains in other folds whose length is within a factor of 2 of the query's.

        The TM-score by the longer domain is at most the ratio of the lengths, so no other domain can reach 0.5.
        """
        ratios = self.lengths / self.lengths[query]
        return np.flatnonzero((self.folds != self.folds[query]) & (ratios >= 0.5) & (ratios <= 2))


def compute_reference(domains, work_directory):
    """Return the lower TM-score of each query and target, and the extrapolated CPU seconds for all cross-fold pairs."""
    (work_directory / "truth").mkdir(exist_ok=True)
    align_batch(domains.traces[:2], np.array([[0, 1]]))  # Compiles the kernels before anything is timed.
    frames = []
    cpu_seconds = 0.0
    for query in np.random.default_rng(0).permutation(len(domains.ids))[:QUERY_COUNT].tolist():
        if not (path := work_directory / f"truth/{query}.npz").exists():
            targets = domains.find_targets(query)
            with measure_time() as timer:
                pairs = np.sort(np.c_[np.full(len(targets), query), targets], axis=1)
                scores = align_batch(domains.traces, pairs).scores
            np.savez(path, partners=targets, tm=scores[:, :2].min(axis=1), seconds=timer.cpu)
        cached = np.load(path)
        columns = {"domain_id": domains.ids[query], "twin_id": domains.ids[cached["partners"]], "tm": cached["tm"]}
        frames.append(pl.DataFrame(columns, {"domain_id": pl.String, "twin_id": pl.String, "tm": pl.Float64}))
        cpu_seconds += float(cached["seconds"])
    return pl.concat(frames), cpu_seconds * len(domains.ids) / QUERY_COUNT / 2


def search_all_folds(domains, cache_path, thresholds=DEEP_THRESHOLDS):
    """Return all cross-fold edges, in both directions, that the search finds with ``thresholds``."""

    def is_cross_fold(a, b):
        return domains.folds[a] != domains.folds[b]

    if not cache_path.exists():
        with Workers(1) as workers, measure_time() as timer:
            is_new = np.ones(len(domains.ids), bool)
            batches = search_in_batches(EncodedTraces(domains.traces, workers), is_new, is_cross_fold, thresholds)
            pairs, scores = StructureEdges.concatenate([edges for _, edges in batches])
        print(f"The search for {cache_path.stem} took {timer.cpu:.0f} CPU seconds.\n", flush=True)
        a, b = domains.ids[np.r_[pairs, pairs[:, ::-1]].T].tolist()
        pl.DataFrame({"domain_id": a, "twin_id": b, "tm": np.tile(scores.min(axis=1), 2)}).write_parquet(cache_path)
    return pl.read_parquet(cache_path)


def measure_recall(label, edges, reference):
    """Return a table row with the recall at three TM-scores, and the number of edges that the reference contradicts."""
    comparison = reference.join(edges, on=["domain_id", "twin_id"], how="left", suffix="_reported")
    is_reported = pl.col("tm_reported").is_not_null()
    row = {"Search": label}
    for cutoff in (0.5, 0.55, 0.6):
        hits = comparison.filter(pl.col("tm") >= cutoff).select(is_reported).to_series()
        row[f"Found at {cutoff}"] = f"{hits.sum()} of {len(hits)} ({100 * hits.mean():.1f}%)"
    query_edges = edges.join(reference, on="domain_id", how="semi")
    return row | {"False": len(query_edges) - len(comparison.filter(pl.col("tm") == pl.col("tm_reported")))}


def measure_search_cost(label, source_database, copy_path):
    """Split a copy of a catalog, and return the copy and a table row.

    The search's CPU time is the difference between a default split and one with ``--max-tm none``.
    """
    database = catalog.Catalog(shutil.copy(source_database.path, copy_path))
    with measure_time() as without_search:
        time_command("split", "--workers", 1, "--max-tm", "none", "--scheme", "plain", "--db", copy_path)
    with measure_time() as with_search:
        _, peak_megabytes = time_command("split", "--workers", 1, "--db", copy_path)
    info = database.info()
    return database, {
        "Input": label,
        "Domains": info.with_structure,
        "Twins": info.twins,
        "CPU s": with_search.cpu - without_search.cpu,
        "Peak MB": peak_megabytes,
    }


def build_subset_catalog(data_directory, work_directory, domains):
    """Return a cached catalog of a random tenth of scope40, with its sequence graph."""
    database = catalog.Catalog(work_directory / "tenth.duckdb")
    if not database.path.exists():
        selected_ids = set(np.random.default_rng(0).permutation(domains.ids)[: len(domains.ids) // 10])
        lines = (data_directory / "scope40/cath-domain-list.txt").read_text().splitlines(keepends=True)
        list_path = work_directory / "cath-domain-list.txt"
        list_path.write_text("".join(line for line in lines if line.split()[0] in selected_ids))
        database.ingest(list_path, *(data_directory / "scope40").glob("*.tgz"))
        database.graph()
    return database


def evaluate_splits(dataset_name, database, deep_edges, reference=None):
    """Return table rows with the structural leakage and the balance of five seeds, with and without ``max_tm``."""
    rows = []
    for scheme, max_tm in (("twins apart", None), ("`--max-tm none`", "none")):
        seed_rows = []
        for seed in range(5):
            database.split(scheme=scheme, seed=seed, max_tm=max_tm, replace=True)
            assignments = database.sql("select domain_id, split from splits where scheme = $scheme", scheme=scheme)
            train_ids = assignments.filter(pl.col("split") == "train")["domain_id"]
            held_out_ids = assignments.filter(pl.col("split").is_in(["val", "test"]))["domain_id"]
            is_leak = (
                pl.col("domain_id").is_in(held_out_ids.implode())
                & pl.col("twin_id").is_in(train_ids.implode())
                & (pl.col("tm") >= 0.5)
            )
            row = {"Twin in train, %": 100 * deep_edges.filter(is_leak)["domain_id"].n_unique() / len(held_out_ids)}
            if reference is not None:
                row["leaking"] = reference.filter(is_leak)["domain_id"].n_unique()
                row["queries"] = reference["domain_id"].unique().is_in(held_out_ids.implode()).sum()
            seed_rows.append(row | measure_balance(database, scheme))
        frame = pl.DataFrame(seed_rows)
        # Capitalized columns are reported as a range over the seeds, and the other two are summed.
        ranges = {key: f"{frame[key].min():.1f}-{frame[key].max():.1f}" for key in frame.columns if key[0].isupper()}
        leaks = f"{frame['leaking'].sum()} of {frame['queries'].sum()}" if reference is not None else ""
        rows.append(
            {"Five seeds": f"{dataset_name}, {scheme}", **ranges, "Held-out queries with a twin in train": leaks}
        )
    return rows


def main():
    options = parse_arguments(__doc__)
    data_directory = options.data
    work_directory = options.work
    scope_source = build_scope40_catalog(data_directory, work_directory)
    domains = AlignableDomains(scope_source)
    reference, exhaustive_seconds = compute_reference(domains, work_directory)
    subset = build_subset_catalog(data_directory, work_directory, domains)
    measure_search_cost("To compile", subset, work_directory / "split.duckdb")
    _, subset_cost = measure_search_cost("A tenth of scope40", subset, work_directory / "split.duckdb")
    scope_database, scope_cost = measure_search_cost("scope40", scope_source, work_directory / "scope40-split.duckdb")
    cath_source = build_5k_catalog(data_directory, work_directory)
    cath_database, cath_cost = measure_search_cost("cath/5k", cath_source, work_directory / "5k-split.duckdb")
    print_table([subset_cost, scope_cost, cath_cost])
    speedup = exhaustive_seconds / scope_cost["CPU s"]
    print(f"All cross-fold pairs would take {exhaustive_seconds:,.0f} s, {speedup:.0f} times as long.\n")
    default_edges = search_all_folds(domains, work_directory / "scope40-default.parquet", DEFAULT_THRESHOLDS)
    print_table([measure_recall("Default", default_edges, reference)])
    scope_edges = search_all_folds(domains, work_directory / "scope40-deep.parquet")
    print_table([measure_recall("Deep", scope_edges, reference)])
    scope_rows = evaluate_splits("scope40", scope_database, scope_edges, reference)
    cath_edges = search_all_folds(AlignableDomains(cath_database), work_directory / "5k-deep.parquet")
    print_table(scope_rows + evaluate_splits("cath/5k", cath_database, cath_edges))


if __name__ == "__main__":
    main()
