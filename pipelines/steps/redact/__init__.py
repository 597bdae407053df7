"""Finds identifiers, and removes them from all stored data."""
