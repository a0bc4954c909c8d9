"""Run the full pipeline on the bundled sample."""

from importlib import resources
from pathlib import Path
from shlex import quote

from catalog.api.catalog import Catalog
from catalog.results.building import DemoEpoch, DemoSummary
from catalog.settings import DEMO_MODEL
from catalog.support.files import PathLike
from catalog.support.progress import Progress, ignore_progress
from catalog.training.inputs import require_device_name

_RATIOS = "50/30/20"  # The sample has only three large families, and each split needs one.
_POSITIVES = 500
_NEGATIVE_CUTOFF = 0.4  # With one family in each split, there are no partners to swap, and few pairs score under 0.2.


def demo(
    out: PathLike = "catalog-demo",
    *,
    model: str = DEMO_MODEL,
    device: str = "auto",
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> DemoSummary:
    """Build, audit, export and train on the bundled sample. A second call reuses the finished work.

    Args:
        out: The output directory.
        model: A checkpoint, as for ``train``: a hub name or a directory.
        device: auto, cpu, cuda or cuda:N. auto is a GPU if there is one.
        workers: The number of threads; by default one for each usable core.
        progress: Called with a step's name, the work done so far, and the total if it is known.
    """
    from catalog.training.step import train

    require_device_name(device)
    output_directory = Path(out)
    output_directory.mkdir(parents=True, exist_ok=True)
    catalog_path = output_directory / "catalog.duckdb"
    shard_directory = output_directory / "shards"
    run_directory = output_directory / "runs" / "demo"
    catalog = Catalog(catalog_path, workers=workers, progress=progress)
    # An existing run keeps the stored cutoff: the demo of 0.1.0 sampled other negatives, and trained on those.
    cutoff = None if (run_directory / "run.json").exists() else _NEGATIVE_CUTOFF
    with resources.as_file(resources.files("catalog.data")) as data_directory:
        build_summary = catalog.build(
            data_directory / "sample", ratios=_RATIOS, positives=_POSITIVES, negative_cutoff=cutoff
        )
    catalog.export(out=shard_directory)
    audit_summary = catalog.audit(shards=shard_directory)
    train_summary = train(
        shard_directory, out=run_directory, resume=True, model=model, epochs=3, device=device, progress=progress
    )
    db_flag = f"--db {quote(str(catalog_path))}"
    return DemoSummary(
        domains=build_summary.ingest.domains,
        audits_passed=audit_summary.passed,
        sizes=build_summary.split.sizes,
        pairs=build_summary.pairs.pairs or [],
        training=[DemoEpoch.from_json(epoch) for epoch in train_summary.epochs],
        device=train_summary.device,
        notes=[
            f"On val the model's F1 is {train_summary.val_f1:.3f}, and the untrained encoder's "
            f"{train_summary.untrained_f1:.3f}.",
            f"The sample has only three large families, so the demo asks for {_RATIOS}, takes negatives that score "
            f"up to {_NEGATIVE_CUTOFF}, and still has fewer of them than positives.",
            "\n  ".join(
                [
                    "Try next:",
                    f'catalog sql "select split, count(*) from splits group by all" {db_flag}',
                    f"catalog audit {db_flag}",
                    f"catalog report {db_flag}",
                    f"catalog evaluate {quote(str(run_directory))}",
                ]
            ),
        ],
    )
