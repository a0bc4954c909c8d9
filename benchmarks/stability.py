"""Train on ESM-2 8M with many seeds and three dataset sizes, and compare each run with the untrained encoder on val."""

import json
import tempfile
from importlib import resources
from pathlib import Path

import numpy as np
import torch
from common import build_5k_catalog, measure_time, parse_arguments, print_table
from matplotlib.figure import Figure

import catalog
from catalog.model.threads import TorchWorkers
from catalog.settings import DEMO_MODEL
from catalog.support.progress import ignore_progress
from catalog.support.versions import RUN_FORMAT
from catalog.training.loop import Trainer
from catalog.training.processes import ProcessGroup
from catalog.training.run import Run
from catalog.training.setup import open_shards

RUN_COUNTS = {150: (10, 3), 640: (10, 2), 4000: (3, 2)}
"""The seed count and the epoch count, by the number of positives in train."""


def export_shards(size, data_directory, work_directory):
    """Return the shards for ``size`` positives. 150 come from the sample, with MALISAM held out; more from cath/5k."""
    directory = work_directory / f"shards-{size}"
    if not directory.is_dir():
        if size == 150:
            database = catalog.Catalog(work_directory / "sample.duckdb")
            sample = Path(str(resources.files("catalog.data") / "sample"))
            database.build(
                sample, ratios="50/30/20", positives=300, holdouts=[data_directory / "benchmarks/malisam.jsonl"]
            )
        else:
            database = build_5k_catalog(data_directory, work_directory)
            database.split(max_tm="none")
            database.pairs(positives=size * 10 // 8)
        database.export(out=directory)
    return directory


def compute_initial_f1(shards, work_directory, seed):
    """Return the head's F1 on val before its first step. This fills the cache, so the timed runs exclude embedding."""
    run = Run(work_directory, {"format_version": RUN_FORMAT, "settings": {"model": DEMO_MODEL, "seed": seed}})
    trainer = Trainer(run, ProcessGroup(torch.device("cpu")), *open_shards(shards), ignore_progress)
    trainer.prepare(work_directory / "embeddings")
    with TorchWorkers(trainer.processes.device) as workers:
        return trainer.validate(workers).metrics["val_f1"]


def train_cached(shards, work_directory, name, **options):
    """Return a run's summary and CPU time. They are cached on disk, so that an interrupted benchmark can resume."""
    path = work_directory / f"{shards.name}-{name}.json"
    if not path.is_file():
        with tempfile.TemporaryDirectory(dir=work_directory) as run_directory, measure_time() as clock:
            result = catalog.train(
                shards, out=run_directory, model=DEMO_MODEL, cache=work_directory / "embeddings", **options
            )
        path.write_text(json.dumps(result | {"cpu": clock.cpu}))
    return json.loads(path.read_text())


def main():
    options = parse_arguments(__doc__, sizes=",".join(map(str, RUN_COUNTS)))
    sizes = [int(size) for size in options.sizes.split(",")]
    rows = []
    figure = Figure(figsize=(3 * len(sizes), 2.6), layout="constrained")
    for size, axes in zip(sizes, figure.subplots(1, len(sizes), squeeze=False)[0], strict=True):
        shards = export_shards(size, options.data, options.work)
        seed_count, epoch_count = RUN_COUNTS[size]
        initial_f1s = [compute_initial_f1(shards, options.work, seed) for seed in range(min(seed_count, 3))]
        runs = [train_cached(shards, options.work, seed, epochs=epoch_count, seed=seed) for seed in range(seed_count)]
        curves = np.array([[epoch["val_f1"] for epoch in run["epochs"]] for run in runs])
        best_f1s = [run["val_f1"] for run in runs]
        untrained_f1 = runs[0]["untrained_f1"]
        rows.append(
            {
                "Positives": size,
                "Seeds": seed_count,
                "Untrained": f"{untrained_f1:.3f}",
                "Start": f"{np.mean(initial_f1s):.3f}",
                "Worst epoch": f"{curves.min():.3f}",
                "Kept: mean (range)": f"{np.mean(best_f1s):.3f} ({min(best_f1s):.3f}-{max(best_f1s):.3f})",
                "Fell back": sum(not run["best_epoch"] for run in runs),
                "CPU s per run": float(np.median([run["cpu"] for run in runs])),
            }
        )
        axes.plot(range(1, epoch_count + 1), curves.T, ".-", color="tab:blue", linewidth=0.8)
        axes.plot([0] * len(initial_f1s), initial_f1s, "o", color="tab:orange", label="Start")
        axes.axhline(untrained_f1, color="grey", linestyle="--", label="Untrained")
        axes.set(title=f"{size:,} positives", xlabel="Epoch", xticks=range(epoch_count + 1))
        axes.set_ylim(
            min(curves.min(), *initial_f1s, untrained_f1) - 0.02,
            max(curves.max(), *initial_f1s, untrained_f1) + 0.01,
        )
    figure.axes[0].set_ylabel("F1 on val")
    figure.axes[0].legend(loc="lower left", ncols=2, fontsize="small")
    figure.savefig(options.work / "stability.png", dpi=90)
    print_table(rows)


if __name__ == "__main__":
    main()
