"""Steps that apply prompt rules through a language model."""
