"""Sample pairs of domains within each split, and label them with TM-align."""
