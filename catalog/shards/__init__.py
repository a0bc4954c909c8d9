"""Export a scheme to shard files, and read the shards back as torch Datasets."""
