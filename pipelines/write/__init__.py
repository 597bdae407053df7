"""Writes records and their verdicts into the store."""
