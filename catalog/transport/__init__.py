"""Unbalanced optimal transport: the solver and the loss."""
