"""Create a directory with the input files of the manual's examples. Usage: python docs/make_examples.py DIRECTORY

``sample/`` is a copy of the bundled CATH domains, and ``structures/`` has their coordinates under synthetic headers.
Every other sequence, label and measurement is synthetic.
"""

import csv
import random
import shutil
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


def generate_sequence(rng, length):
    return "".join(rng.choices(AMINO_ACIDS, k=length))


def mutate_sequence(rng, sequence, mutation_rate):
    return "".join(rng.choice(AMINO_ACIDS) if rng.random() < mutation_rate else residue for residue in sequence)


def write_fasta(path, sequences):
    path.write_text("".join(f">{header}\n{sequence}\n" for header, sequence in sequences.items()))


def write_csv(path, header, rows):
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def write_protein_families(directory, rng):
    """Write 60 families of five proteins, with a label table, a random split, a benchmark and custom edges."""
    ancestors = [generate_sequence(rng, rng.randint(70, 120)) for _ in range(60)]
    locations = ["cytoplasm", "cytoplasm", "membrane", "secreted"]
    sequences = {
        f"prot{5 * family + member:03d} location={locations[family % 4]}": mutate_sequence(rng, ancestor, mutation_rate)
        for family, ancestor in enumerate(ancestors)
        for member, mutation_rate in enumerate((0.03, 0.1, 0.2, 0.35, 0.5))
    }
    write_fasta(directory / "proteins.fasta", sequences)
    ids = [header.split()[0] for header in sequences]
    write_csv(
        directory / "labels.csv", ["id", "genus"], [(name, f"genus{index // 10}") for index, name in enumerate(ids)]
    )
    splits = rng.choices(["train", "val", "test"], [8, 1, 1], k=len(ids))
    write_csv(directory / "published.csv", ["id", "split"], zip(ids, splits, strict=True))
    targets = [mutate_sequence(rng, ancestor, 0.3) for ancestor in ancestors[:3]] + [generate_sequence(rng, 90)]
    write_fasta(directory / "benchmark.fasta", {f"target{index}": target for index, target in enumerate(targets, 1)})
    write_csv(
        directory / "hits.csv", ["query", "target"], [(ids[index], ids[index + 150]) for index in range(0, 50, 5)]
    )
    scores = [(name, round(rng.uniform(0.5, 1) - index % 5 / 10, 2)) for index, name in enumerate(ids)]
    write_csv(directory / "scores.csv", ["id", "score"], scores)


def write_mutational_scan(directory, rng):
    """Write four substitutions at each position of ubiquitin, in ProteinGym's columns."""
    rows = [
        (
            f"{wild_type}{index + 1}{residue}",
            UBIQUITIN[:index] + residue + UBIQUITIN[index + 1 :],
            round(rng.random(), 2),
        )
        for index, wild_type in enumerate(UBIQUITIN)
        for residue in rng.sample(AMINO_ACIDS.replace(wild_type, ""), 4)
    ]
    write_csv(directory / "scan.csv", ["mutant", "mutated_sequence", "DMS_score"], rows)


def write_kinase_panel(directory, rng):
    """Write one family with 20 subfamilies of four members, and each member's affinity for five drugs."""
    ancestor = generate_sequence(rng, 120)
    subfamilies = [mutate_sequence(rng, ancestor, 0.35) for _ in range(20)]
    sequences = {f"KIN{index + 1}": mutate_sequence(rng, subfamilies[index // 4], 0.1) for index in range(80)}
    rows = [
        (f"drug{drug}", name, sequence, round(rng.uniform(5, 9), 1))
        for name, sequence in sequences.items()
        for drug in range(1, 6)
    ]
    write_csv(directory / "affinities.csv", ["drug", "kinase", "sequence", "pKd"], rows)


def write_antibodies(directory, rng):
    """Write 40 clonal lineages of five antibodies, which share a framework and differ in CDR-H3."""
    framework = generate_sequence(rng, 98)
    lineages = [f"AR{generate_sequence(rng, rng.randint(9, 14))}DY" for _ in range(40)]
    loops = [mutate_sequence(rng, lineages[index // 5], 0.1) for index in range(200)]
    rows = [(f"ab{index + 1}", mutate_sequence(rng, framework, 0.1) + loop, loop) for index, loop in enumerate(loops)]
    write_csv(directory / "antibodies.csv", ["name", "heavy_chain", "cdr_h3"], rows)


def write_structures(directory, rng):
    """Write three sample domains of each superfamily as crystal structures of successive years, or predicted models."""
    (output_directory := directory / "structures").mkdir(exist_ok=True)
    with tarfile.open(ROOT / "data/sample/domains.pdb.tgz") as archive:
        texts = {Path(file.name).stem: archive.extractfile(file).read().decode() for file in archive if file.isfile()}
    ids_by_superfamily = defaultdict(list)
    for line in (ROOT / "data/sample/cath-domain-list.txt").read_text().splitlines():
        if not line.startswith("#"):
            domain_id, *levels = line.split()[:5]
            ids_by_superfamily[tuple(levels)].append(domain_id)
    selected_ids = [domain_id for _, ids in sorted(ids_by_superfamily.items()) for domain_id in ids[:3]]
    for index, text in enumerate(texts[domain_id] for domain_id in selected_ids):
        if index % 4:
            name = f"crystal{index:02d}"
            b_factor = rng.uniform(15, 60)
            header = (
                "EXPDTA    X-RAY DIFFRACTION\n"
                f"REVDAT   1   15-JUN-{index // 2:02d}\n"
                f"REMARK   2 RESOLUTION.    {rng.uniform(1.2, 3.5):.2f} ANGSTROMS.\n"
            )
        else:
            name = f"model{index:02d}"
            b_factor = rng.uniform(50, 95)
            header = "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION FOR AN EXAMPLE\n"
        atoms = (f"{line[:54]}  1.00{b_factor:6.2f}\n" for line in text.splitlines() if line.startswith("ATOM"))
        (output_directory / f"{name}.pdb").write_text(header + "".join(atoms))


def write_examples(directory):
    directory.mkdir(exist_ok=True)
    shutil.copytree(ROOT / "data/sample", directory / "sample", dirs_exist_ok=True)
    for write_files in (
        write_protein_families,
        write_mutational_scan,
        write_kinase_panel,
        write_antibodies,
        write_structures,
    ):
        write_files(directory, random.Random(0))
    rng = random.Random(0)
    write_fasta(directory / "a.fasta", {"ubiquitin": UBIQUITIN})
    variant = mutate_sequence(rng, UBIQUITIN[:30] + UBIQUITIN[34:], 0.4)
    write_fasta(directory / "b.fasta", {"variant": variant})
    write_fasta(directory / "targets.fasta", {"random": generate_sequence(rng, 80), "variant": variant})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_examples(Path(sys.argv[1]))
