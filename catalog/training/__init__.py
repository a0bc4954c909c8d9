"""Train an aligner on exported shards, evaluate it, and align sequences with it."""
