"""The Python API: keyword arguments, result records and error messages."""

import copy
import inspect
import json
import pickle
import typing

import polars as pl
import pytest
import typer
from catalog.cli.main import app

import catalog
from catalog import Catalog, CatalogError

COMMANDS = typer.main.get_command(app).commands
PUBLIC = {name: getattr(catalog, name) for name in catalog.__all__ if name != "__version__"}
METHODS = {name: method for name, method in inspect.getmembers(Catalog, inspect.isfunction) if name[0] != "_"}


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"sql", "align", "cluster"}))
def test_cli_options_match_python_keywords(name):
    keywords = inspect.signature(METHODS.get(name.replace("-", "_")) or PUBLIC[name]).parameters
    options = {parameter.name for parameter in COMMANDS[name].params if parameter.opts[0].startswith("--")}
    assert options - keywords.keys() <= {"db", "as_json", "workers", "scheduler", "list_only", "show_all"}
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in keywords.values())
    assert {key for key, parameter in keywords.items() if parameter.kind == parameter.KEYWORD_ONLY} - options <= {
        "progress"
    }


def test_public_api_has_docstrings_and_exports_its_return_types():
    assert [name for name, member in (PUBLIC | METHODS).items() if not member.__doc__] == []
    functions = [member for member in (PUBLIC | METHODS).values() if inspect.isfunction(member)]
    return_types = {
        getattr(annotation, "__name__", annotation)
        for annotation in (inspect.signature(member).return_annotation for member in functions)
    }
    external_types = {"dict", "list", "tuple", "Tensor", None, "nx.Graph", "pl.DataFrame"}
    assert {name for name in return_types - external_types if not name.startswith("Iterator")} <= PUBLIC.keys()


def matches_type(value, annotation):
    arguments = typing.get_args(annotation)
    match typing.get_origin(annotation):
        case typing.Literal:
            return value in arguments
        case None if isinstance(value, catalog.Record) and isinstance(value, annotation):
            return all(matches_type(getattr(value, name), hint) for name, hint in get_field_types(annotation).items())
        case None:
            return isinstance(value, annotation)
        case origin if origin in (list, dict):
            return isinstance(value, origin) and (
                origin is dict or all(matches_type(element, *arguments) for element in value)
            )
    return any(matches_type(value, alternative) for alternative in arguments)


def get_field_types(annotation):
    return {name: hint for name, hint in typing.get_type_hints(annotation).items() if name[0] != "_"}


@pytest.mark.integration
def test_results_match_their_annotations_and_the_json_output(built, release, cli):
    built.split(scheme="tiers", by="tiers", tier_size=2)
    for command_line, result in (
        (f"build {release} --ratios 50/25/25 --positives 120", built.build(release, ratios="50/25/25", positives=120)),
        ("split --scheme tiers --by tiers --tier-size 2", built.split(scheme="tiers", by="tiers", tier_size=2)),
        ("export", built.export()),
        ("audit", built.audit()),
        ("explain 1000A00", built.explain("1000A00")),
        ("explain 1000A00 1000A01", built.explain("1000A00", "1000A01")),
        ("report", built.report()),
        ("info", built.info()),
    ):
        assert matches_type(result, type(result)), command_line
        assert json.loads(cli(*command_line.split(), "--json")) == result == json.loads(json.dumps(result)), (
            command_line
        )


def test_record_supports_attributes_keys_repr_and_pickling(built):
    result = built.split(ratios="50/25/25")
    assert result.sizes[0].domains == result["sizes"][0]["domains"] == pl.DataFrame(result.sizes)["domains"][0] == 80
    assert repr(result.sizes[0]).startswith("SplitSize(split='train', domains=80, ")
    assert repr(built) == "Catalog('catalog.duckdb')"
    assert "... 1 more" in repr(built.info())
    for clone in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (clone, clone.sizes[0].split) == (result, "train")
    explanation = built.explain("1000A00")
    assert (explanation.path, "path" in explanation) == (None, False)


@pytest.mark.parametrize(
    ("call", "command_line", "python_message", "cli_message"),
    [
        (lambda db: db.split(min_length=0), "split --min-length 0", "min_length must", "--min-length must"),
        (lambda db: db.split(seed=1), "split --seed 1", "Pass replace=True", "Pass --replace to"),
        (lambda db: db.export(tier=30), "export --tier 30", "`split(by='tiers')`", "`catalog split --by tiers`"),
        (lambda db: db.pairs(scheme="--db"), "pairs --scheme=--db", "scheme '--db'", "scheme '--db'"),
    ],
)
def test_error_uses_python_or_cli_syntax(built, cli, call, command_line, python_message, cli_message):
    with pytest.raises(CatalogError) as raised:
        call(built)
    assert python_message in str(raised.value)
    assert cli_message in cli(*command_line.split(), fails=True)
    assert pickle.loads(pickle.dumps(raised.value)).for_cli == raised.value.for_cli
