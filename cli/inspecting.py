"""The commands that inspect a catalog. They open it read-only."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import catalog
from catalog.errors import CatalogError, require_choice
from catalog.options import ThresholdOptions
from catalog.results.guarantees import get_row_noun
from catalog.support.files import decode_text, read_text, write_atomically

from . import options as shared
from .audit_output import print_audit
from .building_output import print_info
from .explain_output import print_explanation, print_structure_alignment
from .output import format_count, open_catalog, print_result, print_rows
from .query_output import FORMATS, write_result


def sql(
    query: Annotated[str, Argument(help="A query, a .sql file, or - for stdin.")] = "-",
    format: Annotated[
        str | None, Option(help="table, csv, json or parquet.", show_default="table, or by --out")
    ] = None,
    out: Annotated[Path | None, Option(help="Write to this file.")] = None,
    scheme: Annotated[str, Option(help="The value of $scheme in the query.")] = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Run a query.

    Example: catalog sql "select split, count(*) from splits group by all"
    """
    if out and out.is_dir():
        raise CatalogError(f"--out takes a file, and {out} is a directory.")
    output_format = format or ("json" if as_json else out.suffix[1:].lower() if out else "table")
    require_choice("--format" if format else "extension for --out", output_format, FORMATS)
    if query == "-" and not sys.stdin.isatty():
        query = decode_text(sys.stdin.buffer.read(), "stdin")
    elif query.lower().endswith(".sql") and (len(query.split()) == 1 or Path(query).is_file()):
        query = read_text(query)
    if query.strip() in ("", "-"):
        raise CatalogError('Give a query, a .sql file or stdin, as in: catalog sql "select * from leaks"')
    if out and db.exists() and out.exists() and out.samefile(db):
        raise CatalogError("--out is the catalog itself. Choose another file.")
    with catalog.Catalog(db).query(query, scheme=scheme) as relation:
        write_result(relation, output_format, out)


@shared.with_declared_options(ThresholdOptions, after="by")
def audit(
    names: Annotated[list[str] | None, Argument(help="The audits to run.", show_default="all")] = None,
    list_only: Annotated[bool, Option("--list", help="List the audits and their questions.")] = False,
    show_all: Annotated[bool, Option("--all", help="Also print the rows of every audit.")] = False,
    shards: shared.Shards = None,
    assignments: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="Audit this published split instead.")
    ] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="fold|superfamily|LABEL|edges",
            help="With --assignments, what must not span splits.",
            show_default="fold, or else edges",
        ),
    ] = None,
    id_column: shared.IdColumn = None,
    split_column: shared.SplitColumn = None,
    out: Annotated[Path | None, Option(help="Write every leak to this .csv or .tsv file.")] = None,
    workers: shared.Workers = None,
    scheme: shared.Scheme = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
    **options: Any,
) -> None:
    """Check a split for leaks and imbalance. Exits with 1 if it fails; warnings do not fail it."""
    if list_only:
        from catalog.audit.audits import load_audit_definitions

        descriptions = [
            {"name": question.name, "promise": question.is_invariant, "question": question.question}
            for question in load_audit_definitions().values()
        ]
        print_result({"audits": descriptions}, as_json)
        return
    # --assignments a.csv b.csv passes b.csv as a positional argument. No audit's name has a dot or a slash.
    assignment_files = [name for name in names or [] if assignments and not re.fullmatch(r"[\w-]+", name)]
    names = [name for name in names or [] if name not in assignment_files]
    with open_catalog(db, workers) as database, database:  # Both reads share one connection.
        result = database.audit(
            *names,
            scheme=scheme,
            shards=shards,
            assignments=[*assignments, *assignment_files] if assignments else None,
            by=by,
            id_column=id_column or None,
            split_column=split_column,
            out=out,
            **options,
        )
        noun = get_row_noun(database.sql("select count(superfamily) from domains").item())
    print_result(result, as_json, partial(print_audit, noun=noun, is_selection=bool(names), show_all=show_all))
    if not result.passed:
        if as_json:
            print(result.verdict, file=sys.stderr)
        raise Exit(1)


def explain(
    domain: Annotated[str, Argument(help="A domain id.")],
    other: Annotated[str | None, Argument(help="A second domain id.")] = None,
    scheme: Annotated[str | None, Option(help="Only this scheme.", show_default="all")] = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Explain which split a domain is in, or how two domains are related."""
    with open_catalog(db) as database:
        result = database.explain(domain, other, scheme=scheme)
    print_result(result, as_json, print_explanation)


def tm_align(
    a: Annotated[str, Argument(help="A domain id, or a PDB or mmCIF file; FILE:A for its chain A.")],
    b: Annotated[str, Argument(help="The second structure, in the same form.")],
    out: Annotated[
        Path | None, Option(help="Write the first, superposed on the second, to this .pdb or .cif file.")
    ] = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Align two structures by TM-align.

    Example: catalog tm-align model.pdb 1oaiA00
    """
    with open_catalog(db) as database:
        result = database.tm_align(a, b, out=out)
    print_result(result, as_json, print_structure_alignment)


def cluster(
    domain: Annotated[str, Argument(help="Any member of the cluster.")],
    threshold: Annotated[float, Option(metavar="PERCENT", help="10, 20, 30, 40, 50, 70, 90, 95 or 100.")] = 30,
    out: Annotated[Path | None, Option(help="Write the graph to this GraphML file.")] = None,
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Show a domain's identity cluster, or write it as GraphML."""
    import networkx as nx

    if out:
        require_choice("extension for --out", out.suffix.lower(), (".graphml", ".xml"))
    with open_catalog(db) as database:
        graph = database.cluster(domain, threshold=threshold, edges=out is not None)
    if out:
        with write_atomically(out) as temporary_path:
            nx.write_graphml(graph, temporary_path)
    members = [{"domain_id": name, **attributes} for name, attributes in graph.nodes(data=True)]
    result = {**graph.graph, "links": sum(member["links"] for member in members) // 2, "members": members}
    print_result(result, as_json, _print_cluster)


def _print_cluster(result: dict[str, Any]) -> None:
    members = result["members"]
    print(
        f"The cluster at {result['threshold']:g}% identity has {format_count(len(members), 'members')} and "
        f"{format_count(result['links'], 'edges')}."
    )
    print_rows(
        members, headers={"domain_id": "id", "is_centre": "is centroid", "links": "edges"}, omit_if_zero=["superfamily"]
    )


def report(
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    shards: shared.Shards = None,
    scheme: shared.Scheme = "default",
    db: shared.Db = shared.DEFAULT_DB,
    as_json: shared.Json = False,
) -> None:
    """Write the audit's verdict and figures of the split as one HTML page."""
    with open_catalog(db) as database:
        result = database.report(out, scheme=scheme, shards=shards)
    print_result(result, as_json)


def info(db: shared.Db = shared.DEFAULT_DB, as_json: shared.Json = False) -> None:
    """Summarize the catalog's contents."""
    print_result(catalog.Catalog(db).info(), as_json, print_info)
