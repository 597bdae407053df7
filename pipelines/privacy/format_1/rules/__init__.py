"""The detection rules of version 0.1.0, which are part of store format 1."""
