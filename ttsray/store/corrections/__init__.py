"""The corrections files, which the user owns, and what the dataset remembers of them."""
