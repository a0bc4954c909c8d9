"""The alignment model: it maps two sequences to a transport plan, and decodes the plan into an alignment."""
