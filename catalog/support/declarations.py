"""Derive defaults, signatures and docstrings from option declarations, and merge new options with stored ones.

A group of options is a ``TypedDict`` whose annotations carry an ``Option``. A call that takes
``**options: Unpack[Group]`` is then checked by type checkers and completed by editors.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args, get_type_hints

FROM_DECLARATION: Any = object()
"""Marks a field of a settings class whose default ``with_declared_defaults`` fills in."""


@dataclass(frozen=True)
class Option:
    """What the Python call, the command line and the settings need to know about one option."""

    help: str
    """The description in ``--help`` and in the Python docstring."""
    default: Any = None
    """The value that applies if the option is neither passed nor stored."""
    default_text: str | None = None
    """How help describes the default, if that depends on the data or on other options."""
    reset: str | None = None
    """The reset word: a value such as ``"none"`` that discards the stored value. None if the option has none."""
    metavar: str | None = None
    """The placeholder for the value in ``--help``."""
    is_repeatable: bool = False
    """Whether the option takes several values. The decorated function receives them joined by semicolons."""

    @property
    def shown_default(self) -> str | None:
        """The default as help shows it, or None if there is nothing to show."""
        return self.default_text or (None if self.default is None or self.default is False else str(self.default))


class Declaration(NamedTuple):
    """An option with the type of its values."""

    value_type: Any
    option: Option


@functools.cache
def get_declarations(group: type) -> dict[str, Declaration]:
    """Return the options of ``group`` by name, inherited ones first."""
    return {name: Declaration(*get_args(hint)) for name, hint in get_type_hints(group, include_extras=True).items()}


def select_options(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of ``options`` that ``group`` declares."""
    return {name: value for name, value in options.items() if name in get_declarations(group)}


def merge_options(group: type, stored: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``options`` completed by the ``stored`` values, without those that are None or their reset word."""
    reset_words = {name: declaration.option.reset for name, declaration in get_declarations(group).items()}
    merged = {**stored, **options}
    return {
        name: value
        for name, value in merged.items()
        if value is not None and str(value).lower() != reset_words.get(name)
    }


def with_declared_defaults[Settings](group: type) -> Callable[[type[Settings]], type[Settings]]:
    """Return a class decorator that gives each field the default that ``group`` declares. Apply it before dataclass."""

    def apply_defaults(settings_class: type[Settings]) -> type[Settings]:
        for name, declaration in get_declarations(group).items():
            setattr(settings_class, name, declaration.option.default)
        return settings_class

    return apply_defaults


def with_options[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Expand a public call's ``**options: Unpack[Group]`` in its run-time signature and at the end of its docstring.

    The call rejects an undeclared keyword with ``TypeError``, and receives only the options that are not None.
    """
    signature = inspect.signature(function)
    *explicit, variadic = signature.parameters.values()
    declarations = get_declarations(*get_args(variadic.annotation))
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=value_type | None)
        for name, (value_type, _) in declarations.items()
    ]
    signature = signature.replace(parameters=[*explicit, *keywords])

    @functools.wraps(function)
    def call_with_options(*arguments: Any, **values: Any) -> Result:
        signature.bind(*arguments, **values)
        for name in declarations.keys() & values.keys():
            if declarations[name].option.is_repeatable and not isinstance(values[name], str | None):
                values[name] = ";".join(values[name]) or None
            if values[name] is None:
                del values[name]
        return function(*arguments, **values)

    entries = (_describe_option(name, option) for name, (_, option) in declarations.items())
    call_with_options.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "\nKeyword Args:", *entries])
    call_with_options.__signature__ = signature  # type: ignore[attr-defined]
    return call_with_options


def _describe_option(name: str, option: Option) -> str:
    default = f" Default: {option.shown_default}." if option.shown_default else ""
    reset = f' ``"{option.reset}"`` discards a stored value.' if option.reset else ""
    return textwrap.fill(
        f"{name}: {option.help}{default}{reset}", 116, initial_indent=" " * 4, subsequent_indent=" " * 8
    )
