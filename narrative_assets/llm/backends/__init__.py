"""The ways to reach a model: an OpenAI-compatible server, its Batch API, or weights in this process."""
