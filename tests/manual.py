"""Run the examples on a page of the manual, in order, and compare the output that the page shows.

The language of a fenced block says how it is run:

- ``console``: commands after ``$``. The output that follows one, if any, must match; ``...`` matches any text.
- ``sh``: commands that must succeed.
- ``python`` and ``sql``: code that must run. A page's Python blocks share one namespace.
- ``bash``: commands that install, download or start further processes. They are tested separately.
"""

import doctest
import io
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from catalog.cli.main import run
from helpers import ROOT

from catalog import Catalog

_CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_COMMAND_WITH_OUTPUT = re.compile(r'^\$ ((?:"[^"]*"|[^"\n])*)\n((?:(?!\$ ).*\n)*)', re.MULTILINE)


def extract_code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [code for block_language, code in _CODE_BLOCK.findall(text) if block_language == language]


def run_command(command_line):
    """Return the exit code and the text that a user would see, without progress bars."""
    program, *arguments = shlex.split(command_line, comments=True)
    if program != "catalog":
        script = f'PATH="{Path(sys.executable).parent}:$PATH"; set -o pipefail; {command_line}'
        process = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, text=True)
        return process.returncode, process.stdout
    with redirect_stdout(stdout := io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            run(arguments)
        except SystemExit as exit_request:
            code = exit_request.code
    text = stdout.getvalue() + (f"{code}\n" if isinstance(code, str) else "")
    return code, "".join(f"{line.rstrip()}\n" for line in text.strip("\n").splitlines())


def is_same_output(expected, actual, *, ignore_numbers):
    def normalize(text):
        return re.sub(r"─+|[0-9a-f]{64}|[+-]?\d+([.,]\d+)*" if ignore_numbers else "─+", " ", text)

    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(normalize(expected), normalize(actual), flags)


def run_page(page, *, ignore_numbers=False, update=False):
    """Run the examples of ``page`` in the working directory, and return the namespace of its Python blocks.

    With ``update``, output that has no ``...`` is rewritten on the page instead of being compared.
    """
    namespace = {}

    def check_command(match):
        command_line, expected = match.groups()
        code, actual = run_command(command_line)
        if update and expected and "..." not in expected:
            return f"$ {command_line}\n{actual}"
        assert bool(code) == expected.startswith(("Error:", "Failed:")), (command_line, actual)
        assert not expected or is_same_output(expected, actual, ignore_numbers=ignore_numbers), (command_line, actual)
        return match[0]

    def run_block(match):
        language, code = match.groups()
        if language == "console":
            return f"```console\n{_COMMAND_WITH_OUTPUT.sub(check_command, code)}```"
        if language == "sh":
            for command_line in code.splitlines():
                exit_code, output = run_command(command_line)
                assert not exit_code, (command_line, output)
        elif language == "python":
            exec(code, namespace)
        elif language == "sql":
            assert len(Catalog().sql(code))
        return match[0]

    text = _CODE_BLOCK.sub(run_block, (ROOT / page).read_text(encoding="utf-8"))
    if update:
        (ROOT / page).write_text(text, encoding="utf-8")
    return namespace
