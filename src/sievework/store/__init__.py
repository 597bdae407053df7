"""The store's format, and read access to it. Only the scheduler commits."""
