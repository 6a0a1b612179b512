"""Our prompts and our reward as an environment of Prime Intellect's `verifiers`, which finds it by this name."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

try:
    import verifiers.v1 as vf
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "sweepweave needs verifiers. In the project's folder: pip install '.[verifiers]'"
    ) from error

from narrative_assets.evaluation.reward import training_prompts, verdicts
from narrative_assets.settings import Reader, Rubric

__all__ = ["SweepWeaveTaskset"]

# The engine keeps the interpreter's lock anyway, and one at a time leaves the event loop its share.
_JUDGE = ThreadPoolExecutor(1)


class StoryworldTaskData(vf.TaskData):
    """A task's prompt, with the brief that its answer is judged against."""

    brief: dict[str, Any]
    reader: Reader = "none"


class StoryworldTask(vf.Task[StoryworldTaskData]):
    """A request for one storyworld, which is rewarded by playing the answer."""

    @vf.reward(weight=1.0)
    async def storyworld(self, trace: vf.Trace) -> float:
        """Score the reply from 0 to 6, and record the parts of that reward as metrics."""
        [verdict] = await asyncio.get_running_loop().run_in_executor(
            _JUDGE, verdicts, [trace.last_reply], [self.data.brief], Rubric(reader=self.data.reader)
        )
        trace.record_metrics(verdict.scores | {"accepted": float(verdict.accepted)})
        return verdict.reward


class SweepWeaveConfig(vf.TasksetConfig):
    """The number of tasks, the sizes of their stories, the seed, and the judge's reader."""

    num_examples: int = 1000
    min_characters: int = 2
    max_characters: int = 5
    min_encounters: int = 10
    max_encounters: int = 30
    seed: int = 42
    reader: Reader = "none"


class SweepWeaveTaskset(vf.Taskset[StoryworldTask, SweepWeaveConfig]):
    """A set of storyworld tasks for verifiers."""

    def load(self) -> Iterator[StoryworldTask]:
        """Yield a task for each training prompt."""
        own = SweepWeaveConfig.model_fields.keys() - vf.TasksetConfig.model_fields.keys()
        for row in training_prompts(**self.config.model_dump(include=own - {"reader"})):
            system, user = (message["content"] for message in row["prompt"])
            yield StoryworldTask(
                StoryworldTaskData(system_prompt=system, prompt=user, brief=row["brief"], reader=self.config.reader),
                self.config.task,
            )
