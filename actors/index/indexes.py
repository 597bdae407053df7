"""The names of the indexes in the dedup state. Each maps 64-bit keys to record numbers.

The names are stored in segment files. Each comment reads "key -> records; the entry's value".
"""

# First word of the digest -> kept record.
EXACT = "exact"
# LSH band key, or two blocks of a SimHash -> kept records.
BAND = "band"
# Kept record -> itself; its digest, sketch, SimHash and symbol signature.
FINGERPRINT = "fingerprint"
# Hash of a passage -> the first record that has it; 32 more bits of the hash, and its offset.
PASSAGE = "passage"
# Kept record -> itself; an embedding of the record or of one of its paragraphs.
VECTOR = "vector"
# As VECTOR, with a 64-bit code instead of the embedding.
CODE = "code"
# 0 -> no record; the embedding of a fixed test sentence, and the whitening matrix.
ENCODER = "encoder"
# First word of the hash of `input.key` -> its newest record; the second word, and the timestamp.
VERSION = "version"
# Canonical record -> its duplicates. It is written only if records can be replaced.
REVERSE_MATCH = "follower"

# Indexes that most lookups miss, and that have few enough keys for a Bloom filter to save time.
BLOOM_FILTERED = frozenset({EXACT, VERSION, PASSAGE})
# Indexes for nearest-neighbour search, with the byte offset of the vector in each value.
VECTOR_OFFSETS = {VECTOR: 152, CODE: 24}
