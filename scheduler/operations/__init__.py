"""Store operations other than runs: rollback, review, erasure, gc, migration and verification."""
