"""What users write against. Nothing here knows about Temporal."""
