"""The catalog's DuckDB file: table definitions, views, migrations and connections."""
