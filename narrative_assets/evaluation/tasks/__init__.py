"""Questions about plays, whose answers come from the engine."""

from narrative_assets.evaluation.tasks.generation import KINDS, tasks_of
from narrative_assets.evaluation.tasks.task import Task, messages, parse_answer, score, task_from_row

__all__ = ["KINDS", "Task", "messages", "parse_answer", "score", "task_from_row", "tasks_of"]
