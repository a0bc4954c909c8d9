"""Generate inputs of a full release's size by replicating the benchmark data under new ids."""

import gzip
import io
import itertools
import string
import tarfile

import duckdb

import catalog

LIST_ROW_COUNT = 601_328
STRUCTURE_COUNT = 34_653
PAIR_COUNT = 1_000_000
_PDB_ID_CHARACTERS = string.digits + string.ascii_lowercase


def generate_domain_ids(count):
    """Return ``count`` distinct ids in CATH's format."""
    chains = (
        f"{''.join(entry)}{chain}00"
        for chain in "AB"
        for entry in itertools.product(string.digits, *[_PDB_ID_CHARACTERS] * 3)
    )
    return list(itertools.islice(chains, count))


def write_domain_list(data_directory, output_directory, count):
    """Write a CATH domain list of ``count`` rows, and return its path."""
    path = output_directory / f"cath-domain-list-{count}.txt"
    with gzip.open(data_directory / "cath/release-files/cath-domain-list-S60-v4_4_0.txt.gz", "rt") as stream:
        rows = [line[7:] for line in stream if not line.startswith("#")]
    path.write_text("".join(name + row for name, row in zip(generate_domain_ids(count), itertools.cycle(rows))))
    return path


def read_original_structures(data_directory):
    """Return the contents of the original all-atom PDB files."""
    with tarfile.open(data_directory / "cath/originals/domains.pdb.tgz") as archive:
        return [archive.extractfile(member).read() for member in archive if member.isfile()]


def write_structure_archive(data_directory, output_directory, count):
    """Write an archive of ``count`` structures unless it exists, and return its path."""
    path = output_directory / f"structures-{count}.tgz"
    if not path.exists():
        with tarfile.open(path, "w:gz", compresslevel=1) as output_archive:
            for name, text in zip(
                generate_domain_ids(count), itertools.cycle(read_original_structures(data_directory))
            ):
                member = tarfile.TarInfo(f"dompdb/{name}")
                member.size = len(text)
                output_archive.addfile(member, io.BytesIO(text))
    return path


def add_synthetic_pairs(database, count):
    """Add a scheme and pairs to a searched catalog. Ids and edges are real; alignments are synthetic, of real size."""
    database.split(max_tm="none")
    with duckdb.connect(database.path) as connection:
        connection.execute(
            f"""update domains set has_structure = true where length is not null;
            create temp table split_domains as select split, domain_id, superfamily, representative, length,
                row_number() over (partition by split order by hash(domain_id)) as row_index
            from splits join domains using (domain_id) where split <> 'excluded';
            create temp table candidates as
            (select a.split, a.domain_id as domain_a, b.domain_id as domain_b, 1 as label,
                least(a.length, b.length) as size
             from split_domains as a join split_domains as b using (split, superfamily)
             where a.domain_id < b.domain_id and a.representative <> b.representative
             order by hash(domain_a, domain_b) limit {count // 2})
            union all
            (select a.split, a.domain_id, b.domain_id, 0, least(a.length, b.length)
             from split_domains as a cross join range(-40, 40) as steps (step)
             join split_domains as b on a.split = b.split and b.row_index = a.row_index + step
             anti join links on a.domain_id = links.domain_id and b.domain_id = links.neighbour_id
             where a.domain_id < b.domain_id and a.superfamily <> b.superfamily
             order by hash(a.domain_id, b.domain_id) limit {count // 2});
            insert into pair_samples
            select 'default', domain_a, domain_b, label, split, if(label = 1, 'homologous', 'dissimilar')
            from candidates;
            insert into alignments
            select domain_a, domain_b, if(label = 1, 0.3 + random() / 2, random() / 6), random() / 6, 5 * random(),
                range(size // 10, size * 9 // 10), range(0, size * 9 // 10 - size // 10) from candidates;
            insert into pair_rules select distinct 'default', split, null, 0, 0, 0.2, 0.3, '', null from candidates"""
        )
    return catalog.Catalog(database.path)
