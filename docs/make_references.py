"""Write cli.md and api.md from the help texts, signatures and docstrings."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import typer
from catalog.cli.main import app

import catalog
from catalog.results.record import Record

CLI_HEADER = """# Command reference

`catalog COMMAND --help` prints the same text. An option that you omit keeps the value that the catalog has stored, or
else has the default shown; see [repeating a command](python.md#repeating-a-command).
"""
API_HEADER = """# API reference

Everything here is imported from `catalog`. [Using Python](python.md) is the introduction.
"""


def render_command(name, command):
    context = typer.Context(command, info_name=f"catalog {name}")
    summary = re.sub(r"Example: (.*)", r"Example: `\1`", inspect.cleandoc(command.help))
    lines = [f"\n## `catalog {name}`\n\n{summary}"]
    for title, parameters in command.group_parameters(context).items():
        rows = [render_parameter(parameter, context) for parameter in parameters if parameter.name != "help"]
        lines += [f"\n| {title} | Description |\n| --- | --- |", *rows]
    return "\n".join(lines) + "\n"


def render_parameter(parameter, context):
    usage, description = parameter.get_help_record(context)
    if parameter.param_type_name == "argument":
        usage = parameter.name.upper() + ("..." if parameter.nargs == -1 else "")
    description = re.sub(r"\s+\[(.*)\]$", r" (\1)", description)
    description = re.sub(r"default: \((.*)\)\)$", r"default: \1)", description)
    cells = f"`{re.sub(r'<(\w+)>', lambda match: match[1].upper(), usage)}`", description
    return "| {} | {} |".format(*(cell.replace("|", "\\|") for cell in cells))


def render_cli_page():
    commands = typer.main.get_command(app).commands
    return CLI_HEADER + "".join(render_command(name, command) for name, command in commands.items())


def render_docstring(docstring):
    """Convert a Google-style docstring to Markdown."""
    blocks = []
    for block in re.split(r"\n\n(?=\S)", (docstring or "").replace("``", "`")):
        title, _, body = block.partition(":\n")
        body = textwrap.dedent(body)
        if title == "Example":
            blocks.append(f"```pycon\n{body}\n```")
        elif title in ("Args", "Keyword Args", "Raises", "Attributes"):
            entries = [" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n(?=\S)", body)]
            blocks.append(f"{title}:\n\n" + "\n".join(f"- `{name}`: {text}" for name, text in entries))
        elif title in ("Returns", "Yields"):
            blocks.append(f"{title}: {' '.join(body.split())}")
        else:
            blocks.append(block)
    return "\n\n".join(blocks)


def render_callable(name, function, heading):
    """Render a function or class with its parameters and defaults. Types are left to the editor."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(
            annotation=parameter.empty, default=... if inspect.isfunction(parameter.default) else parameter.default
        )
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")
    if not inspect.isclass(function):
        call += f" -> {get_return_type(function)}"
    call = textwrap.fill(call, 110, subsequent_indent="    ")
    return f"\n{heading} `{name}`\n\n```text\n{call}\n```\n\n{render_docstring(inspect.getdoc(function))}\n"


def get_return_type(function):
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return ast.unparse(definition.returns).strip("'")


def render_fields(cls):
    """Render the annotated fields of ``cls`` and its bases, each with the docstring that follows it."""
    lines = []
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("catalog."):
            body = ast.parse(inspect.getsource(base)).body[0].body
            for node, following in zip(body, [*body[1:], None], strict=True):
                if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                    text = " ".join(following.value.value.split()) if isinstance(following, ast.Expr) else ""
                    line = f"- `{node.target.id}: {ast.unparse(node.annotation)}`"
                    lines.append(f"{line}. {text.replace('``', '`')}" if text else line)
    return "\n" + "\n".join(dict.fromkeys(lines)) + "\n" if lines else ""


def render_class(name, cls):
    has_constructor = not issubclass(cls, Record | Exception) and not render_fields(cls)
    if has_constructor:
        text = render_callable(name, cls, "###")
    else:
        text = f"\n### `{name}`\n\n{render_docstring(inspect.getdoc(cls))}\n{render_fields(cls)}"
    for member_name, member in {} if issubclass(cls, Record) else vars(cls).items():
        if member_name.startswith("_") or not inspect.getdoc(member):
            continue
        if isinstance(member, property):
            text += f"\n#### `{name}.{member_name}`\n\n{render_docstring(inspect.getdoc(member))}\n"
        elif inspect.isfunction(member):
            text += render_callable(f"{name}.{member_name}", member, "####")
    return text


def collect_records(cls, records):
    """Add ``cls`` and every record type that its fields contain to ``records``."""
    if isinstance(cls, type) and issubclass(cls, Record) and cls.__name__ not in records:
        records[cls.__name__] = cls
        for annotation in inspect.get_annotations(cls).values():
            collect_records(annotation, records)
    for argument in getattr(cls, "__args__", ()):
        collect_records(argument, records)


def render_api_page():
    members = {name: getattr(catalog, name) for name in catalog.__all__ if not name.startswith("_")}
    records = {}
    for member in members.values():
        collect_records(member, records)
    classes = {name: cls for name, cls in members.items() if inspect.isclass(cls) and name not in records}
    return "".join(
        [
            API_HEADER,
            "\n## The catalog\n",
            render_class("Catalog", classes.pop("Catalog")),
            "\n## Functions\n",
            *(render_callable(name, member, "###") for name, member in members.items() if inspect.isfunction(member)),
            "\n## Other classes\n",
            *(render_class(name, cls) for name, cls in classes.items()),
            "\n## Results\n\nThe fields of each result are also the keys of `--json`. Nested types are not exported.\n",
            *(render_class(name, cls) for name, cls in sorted(records.items())),
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("cli.md").write_text(render_cli_page(), encoding="utf-8")
    Path(__file__).with_name("api.md").write_text(render_api_page(), encoding="utf-8")
