"""Time every command and every public Python call, on the bundled sample and on cath/5k.

Python calls are timed in a process that has its libraries loaded; commands include their start-up.
Training uses ESM-2 8M for one epoch. ``fetch`` is timed against a server on the loopback address.
"""

import contextlib
import functools
import http.server
import itertools
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import torch
from common import measure_time, parse_arguments, print_table, time_command, write_fasta

import catalog

options = parse_arguments(__doc__)
MODEL = "facebook/esm2_t6_8M_UR50D"
SAMPLE = Path(__file__).resolve().parent.parent / "data/sample"
HOLDOUT = options.data / "benchmarks/malisam.jsonl"
timing_rows = {}


class MirrorHandler(http.server.SimpleHTTPRequestHandler):
    """A mock CATH mirror, which serves a directory's archive for any .tgz path and its domain list for all others."""

    def translate_path(self, path):
        return os.path.join(self.directory, "domains.pdb.tgz" if path.endswith(".tgz") else "cath-domain-list.txt")

    def log_message(self, *unused):
        pass


def generate_steps(source, url, ratios, positives):
    """Yield each step's name, its command line and the equivalent Python call."""
    db = catalog.Catalog()
    yield "fetch", ["fetch", "--base-url", url], lambda: catalog.fetch(base_url=url)
    yield "ingest", ["ingest", source], lambda: db.ingest(source)
    yield "graph", ["graph"], db.graph
    yield "split", ["split", "--ratios", ratios], lambda: db.split(ratios=ratios)
    yield "pairs", ["pairs", "--positives", positives], lambda: db.pairs(positives=positives)
    command_line = ["build", source, "--ratios", ratios, "--positives", positives]
    yield "build, with all done", command_line, lambda: db.build(source, ratios=ratios, positives=positives)
    yield "export", ["export"], db.export
    yield "sql", ["sql", "select 1"], lambda: db.sql("select 1")
    yield "audit", ["audit"], db.audit
    (id_a, sequence_a), (id_b, sequence_b) = db.sql(
        "select domain_id, sequence from domains order by all limit 2"
    ).rows()
    sequences = db.sql("select sequence from domains where length <= 1000 order by domain_id limit 51")["sequence"]
    yield "explain", ["explain", id_a, id_b], lambda: db.explain(id_a, id_b)
    yield "tm-align", ["tm-align", id_a, id_b], lambda: db.tm_align(id_a, id_b)
    yield "cluster", ["cluster", id_a], lambda: db.cluster(id_a)
    yield "report", ["report"], db.report
    yield "info", ["info"], db.info
    yield (
        "train",
        ["train", "shards", "--epochs", 1, "--model", MODEL],
        lambda: catalog.train("shards", epochs=1, model=MODEL),
    )
    yield "evaluate", ["evaluate", "runs/run-1"], lambda: catalog.evaluate("runs/run-1")
    files = write_fasta(Path("a.fa"), [(id_a, sequence_a)]), write_fasta(Path("b.fa"), [(id_b, sequence_b)])
    yield "align", ["align", "runs/run-1", *files], lambda: catalog.align("runs/run-1", *files)
    lines = (json.dumps({"sequence_a": x, "sequence_b": y}) + "\n" for x, y in itertools.pairwise(sequences))
    Path("pairs.jsonl").write_text("".join(lines))
    command_line = ["align", "runs/run-1", "--pairs", "pairs.jsonl"]
    yield "align --pairs, 50", command_line, lambda: catalog.Aligner("runs/run-1").align_file("pairs.jsonl")
    yield "holdout", ["holdout", HOLDOUT], lambda: db.holdout(HOLDOUT)
    yield "--help", ["--help"], None


def generate_library_calls():
    """Yield the name and a sample call of each public function that has no command."""
    db = catalog.Catalog()
    pairs = catalog.PairDataset("shards/train")
    items = [pairs[index] for index in range(16)]
    batch = catalog.collate_pairs(items)
    aligner = catalog.Aligner("runs/run-1")
    traces = [
        points.to_numpy()
        for points in db.sql("select coordinates from structures order by domain_id limit 101")["coordinates"]
    ]
    cost = torch.rand_like(batch["target"])
    item = items[0]
    db.export("train", what="domains", out="domains")
    yield "Catalog.domain", lambda: db.domain(item["domain_a"])
    yield "tm_align", lambda: catalog.tm_align(*traces[:2])
    yield "tm_align_many, 100", lambda: catalog.tm_align_many(itertools.pairwise(traces))
    yield "PairDataset", lambda: catalog.PairDataset("shards/train")
    yield "DomainDataset", lambda: catalog.DomainDataset("domains/train")
    yield "collate_pairs, 16", lambda: catalog.collate_pairs(items)
    domains = [catalog.DomainDataset("domains/train")[0]] * 16
    yield "collate_domains, 16", lambda: catalog.collate_domains(domains)
    yield "uot_plan, 16", lambda: catalog.uot_plan(cost, mask_a=batch["mask_a"], mask_b=batch["mask_b"])
    yield "decode_plan", lambda: catalog.decode_plan(cost[0])
    yield "uot_loss, 16", lambda: catalog.uot_loss(cost, batch["target"], batch["label"])
    yield (
        "gapped_rows",
        lambda: catalog.gapped_rows(*(item[f"{key}_{side}"] for key in ("sequence", "aligned") for side in "ab")),
    )
    yield "Aligner.align", lambda: aligner.align(item["sequence_a"], item["sequence_b"])


def measure_seconds(call):
    with measure_time() as clock:
        call()
    return clock.wall


def record_timing(name, column, value):
    timing_rows.setdefault(name, {"": name})[column] = float(f"{value:.2g}")


def enter_empty_directory(name):
    shutil.rmtree(directory := options.work / name, ignore_errors=True)
    directory.mkdir()
    return contextlib.chdir(directory)


with enter_empty_directory("demo"):
    record_timing("demo", "Sample, CLI", time_command("demo")[0])
    catalog.demo("warm-up")
    record_timing("demo", "Sample, Python", measure_seconds(lambda: catalog.demo("again")))
for label, source, *settings in (
    ("Sample", SAMPLE, "50/30/20", 500),
    ("5k", options.data / "cath/5k", "80/10/10", 1250),
):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(MirrorHandler, directory=source)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with enter_empty_directory("cli"):
            for name, command_line, _ in generate_steps(source, address, *settings):
                record_timing(name, f"{label}, CLI", time_command(*command_line)[0])
        with enter_empty_directory("python"):
            for name, _, call in generate_steps(source, address, *settings):
                if name == "holdout":
                    for call_name, library_call in generate_library_calls():
                        record_timing(
                            call_name, f"{label}, Python", np.median([measure_seconds(library_call) for _ in range(3)])
                        )
                if call:
                    record_timing(name, f"{label}, Python", measure_seconds(call))
        server.shutdown()
columns = ["", "Sample, CLI", "Sample, Python", "5k, CLI", "5k, Python"]
print_table([{column: row.get(column, "") for column in columns} for row in timing_rows.values()])
