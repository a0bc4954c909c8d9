"""Divide a chain into its structural domains, which are called regions."""
