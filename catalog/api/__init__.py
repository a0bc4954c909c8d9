"""The Python API. Each method of ``Catalog`` opens the file, runs one step, and returns a result record."""
