"""The verdict and the warnings that are derived from the audits' rows."""

import re
from pathlib import Path

import pytest
from helpers import ROOT, execute_sql

from catalog.audit.findings import AuditContext, describe_verdict, find_warnings
from catalog.results.guarantees import LEAK_KINDS
from catalog.results.inspecting import Audit

# For each audit, a function from a value to its rows, a value at the threshold, and a value beyond it.
THRESHOLD_CASES = {
    "sizes": (lambda x: [{"split": "val", "domains": 9, "percent": x, "requested_percent": 10}], 12, 12.1),
    "partitions": (lambda x: [{"percent": x}, {"percent": 100 - x}], 48, 47.9),
    "exclusions": (lambda x: [{"reason": "not searched", "domains": x}] if x else [], 0, 1),
    "skipped_inputs": (
        lambda x: [{"reason": x, "inputs": 1, "example": "a"}],
        "sequence superseded",
        "unusable sequence",
    ),
    "twins": (lambda x: [{"split": "val", "domains": 9, "with_coordinates": 9, "with_a_twin_in_train": x}], 0, 1),
    "label_shares": (
        lambda x: [{"label": "k", "value": "a", "domains": 50, "overall": 50, "lowest": x, "highest": 51}],
        40,
        39,
    ),
    "class_balance": (
        lambda x: [{"level": "class", "node": "1", "overall": 50, "train": 50, "val": x, "test": 0}],
        60,
        61,
    ),
    "largest_superfamilies": (lambda x: [{"split": "val", "superfamily": "s", "percent_of_domains": x}], 25, 26),
    "duplicates": (lambda x: [{"split": "val", "sequences": 90, "duplicates": x}], 10, 11),
    "chain_balance": (
        lambda x: [
            {"split": "train", "chains": 9900, "mean_length": 200, "percent_multi_domain": 30},
            {"split": "val", "chains": 100, "mean_length": x, "percent_multi_domain": 30},
        ],
        181,
        179,
    ),
    "spanning_chains": (lambda x: [{"split": "val", "percent": x}], 10, 11),
    "label_balance": (
        lambda x: [
            {"split": "val", "positives": 5, "requested_positives": None, "negatives": x, "requested_negatives": 100}
        ],
        90,
        89,
    ),
    "length_shortcut": (
        lambda x: [{"split": "val", "length_ratio_auroc": x, "shorter_length_auroc": None}],
        0.31,
        0.29,
    ),
    "one_sided_shortcuts": (lambda x: [{"split": "val", "kind": "hard", "negatives": x, "class_auroc": 0.9}], 29, 30),
    "busiest_domains": (lambda x: [{"split": "val", "negatives": 50, "percent_touching_busiest": x}], 25, 26),
    "weak_positives": (lambda x: [{"split": "val", "percent": x}], 10, 11),
}


def find_warning_names(rows_by_audit, group_level="fold"):
    return [warning.audit for warning in find_warnings(AuditContext("domains", group_level, rows_by_audit))]


@pytest.mark.parametrize("name", THRESHOLD_CASES)
def test_warning_starts_beyond_its_threshold(name):
    build_rows, acceptable_value, excessive_value = THRESHOLD_CASES[name]
    assert find_warning_names({name: build_rows(acceptable_value)}) == []
    assert find_warning_names({name: build_rows(excessive_value)}) == [name]


@pytest.mark.parametrize(
    ("reason", "expected"), [("linked to test", ["exclusions"]), ("twin in val", ["exclusions"]), ("too short", [])]
)
def test_only_exclusions_that_separate_splits_count_as_lost(reason, expected):
    sizes = [{"split": "train", "domains": 80, "percent": 100, "requested_percent": None}]
    assert find_warning_names({"sizes": sizes, "exclusions": [{"reason": reason, "domains": 20}]}) == expected


@pytest.mark.parametrize(("domain_count", "lowest", "expected"), [(15, 0, ["label_shares"]), (15, 1, []), (9, 0, [])])
def test_rare_label_value_that_a_split_lacks_is_reported(domain_count, lowest, expected):
    row = {"label": "k", "value": "a", "domains": domain_count, "overall": 2.5, "lowest": lowest, "highest": 9}
    assert find_warning_names({"label_shares": [row]}) == expected


def test_unsearched_domains_need_the_edge_file_again_if_there_are_custom_edges():
    context = AuditContext("domains", "fold", {"exclusions": [{"reason": "not searched", "domains": 2}]}, True)
    assert "`catalog graph --from FILE`" in find_warnings(context)[0].message


def test_label_that_is_kept_apart_is_not_reported_as_unbalanced():
    assert find_warning_names({"label_shares": THRESHOLD_CASES["label_shares"][0](0)}, "label:k") == []


@pytest.mark.parametrize(
    ("name", "status", "kind", "expected"),
    [
        ("leaks", "passed", None, "Passed: no leaks"),
        ("leaks", "failed", "edge", "Failed: the splits leak"),
        ("leaks", "failed", "unsearched", "Failed: leaks cannot be ruled out"),
        ("keys", "passed", None, "Ran only keys, with no warnings. Leaks were not checked"),
    ],
)
def test_verdict_says_passed_only_if_leaks_were_checked(name, status, kind, expected):
    audit = Audit(name=name, question="", status=status, rows=[{"kind": kind}] if kind else [])
    assert describe_verdict([audit], 0, []).startswith(expected)


def test_every_kind_of_leak_has_a_description():
    query = (ROOT / "sql/views/leaks.sql").read_text()
    internal_kinds = {"peptide", "region", "uncompared", "uncompared peptide"}  # The view renames these.
    assert set(re.findall(r"'([a-z ]+)' as kind", query)) - internal_kinds < LEAK_KINDS.keys()


def test_failed_verdict_leads_the_output_and_the_report(built, cli):
    execute_sql(built, "insert into domains select * from domains limit 1")
    assert cli("audit", fails=True).splitlines()[1].startswith("Failed: the catalog has duplicate")
    assert not built.report().passed
    page = Path("report.html").read_text()
    assert page.index('class="verdict failed">Failed') < page.index("<h2>")
