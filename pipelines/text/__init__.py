"""Text and record primitives: the tokeniser, hashing, and the traversal of nested records."""
