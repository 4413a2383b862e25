"""Steps that give pitch and energy."""
