"""Test that holdouts are registered, searched and removed, and which domains they exclude."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SAMPLE,
    add_edges,
    fetch_rows,
    fetch_value,
    format_cath_fasta,
    generate_sequence,
    get_domain_in_split,
    ingest_classified,
    mutate_sequence,
    write_release,
)

from catalog import Catalog, CatalogError
from catalog.formats.identifiers import infer_pdb_name
from catalog.holdouts.registration import derive_holdout_names
from catalog.search.external_search import ExternalSearch
from catalog.support.parallel import Workers
from catalog.support.progress import ignore_progress

TAG = "MGSSHHHHHHSSGLVPRGSHMASMTGGQQMGRGSEF"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def sample_file(tmp_path_factory):
    database = Catalog(tmp_path_factory.mktemp("sample") / "catalog.duckdb")
    database.ingest(SAMPLE)
    database.graph()
    return database.path


@pytest.fixture
def sample(sample_file):
    return Catalog(shutil.copy(sample_file, "catalog.duckdb"))


def register_holdout(database, name="casp", **sequences):
    Path(f"{name}.fa").write_text("".join(f">{record}\n{sequence}\n" for record, sequence in sequences.items()))
    return database.holdout(f"{name}.fa", replace=True)


def load_excluded_ids(database):
    return {name for (name,) in fetch_rows(database, "select domain_id from holdout_exclusions")}


def build_family_catalog(rng, *lengths):
    """Build a catalog with one superfamily for each length, whose domains nearK and farK have unrelated sequences.

    Return the catalog and the sequences of near0, near1 and so on.
    """
    sequences = {
        f"{kind}{k}": generate_sequence(rng, length) for k, length in enumerate(lengths) for kind in ("near", "far")
    }
    database = ingest_classified(sequences, {name: f"1.10.{name[-1]}.1" for name in sequences})
    database.graph()
    return database, [sequences[f"near{k}"] for k in range(len(lengths))]


@pytest.mark.parametrize(
    "build_chain",
    [
        lambda a, b, loop: a + b,
        lambda a, b, loop: a[:60] + loop + a[60:] + b[:25] + loop + b[25:],
        lambda a, b, loop: a[:60] + b + a[60:],
        lambda a, b, loop: b[:25] + a + b[25:],
        lambda a, b, loop: loop * 200 + a + loop * 400 + b,
    ],
    ids=["concatenated", "loops", "inserted", "short segments", "several windows"],
)
def test_each_region_excludes_its_superfamily(rng, build_chain):
    database, (a, b, _) = build_family_catalog(rng, 120, 50, 80)
    holdout_sequence = build_chain(mutate_sequence(rng, a, 0.1), b[:10] + "W" + b[11:], generate_sequence(rng, 20))
    register_holdout(database, x=holdout_sequence)
    assert load_excluded_ids(database) == {"near0", "far0", "near1", "far1"}
    start, end = fetch_rows(database, "select region_start, region_end from holdout_regions where domain_id = 'near1'")[
        0
    ]
    assert (holdout_sequence[start : start + 5], holdout_sequence[end - 5 : end]) == (b[:5], b[-5:])


@pytest.mark.slow
def test_holdout_hits_domain_shorter_than_minimum_overlap(rng):
    database, (short_sequence,) = build_family_catalog(rng, 26)
    register_holdout(database, x=generate_sequence(rng, 80) + short_sequence[:12] + "W" + short_sequence[13:])
    assert load_excluded_ids(database) == {"near0", "far0"}


def test_weaker_hit_on_same_region_does_not_exclude_its_superfamily(rng):
    sequence = generate_sequence(rng, 100)
    sequences = {"best": sequence, "weaker": mutate_sequence(rng, sequence, 0.5), "far": generate_sequence(rng, 100)}
    database = ingest_classified(sequences, {"best": "1.10.1.1", "weaker": "1.10.2.1", "far": "1.10.2.1"})
    register_holdout(database, x=mutate_sequence(rng, sequence, 0.05))
    assert load_excluded_ids(database) == {"best", "weaker"}


def test_long_remote_hit_does_not_mask_short_close_hit(rng):
    chain = generate_sequence(rng, 400)
    sequences = {
        "long": mutate_sequence(rng, chain, 0.5),
        "short": mutate_sequence(rng, chain[100:150], 0.05),
        "far": generate_sequence(rng, 50),
    }
    database = ingest_classified(sequences, {"long": "1.10.1.1", "short": "1.10.2.1", "far": "1.10.2.1"})
    register_holdout(database, x=chain)
    assert load_excluded_ids(database) == {"long", "short", "far"}


@pytest.mark.integration
def test_holdout_excludes_every_domain_that_the_catalog_search_links(sample):
    """The expected links come from an all-against-all search of a second catalog that has the chain as a domain."""
    chain = sample.domain("2nwlC00").sequence + "W" + sample.domain("2v6bC02").sequence[1:]
    sequences = dict(fetch_rows(sample, "select domain_id, sequence from domains"))
    reference_catalog = ingest_classified(sequences | {"chain": chain}, path="reference.duckdb")
    reference_catalog.graph()
    linked_ids = {
        name for (name,) in fetch_rows(reference_catalog, "select neighbour_id from links where domain_id = 'chain'")
    }
    register_holdout(sample, chain=chain)
    assert len(linked_ids) > 20
    assert linked_ids <= load_excluded_ids(sample)


@pytest.mark.slow
def test_reverse_search_finds_edges_that_forward_search_misses(rng):
    """The holdout sequences keep only a family's conserved positions, which only its profile scores highly."""
    ancestor = generate_sequence(rng, 90)

    def generate_homolog(conserved_rate, variable_rate):
        rates = np.where(np.arange(90) % 3 == 0, conserved_rate, variable_rate)
        return "".join(mutate_sequence(rng, residue, rate) for residue, rate in zip(ancestor, rates, strict=True))

    database = ingest_classified({f"m{k}": generate_homolog(0.02, 0.7) for k in range(30)})
    database.graph()
    holdout_sequences = [generate_homolog(0.3, 1) for _ in range(10)]
    catalog_sequences = [sequence for (sequence,) in fetch_rows(database, "select sequence from domains")]
    with Workers(1) as workers:
        forward_queries = ExternalSearch(
            holdout_sequences, catalog_sequences, workers, ignore_progress
        ).search_forward()["query"]
    missed = {f"x{k}": sequence for k, sequence in enumerate(holdout_sequences) if k not in forward_queries}
    assert register_holdout(database, **missed).holdouts[0].with_a_hit == len(missed) >= 3
    assert len(load_excluded_ids(database)) == 30


def test_short_peptides_and_tags_exclude_no_domain(rng):
    untagged = generate_sequence(rng, 60)
    database = ingest_classified(
        {"tagged": TAG + untagged, "other": "GSG" + generate_sequence(rng, 50), "tiny": "KWKWKWPPC"}
    )
    peptides = {
        "a": "GSG",
        "b": "K",
        "c": TAG,
        "d": TAG + untagged[:12],
        "e": untagged[:7] + generate_sequence(rng, 20),
        "f": "KWKWK" + generate_sequence(rng, 50),
    }
    assert register_holdout(database, **peptides).holdouts[0].protect_nothing == 6
    assert load_excluded_ids(database) == set()
    register_holdout(database, x=untagged[:30])
    assert load_excluded_ids(database) == {"tagged"}


def test_non_protein_records_are_skipped_and_reported(rng):
    database, (a,) = build_family_catalog(rng, 60)
    non_proteins = {"gene": "ACGTTGCAAC" * 9 + "R", "missing": "Sequence unavailable", "oligo": "CGCGAATTCGCG"}
    summary = register_holdout(database, x=f"{a}*\nWW*", **non_proteins)
    assert fetch_rows(database, "select sequence_id from holdout_sequences") == [("x",)]
    assert (summary.holdouts[0].records, summary.holdouts[0].protect_nothing) == (4, 3)
    assert "3 of 4 records (such as gene, missing, oligo) are not proteins" in summary.notes[0]
    with pytest.raises(CatalogError, match="only nucleotides or placeholders"):
        register_holdout(database, "junk", **non_proteins)


@pytest.fixture
def labelled_catalog(rng):
    """A catalog whose only sequence edge links 4lnkA00 to 1hslA01."""
    labels = {
        "1hslA01": 1,
        "1hslB02": 2,
        "2relA00": 1,
        "3relA00": 2,
        "4lnkA00": 3,
        "5farA00": 3,
        "6nosA00": 4,
        "7relA00": 4,
    }
    sequences = {name: generate_sequence(rng, 60) for name in labels if name != "6nosA00"}
    sequences["4lnkA00"] = mutate_sequence(rng, sequences["1hslA01"], 0.2)
    database = ingest_classified(sequences, {name: f"1.10.{topology}.1" for name, topology in labels.items()})
    database.graph()
    return database


EXCLUDED_BY_CHAIN_A = {"1hslA01", "2relA00", "4lnkA00"}
EXCLUDED_BY_ENTRY = EXCLUDED_BY_CHAIN_A | {"1hslB02", "3relA00"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1hslA01\n", EXCLUDED_BY_CHAIN_A),
        ("\ufeffid\r\n1HSL_A \r\n\r\n", EXCLUDED_BY_CHAIN_A),
        ("# mine\n1hsl.A # a note\n", EXCLUDED_BY_CHAIN_A),
        ("9zzz, 1HSL,8zzz", EXCLUDED_BY_ENTRY),
        ('Test set;;\nlength;domain;fold\n1204;"1hslA01";1.10.3\n', EXCLUDED_BY_CHAIN_A),
        ("1.10.1.1\n", EXCLUDED_BY_CHAIN_A),
        ("1.10.2\n", {"1hslB02", "3relA00"}),
        ("1hslA01, 1.10.2.1", EXCLUDED_BY_ENTRY),
        ("1.10.1.1,1520.5,4Fe4S ferredoxin\n9.9.9.9,2,x\n", EXCLUDED_BY_CHAIN_A),
        ("1hslA01.pdb\n", EXCLUDED_BY_CHAIN_A),
        ("6nos\n", {"6nosA00", "7relA00"}),
        (">1hsl_A1\n" + "W" * 40, EXCLUDED_BY_ENTRY),
        (">cath|4_4_0|1hslA01/1-60\n" + "W" * 40, EXCLUDED_BY_CHAIN_A),
        (">target pdb=1HSL\n" + "W" * 40, EXCLUDED_BY_ENTRY),
        (">1HSL_2|Chain P|a bound peptide\nWWWWWW", set()),
        (json.dumps({"sequence_a": "W" * 40, "sequence_b": "H" * 40, "domain_b": "1hsl_A2"}), EXCLUDED_BY_ENTRY),
        (
            json.dumps({"sequence_a": "W" * 40, "sequence_b": "H" * 40, "superfamily_a": "1.10.1.1"}),
            EXCLUDED_BY_CHAIN_A,
        ),
    ],
)
def test_holdout_names_exclude_domains_without_a_sequence_hit(labelled_catalog, text, expected):
    Path("casp.txt").write_text(text, encoding="utf-8")
    labelled_catalog.holdout("casp.txt")
    assert load_excluded_ids(labelled_catalog) == expected


def test_id_list_reports_unknown_ids_and_rejects_other_formats(labelled_catalog):
    Path("casp.txt").write_text("pdb_id\n1hsl\n9zzz\n1hslZ\n")
    summary = labelled_catalog.holdout("casp.txt")
    assert (summary.holdouts[0].records, summary.holdouts[0].protect_nothing) == (3, 2)
    assert "(such as 1hslZ, 9zzz)" in summary.notes[0]
    for text, message in (
        ("MKVLAAGIVGLLLAQ\n", "FASTA needs a header"),
        ("1hsl\n1.00E+10\n", "line 2: 1.00E[+]10 is an id such as 1e10 that a spreadsheet"),
        ("HEADER 1HSL\nATOM      1  N\n", "is a structure"),
        ("name,sequence\n1hsl," + "MKV" * 20, "line 2: MKVMKV.* is a sequence"),
        ('[{"domain_a": "1hsl"}', "cannot be read as a table"),
        ("\n", "has no records"),
    ):
        Path("bad.txt").write_text(text)
        with pytest.raises(CatalogError, match=message):
            labelled_catalog.holdout("bad.txt")


@pytest.mark.parametrize("text", ["near0,near2", "near0 near2\nnear0\n", "id,note\nnear0,x\nnear2,y\n"])
def test_id_list_accepts_non_cath_ids(rng, text):
    database, _ = build_family_catalog(rng, 40, 40, 40)
    Path("casp.txt").write_text(text)
    database.holdout("casp.txt")
    assert load_excluded_ids(database) == {"near0", "far0", "near2", "far2"}


def test_files_with_one_stem_get_distinct_holdout_names():
    files = [Path(name) for name in ("test", "test.fa", "test.fa.gz", "test.fa.txt", "other.fa")]
    assert sorted(derive_holdout_names(files).values()) == sorted(files)


def test_pdb_entry_is_inferred_from_record_names():
    entries = ["1hsl", "1HSL_A", "1hslA", "4HHB_1|Chains", "d1hsla_", "e1hslA1", "pdb|1HSL|A", "pdb_00001hsl"]
    entries += ["1hslA_1", "1hslA-1", "1hslA.pdb", "10#1HSL_1_A"]
    assert {infer_pdb_name(name) for name in entries} == {"1hsl", "4hhb"}
    assert {
        infer_pdb_name(name) for name in ("2024_sample", "1001", "T1024", "P12345", "16SrRNA", "1234567", "3BHS_BOVIN")
    } == {None}


@pytest.mark.slow
def test_files_with_same_name_become_separate_holdouts(release, searched):
    for directory, domain in (("a", "1000A00"), ("b", "1001A00")):
        Path(directory).mkdir()
        Path(directory, "test.fa").write_text(f">x\n{searched.domain(domain).sequence}\n")
    for _ in range(2):
        summary = searched.build(release, holdouts=["a/test.fa", "b/test.fa", "./a/test.fa"], replace=True, positives=0)
        assert [(holdout.holdout, holdout.domains_kept_out) for holdout in summary.holdout.holdouts] == [
            ("a/test", 5),
            ("b/test", 5),
        ]


def test_interrupted_holdout_replacement_excludes_all_of_train_and_val(built):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    domain = built.domain(get_domain_in_split(built, "train"))
    register_holdout(built, x=domain.sequence)
    with pytest.raises(KeyboardInterrupt):
        register_holdout(Catalog(progress=raise_interrupt), x=domain.sequence, y="W" * 40)
    assert {split for (split,) in fetch_rows(built, "select split from splits")} == {"test", "excluded"}
    for run_step in (built.export, built.pairs, lambda: built.split(scheme="new")):
        with pytest.raises(CatalogError, match="'casp' is unsearched"):
            run_step()
    built.graph()
    assert len(load_excluded_ids(built)) == 5


def test_removing_holdout_restores_pairs_and_removing_scheme_keeps_alignments(built, cli):
    original_pairs = fetch_rows(built, "from split_pairs order by all")
    original_alignments = fetch_rows(built, "from alignments order by all")
    register_holdout(built, x=built.domain(get_domain_in_split(built, "train")).sequence)
    assert "Did you mean 'casp'" in cli("holdout", "--remove", "cas", fails=True)
    assert "only --remove" in cli("holdout", "casp.fa", "--remove", "casp", fails=True)
    cli("holdout", "--remove", "casp")
    assert fetch_rows(built, "from split_pairs order by all") == original_pairs
    assert "no other option" in cli("split", "--remove", "default", "--seed", 1, fails=True)
    cli("split", "--remove", "default")
    assert (built.info().schemes, fetch_rows(built, "from alignments order by all")) == ([], original_alignments)
    assert built.audit("keys").passed


def test_holdout_added_after_split_keeps_test_and_reassignment_restores_ratios(searched):
    searched.split(ratios="50/25/25")
    test_rows = fetch_rows(searched, "from splits where split = 'test' order by all")
    train_superfamilies = fetch_rows(
        searched, "select distinct superfamily from splits join domains using (domain_id) where split = 'train'"
    )
    Path("casp.txt").write_text("\n".join(name for (name,) in sorted(train_superfamilies)[:8]))
    assert "split --scheme default --replace" in searched.holdout("casp.txt").notes[0]
    assert fetch_rows(searched, "from splits where split = 'test' order by all") == test_rows
    assert [size.percent for size in searched.split(ratios="50/25/25", replace=True).sizes] == pytest.approx(
        [50, 25, 25], abs=2
    )


@pytest.mark.slow
def test_tiers_and_thinning_are_independent_of_holdout_order(searched_file):
    split_rows = []
    for order in (1, -1):
        database = Catalog(shutil.copy(searched_file, f"{order}.duckdb"))
        Path("casp.txt").write_text("".join(f"{1000 + family}A00\n" for family in range(0, 32, 3)))
        steps = (
            lambda database: database.holdout("casp.txt"),
            lambda database: database.split(by="tiers", ratios="90/10/0", tier_size=3, tiers="50,90", thin=70),
        )
        for run_step in steps[::order]:
            run_step(database)
        split_rows.append(fetch_rows(database, "from splits order by all"))
    assert split_rows[0] == split_rows[1]
    assert sum(row[4] == "entry" for row in split_rows[0]) == 6


@pytest.mark.slow
def test_result_is_independent_of_command_order(tmp_path):
    source = write_release(tmp_path, families=10)
    records = (source / "cath-domain-seqs.fa").read_text().split(">")[1:]
    for half in (0, 1):
        Path(f"half{half}.fa").write_text("".join(f">{record}" for record in records[half::2]))
    sequences = [record.split()[1] for record in records]
    rng = np.random.default_rng(0)
    Path("chain.fa").write_text(f">x\n{mutate_sequence(rng, sequences[2] + sequences[7], 0.1)}\n")
    Path("list.txt").write_text("1004A01\n")
    Path("removed.fa").write_text(f">x\n{sequences[30]}\n")

    def define_schemes(database):
        database.graph()
        database.split(ratios="60/20/20", replace=True)
        database.split(scheme="tiers", by="tiers", tiers="50", tier_size=2, thin=70, replace=True)

    results = []
    for seed in range(2):
        database = Catalog(f"{seed}.duckdb")
        order_rng = np.random.default_rng(seed)
        database.ingest(source / "cath-domain-list.txt", f"half{seed % 2}.fa")
        scripts = [
            [partial(database.ingest, f"half{1 - seed % 2}.fa")],
            [partial(database.holdout, "chain.fa")],
            [partial(database.holdout, "removed.fa", name="list"), partial(database.holdout, "list.txt", replace=True)],
            [partial(database.holdout, "removed.fa"), partial(database.holdout, remove="removed")],
            [partial(define_schemes, database), partial(database.split, remove="tiers")],
        ]
        for script_index in order_rng.permutation([k for k, script in enumerate(scripts) for _ in script]):
            scripts[script_index].pop(0)()
        define_schemes(database)
        tables = ("splits", "schemes", "holdouts", "holdout_edges", "holdout_regions", "holdout_exclusions", "leaks")
        results.append({table: fetch_rows(database, f"from {table} order by all") for table in tables})
    assert (len(results[0]["holdout_exclusions"]), results[0]["leaks"]) == (15, [])
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("extension", ["fasta", "jsonl"])
@pytest.mark.slow
def test_holdout_applies_to_previously_sampled_pairs(built, extension):
    built.split(by="tiers", scheme="tiers", tier_size=2)
    target = built.domain(get_domain_in_split(built, "train"))
    edges = fetch_rows(built, "from overlap_edges order by all")
    homolog = mutate_sequence(np.random.default_rng(0), target.sequence, 0.1)
    unrelated = "W" * 40
    pair = {"domain_a": "x", "domain_b": "x", "sequence_a": homolog, "sequence_b": unrelated}
    Path(f"casp.{extension}").write_text(
        f">x\n{homolog}\n>x\n{unrelated}\n" if extension == "fasta" else json.dumps(pair)
    )
    (holdout,) = built.holdout(f"casp.{extension}")["holdouts"]
    assert (holdout["holdout"], holdout["sequences"], holdout["with_a_hit"]) == ("casp", 2, 1)
    family = f"(select domain_id from domains where superfamily = '{target.superfamily}')"
    assert (
        fetch_value(built, f"select count(*) from splits where split in ('train', 'val') and domain_id in {family}")
        == 0
    )
    assert fetch_value(built, f"select count(*) from split_pairs where split <> 'test' and domain_a in {family}") == 0
    assert fetch_rows(built, "from overlap_edges order by all") == edges
    assert fetch_rows(built, "from leaks") == []
    Path("other.fa").write_text(">y\nACDEF\n")
    with pytest.raises(CatalogError, match="replace=True"):
        built.holdout("other.fa", name="casp")


@pytest.mark.slow
def test_export_fails_while_holdout_is_unsearched(built):
    Path("casp.fa").write_text(f">x\n{generate_sequence(np.random.default_rng(0), 50)}\n")
    built.holdout("casp.fa")
    Path("cath-domain-list-2.txt").write_text("9newA00 1 10 0 0 1 1 1 1 1 50 2.0\n")
    Path("new.fa").write_text(format_cath_fasta({"9newA00": generate_sequence(np.random.default_rng(0), 50)}))
    built.ingest("cath-domain-list-2.txt", "new.fa")
    with pytest.raises(CatalogError, match="'casp' is unsearched"):
        built.export()
    built.graph()
    built.export()
    assert fetch_value(built, "select domain_id from holdout_edges") == "9newA00"


def test_holdout_inherits_links_of_contained_domain(built):
    contained_id = get_domain_in_split(built, "train")
    linked_id = get_domain_in_split(built, "train", 30)
    add_edges(built, [(contained_id, linked_id, 0.2)])
    Path("casp.fa").write_text(f">x\nMKWW{built.domain(contained_id).sequence}\n")
    built.holdout("casp.fa")
    assert fetch_value(built, f"select reason from splits where domain_id = '{linked_id}'") == "linked to holdout"
    assert fetch_rows(built, "from leaks") == []


def test_short_contained_fragment_is_not_the_best_hit():
    rng = np.random.default_rng(0)
    homolog = generate_sequence(rng, 80)
    fragment = generate_sequence(rng, 12)
    sequences = {"relative": homolog, "remote": generate_sequence(rng, 80), "piece": fragment}
    database = ingest_classified(sequences, {"relative": "1.10.1.1", "remote": "1.10.1.1", "piece": "2.10.1.1"})
    Path("casp.fa").write_text(f">x\n{mutate_sequence(rng, homolog, 0.2)}{fragment}\n")
    database.holdout("casp.fa")
    assert ("remote", "superfamily of holdout", "casp") in fetch_rows(database, "from holdout_exclusions")
