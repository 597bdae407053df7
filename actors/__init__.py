"""The dedup indexes of a run, partitioned by key into shards.

`shard` holds one key range, `client` sends requests to all shards, and `ray_actor` runs each shard
as a Ray actor.
"""
