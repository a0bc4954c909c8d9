"""Report a run's probability of homology for unrelated pairs that share a tag or a biased composition.

The run and the shards are those that training.sh leaves in the work directory. The real fragments are the 100 residues
of lowest entropy in DeepLoc's proteins; each is paired with the fragment whose composition is nearest.
"""

from collections import Counter

import numpy as np
from common import parse_arguments, print_table

import catalog
from catalog.formats.fasta import parse_fasta
from catalog.support.files import read_text

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")
FRAGMENT_LENGTH = 100
CONSTRUCTS = {
    "(GGGGS)3 and His6": "{}" + "GGGGS" * 3 + "HHHHHH",
    "pET-28's leader": "MGSSHHHHHHSSGLVPRGSHM{}",
    "FLAG, TEV site, (EAAAK)3, Strep": "MDYKDDDDKENLYFQG{}" + "EAAAK" * 3 + "WSHPQFEK",
    "XTEN linker and His8": "{}SGSETPGTSESATPESHHHHHHHH",
}

options = parse_arguments(__doc__, run="runs/35M", split="test", pairs=200, seed=1)
rng = np.random.default_rng(options.seed)


def sample_pairs(label):
    rows = catalog.PairDataset(options.work / "shards" / options.split)
    pairs = [
        (row["sequence_a"], row["sequence_b"])
        for row in rows
        if row["label"] == label
        and row["kind"] != "analogous"
        and max(map(len, (row["sequence_a"], row["sequence_b"]))) < 900
    ]
    return [pairs[index] for index in rng.permutation(len(pairs))[: options.pairs]]


def generate_biased_pair(alphabet_size):
    """Return two independent random sequences over one random alphabet."""
    alphabet = rng.choice(AMINO_ACIDS, alphabet_size, replace=False)
    return tuple("".join(rng.choice(alphabet, rng.integers(40, 200))) for _ in range(2))


def compute_composition(sequence):
    counts = Counter(sequence)
    return np.array([counts[residue] for residue in AMINO_ACIDS]) / len(sequence)


def compute_entropy(sequence):
    frequencies = compute_composition(sequence)
    return -(frequencies * np.log2(np.maximum(frequencies, 1e-9))).sum()


def find_real_biased_pairs():
    (path,) = (options.data / "proteins").glob("deeploc*")
    fragments = {
        min(
            (sequence[start : start + FRAGMENT_LENGTH] for start in range(0, len(sequence) - FRAGMENT_LENGTH, 10)),
            key=compute_entropy,
        )
        for _, sequence, _ in parse_fasta(read_text(path), path.name)
        if len(sequence) > FRAGMENT_LENGTH
    }
    fragments = sorted(sorted(fragments), key=compute_entropy)[: options.pairs]
    compositions = np.array([compute_composition(fragment) for fragment in fragments])
    distances = np.abs(compositions[:, None] - compositions).sum(2) + 9 * np.eye(len(fragments))
    return [(fragment, fragments[index]) for fragment, index in zip(fragments, distances.argmin(1), strict=True)]


def attach_construct(template, pairs):
    return [tuple(map(template.format, pair)) for pair in pairs]


def compute_probabilities(pairs):
    return np.array([alignment.probability for alignment in aligner.align_many(pairs)])


negatives = sample_pairs(0)
positives = sample_pairs(1)
pairs_by_name = {
    "Unrelated domains": negatives,
    **{f"Unrelated, with {name}": attach_construct(template, negatives) for name, template in CONSTRUCTS.items()},
    **{
        f"Random, over {size} residue types": [generate_biased_pair(size) for _ in range(options.pairs)]
        for size in (3, 6, 9, 12, 20)
    },
    "Real low-complexity fragments": find_real_biased_pairs(),
    "Homologous domains": positives,
    "Homologous, with (GGGGS)3 and His6": attach_construct(CONSTRUCTS["(GGGGS)3 and His6"], positives),
}
aligner = catalog.Aligner(options.work / options.run)
rows = []
for name, pairs in pairs_by_name.items():
    probabilities = compute_probabilities(pairs)
    rows.append(
        {
            "Pairs": name,
            "Median": f"{np.median(probabilities):.3f}",
            "Over 0.5": f"{np.mean(probabilities > 0.5):.0%}",
        }
    )
print_table(rows)
