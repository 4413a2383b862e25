"""What every other package speaks: rows, errors, recipe parts, files and model files."""
