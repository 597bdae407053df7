"""The work that a run's Beam pipelines (`pipelines.graphs`) execute, in this order.

1. `prepare` reads, cleans and fingerprints each task, and `staging` stores the batches.
2. `embed` computes vectors, if semantic deduplication is enabled.
3. `deduplicate` computes a verdict for each record, against the shards.
4. `write_plan` turns the verdicts into write tasks, and `write` executes them.
5. `measure` computes the run's metrics.
"""
