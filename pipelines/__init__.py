"""Beam transforms over Arrow batches, and the runner that executes them on Ray."""
