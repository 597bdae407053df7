"""Fingerprints records, and decides which of them are duplicates.

A record is kept unless it matches a record that was kept before it, which is then its canonical
record. To follow one decision:

1. `metadata.compute_dedup_columns` computes the record's fingerprints, in a worker.
2. `decision.Decision` discards outdated versions (`versions`), and orders the other records.
   `metadata.split_into_epochs` divides them into epochs, which are decided one after another.
3. `epochs.decide_epochs` runs steps 4 to 7 for each epoch.
4. `matching.Matcher` looks up the epoch's digest and band keys in the shards, and groups the
   records that share a key into buckets.
5. `match_kernel.match_records` compares each record, in order, with the kept records in its
   buckets. The record is either matched to one of them, or kept and added to the buckets.
6. If they are enabled, `repeated_passages` and `semantic` examine the records that are left.
7. The keys of the kept records are added to the shards, for the following epochs.
8. `verdicts.Verdicts.apply_to_ledger` writes the result to the ledger, and `policy` applies
   `dedup.keep` and the review decisions to it.
"""
