"""Sequence searches, within the catalog and for holdouts, and the edges and clusters that they produce."""
