"""The table models. Their docstrings and field descriptions become comments in the database."""
