"""Utilities that all steps share: files, locks, workers, progress, random sampling and statistics."""
