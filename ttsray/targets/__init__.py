"""One module per trainer's layout."""
