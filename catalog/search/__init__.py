"""Sequence search: the engines, their hits, and the runner that resumes a search and publishes its result."""
