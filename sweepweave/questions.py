"""The taskset `sweepweave-questions`: one question about a play, scored against the engine's answer."""

from collections.abc import Iterator
from typing import Any

import msgspec
import verifiers.v1 as vf

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.bench.sample import questions_about, sample_questions
from narrative_assets.evaluation.tasks import messages, parse_answer, score, task_from_row
from sweepweave.worlds import WorldsConfig, worlds_of


class QuestionData(vf.TaskData):
    """A prompt, with the task that it asks as a row of `narrative export tasks`."""

    row: dict[str, Any]


class QuestionTask(vf.Task[QuestionData]):
    """A question with one right answer."""

    @vf.reward(weight=1.0)
    async def correct(self, trace: vf.Trace) -> float:
        """Score the reply 1 or 0, and record whether it named a choice at all."""
        task = task_from_row(self.data.row)
        trace.record_metric("readable", parse_answer(task, trace.last_reply) is not None)
        return score(task, trace.last_reply)


class QuestionsConfig(WorldsConfig):
    """The worlds, and the kinds of question if not all are wanted."""

    kinds: list[str] = []  # noqa: RUF012


class QuestionsTaskset(vf.Taskset[QuestionTask, QuestionsConfig]):
    """Questions about plays, balanced over the answers, the kinds and the worlds."""

    def load(self) -> Iterator[QuestionTask]:
        """Yield a task for each question."""
        config, task = self.config, None
        by_world = questions_about(worlds_of(config), config.kinds, config.seed)
        for task in sample_questions(by_world, config.num_examples):
            [asked] = messages(task)
            row = msgspec.json.decode(msgspec.json.encode(task))
            yield QuestionTask(QuestionData(id=task.task_id, prompt=asked["content"], row=row), config.task)
        if task is None:
            raise NarrativeError("None of the chosen worlds gives a question.")
