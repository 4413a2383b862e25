"""Read a dataset that is larger than the local disk, a window of shards at a time."""
