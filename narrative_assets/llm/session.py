"""The entry points for running a model over many items."""

from narrative_assets.llm.client import model_fingerprint, work_through

__all__ = ["model_fingerprint", "work_through"]
