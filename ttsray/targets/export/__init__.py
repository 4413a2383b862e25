"""The one mechanism behind every layout: what to write, what to keep, and how a file gets into place."""
