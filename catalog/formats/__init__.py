"""Parse and write file formats. No module in this package accesses the database."""
