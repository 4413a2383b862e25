"""The user's corrections, laid over the clips that the sources give. Each belongs to the sound that it was made for."""
