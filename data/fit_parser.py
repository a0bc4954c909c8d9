"""Train the network that scores the domain parser's cuts, and write parser.npz to this directory.

    python data/fit_parser.py CATALOG DOMAINS_TSV

The catalog has whole chains, and the table has the columns chain, superfamily and residues (such as 1-80_190-231) for
each of their domains. The shipped weights were trained on ``chains`` of docs/figures.md. Only the largest set of chains
that shared superfamilies connect is used, so all other chains are a test set that has none of its superfamilies.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
from numpy.typing import NDArray

import catalog
from catalog.regions.contacts import ContactGraph, build_contact_graph
from catalog.regions.cuts import propose_cuts
from catalog.regions.features import compute_cut_features
from catalog.regions.ranges import parse_ranges
from catalog.tmalign.traces import restore_trace

# These were chosen by cross-validation within the training set.
HIDDEN_SIZE = 64
OUTPUT_SIZE = 32  # Only the first output is used. The others pad the layer for run_network.
STEP_COUNT = 2000
GRAPHS_PER_STEP = 64
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
NOISE_SCALE = 0.2
RANKING_WEIGHT = 0.2  # Of the loss term that ranks the cuts of one graph against each other.
RANKING_SHARPNESS = 20
MIN_CORRECT_AGREEMENT = 0.5
MIN_LABELLED_PART_LENGTH = 11

type Example = tuple[NDArray[np.float32], NDArray[np.float64]]
"""The features of each proposed cut of one graph, and each cut's agreement with the true domains."""


def read_domains(path: Path) -> pl.DataFrame:
    """Read the table of true domains, with their residues in the form that ``parse_ranges`` takes."""
    domains = pl.read_csv(path, separator="\t", infer_schema=False)
    return domains.with_columns(pl.col("residues").str.replace_all("_", ","))


def select_training_chains(domains: pl.DataFrame) -> set[str]:
    """Return the chains of the largest connected component of the graph that joins chains to their superfamilies."""
    graph = nx.Graph(domains.select("chain", "superfamily").rows())
    return set(max(nx.connected_components(graph), key=len)) & set(domains["chain"])


def compute_agreements(cuts: NDArray[np.bool_], membership: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return 1 for a cut that divides no domain, falling to 0 for one whose smaller part is cut off from its domains.

    ``membership`` has shape (residues, domains), and is 1 where a residue belongs to a domain.
    """
    counts_a, counts_b = cuts @ membership, ~cuts @ membership
    smaller_sizes = np.minimum(counts_a.sum(axis=1), counts_b.sum(axis=1))
    agreements = 1 - np.minimum(counts_a, counts_b).sum(axis=1) / smaller_sizes.clip(1)
    return np.where(smaller_sizes >= MIN_LABELLED_PART_LENGTH, agreements, 0)


def generate_examples(graph: ContactGraph, membership: NDArray[np.float64]) -> Iterator[Example]:
    """Yield the example of ``graph``, and if it has a correct cut, those of the best cut's parts."""
    if len(cuts := propose_cuts(graph)):
        agreements = compute_agreements(cuts, membership[graph.indices])
        yield compute_cut_features(graph, cuts, len(membership)), agreements
        if agreements.max() > MIN_CORRECT_AGREEMENT:
            for part in (cuts[agreements.argmax()], ~cuts[agreements.argmax()]):
                yield from generate_examples(graph.select_residues(part), membership)


def load_examples(catalog_path: str, domains: pl.DataFrame) -> tuple[list[Example], list[float]]:
    """Return the examples, and their sampling weights, which are lower for chains of frequent superfamilies."""
    coordinates = dict(catalog.Catalog(catalog_path).sql("select domain_id, coordinates from structures").rows())
    superfamily_sizes = Counter(domains["superfamily"])
    examples: list[Example] = []
    families = []
    for (chain,), rows in domains.sort("chain", maintain_order=True).group_by("chain", maintain_order=True):
        trace = restore_trace(coordinates[chain])
        membership = np.column_stack([np.isin(range(len(trace)), parse_ranges(text)) for text in rows["residues"]])
        chain_examples = list(generate_examples(build_contact_graph(trace), membership.astype(float)))
        examples += chain_examples
        rarest_superfamily = min(rows["superfamily"], key=lambda name: (superfamily_sizes[name], name))
        families += [rarest_superfamily] * len(chain_examples)
    return examples, [superfamily_sizes[family] ** -0.5 for family in families]


def train_network(examples: list[Example], sampling_weights: list[float]) -> dict[str, NDArray]:
    """Return the arrays for ``run_network``. The first layer includes the standardization of the features."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    features, agreements = (
        nn.utils.rnn.pad_sequence([torch.tensor(array).float() for array in arrays], True, padding_value=-1)
        for arrays in zip(*examples, strict=True)
    )
    is_cut = agreements >= 0
    means, deviations = features[is_cut].mean(0), features[is_cut].std(0)
    layers = [nn.Linear(len(means), HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, 1)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEP_COUNT)
    weights = torch.tensor(sampling_weights)
    for _ in range(STEP_COUNT):
        batch = torch.multinomial(weights, GRAPHS_PER_STEP, replacement=True)
        inputs = (features[batch] - means) / deviations
        log_odds = network(inputs + NOISE_SCALE * torch.randn_like(inputs))[..., 0]
        mask, targets = is_cut[batch], agreements[batch]
        loss = nn.functional.binary_cross_entropy_with_logits(log_odds[mask], targets[mask] ** 2)
        ranking_losses = nn.functional.cross_entropy(
            log_odds.masked_fill(~mask, -30), (RANKING_SHARPNESS * targets).softmax(1), reduction="none"
        )
        loss = loss + RANKING_WEIGHT * (ranking_losses * (targets.amax(1) > MIN_CORRECT_AGREEMENT)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    matrices = [layer.weight.detach().T for layer in layers]
    biases = [layer.bias.detach() for layer in layers]
    matrices[0] = matrices[0] / deviations[:, None]
    biases[0] = biases[0] - means @ matrices[0]
    matrices[-1], biases[-1] = (nn.functional.pad(array, (0, OUTPUT_SIZE - 1)) for array in (matrices[-1], biases[-1]))
    named_arrays = {"layer": matrices, "bias": biases}
    return {f"{name}_{index}": array.numpy() for name in named_arrays for index, array in enumerate(named_arrays[name])}


if __name__ == "__main__":
    all_domains = read_domains(Path(sys.argv[2]))
    training_domains = all_domains.filter(pl.col("chain").is_in(select_training_chains(all_domains)))
    arrays = train_network(*load_examples(sys.argv[1], training_domains))
    np.savez_compressed(Path(__file__).with_name("parser.npz"), allow_pickle=False, **arrays)
