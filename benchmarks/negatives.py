"""Compare the kinds of negative by their yield, their cost, their shortcuts, and what a model learns from each.

The probe is a logistic regression on the mean ESM-2 8M embedding of one sequence, fitted on the endpoints of the
training pairs. A pair's score is the lower of the scores of its two sequences.
"""

import json
import shutil
from importlib import resources

import numpy as np
import polars as pl
import torch
from common import build_5k_catalog, build_scope40_catalog, parse_arguments, print_table

import catalog
from catalog.model.cache import EmbeddingCache
from catalog.model.encoder import Encoder
from catalog.settings import DEMO_MODEL
from catalog.support.progress import ignore_progress
from catalog.support.statistics import compute_auroc

options = parse_arguments(__doc__, parts="supply,fairness,recipes")
work_directory = options.work
encoder = Encoder(DEMO_MODEL, torch.device("cpu"))
cache = EmbeddingCache(work_directory / "embeddings", encoder)
ATTEMPT_COUNT_QUERY = "select (select count(*) from alignments) + (select count(*) from rejected_candidates)"
RECIPES = {"`--plain`": {"plain": True}, "Default": {}, "`--negative-kind matched`": {"negative_kind": "matched"}}


def copy_catalog(database):
    return catalog.Catalog(shutil.copy(database.path, work_directory / "negatives.duckdb"))


def evaluate_probe(database):
    """Return the probe's AUROC on training pairs, on val and test pairs together, and on the latter's endpoints."""
    pairs = database.sql("select split, label, sequence_a, sequence_b from split_pairs where scheme = 'default'")
    sequences = sorted({*pairs["sequence_a"], *pairs["sequence_b"]})
    cache.fill(sequences, ignore_progress)
    means = (
        torch.stack([cache[sequence][:, -encoder.width :].float().mean(0) for sequence in sequences])
        * encoder.quantization_step
    )
    means = (means - means.mean(0)) / means.std(0)
    endpoints = np.searchsorted(sequences, pairs.select("sequence_a", "sequence_b").to_numpy().astype(str))
    labels = pairs["label"].to_numpy()
    is_train = (pairs["split"] == "train").to_numpy()
    inputs = means[endpoints[is_train].ravel()]
    targets = torch.tensor(labels[is_train].repeat(2)).float()
    weights = torch.zeros(encoder.width + 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def compute_loss():
        optimizer.zero_grad()
        cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits(inputs @ weights[1:] + weights[0], targets)
        loss = cross_entropy + weights[1:].square().sum() / (2 * len(inputs))
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    scores = (means @ weights[1:]).detach().numpy()[endpoints]
    train_auroc, held_out_auroc = (
        compute_auroc(*(scores[mask & (labels == label)].min(1) for label in (1, 0))) for mask in (is_train, ~is_train)
    )
    endpoint_auroc = compute_auroc(*(scores[~is_train & (labels == label)].ravel() for label in (1, 0)))
    return {"Probe: train": train_auroc, "Held out": held_out_auroc, "Held out, single ends": endpoint_auroc}


def format_range(values):
    return f"{min(values):.3f}-{max(values):.3f}"


def measure_yield(input_name, database, recipe):
    """Return the table row for one recipe: negatives per positive, alignments per negative, and shortcut AUROCs."""
    database = copy_catalog(database)
    database.pairs(negatives=0)
    initial_attempt_count = database.sql(ATTEMPT_COUNT_QUERY).item()
    split_counts = database.pairs(negatives="auto", **RECIPES[recipe]).pairs
    negative_count = sum(counts.negatives for counts in split_counts)
    length_aurocs = [row[key] for row in database.audit("length_shortcut").audits[0].rows for key in list(row)[1:]]
    return {
        "Input": input_name,
        "Negatives": recipe,
        "Per positive: train, val, test": ", ".join(
            f"{counts.negatives / max(1, counts.positives):.3f}" for counts in split_counts
        ),
        "Dissimilar, %": 100 * sum(counts.dissimilar for counts in split_counts) / negative_count,
        "Tries for each": (database.sql(ATTEMPT_COUNT_QUERY).item() - initial_attempt_count) / negative_count,
        "Length AUROCs": format_range([value for value in length_aurocs if value is not None]),
        **evaluate_probe(database),
    }


def measure_sampling_bias(database):
    """Compare sampled negatives with random cross-superfamily pairs that have their lengths and meet the same rule."""
    database = copy_catalog(database)
    database.pairs(positives=1250, negative_kind="dissimilar", negative_cutoff=0.5)
    negatives = database.sql("from split_pairs where label = 0 and split = 'train'")
    domains = database.sql(
        """from splits join domains using (domain_id) join structures using (domain_id)
        where split = 'train' order by length, domain_id"""
    )
    random = np.random.default_rng(0)
    lengths = domains["length"].to_numpy()
    indices = [
        np.searchsorted(lengths, negatives[f"sequence_{side}"].str.len_chars())
        + random.integers(-15, 15, len(negatives))
        for side in "ab"
    ]
    random_pairs = [
        (a, b)
        for a, b in np.clip(indices, 0, len(lengths) - 1).T.tolist()
        if domains["superfamily"][a] != domains["superfamily"][b]
    ]
    results = catalog.tm_align_many(
        [domains["coordinates"][index].to_numpy() for index in pair] for pair in random_pairs
    )
    higher_scores = [
        max(result.tm_a, result.tm_b)
        for result in results
        if min(result.tm_a, result.tm_b) < 0.5 and max(result.tm_a, result.tm_b) < 0.6
    ]
    sampled_fraction = negatives.select(pl.max_horizontal("tm_a", "tm_b") >= 0.3).mean().item()
    random_fraction = np.mean(np.array(higher_scores) >= 0.3)
    return {"Drawn negatives that reach 0.3, %": 100 * sampled_fraction, "Random pairs": 100 * random_fraction}


def compare_trained_models(database):
    """Train on each recipe with the same positives, and evaluate on the same val and test with matched negatives."""
    database = copy_catalog(database)
    rows = []
    for index, (name, recipe) in enumerate(reversed(RECIPES.items())):
        database.pairs(positives=2500, **{"plain": False, "negative_kind": "auto"} | recipe)
        shard_directory = work_directory / f"recipe-{index}"
        database.export(out=shard_directory)
        run = catalog.train(shard_directory, out=work_directory / f"run-{index}", model=DEMO_MODEL, resume=True).run
        results = [catalog.evaluate(run, split=split, shards=work_directory / "recipe-0") for split in ("val", "test")]
        cells = {
            header: ", ".join(f"{result[key]:.3f}" for result in results)
            for header, key in (("F1: val, test", "f1"), ("AUROC", "auroc"), ("Mass ratio", "mass_ratio"))
        }
        rows.append({"Trained on": name, **cells})
    return rows[::-1]


cath_database = build_5k_catalog(options.data, work_directory)
cath_database.split()
if "supply" in options.parts:
    sample_database = catalog.Catalog(work_directory / "sample.duckdb")
    print(json.dumps(sample_database.build(resources.files("catalog.data") / "sample").pairs, indent=1))
    scope_database = build_scope40_catalog(options.data, work_directory)
    scope_database.split()
    rows = [measure_yield("cath/5k", cath_database, recipe) for recipe in RECIPES]
    print_table(rows + [measure_yield("scope40", scope_database, recipe) for recipe in list(RECIPES)[1:]])
if "fairness" in options.parts:
    print_table([measure_sampling_bias(cath_database)])
if "recipes" in options.parts:
    print_table(compare_trained_models(cath_database))
