"""Computes the fingerprints that records are compared by.

`records` divides each record into segments, and `texts` runs the kernels on them: `minhash`,
`simhash` and `symbols`. `passages` hashes paragraphs. `matrices` holds the results for a decision.
"""
