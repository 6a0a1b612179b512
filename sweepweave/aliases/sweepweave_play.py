"""verifiers finds a taskset only as a top-level module, so the wheel puts this file there."""

from sweepweave.play import PlayEnv, PlayTaskset

__all__ = ["PlayEnv", "PlayTaskset"]
