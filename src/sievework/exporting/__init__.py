"""Exports a checkpoint's corpus as a Hugging Face dataset."""
