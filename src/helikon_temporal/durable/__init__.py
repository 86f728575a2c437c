"""Everything that runs on, or reads from, Temporal."""
