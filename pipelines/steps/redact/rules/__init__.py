"""Detection by regular expressions. `scanner.py` runs the rules of the other modules."""
