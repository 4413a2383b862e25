"""The dataset format on disk: shards, commits and the lock."""
