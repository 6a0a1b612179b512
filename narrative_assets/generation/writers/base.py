"""What a writer is, what it is given, and what it gives back."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

import msgspec
import numpy as np
from msgspec import Struct

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import Config, brief_of
from narrative_assets.llm.types import Messages
from narrative_assets.parallel import Progress
from narrative_assets.quality.verdict import Verdict, judge
from narrative_assets.settings import Rubric
from narrative_assets.storyworld.model import content_id
from narrative_assets.storyworld.text_files import decode_text

EVALUATION = "eval"

# A draft or a storyworld, as text or as parsed JSON.
Reply: TypeAlias = str | bytes | Mapping[str, Any]


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at a world. Its fields are columns of `generations`, and the store fills in the ids that are left out."""

    config_id: int
    rollout: int = 0
    status: str = "ok"
    reply: str | None = None
    error: str | None = None
    prompt: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None
    generation_id: str = ""
    repair: int | None = None
    max_tokens: int | None = None
    injected: list[str] | None = None
    copied_share: float | None = None


@dataclass(frozen=True)
class Task:
    """One world to write. An evaluation numbers its `rollout`s of a config, and `earlier` has the stored attempts."""

    config: Config
    rollout: int = 0
    earlier: Sequence[Attempt] = ()

    def answer(self, reply: Reply | None, *, prompt: str | Messages | None = None, **columns: Any) -> Attempt:
        """Answer with a draft or a storyworld. None, which model clients give for no text, counts as `fail`.

        `prompt` is the user's message or all the chat messages, and `columns` are further fields of Attempt.
        """
        if prompt is not None:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            columns["prompt"] = _text(_checked(messages, Messages, "prompt"))
        if reply is None:
            return self._attempt(**columns | {"status": "failed", "error": "the reply was None"})
        return self._attempt(reply=_reply_text(reply), **columns)

    def fail(self, error: str | BaseException) -> Attempt:
        """Record that there is no answer this time. The next run offers the task again."""
        return self._attempt(status="failed", error=_text(error if isinstance(error, str) else repr(error)))

    def seed(self, *parts: object) -> int:
        """Derive a random seed that is the same whenever this task is written."""
        return int(content_id(repr((self.config.config_id, self.rollout, *parts)).encode()), 16) % 2**31

    def _attempt(self, **columns: Any) -> Attempt:
        if unknown := columns.keys() - set(Attempt.__struct_fields__):
            raise NarrativeError(
                f"task.answer has no {min(unknown)}. It takes prompt, prompt_tokens, completion_tokens and cost."
            )
        fields = {"config_id": self.config.config_id, "rollout": self.rollout, **columns}
        attempt: Attempt = _checked(fields, Attempt, "value")
        return attempt


def _reply_text(reply: Reply) -> str:
    if isinstance(reply, bytes):
        return decode_text(reply)
    return _text(reply if isinstance(reply, str) else _checked(reply, dict, "reply"))


def _text(value: object) -> str:
    """Give text, or else JSON, that Parquet can hold: without the half of a surrogate pair that a model may emit."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


def _checked(value: object, kind: Any, what: str) -> Any:
    """Convert a writer's value to plain Python of this type."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_plain), kind, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise NarrativeError(f"The writer gave a bad {what}: {str(error).replace('`$.', '`')}.") from None


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is no text, number, list or dictionary")


@dataclass(frozen=True)
class WriterContext:
    """Where a writer is at work. `batch` is the partition, or "eval" in an evaluation, and `seed` the store's."""

    batch: str
    seed: int
    rubric: Rubric
    progress: Progress

    def judge(self, task: Task, reply: Reply | None) -> Verdict:
        """Give the verdict that the store will give, so that a writer can mend a draft before it answers."""
        return judge(None if reply is None else _reply_text(reply), brief_of(task.config), self.rubric)


@runtime_checkable
class Writer(Protocol):
    """Turns configs into stories. An attribute `model`, if it has one, is stored with each of its worlds."""

    @property
    def name(self) -> str:
        """What the `writer` column says of its worlds."""

    @property
    def fingerprint(self) -> str | None:
        """A text that covers all that shapes a reply, such as the model, the prompt and the temperature.

        A config is written once for each fingerprint. With None, whatever the writer has once answered stands.
        """

    def write(self, tasks: Sequence[Task], context: WriterContext) -> Iterable[Attempt]:
        """Yield `task.answer(...)` or `task.fail(...)` for each task. What was yielded before an error is kept."""


@runtime_checkable
class Reviser(Protocol):
    """A writer that may have more to do for a config that it has answered."""

    def is_finished(self, earlier: Sequence[Attempt]) -> bool:
        """Say whether these attempts, none of which was accepted, are all that the writer owes."""


def recipe_of(writer: Writer) -> str | None:
    """Hash the writer's fingerprint, as the `recipe` column has it."""
    return None if writer.fingerprint is None else content_id(writer.fingerprint.encode(errors="replace"))


def labels_of(writer: Writer) -> dict[str, str | None]:
    """Give the columns that say who wrote a row."""
    model, mode = getattr(writer, "model", None), getattr(writer, "mode", "draft")
    named = model if isinstance(model, str) else None
    return {"writer": writer.name, "model": named, "mode": str(mode), "recipe": recipe_of(writer)}


def attempts_of(writer: Writer, tasks: Sequence[Task], context: WriterContext) -> Iterator[Attempt]:
    """Run a writer, check what it yields, and report its progress whether or not it does so itself."""
    asked, answered, reports_itself = {(task.config.config_id, task.rollout) for task in tasks}, set(), False

    def report(done: int, total: int) -> None:
        nonlocal reports_itself
        reports_itself = True
        context.progress(done, total)

    misuse = f"The writer {writer.name} must yield task.answer(...) or task.fail(...), from a method that is not async."
    attempts: object = writer.write(tasks, replace(context, progress=report))
    if not isinstance(attempts, Iterable):
        raise NarrativeError(misuse)
    for attempt in attempts:
        if not isinstance(attempt, Attempt) or (attempt.config_id, attempt.rollout) not in asked:
            raise NarrativeError(misuse)
        yield attempt
        answered.add((attempt.config_id, attempt.rollout))
        if not reports_itself:
            context.progress(len(answered), len(tasks))
    # Only a Reviser may find that it has nothing to add.
    if not isinstance(writer, Reviser):
        unanswered = (task for task in tasks if (task.config.config_id, task.rollout) not in answered)
        yield from (task.fail("the writer gave no answer") for task in unanswered)
