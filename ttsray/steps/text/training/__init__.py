"""Train and extend vocabularies."""
