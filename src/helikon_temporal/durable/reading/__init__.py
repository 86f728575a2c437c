"""What a caller can learn of a run from Temporal alone, with no worker."""
