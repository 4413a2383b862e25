"""What every other package speaks: rows, columns, errors, files and model files."""
