"""verifiers finds a taskset only as a top-level module, so the wheel puts this file there."""

from sweepweave.questions import QuestionsTaskset

__all__ = ["QuestionsTaskset"]
