"""The Typer commands, which parse arguments, call the library and print its results."""
