"""A story that a model invents and writes a scene at a time, while code holds its graph together."""
