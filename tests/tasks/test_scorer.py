import msgspec
import pytest
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.tasks import Task, messages, parse_answer, score, task_from_row

CHOICES = ("Ann thinks better of you.", "Ann thinks worse of you.")
TASK = Task("g-1", "g", "w", "test", "belief", "easy", "Scene 1\nAnn scowls.", "How?", CHOICES, "B", (), ())


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        (" b.\n", "B"),
        ("(B)", "B"),
        ("B. Ann thinks worse of you.", "B"),
        ("Option B", "B"),
        ("I choose B.", "B"),
        ("The correct option is B.", "B"),
        ("Answer：B", "B"),
        ("**Answer:** B", "B"),
        ("Answer:\nB", "B"),
        ("answer: a", "A"),
        ("The answer is (A).", "A"),
        ("The answer is A because she smiles.", "A"),
        ("Answer: $\\boxed{B}$", "B"),
        ("\\boxed{B}", "B"),
        ("Answer: \\(\\boxed{\\text{B}}\\)", "B"),
        ("Answer: \\[ \\textbf{B} \\]", "B"),
        ("Answer: 'B'", "B"),
        ("<thinking>Answer: A</thinking>B", "B"),
        ("<reasoning>Answer: B", None),
        ("<answer>B</answer>", "B"),
        ('{"answer": "B"}', "B"),
        ("A scowl is a bad sign.\nAnswer: B", "B"),
        ("Answer: A. No, wait. Answer: B", "B"),
        ("Answer: B\nAnswer A is wrong, since she scowls.", "B"),
        ("Answer: B, I think.", "B"),
        ("<think>Answer: A</think>B", "B"),
        ("She scowls, so Ann thinks worse of you.", "B"),
        ("Answer: Ann thinks worse of you.", "B"),
        ("<think>Answer: B", None),
        ("A scowl is a bad sign.", None),
        ("The answer is a matter of taste.", None),
        ("Answer: A or B", None),
        ("Answer: A/B", None),
        ("A. Ann thinks better of you.\nB. Ann thinks worse of you.", None),
        ("Ann thinks better of you. Ann thinks worse of you.", None),
        ("Answer: C", None),
        ("", None),
    ],
)
def test_a_reply_is_read_as_a_person_would_read_it(reply, letter):
    assert parse_answer(TASK, reply) == letter
    assert score(TASK, reply) == (letter == "B")


def test_the_prompt_is_the_same_whatever_the_answer_and_its_echo_scores_nothing():
    (message,) = messages(TASK)
    assert messages(replace(TASK, answer="A", refs=(("x",), ("y",)), difficulty="hard")) == [message]
    assert "Ann scowls.\n\nQuestion: How?\n\nA. Ann thinks better of you.\nB. " in message["content"]
    assert parse_answer(TASK, message["content"]) is None


def test_a_row_is_read_back_and_a_bad_one_explained():
    row = msgspec.json.decode(msgspec.json.encode(TASK))
    assert task_from_row(row | {"writer": "procedural"}) == TASK
    for bad in ({"answer": "C"}, {"choices": "A"}, {"scorer": "other"}):
        with pytest.raises(NarrativeError):
            task_from_row(row | bad)


def test_a_choice_that_begins_with_a_is_not_taken_for_the_letter():
    task = replace(TASK, choices=("Nobody comes.", "A stranger knocks."))
    assert [parse_answer(task, reply) for reply in ("Answer: A stranger knocks.", "Answer A")] == ["B", "A"]
