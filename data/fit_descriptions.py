"""Train the residue descriptors of the structure search, and write descriptions.npz to this directory.

    python data/fit_descriptions.py CATALOG

The shipped weights were trained on a catalog of 5,002 CATH domains (``cath/5k`` in docs/figures.md).
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import catalog
from catalog.tmalign.traces import restore_trace
from catalog.twins.descriptors import CODEBOOK_SIZE, DESCRIPTOR_NORM, DESCRIPTOR_SIZE
from catalog.twins.features import FEATURE_COUNT, compute_features

# Distantly related pairs, which resemble the structure edges between different folds. The number of pairs from each
# fold or architecture is capped.
TRAINING_PAIRS_QUERY = """
with usable as (from domains where has_structure and domain_id = representative and length between 40 and 400),
candidates as (
    select a.domain_id as a, b.domain_id as b, a.fold = b.fold as same_fold, a.superfamily = b.superfamily as related,
        if(same_fold, a.fold, regexp_replace(a.fold, '[.][0-9]+$', '')) as node
    from usable as a join usable as b
        on a.domain_id < b.domain_id and split_part(a.fold, '.', 1) = split_part(b.fold, '.', 1)
    where least(a.length, b.length) > 0.65 * greatest(a.length, b.length) and starts_with(b.fold || '.', node || '.')
)
select a, b from candidates
qualify row_number() over (partition by node, related order by md5(a || b)) <= if(related, 25, if(same_fold, 500, 1500))
order by a, b
"""
# The range of a training pair's lower TM-score.
MIN_TM_SCORE = 0.42
MAX_TM_SCORE = 0.9
MAX_MATCH_DISTANCE = 4.0  # Aligned residues within this many angstroms are positive examples.
HIDDEN_SIZE = 256
STEP_COUNT = 3000
PAIRS_PER_STEP = 10
LEARNING_RATE = 3e-3
TEMPERATURE = 0.1
NOISE_SCALE = 0.2


class TrainingPair(NamedTuple):
    """Two domains and their corresponding residues."""

    domain_ids: tuple[str, str]
    matches: NDArray[np.int64]
    """Shape (2, matches): residue indices in the first and the second domain."""


def find_close_matches(trace_a: NDArray, trace_b: NDArray, alignment: catalog.TMAlignment) -> NDArray:
    """Return the aligned residue indices, of shape (2, matches), that superpose within MAX_MATCH_DISTANCE.

    The superposition is an iteratively reweighted Kabsch fit, which gives distant pairs less weight.
    """
    x = trace_a[alignment.aligned_a]
    y = trace_b[alignment.aligned_b]
    weights = np.ones(len(alignment.aligned_a))
    for _ in range(5):
        x = x - np.average(x, axis=0, weights=weights)
        y = y - np.average(y, axis=0, weights=weights)
        left, _, right = np.linalg.svd((x.T * weights) @ y)
        left[:, 2] *= np.linalg.det(left @ right)  # Excludes a reflection.
        distances = np.linalg.norm(x @ left @ right - y, axis=1)
        weights = 1 / (1 + (distances / MAX_MATCH_DISTANCE) ** 2) ** 2
    return np.stack([alignment.aligned_a, alignment.aligned_b])[:, distances < MAX_MATCH_DISTANCE].astype(np.int64)


def train_network(features: dict[str, torch.Tensor], examples: list[TrainingPair]) -> nn.Sequential:
    """Train the descriptor network with a symmetric contrastive (InfoNCE) loss.

    Each matched residue must identify its partner among all residues on the other side of the batch's pairs.

    Args:
        features: Each domain's standardized features, of shape (residues, FEATURE_COUNT), by domain id.
        examples: The pairs to sample batches from.
    """
    network = nn.Sequential(
        nn.Linear(FEATURE_COUNT, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE // 2),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE // 2, DESCRIPTOR_SIZE),
    )
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEP_COUNT, pct_start=0.05)
    for step in range(STEP_COUNT):
        batch = [examples[index] for index in torch.randint(len(examples), (PAIRS_PER_STEP,)).tolist()]
        descriptors = []
        matched_rows = []
        for side in (0, 1):
            domain_features = [features[example.domain_ids[side]] for example in batch]
            offsets = np.cumsum([0, *map(len, domain_features)])
            rows = np.concatenate([example.matches[side] + offsets[index] for index, example in enumerate(batch)])
            matched_rows.append(torch.from_numpy(rows))
            inputs = torch.cat(domain_features).float()
            noise = NOISE_SCALE * torch.randn(FEATURE_COUNT) * torch.randn(len(inputs), 1)
            descriptors.append(nn.functional.normalize(network(inputs + noise)))
        losses = []
        for side in (0, 1):
            logits = descriptors[side][matched_rows[side]] @ descriptors[1 - side].T / TEMPERATURE
            losses.append(nn.functional.cross_entropy(logits, matched_rows[1 - side]))
        optimizer.zero_grad()
        (losses[0] + losses[1]).backward()
        optimizer.step()
        scheduler.step()
        if step % 500 == 0:
            print(f"step {step}: loss {losses[0].item():.2f}", flush=True)
    return network


def fit_codebook(descriptors: torch.Tensor) -> torch.Tensor:
    """Cluster unit vectors by spherical k-means. Return unit centroids of shape (CODEBOOK_SIZE, DESCRIPTOR_SIZE)."""
    centroids = descriptors[:CODEBOOK_SIZE].clone()
    for _ in range(25):
        centroids = nn.functional.normalize(centroids)
        assignments = (descriptors @ centroids.T).argmax(1)
        centroids.index_add_(0, assignments, descriptors)
    return nn.functional.normalize(centroids)


def main(catalog_path: str) -> None:
    """Train the network and the codebook on a catalog's structures, and save them in float16."""
    torch.manual_seed(0)
    database = catalog.Catalog(catalog_path)
    traces = {domain_id: restore_trace(points) for domain_id, points in database.sql("from structures").rows()}
    pairs = database.sql(TRAINING_PAIRS_QUERY).rows()
    alignments = catalog.tm_align_many((traces[a], traces[b]) for a, b in pairs)
    examples = [
        TrainingPair((a, b), find_close_matches(traces[a], traces[b], alignment))
        for (a, b), alignment in zip(pairs, alignments, strict=True)
        if MIN_TM_SCORE <= min(alignment.tm_a, alignment.tm_b) <= MAX_TM_SCORE
    ]
    print(f"{len(examples):,} of {len(pairs):,} pairs", flush=True)
    domain_ids = sorted({domain_id for example in examples for domain_id in example.domain_ids})
    features = {domain_id: torch.from_numpy(compute_features(traces[domain_id])) for domain_id in domain_ids}
    all_features = torch.cat(list(features.values()))
    mean = all_features.mean(0)
    scale = all_features.std(0) + 0.3
    standardized = {domain_id: (values - mean) / scale for domain_id, values in features.items()}
    network = train_network(standardized, examples).requires_grad_(False)
    sample = (all_features[torch.randperm(len(all_features))[:100_000]] - mean) / scale
    tensors = {"codebook": (DESCRIPTOR_NORM * fit_codebook(nn.functional.normalize(network(sample)))).round().T}
    for index, layer in enumerate(module for module in network if isinstance(module, nn.Linear)):
        # The first layer absorbs the standardization, so that the saved network takes raw features.
        weight = layer.weight.T / (1 if index else scale[:, None])
        tensors[f"layer_{index}"] = weight
        tensors[f"bias_{index}"] = layer.bias - (0 if index else mean @ weight)
    arrays = {name: tensor.half().numpy() for name, tensor in tensors.items()}
    np.savez_compressed(Path(__file__).with_name("descriptions.npz"), allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
