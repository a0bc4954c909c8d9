"""CATH as a DuckDB catalog: leak-free splits, TM-align labels and an optimal transport trainer."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first access, so that unused dependencies are never loaded.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
