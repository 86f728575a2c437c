"""Keeping a worker's attempts alive and its results safe, whatever user code or the server does."""
