"""Read input files into the tables ``domains`` and ``structures``."""
