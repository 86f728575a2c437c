"""Adapters for model providers. Each module needs its own extra, so none is imported here."""
