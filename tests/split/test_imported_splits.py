"""Test the reading, auditing and repair of imported splits."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import create_classified_catalog, fetch_rows, generate_sequence, ingest_classified

from catalog import Catalog, CatalogError
from catalog.formats.identifiers import IdResolver
from catalog.formats.split_files import read_split_files
from catalog.settings import ColumnOptions

LABELS = {
    "1aaaA01": "1.10.1.1",
    "1aaaA02": "1.10.2.1",
    "2bbbA00": "1.10.1.2",
    "3cccB00": "1.10.3.1",
    "4dddA00": "1.10.4.1",
    "5eeeA00": "1.10.5.1",
    "6fffA00": "1.10.6.1",
    "7gggA00": "1.10.7.1",
}
CHAINS = {"test": ["1aaa.A"], "validation": ["4ddd.A"], "train": ["2bbb.A", "3ccc.B", "5eee.A", "6fff.A"]}
EXPECTED_SPLITS = {"1aaaA01": "test", "1aaaA02": "test", "4dddA00": "val"} | dict.fromkeys(
    ("2bbbA00", "3cccB00", "5eeeA00", "6fffA00"), "train"
)
PAIR_TABLE = "protein,partner,split\n1aaaA01,2bbbA00,train\n3cccB00,2bbbA00,test\n"


def write_and_read_split(files, **columns):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return read_split_files(
        {Path(name): ColumnOptions(**columns) for name in files}, IdResolver(LABELS), {"7gggA00": "MKVLW"}
    )


def format_table(header, format_row):
    return header + "".join(format_row(name, split) + "\n" for split, names in CHAINS.items() for name in names)


@pytest.fixture
def sequences():
    rng = np.random.default_rng(0)
    return {name: generate_sequence(rng, 50) for name in LABELS}


@pytest.fixture
def leaky_catalog(sequences):
    Path("imported.json").write_text(json.dumps(CHAINS))
    return create_classified_catalog(sequences, LABELS, [("1aaaA02", "3cccB00", 0.25), ("4dddA00", "5eeeA00", 0.6)])


@pytest.mark.parametrize(
    "files",
    [
        {"splits.json": json.dumps(CHAINS | {"cath_nodes": {"1aaa.A": ["1.10.1"]}, "test_short": ["1aaa.A"]})},
        {f"{split}.csv": "id,family,db\n" + "".join(f"{n},TE,tr\n" for n in names) for split, names in CHAINS.items()},
        {f"{split}.txt": ",".join(names[:3]) + "\n" + "".join(names[3:]) for split, names in CHAINS.items()},
        {
            "flip.csv": format_table(
                "id,set,validation\n", lambda n, s: f"{n},{s.replace('validation', 'train')},{s[0] == 'v'}"
            )
        },
        {
            "words.csv": format_table(
                "id,split,binder\n", lambda name, split: f"{name},{split.title()} set,{len(split) % 2}"
            )
        },
        {
            f"{split.title()}data.list": "".join(f"{n}\t5{k}\ta.{k}\n" for k, n in enumerate(names))
            for split, names in CHAINS.items()
        },
        {"headers.fasta": format_table("", lambda name, split: f">{name} TARGET=1 SET={split}\nMKV")},
        {"records.jsonl": format_table("", lambda name, split: json.dumps({"pdb_id": name, "y": 1, "split": split}))},
        {"columns.json": json.dumps({"id": list(EXPECTED_SPLITS), "split": list(EXPECTED_SPLITS.values())})},
        {"nested.json": json.dumps({name: {"split": split, "y": 0} for name, split in EXPECTED_SPLITS.items()})},
        {"entry_and_chain.csv": format_table("pdb,chain,split\n", lambda name, split: f"{name[:4]},{name[5]},{split}")},
        {"headers.tsv": format_table("", lambda name, split: f"pdb|{name[:4]}|{name[5]}\t{split}")},
        {"by_id.json": json.dumps(EXPECTED_SPLITS)},
        {f"my_{split}_ids.txt": "\n".join(names) for split, names in CHAINS.items()},
        {
            f"{split}/ids.csv": "Chains\n\nid,length\n" + "".join(f"{n.upper()},9\n" for n in names)
            for split, names in CHAINS.items()
        },
        {f"{split}.fasta": "".join(f">{name} x\nMKV\n" for name in names) for split, names in CHAINS.items()},
        {"datasail.tsv": format_table("ID\tSplit\n", lambda name, split: f"{name}\t{split}")},
        {
            "sheet.csv": format_table(
                "\ufeffA title;\n;\nSET;PDB\n", lambda name, split: f"{split.upper()};{name.upper()}"
            )
        },
    ],
)
def test_published_file_formats_yield_the_same_split(files):
    domains, unknown_ids, _ = write_and_read_split(files)
    assert (dict(domains.select("domain_id", "split").rows()), unknown_ids) == (EXPECTED_SPLITS, [])


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.csv": "AC,priority,label-val,cluster\n"
            + "".join(f"{n},False,1,{k % 4 + 1}.0\n" for k, n in enumerate(LABELS))
        },
        {f"v2_fold{k + 1}.txt": "\n".join(list(LABELS)[k::4]) for k in range(4)},
    ],
)
def test_numbered_partitions_get_test_val_and_train_roles(files):
    roles = ["test", "val", "train", "train"]
    assert set(write_and_read_split(files).members.drop("given_id").rows()) == {
        (name, roles[k % 4], k % 4 + 1) for k, name in enumerate(LABELS)
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "1aaaA01\n2bbbA00\n"}, "has ids but no splits"),
        ({"a.txt": "1aaaA01\n", "b.txt": "2bbbA00\n"}, "has ids but no splits"),
        ({"a.csv": "1aaaA01,test\n2bbbA00,0\n"}, "both named splits and numbered partitions"),
        ({"a.csv": "1aaaA01,0,1\n2bbbA00,1,0\n"}, "split_column with one of: 2, 3"),
        ({"a.json": '{"train": ["1aaaA01"], "tset": ["2bbbA00"]}'}, "the split is 'tset'"),
        (
            {"a.json": '{"train": ["1aaaA01"], "val": ["3cccB00"], "test": {"ids": []}}'},
            "the value of 'test' has another type",
        ),
        (
            {"train.csv": "id,set\n1aaaA01,train\n", "val.csv": "id,set\n2bbbA00,train\n"},
            "Expected val, as the file's name says",
        ),
        ({"train.fa": ">1aaaA01\nMK\n", "test.fa": ">7gggA00\nMKVLY\n"}, "gives 7gggA00 another sequence"),
        ({"a.csv": "id,label\n1aaaA01,0\n2bbbA00,1\n"}, "has ids but no splits"),
        ({"a.json": '{"train": ["1aaaA01"'}, "cannot be read as a table"),
        ({"a.json": '{"train": ["1aaaA01"], "test": ["2bbbA00"], "external": ["1aaaA01"]}'}, "the split is 'external'"),
        ({"a.json": '{"1aaaA01": "train", "2bbbA00": "test", "1aaaA01": "test"}'}, "'1aaaA01' is repeated"),
        ({"a.json": '{"1aaaA01": "train", "2bbbA00": "test", "3cccB00": null}'}, "the split is ''"),
        ({"a.csv": "id,binder\n1aaaA01,0\n2bbbA00,1\n"}, "split_column with one of: 'binder'"),
        ({"a.csv": "id,split,fold\n1aaaA01,seen,0\n2bbbA00,unseen,1\n"}, "the split is 'seen'"),
        ({"a.csv": "id,split\n1aaaA01,0\n2bbbA00,-2\n"}, "the split is '-2'"),
        ({"a.csv": "id,split\n1aaaA01,train\n2bbbA00,train/test\n"}, "the split is 'train/test'"),
        ({"a.csv": "id,fold_random_5,fold_modulo_5\n1aaaA01,0,1\n2bbbA00,1,0\n"}, "'fold_random_5', 'fold_modulo_5'"),
        ({"a.csv": PAIR_TABLE}, "2 columns of ids .* 'protein', 'partner'"),
        ({"a.csv": "id_a,id_b,split\n1aaaA01,q1,train\n2bbbA00,q1,test\n"}, "2 columns of ids .* 'id_a', 'id_b'"),
        ({"a.csv": "id,template,split\nq1,1aaaA01,train\nq1,2bbbA00,test\n"}, "2 columns of ids .* 'template', 'id'"),
        ({"a.csv": "id,partition,stage\n1aaaA01,0,train\n2bbbA00,1,test\n"}, "2 columns of splits"),
        ({"train.csv": "id,stage\n1aaaA01,val\n", "test.txt": "2bbbA00\n"}, "Expected train, as the file's name says"),
        ({"train.tsv": "INS\tinsulin\n1aaaA01\tkinase\n", "test.txt": "2bbbA00\n"}, "either a header or an id"),
        ({"train.tsv": "q9\tFeS cluster\n1aaaA01\tkinase\n", "test.txt": "2bbbA00\n"}, "either a header or an id"),
    ],
)
def test_ambiguous_split_files_are_rejected(files, message):
    with pytest.raises(CatalogError, match=message):
        write_and_read_split(files)


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "My ids\n1aaaA01\n", "test.txt": "insulin\n2bbbA00\n"},
        {"a.csv": "insulin,test\n1aaaA01,train\n2bbbA00,val\n"},
    ],
)
def test_unknown_id_in_the_first_row_is_not_a_header(files):
    assert write_and_read_split(files).unknown_ids == ["insulin"]


@pytest.mark.parametrize("header", ["split", "cluster", "partition"])
def test_numeric_values_are_partitions_regardless_of_their_sizes(header):
    body = "".join(f"{name},{min(k, 3) - 1}\n" for k, name in enumerate(LABELS))
    domains, _, notes = write_and_read_split({"a.csv": f"id,{header}\n{body}"})
    assert domains["partition"].to_list() == [0, 1, 2, 2, 2, 2, 2]
    assert notes[:2] == [
        "The ids in a.csv were read from column 'id'.",
        f"The splits in a.csv were read from column {header!r}.",
    ]
    assert notes[2].startswith("1 ids are marked as excluded")


def test_column_options_select_the_id_and_split_columns():
    domains = write_and_read_split({"a.csv": PAIR_TABLE}, id_columns=("protein", "2")).members
    assert sorted(domains.filter(domain_id="2bbbA00")["split"]) == ["test", "train"]
    domains = write_and_read_split(
        {"a.csv": "id,split,cv\n1aaaA01,train,1\n2bbbA00,test,0\n"}, split_column="CV"
    ).members
    assert domains.select("domain_id", "partition").rows() == [("2bbbA00", 0), ("1aaaA01", 1)]
    with pytest.raises(CatalogError, match=r"0 columns called 'set'.*'id', 'split', 'cv'"):
        write_and_read_split({"a.csv": Path("a.csv").read_text()}, split_column="set")


def test_unknown_imported_id_is_resolved_after_its_domain_is_ingested(sequences):
    Path("early.fa").write_text(f">a\n{sequences['1aaaA01']}\n>b\n{sequences['2bbbA00']}\n>c\n{sequences['3cccB00']}\n")
    Path("late.fa").write_text(f">late\n{sequences['1aaaA01']}W\n")
    Path("imported.csv").write_text("a,train\nb,train\nc,test\nLATE,test\n")
    database = Catalog()
    assert "LATE" in database.build("early.fa", from_files="imported.csv").split.notes[0]
    database.export()
    assert "1 of its ids had no sequence among the inputs" in Path("shards/README.md").read_text()
    assert "LATE" not in " ".join(database.build("late.fa", from_files="imported.csv").split.notes)
    outcome = dict(fetch_rows(database, "select domain_id, coalesce(reason, split) from splits"))
    assert outcome == {"a": "linked to test", "b": "train", "c": "test", "late": "test"}


def test_audit_reports_label_leaks_before_any_search(sequences):
    Path("imported.json").write_text(json.dumps(CHAINS))
    leaks = ingest_classified(sequences, LABELS).audit("leaks", assignments="imported.json").audits[-1]
    assert [(row["kind"], row["leaks"]) for row in leaks.rows] == [("fold", 1), ("unsearched", 7)]


def test_audit_writes_every_leak_and_applies_max_identity(leaky_catalog, cli):
    cli("audit", "--assignments", "imported.json", "--out", "leaks.csv", fails=True)
    assert pl.read_csv("leaks.csv").rows() == [
        ("edge", "3cccB00", "train", "1aaaA02", "test", 25, None, None),
        ("edge", "5eeeA00", "train", "4dddA00", "val", 60, None, None),
        ("fold", "2bbbA00", "train", "1aaaA01", "test", None, None, None),
    ]
    for split, names in CHAINS.items():
        Path(f"{split}.txt").write_text("\n".join(names))
    arguments = ["audit", "--assignments", "train.txt", "validation.txt", "test.txt", "--by", "edges", "--max-identity"]
    assert "5eeeA00 ~ 4dddA00" in cli(*arguments, 60, fails=True)
    assert "Passed: no leaks" in cli(*arguments, "61%")


@pytest.mark.slow
def test_importing_a_leaky_split_preserves_the_test_split_and_stores_a_scheme(leaky_catalog, cli):
    cli("split", "--from", "imported.json")
    reasons = {
        "2bbbA00": "fold in test",
        "3cccB00": "linked to test",
        "5eeeA00": "linked to val",
        "7gggA00": "not in the given split",
    }
    outcome_query = "select domain_id, coalesce(reason, split) from splits"
    assert dict(fetch_rows(leaky_catalog, outcome_query)) == EXPECTED_SPLITS | reasons
    cli("split")
    cli("export", "--out", "repaired.csv")
    assert leaky_catalog.audit(assignments="repaired.csv").passed
    assert leaky_catalog.export().exported[2].rows == 2
    Path("other.csv").write_text("1aaaA01,train\n2bbbA00,test\n2bbbA00,train\n9zzz.A,test\n")
    assert "another --from" in cli("split", "--from", "other.csv", fails=True)
    assert "does not apply to an imported split" in cli("split", "--ratios", "50/25/25", "--replace", fails=True)
    notes = leaky_catalog.split(from_files="other.csv", by="edges", replace=True).notes
    assert ["9zzz.A" in notes[0], "2bbbA00" in notes[-1]] == [True, True]
    assert fetch_rows(leaky_catalog, f"{outcome_query} where reason is null order by all") == [
        ("1aaaA01", "train"),
        ("2bbbA00", "test"),
    ]
    assert leaky_catalog.split(from_files="none", by="fold", replace=True, min_length=1).method == "fold"


@pytest.mark.slow
def test_imported_partitions_are_reproduced_by_their_recipe(sequences):
    sequences["7gggA00"] = sequences["1aaaA02"]
    Path("proteins.fa").write_text("".join(f">{name}\n{sequence}\n" for name, sequence in sequences.items()))
    Path("kinds.csv").write_text("id,kind\n" + "".join(f"{name},{k % 7}\n" for k, name in enumerate(LABELS)))
    Path("parts.csv").write_text("id,round\n" + "".join(f"{name},{k % 4}\n" for k, name in enumerate(LABELS)))
    database = Catalog()
    database.build("proteins.fa", labels="kinds.csv", from_files="parts.csv", split_column="round", by="kind")
    assert fetch_rows(database, "select domain_id, reason from splits where reason is not null") == [
        ("7gggA00", "label in another partition")
    ]
    database.export(partition=2)
    assert Catalog("again.duckdb").build(recipe="shards").recipe.same_rows


@pytest.mark.parametrize(
    "files",
    [
        {"batch1.csv": "id,stage\n1aaaA01,train\n2bbbA00,test\n", "batch2.csv": "3cccB00,train\n"},
        {"a.json": '{"train": ["1aaaA01", "3cccB00"], "test_id": ["2bbbA00"]}'},
    ],
)
def test_split_names_take_precedence_over_numbered_files_and_id_keys(files):
    splits = dict(write_and_read_split(files).members.select("domain_id", "split").rows())
    assert splits == {"1aaaA01": "train", "3cccB00": "train", "2bbbA00": "test"}


def test_numeric_partner_column_with_few_distinct_ids_is_an_id_column():
    Path("a.csv").write_text(
        "bait,prey,split\n" + "".join(f"{1000 + k},7157,{('train', 'test')[k % 2]}\n" for k in range(9))
    )
    with pytest.raises(CatalogError, match="2 columns of ids"):
        read_split_files({Path("a.csv"): ColumnOptions()}, IdResolver(map(str, [*range(1000, 1009), 7157])), {})
