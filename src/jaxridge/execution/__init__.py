"""Chunks, memory, devices and checkpoints: the one layer that knows the backend."""
