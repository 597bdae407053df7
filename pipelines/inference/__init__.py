"""Model loading, text embedding and the LLM client."""
