"""Measures a run's records before they are published."""
