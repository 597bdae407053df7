"""Excludes erased records, and prevents stored hashes from confirming redacted values."""
