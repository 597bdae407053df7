"""Read-only queries on a store."""
