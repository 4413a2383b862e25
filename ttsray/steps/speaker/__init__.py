"""Steps that give who speaks."""
