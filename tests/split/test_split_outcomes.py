"""Test the errors for unusable splits and unused options, the sizes of stratified splits, and multi-valued labels."""

import itertools
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers import add_holdout, create_protein_catalog, fetch_rows, generate_sequence, write_fasta

from catalog import Catalog, CatalogError


def build_families(sizes, get_identity, headers=None):
    """Return a catalog with one clique per size. ``get_identity`` maps two members' indices to their identity."""
    random = np.random.default_rng(0)
    names = [[f"f{family}_{k}" for k in range(size)] for family, size in enumerate(sizes)]
    edges = [
        (members[a], members[b], get_identity(a, b))
        for members in names
        for a, b in itertools.combinations(range(len(members)), 2)
    ]
    return create_protein_catalog(
        {name: generate_sequence(random, 50) for members in names for name in members}, edges, headers
    )


def count_splits(database):
    return Counter(split for (split,) in fetch_rows(database, "select split from splits"))


@pytest.mark.slow
def test_split_rejects_a_single_family_and_suggests_a_max_identity_that_meets_the_ratios(cli):
    database = build_families([40], lambda a, b: 0.9 if a // 2 == b // 2 else 0.645)
    message = cli("split", fails=True)
    assert "join all 40 eligible proteins into one connected component" in message
    assert re.findall(r"With (.*?), the split meets the ratios", message) == ["--max-identity 65"]
    assert fetch_rows(database, "from schemes") == []
    cli("split", "--max-identity", 65)
    assert count_splits(database) == {"train": 32, "val": 4, "test": 4}
    with pytest.raises(CatalogError, match="edges of 64% identity or more"):
        database.split(max_identity=64, replace=True)
    assert fetch_rows(database, "select max_identity from schemes") == [(65,)]


def test_split_assigns_each_of_three_dense_families_undivided():
    database = build_families([40, 36, 20], lambda a, b: 0.95)
    (note,) = database.split().notes
    sizes = count_splits(database)
    assert (sizes["train"], sorted(sizes.values())) == (40, [20, 36, 40])
    assert "3 connected components" in note


@pytest.mark.slow
def test_split_error_names_a_label_an_imported_split_or_a_holdout_as_the_cause():
    database = build_families([2] * 10, lambda a, b: 0.5, {f"f{k // 2}_{k % 2}": f"kind={k // 10}" for k in range(20)})
    with pytest.raises(CatalogError, match=r"value of kind is never divided, and the largest of 2.*by='cluster'"):
        database.split(by="kind")
    Path("imported.csv").write_text("".join(f"f{k}_0,train\nf{k}_1,test\n" for k in range(10)))
    with pytest.raises(
        CatalogError, match=r"Removing leaks from the imported split excludes 10 of the 20.*max_identity=51"
    ):
        database.split(from_files="imported.csv")
    database.split()
    add_holdout(database, [("x", f"f{k // 2}_{k % 2}", 0.5, 40, 1e-9) for k in range(20)])
    with pytest.raises(CatalogError, match="Holdouts exclude 18 of the 20"):
        database.split()
    with pytest.raises(CatalogError, match="The split train is empty"):
        database.export(out="split.csv")


@pytest.mark.slow
def test_stratifying_by_rare_values_meets_the_ratios_and_excludes_few_domains():
    sizes = np.random.default_rng(0).integers(1, 8, 50).tolist()
    headers = {f"f{family}_{k}": f"ec={family}" for family, size in enumerate(sizes) for k in range(size)}
    database = build_families(sizes, lambda a, b: 0.4, headers)
    summary = database.split(stratify="ec")
    assert [size.percent for size in summary.sizes] == pytest.approx([80, 10, 10], abs=1.5)
    assert count_splits(database)["excluded"] <= 0.01 * sum(sizes)


@pytest.mark.parametrize("is_one_label", [False, True])
def test_stratify_balances_multiple_labels_and_multi_valued_labels(cli, is_one_label):
    sites = {k: ["golgi"] * (k < 10) + ["vacuole"] * (5 <= k < 15) for k in range(100)}
    headers = {
        f"f{k}_0": f'site="{";".join(values or ["other"])}" golgi={"golgi" in values} vacuole={"vacuole" in values}'
        for k, values in sites.items()
    }
    database = build_families([1] * 100, None, headers)
    cli("split", *(["--stratify=site"] if is_one_label else ["--stratify=vacuole", "--stratify=golgi"]))
    splits = dict(fetch_rows(database, "select domain_id, split from splits"))
    for site in ("golgi", "vacuole"):
        assert Counter(splits[f"f{k}_0"] for k in sites if site in sites[k]) == {"train": 8, "val": 1, "test": 1}
    audited_labels = {row["label"] for row in database.audit("label_shares").audits[0].rows}
    assert audited_labels == ({"site"} if is_one_label else {"golgi", "vacuole"})


def test_no_value_of_a_multi_valued_label_spans_two_splits():
    values = {f"f{k}_0": {k // 3, (k + 1) // 3} for k in range(90)}
    database = build_families(
        [1] * 90, None, {name: f'ec="{"; ".join(map(str, ec_values))}"' for name, ec_values in values.items()}
    )
    database.split(by="ec", ratios="60/20/20")
    splits_by_value = defaultdict(set)
    for name, split in fetch_rows(database, "select domain_id, split from splits where split <> 'excluded'"):
        for value in values[name]:
            splits_by_value[value].add(split)
    assert {len(splits) for splits in splits_by_value.values()} == {1}
    assert 0 < count_splits(database)["excluded"] < 10
    assert fetch_rows(database, "from leaks") == []


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("audit --by fold", "--by applies only with --assignments"),
        ("audit --assignments a.csv --scheme other", "--scheme applies only without --assignments"),
        ("split --tier-size 32", "--tier-size applies only with --by tiers"),
        ("split --partners 1", "--partners applies only with --by tiers"),
        ("split --tiers 10,20,30,40,50,70,90", "--tiers applies only with --by tiers"),
        ("split --split-column set", "--split-column applies only with --from"),
        ("split --by fold --by superfamily", "--by takes one value, but was given 2 times"),
        ("export --out a.csv --what pairs", "--what applies only to shards"),
        ("export --out a.tsv --format parquet", "--format applies only to shards"),
        ("ingest a.fa --id-column id", "--id-column applies only with --labels"),
        ("holdout a.fa --id-column id", "--id-column applies only to a table"),
        ("pairs --id-column a --id-column b", "--id-column applies only with --from"),
        ("build a.fa --release 4.3.0", "--release applies only when a release is downloaded"),
        ("build a.fa --db new.duckdb --positives 5", "--positives applies only to a catalog with structures"),
    ],
)
def test_cli_rejects_options_that_have_no_effect(built, cli, command_line, message):
    Path("a.fa").write_text(">a\nMKVLW\n")
    assert message in cli(*command_line.split(), fails=True)


def test_split_error_names_a_label_value_that_all_domains_share():
    random = np.random.default_rng(0)
    Path("go.csv").write_text("id,go\n" + "".join(f"p{k},all;g{k}\n" for k in range(40)))
    with pytest.raises(CatalogError, match=r"100\.0% of the eligible proteins have the value 'all'"):
        Catalog().build(
            write_fasta("p.fa", {f"p{k}": generate_sequence(random, 60) for k in range(40)}), labels="go.csv", by="go"
        )
