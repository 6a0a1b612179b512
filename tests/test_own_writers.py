"""Writers as users really write them."""

import json
from decimal import Decimal

import numpy as np
import pytest

import narrative_assets as na
from narrative_assets.evaluation.rollouts import evaluate
from narrative_assets.generation.writers.model import PROBE
from narrative_assets.parallel import silently
from narrative_assets.store.table_store import TableStore
from tests import stories as s

TASK = na.Task(PROBE)


@pytest.mark.parametrize("form", [dict, json.dumps, lambda story: json.dumps(story).encode()])
def test_a_reply_is_stored_and_judged_alike_in_every_form(form):
    story, context = s.cistern(), na.WriterContext("0000", 0, na.Rubric(), silently)
    assert json.loads(TASK.answer(form(story)).reply) == story
    assert context.judge(TASK, form(story)).reward == context.judge(TASK, json.dumps(story)).reward > 3


def test_an_answer_takes_what_model_clients_give():
    attempt = TASK.answer({"n": np.float64(0.5), "cut": "\ud83d"}, cost=np.float64(0.25), prompt_tokens=np.int64(3))
    assert (json.loads(attempt.reply), attempt.cost, attempt.prompt_tokens) == ({"n": 0.5, "cut": "?"}, 0.25, 3)
    assert TASK.answer("{}", cost=Decimal("0.25")).cost == 0.25
    empty = TASK.answer(None, cost=0.25)
    assert (empty.status, empty.reply, empty.cost) == ("failed", None, 0.25)
    assert TASK.fail(TimeoutError("no line")).error == "TimeoutError('no line')"


def test_a_prompt_is_stored_as_the_chat_messages_that_an_export_reads():
    messages = [{"role": "user", "content": "Write."}]
    assert [json.loads(TASK.answer("{}", prompt=each).prompt) for each in ("Write.", messages)] == [messages] * 2


@pytest.mark.parametrize(
    ("reply", "columns", "words"),
    [(object(), {}, "bad reply: object"), ("{}", {"costs": 1}, "no costs"), ("{}", {"cost": "dear"}, "`cost`")],
)
def test_a_bad_answer_is_named(reply, columns, words):
    with pytest.raises(na.NarrativeError, match=words):
        TASK.answer(reply, **columns)


class Mine:
    name, fingerprint = "mine", "1"

    def __init__(self, write):
        self.write = write

    def __len__(self):
        """An object that counts something may be false, and is a writer all the same."""
        return 0


@pytest.fixture
def store(home):
    return na.Store.create(home, progress=False)


async def _asynchronous(tasks, context):
    yield tasks[0].answer("{}")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda tasks, context: None, "must yield"),
        (lambda tasks, context: tasks[0].answer("{}"), "must yield"),
        (_asynchronous, "not async"),
        (lambda tasks, context: [], "gave no answer"),
    ],
)
def test_a_writer_that_yields_nothing_is_told_so(store, write, words):
    with pytest.raises(na.NarrativeError, match=words):
        store.build(1, writer=Mine(write))


def test_an_evaluation_keeps_each_answer_and_asks_for_none_twice(store):
    tables, asked = TableStore.open(store.path), []

    def write(tasks, context):
        for task in tasks:
            asked.append((task.config.config_id % 10, task.rollout))
            if len(asked) == 3:
                raise OSError("the line went dead")
            yield task.answer(s.cistern(), cost=0.25)

    writer = Mine(write)
    with pytest.raises(OSError, match="went dead"):
        evaluate(tables, writer, 2, 2)
    assert evaluate(tables, writer, 2, 2) == evaluate(tables, writer, 2, 2)
    assert asked == [(0, 0), (0, 1), (1, 0), (1, 0), (1, 1)]
    assert store.sql("SELECT count(reward), sum(cost) FROM evaluations").rows() == [(4, 1.0)]
    writer.fingerprint = "2"
    evaluate(tables, writer, 1, 1)
    assert asked[5:] == [(0, 0)]
