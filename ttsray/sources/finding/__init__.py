"""Finding the audio that a manifest names, and the files in a folder."""
