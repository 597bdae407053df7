"""Steps that rewrite text to one canonical form."""
