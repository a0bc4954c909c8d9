"""Register holdouts, and search them against the catalog."""
