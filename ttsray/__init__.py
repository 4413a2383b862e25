"""Turn a speech corpus into training data for text-to-speech and voice conversion."""
