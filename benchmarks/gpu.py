"""Time training steps on a GPU for each BATCH_SIZE:LORA_RANK, and on one CPU core with the default batch size.

The shards are those that training.sh leaves in the work directory. Each run is timed for --seconds, after a warm-up of
the same length, and then stopped. Utilisation is the fraction of that time in which a kernel ran, as NVML reports it;
that needs nvidia-ml-py.
"""

import os
import tempfile
import time
from contextlib import suppress

import numpy as np
import torch
from common import parse_arguments, print_table

import catalog
from catalog.settings import TrainSettings

options = parse_arguments(__doc__, model=TrainSettings.model, runs="8:0,32:0,128:0,512:0,32:8", seconds=5)
print(torch.cuda.get_device_name(), "\n")


class MeasurementFinishedError(Exception):
    pass


def measure_training(device, batch_size, lora_rank):
    samples = []

    def record_sample(step_name, completed, total):
        if step_name.startswith("Epoch"):
            if device == "cpu" and not samples:  # Embedding has used all cores.
                for thread_id in os.listdir("/proc/self/task"):
                    os.sched_setaffinity(int(thread_id), [min(os.sched_getaffinity(0))])
            now = time.perf_counter()
            if not samples or now - samples[-1][0] > 0.1:
                steps = (int(step_name.split()[1]) - 1) * total + completed
                samples.append((now, steps * batch_size, torch.cuda.utilization()))
            if now - samples[0][0] > 2 * options.seconds:
                raise MeasurementFinishedError

    torch.cuda.reset_peak_memory_stats()
    settings = {"model": options.model, "epochs": 100, "batch_size": batch_size, "lora_rank": lora_rank}
    with tempfile.TemporaryDirectory(dir=options.work) as run_directory, suppress(MeasurementFinishedError):
        catalog.train(options.work / "shards", out=run_directory, device=device, progress=record_sample, **settings)
    timed_samples = [sample for sample in samples if sample[0] > samples[0][0] + options.seconds]
    timestamps, pair_counts, utilization = np.transpose(timed_samples)
    row = {
        "Device": device,
        "Batch": batch_size,
        "LoRA rank": lora_rank,
        "Pairs/s": np.ptp(pair_counts) / np.ptp(timestamps),
        "GPU utilisation, %": utilization.mean(),
        "Peak GPU GB": torch.cuda.max_memory_allocated() / 1e9,
    }
    print(row, flush=True)
    return row


rows = [measure_training("cuda", *map(int, configuration.split(":"))) for configuration in options.runs.split(",")]
rows.append(measure_training("cpu", TrainSettings.batch_size, 0))
print_table([row | {"Times one CPU core": row["Pairs/s"] / rows[-1]["Pairs/s"]} for row in rows])
