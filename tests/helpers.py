"""Generate sequences, structures and releases, and create catalogs from given edges without a search."""

import io
import sys
import tarfile
from pathlib import Path
from unittest import mock

import duckdb
import numpy as np
from Bio.SeqUtils import seq3

from catalog import Catalog

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data" / "sample"
COMMAND = [sys.executable, "-m", "catalog"]
MODEL = "facebook/esm2_t6_8M_UR50D"
SMALL_TRAINING_OPTIONS = {"model": MODEL, "width": 32, "batch_size": 16, "learning_rate": 0.02}
AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")


def patch_untrained_baseline():
    """Score the untrained encoder as 0. It is perfect on gapless generated families, so no epoch would beat it."""
    return mock.patch("catalog.training.validation.Validator.score_untrained_encoder", return_value=[0.0])


def generate_sequence(rng, length):
    return "".join(rng.choice(AMINO_ACIDS, length))


def mutate_sequence(rng, sequence, mutation_rate):
    return "".join(rng.choice(AMINO_ACIDS) if rng.random() < mutation_rate else letter for letter in sequence)


def generate_trace(rng, length, straightness):
    """Return a random walk of 3.8 angstrom steps, with shape (length, 3)."""
    direction, points = np.array([1.0, 0, 0]), [np.zeros(3)]
    for _ in range(length - 1):
        direction = straightness * direction + rng.normal(size=3)
        direction /= np.linalg.norm(direction)
        points.append(points[-1] + 3.8 * direction)
    return np.array(points)


def format_atom_line(number, residue, xyz, *, record="ATOM", name=" CA ", alt=" ", chain="A", code=" ", occupancy=1.0):
    x, y, z = xyz
    head = f"{record:<6}{number % 9999:5} {name}{alt}{residue:>3} {chain}{number:4}{code}"
    return f"{head}   {x:8.3f}{y:8.3f}{z:8.3f}{occupancy:6.2f}  0.00\n"


def format_pdb(sequence, points):
    return "".join(
        format_atom_line(k + 1, seq3(letter).upper(), xyz)
        for k, (letter, xyz) in enumerate(zip(sequence, points, strict=True))
    )


def parse_single_chain(data, name):
    from catalog.formats.structures import parse_chains

    (chain,) = parse_chains(data, name)
    if chain.error:
        raise ValueError(chain.error)
    return chain


def format_domain_list(labels):
    return "".join(f"{name} {label.replace('.', '  ')} 1 1 1 1 1 100 2.000\n" for name, label in labels.items())


def format_cath_fasta(sequences):
    return "".join(f">cath|4_4_0|{name}/1-{len(sequence)}\n{sequence}\n" for name, sequence in sequences.items())


def write_fasta(path, sequences):
    Path(path).write_text("".join(f">{name}\n{sequence}\n" for name, sequence in sequences.items()))
    return path


def write_archive(path, members):
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))


def write_release(directory, families=32):
    """Write families of five domains in 24 folds. Each family's last domain has the sequence of its first."""
    rng = np.random.default_rng(7)
    labels, sequences, structures = {}, {}, {}
    for family in range(families):
        length = int(rng.integers(52, 64))
        ancestor, shape = generate_sequence(rng, length), generate_trace(rng, length, rng.choice([0.5, 2, 8]))
        for member, mutation_rate in enumerate((0, 0.15, 0.4, 0.55, 0)):
            name, size = f"1{family:03d}A{member:02d}", length - int(rng.integers(6)) * bool(mutation_rate)
            labels[name] = f"{1 + family % 3}.10.{family % 24}.{family}"
            sequences[name] = mutate_sequence(rng, ancestor, mutation_rate)[:size]
            structures[f"dompdb/{name}"] = format_pdb(sequences[name], (shape + rng.normal(0, 0.4, shape.shape))[:size])
    (directory / "cath-domain-list.txt").write_text(format_domain_list(labels))
    (directory / "cath-domain-seqs.fa").write_text(format_cath_fasta(sequences))
    (directory / "cath-names.txt").write_text(
        "1  1000A00  :Mainly Alpha\n1.10.0.0  1000A00  :<script>alert('x')</script>\n"
    )
    (directory / "cath-dataset-nonredundant-S40.list").write_text(
        "\n".join(name for name in labels if name[-1] in "023")
    )
    write_archive(directory / "domains.pdb.tgz", structures)
    return directory


def ingest_classified(sequences, labels=None, path="catalog.duckdb"):
    """Ingest CATH-style files. Without ``labels``, each domain has its own fold."""
    labels = labels or {name: f"1.10.{k}.10" for k, name in enumerate(sequences)}
    Path("cath-domain-list.txt").write_text(format_domain_list(labels))
    Path("seqs.fa").write_text(format_cath_fasta(sequences))
    database = Catalog(path)
    database.ingest("cath-domain-list.txt", "seqs.fa")
    return database


def execute_sql(database, *statements):
    """Run ``statements`` through a plain DuckDB connection, as a user's client would."""
    with duckdb.connect(database.path) as connection:
        for statement in statements:
            connection.execute(statement)


def add_edges(database, edges):
    rows = ", ".join(f"('hmmer', '{min(a, b)}', '{max(a, b)}', {identity}, 40, 1e-9)" for a, b, identity in edges)
    execute_sql(
        database,
        f"insert into overlap_edges (engine, domain_a, domain_b, identity, overlap_length, evalue) values {rows}",
    )


def create_classified_catalog(sequences, labels, edges, path="catalog.duckdb"):
    """Return a classified catalog that stores ``edges`` as the result of a finished search."""
    database = ingest_classified(sequences, labels, path)
    add_edges(database, edges)
    execute_sql(database, "insert into searched_sequences select 'hmmer', domain_id from domains")
    return database


def create_protein_catalog(sequences, edges, headers=None):
    """Return a catalog of unclassified proteins that stores ``edges`` as the result of a finished search."""
    text = "".join(f">{name} {(headers or {}).get(name, '')}\n{sequence}\n" for name, sequence in sequences.items())
    Path("proteins.fasta").write_text(text)
    (database := Catalog()).ingest("proteins.fasta")
    if edges:
        add_edges(database, edges)
    execute_sql(database, "insert into searched_sequences select 'hmmer', domain_id from domains")
    return database


def fetch_rows(database, query):
    return database.sql(query).rows()


def fetch_value(database, query):
    return database.sql(query).item()


def get_domain_in_split(database, split, offset=0):
    return fetch_value(
        database, f"select domain_id from splits where split = '{split}' order by all limit 1 offset {offset}"
    )


def dump_tables(database):
    """Return the sorted rows of each table and view that a build fills."""
    tables = (
        "domains",
        "structures",
        "overlap_edges",
        "structure_edges",
        "clusters",
        "splits",
        "split_pairs",
        "alignments",
        "skipped_inputs",
    )
    return {table: fetch_rows(database, f"from {table} order by all") for table in tables}


def align_with_tmtools(a, b):
    import tmtools

    result = tmtools.tm_align(a, b, "A" * len(a), "A" * len(b))
    in_a, in_b = (np.frombuffer(row.encode(), "S1") != b"-" for row in (result.seqxA, result.seqyA))
    both = in_a & in_b
    return (
        result.tm_norm_chain1,
        result.tm_norm_chain2,
        result.rmsd,
        (in_a.cumsum() - 1)[both],
        (in_b.cumsum() - 1)[both],
    )


def add_holdout(database, edges, regions=()):
    """Store the holdout casp as searched. An edge is (sequence, domain, identity, columns, E-value)."""
    execute_sql(
        database,
        "insert into holdouts select 'casp', '', [], 'any' where not exists (from holdouts)",
        "insert into holdout_coverage select 'casp', domain_id from domains except from holdout_coverage",
        *(f"insert into holdout_edges values {('casp', *edge)}" for edge in edges),
        *(f"insert into holdout_regions values {('casp', *region, 0, 30)}" for region in regions),
    )
