"""Command-line options that several commands share, and those that are generated from ``catalog.options``."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

from catalog.errors import CatalogError, require_choice
from catalog.support.declarations import Declaration, get_declarations
from catalog.support.files import PathLike

DEFAULT_DB = Path("catalog.duckdb")

Db = Annotated[Path, Option("--db", envvar="CATALOG_DB", help="The catalog file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Scheme = Annotated[str, Option(help="The name of the split scheme.")]
Workers = Annotated[int | None, Option(help="The number of threads.", show_default="the usable cores")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the search and the alignments on this Dask scheduler.")
]
Replace = Annotated[bool, Option("--replace", help="Recompute a stored scheme, which is needed to change its options.")]
Shards = Annotated[Path | None, Option(metavar="DIR", help="Also check this export against the catalog.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="The embedding cache.", show_default="beside the run")]
Device = Annotated[
    str,
    Option(metavar="auto|cpu|cuda|cuda:N", help="The device that the model runs on. auto is a GPU if there is one."),
]
Release = Annotated[str, Option(help="The CATH release to download.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="The release's directory on a mirror.")]
Labels = Annotated[
    list[Path] | None, Option("--labels", metavar="TABLE", help="A table of ids and labels; repeatable.")
]
FromFiles = Annotated[
    list[Path] | None,
    Option(
        "--from", metavar="FILE", help="Import a published split and exclude its leaks. Repeatable; none removes it."
    ),
]
IdColumn = Annotated[
    list[str] | None, Option(metavar="NAME", help="A table's column of ids, by header or number; twice for pairs.")
]
SplitColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column, or the key in FASTA headers, that holds a given split.")
]


def declare_choice(flag: str, choices: Any, help: str, default_text: str | None = None) -> Any:
    """Return an option whose value is one of the ``Literal`` type ``choices``. A typo gets the nearest as a hint."""

    def parse_choice(value: str) -> str:
        require_choice(flag, value, get_args(choices))
        return value

    return Option(
        flag, parser=parse_choice, metavar="|".join(get_args(choices)), help=help, show_default=default_text or True
    )


def with_declared_options(group: type, *, after: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds the options of ``group`` to a command, which receives them as ``**options``.

    Help lists them after the parameter that ``after`` names.
    """
    declarations = get_declarations(group)

    def add_options(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run_command(**values: Any) -> None:
            for name, declaration in declarations.items():
                values[name] = _parse_number_or_word(name, values[name], declaration)
            command(**values)

        *explicit, _ = inspect.signature(command).parameters.values()
        position = [parameter.name for parameter in explicit].index(after) + 1
        generated = [_build_parameter(name, declaration) for name, declaration in declarations.items()]
        parameters = [*explicit[:position], *generated, *explicit[position:]]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return add_options


def _split_union_type(value_type: Any) -> tuple[list[Any], Any]:
    """Return a union's members other than None and a ``Literal``, and that ``Literal`` or None."""
    value_types = [member for member in get_args(value_type) if member is not type(None)]
    literal_type = next((member for member in value_types if get_origin(member) is Literal), None)
    return [member for member in value_types if member is not literal_type], literal_type


def _get_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _build_parameter(name: str, declaration: Declaration) -> inspect.Parameter:
    value_types, literal_type = _split_union_type(declaration.value_type)
    option = declaration.option
    flag = _get_flag(name)
    cli_type: Any = str
    if not value_types:
        typer_option = declare_choice(flag, literal_type, option.help, option.shown_default)
    else:
        if option.is_repeatable:
            cli_type = list[str]
        elif value_types[0] is PathLike:
            cli_type = Path
        elif literal_type is None:
            cli_type = value_types[0]
        flags = f"{flag}/--no-{flag[2:]}" if cli_type is bool else flag
        help_text = f"{option.help} Repeatable." if option.is_repeatable else option.help
        typer_option = Option(flags, help=help_text, metavar=option.metavar, show_default=option.shown_default or False)
    annotation = Annotated[cli_type | None, typer_option]
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation)


def _parse_number_or_word(name: str, value: Any, declaration: Declaration) -> Any:
    """Convert the text of an option that takes a number or one word, such as ``none``. Others pass unchanged."""
    value_types, literal_type = _split_union_type(declaration.value_type)
    if value is None or not (value_types and literal_type):
        return value
    number_type = value_types[0]
    (word,) = get_args(literal_type)
    if value.lower() == word:
        return word
    try:
        is_percentage = "PERCENT" in (declaration.option.metavar or "")
        return number_type(value.removesuffix("%") if is_percentage else value)
    except ValueError:
        expected = "an integer" if number_type is int else "a number"
        raise CatalogError(f"{_get_flag(name)} takes {expected} or {word}, not {value!r}.") from None
