"""Benchmarks of Sievework and its peers. docs/benchmarks.md has the method and the results."""
