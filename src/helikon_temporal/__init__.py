"""LLM agent runs that survive crashes."""
