"""Semantic deduplication: embedding search, and the checks that a close pair must also pass.

An *embedding* here is an item of the structured array that `inference.vector_records` builds: an
int8 `vector`, the sign bits of the text's four `quarters`, and `facts`, the protected values hash.
"""
