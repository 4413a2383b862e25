"""Independent answers: other people's code and plain loops, with stand-in weights to run them on."""
