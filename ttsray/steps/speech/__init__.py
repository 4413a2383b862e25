"""Steps that give what is said: tokens, units and features."""
