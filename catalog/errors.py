"""The user-facing exception, helpers that format its messages, and shared argument validators."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# A message embeds the Python and the command-line form of an option or command as NUL, Python, NUL, CLI, NUL.
# No path or argument can contain a NUL.
_SYNTAX_VARIANTS = re.compile("\0([^\0]*)\0([^\0]*)\0")
# The flags whose name differs from their Python keyword.
_FLAG_OVERRIDES = {"path": "db", "holdouts": "holdout", "from_file": "from", "from_files": "from"}


class CatalogError(Exception):
    """An error that the user can fix. The message says how.

    ``str(error)`` uses Python calls and keywords, and ``error.for_cli`` uses commands and flags.
    """

    def __init__(self, message: str) -> None:
        super().__init__(_SYNTAX_VARIANTS.sub(r"\1", message))
        self.template = message  # Has both forms, so that another CatalogError can include it.
        self.for_cli = _SYNTAX_VARIANTS.sub(r"\2", message)


def format_option(keyword: str, value: object = None) -> str:
    """Format an option for a ``CatalogError``: ``min_length`` or ``--min-length``, with ``value`` unless it is None."""
    return "\0{}\0{}\0".format(*_format_keyword_and_flag(keyword, value))


def format_command(name: str, *arguments: str, **options: object) -> str:
    """Format a command for a ``CatalogError``: ``export(what='domains')`` or ``catalog export --what domains``."""
    variants = [(repr(argument), argument) for argument in arguments]
    variants += [_format_keyword_and_flag(keyword, value) for keyword, value in options.items()]
    python_call = f"{name}({', '.join(python_text for python_text, _ in variants)})"
    command_line = " ".join(["catalog", name, *(cli_text for _, cli_text in variants)])
    return f"`\0{python_call}\0{command_line}\0`"


def _format_keyword_and_flag(keyword: str, value: object) -> tuple[str, str]:
    flag = "--" + _FLAG_OVERRIDES.get(keyword, keyword).replace("_", "-")
    if value is None:
        return keyword, flag
    if value is False:
        return f"{keyword}=False", f"--no-{flag[2:]}"
    return f"{keyword}={value!r}", flag if value is True else f"{flag} {value}"


def require_choice(parameter: str, value: str, choices: Iterable[str]) -> None:
    """Raise ``CatalogError`` unless ``value`` is one of ``choices``. The message suggests the closest match."""
    choices = list(choices)
    if value in choices:
        return
    close_matches = get_close_matches(str(value).lower(), choices, n=1, cutoff=0.45)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    raise CatalogError(f"Unknown {parameter} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def require_at_least(keyword: str, value: float, minimum: float) -> None:
    """Raise ``CatalogError`` if the ``value`` of the option ``keyword`` is below ``minimum`` or is NaN."""
    if not value >= minimum:
        raise CatalogError(f"{format_option(keyword)} must be at least {minimum:g}; got {value:g}.")


def require_fraction(keyword: str, value: float) -> None:
    """Raise ``CatalogError`` unless ``value`` is in [0, 1]. For an apparent percentage, suggest the fraction."""
    if not 0 <= value <= 1:
        hint = f" Did you mean {value / 100:g}?" if 1 < value <= 100 else ""
        raise CatalogError(f"{format_option(keyword)} must be between 0 and 1; got {value:g}.{hint}")


def require_percentage(keyword: str, value: float) -> int:
    """Return ``value`` as an integer from 2 to 100, or raise. For an apparent fraction, suggest the percentage."""
    if not 1 < value <= 100 or value != int(value):
        hint = f" Did you mean {value * 100:g}?" if 0 < value <= 1 else ""
        raise CatalogError(
            f"{format_option(keyword)} must be an integer percentage from 2 to 100; got {value:g}.{hint}"
        )
    return int(value)
