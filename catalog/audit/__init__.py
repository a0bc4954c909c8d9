"""Run the queries in ``sql/audits`` on a stored scheme or on an imported split."""
