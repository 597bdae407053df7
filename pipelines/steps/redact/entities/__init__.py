"""Detection by named-entity models, when `redact.models` is set. Start at `detection.py`."""
