"""The documentation is complete and current. test_manual.py runs its examples."""

import re
import runpy

import pytest
import typer
from catalog.cli.main import app
from helpers import ROOT, add_edges, add_holdout, execute_sql, get_domain_in_split
from manual import extract_code_blocks

import catalog
from catalog.audit.audits import load_audit_definitions

PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]}


def test_every_command_and_audit_is_explained_outside_the_references():
    text = "\n".join(text for path, text in PAGES.items() if path.stem not in ("cli", "api", "CHANGELOG"))
    names = [f"catalog {name}" for name in typer.main.get_command(app).commands]
    assert [name for name in [*names, *(f"`{name}`" for name in load_audit_definitions())] if name not in text] == []


def test_every_cookbook_query_returns_rows(built):
    built.split(by="tiers", scheme="tiers", tier_size=2, seed=1)
    add_edges(built, [(get_domain_in_split(built, "train"), get_domain_in_split(built, "test", 40), 0.2)])
    add_holdout(built, [("x", "1000A00", 0.3, 50, 1e-9)], [("x", "1000A00")])
    add_edges(built, [("1001A00", "1002A01", 1)])
    execute_sql(built, "update overlap_edges set engine = 'exact' where identity = 1")
    queries = extract_code_blocks("docs/cookbook.md", "sql")
    assert len(queries) == 12
    assert [query for query in queries if built.sql(query).is_empty()] == []


@pytest.mark.parametrize(
    ("page", "script", "function"),
    [
        ("schema.md", "make_schema.py", "render_page"),
        ("cli.md", "make_references.py", "render_cli_page"),
        ("api.md", "make_references.py", "render_api_page"),
    ],
)
def test_generated_page_is_current(page, script, function):
    assert runpy.run_path(ROOT / "docs" / script)[function]() == PAGES[ROOT / "docs" / page]


def test_relative_links_and_anchors_resolve():
    broken_links = []
    for path, text in PAGES.items():
        for file_name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", text):
            target = (path.parent / file_name).resolve() if file_name else path
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
            if not target.exists() or anchor not in anchors:
                broken_links.append((path.name, file_name, anchor))
    assert broken_links == []


def test_citation_has_the_package_version():
    assert f"\nversion: {catalog.__version__}\n" in (ROOT / "CITATION.cff").read_text()
