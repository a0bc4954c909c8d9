"""Find structure edges (twins in the user documentation): pairs of domains with both TM-scores at 0.5 or more."""
