"""The entry point of ``python -m catalog``, which launchers such as torchrun need."""

from catalog.cli.main import run

run()
