"""The class of every command: strict parsing, and help that lists a long set of options in sections."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from catalog.errors import CatalogError
from catalog.options import GraphOptions, PairOptions, SplitOptions
from catalog.support.declarations import get_declarations

# The parameter names in each section of a command's help. A parameter is listed in the first section that has it.
HELP_SECTIONS = {
    "build": {
        "Common options": ["stratify", "labels", "ratios", "partitions", "max_identity", "holdouts"],
        "Split options": [*get_declarations(SplitOptions), "from_files", "split_column", "scheme", "replace"],
        "Search options": [*get_declarations(GraphOptions)],
        "Pair options (for structures)": [*get_declarations(PairOptions)],
    }
}


class Command(TyperCommand):
    """A command that rejects a repeated single-valued option, of which Click would silently keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse ``args`` as Click does, after checking that no single-valued option is repeated."""
        *_, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            if count > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                raise CatalogError(f"{parameter.opts[0]} takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)

    def group_parameters(self, ctx: Any) -> dict[str, list[Any]]:
        """Return the command's parameters by the title of their section in its help. No section is empty."""
        remaining = {parameter.name: parameter for parameter in self.get_params(ctx)}
        arguments = [name for name, parameter in remaining.items() if parameter.param_type_name == "argument"]
        option_sections = HELP_SECTIONS.get(self.name or "", {})
        names_by_title: dict[str, list[Any]] = {"Arguments": arguments, **option_sections}
        names_by_title["Other options" if option_sections else "Options"] = list(remaining)
        sections = {
            title: [remaining.pop(name) for name in names if name in remaining]
            for title, names in names_by_title.items()
        }
        return {title: parameters for title, parameters in sections.items() if parameters}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write each section of parameters to ``formatter``."""
        for title, parameters in self.group_parameters(ctx).items():
            with formatter.section(title):
                formatter.write_dl([parameter.get_help_record(ctx) for parameter in parameters])
