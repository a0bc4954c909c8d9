"""Describe the contents of a catalog: summaries, explanations and the HTML report."""
