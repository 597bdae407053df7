"""The data structures of a shard: memtable, postings, segment files and vector search."""
