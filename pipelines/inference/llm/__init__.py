"""The LLM client, its backends and its response cache."""
