"""Compare embedding throughput with a loop over transformers, on cath/5k: the best of several interleaved passes.

The loop sorts by length, uses batches of 16, or on a GPU the faster of 16 and 128, and copies the same layers to the
CPU. ``EmbeddingCache`` also writes them to disk. In bfloat16, where the hardware has it, the loop is timed with
autocast and with converted weights, and the faster is reported.
"""

import contextlib
import copy
import shutil
from functools import partial

import numpy as np
import torch
import transformers
from common import measure_time, parse_arguments, print_table

import catalog
from catalog.model.cache import EmbeddingCache
from catalog.model.device import select_device, supports_bfloat16
from catalog.model.encoder import Encoder
from catalog.support.progress import ignore_progress

options = parse_arguments(__doc__, models="t6_8M,t12_35M", sequences=200, passes=5)
database = catalog.Catalog(options.work / "structures.duckdb")
database.ingest(options.data / "cath/5k")
sequences = database.sql("select distinct sequence from domains where length <= 1000 order by all")["sequence"]
sequences = sorted(sequences.sample(options.sequences, seed=0), key=len)
residue_count = sum(map(len, sequences))
device = select_device("auto").device
batch_sizes = [16] if device.type == "cpu" else [16, 128]


@torch.inference_mode()
def embed_with_transformers(model, layers, create_context, batch_size):
    for start in range(0, len(sequences), batch_size):
        with create_context():
            batch = tokenizer(sequences[start : start + batch_size], padding=True, return_tensors="pt").to(device)
            states = model(**batch, output_hidden_states=True).hidden_states
        torch.stack([states[layer] for layer in layers]).cpu()


def fill_empty_cache(encoder):
    shutil.rmtree(options.work / "embeddings", ignore_errors=True)
    EmbeddingCache(options.work / "embeddings", encoder).fill(sequences, ignore_progress)


def measure_residues_per_second(function):
    with measure_time() as clock:
        function()
    return residue_count / clock.wall


rows = []
for model_size in options.models.split(","):
    name = f"facebook/esm2_{model_size}_UR50D"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).to(device).eval()
    for precision in ["float32", "bfloat16"] if supports_bfloat16(device) else ["float32"]:
        encoder = Encoder(name, device, use_float32=precision == "float32")
        variants = [(model, contextlib.nullcontext)]
        if precision == "bfloat16":
            autocast = partial(torch.autocast, device.type, torch.bfloat16)
            variants = [(model, autocast), (copy.deepcopy(model).bfloat16(), contextlib.nullcontext)]
        functions = [
            partial(embed_with_transformers, variant_model, encoder.layers, create_context, batch_size)
            for variant_model, create_context in variants
            for batch_size in batch_sizes
        ]
        functions.append(partial(fill_empty_cache, encoder))
        rates = [[measure_residues_per_second(function) for function in functions] for _ in range(options.passes)]
        *transformers_rates, cache_rate = np.max(rates, axis=0)
        cached_bytes = sum(path.stat().st_size for path in options.work.glob("embeddings/*/*.safetensors"))
        rows.append(
            {
                "Model": model_size.split("_")[1],
                "Precision": precision,
                "transformers, residues/s": max(transformers_rates),
                "Ours": cache_rate,
                "Times as fast": cache_rate / max(transformers_rates),
                "Cached bytes per residue": cached_bytes / residue_count,
            }
        )
print_table(rows)
