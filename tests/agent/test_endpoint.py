"""The endpoint's faults, on a loopback server that has them on request."""

import math
import threading
from itertools import accumulate

import pytest

from narrative_assets.errors import NarrativeError
from tests.agent.conftest import Corridor, says, settings
from tests.models import provider
from training.agent.factory import Agent
from training.agent.scoring.endpoint_scorer import EndpointScorer


def answer(body=None, tries=0):
    good = provider.says(says("go on").text)
    top = [{"logprob": math.log(0.5)}, {"logprob": math.log(0.25)}]
    good.body["choices"][0]["logprobs"] = {"content": [{"logprob": math.log(0.5), "top_logprobs": top}]}
    return good


@pytest.fixture
def play():
    servers = []

    def play(respond, *changes):
        servers.append(provider.Provider(respond))
        policy = f"policy={{kind='endpoint', base_url='{servers[-1].url}', backoff=0, timeout=20}}"
        return Agent(settings(policy, "learning.group_size=3", *changes)).player.play(Corridor(), training=False)

    yield play
    for server in servers:
        server.close()


def test_alternatives_are_asked_for_at_once(play):
    together = threading.Barrier(3, timeout=10)
    episode = play(lambda *_: (together.wait(), answer())[1])
    assert episode.won
    assert episode.turns[0].alternatives[0].entropy == pytest.approx(1.5 * math.log(2))


def test_switched_off_they_are_asked_for_in_turn(play):
    inside, overlaps = threading.Lock(), []

    def respond(*_):
        overlaps.append(inside.locked())
        with inside:
            threading.Event().wait(0.01)
        return answer()

    assert play(respond, "improvements.concurrent_alternatives=false").won
    assert overlaps == [False] * 9


def test_faults_are_retried_unless_that_is_switched_off(play):
    def flaky(body, tries):
        return [provider.fails(500), provider.Answer(b"<html>"), provider.fails(429), answer()][tries]

    assert [len(turn.alternatives) for turn in play(flaky).turns] == [3, 3, 3]
    with pytest.raises(NarrativeError, match="does not answer: HTTP 500"):
        play(flaky, "improvements.retries=false")


def test_a_turn_without_answers_falls_back_and_a_dead_server_stops_the_run(play):
    def down_at_first(body, tries):
        return answer() if "Your last commands" in body["messages"][1]["content"] else provider.fails(503)

    episode = play(down_at_first)
    assert (episode.turns[0].command, episode.turns[0].has_gradient, episode.won) == ("look", False, True)
    with pytest.raises(NarrativeError, match="does not answer"):
        play(lambda *_: provider.fails(503))


@pytest.mark.parametrize(
    "without", [provider.says(says("go on").text), provider.fails(400, "logprobs is not supported")]
)
def test_a_server_without_log_probabilities_is_named(play, without):
    with pytest.raises(NarrativeError, match=r"127\.0\.0\.1.*log-probabilities"):
        play(lambda *_: without)


class Echo:
    """Echoes as vLLM does, with a token for each byte. Its offsets add up the lengths of the decoded tokens."""

    url, model = "u", "m"

    def __init__(self, begin, odds):
        self.begin, self.odds, self.asked = begin, odds, 0

    def echo(self, text):
        tokens = [*self.begin, *(bytes([byte]).decode(errors="replace") for byte in text.encode()), "!"]
        logprobs = [None, *(self.odds.get(token, -9.0) for token in tokens[1:])]
        return {"text_offset": [0, *accumulate(map(len, tokens[:-1]))], "token_logprobs": logprobs}

    def post(self, path, bodies):
        self.asked += 1
        return [{"choices": [{"index": n, "logprobs": self.echo(text)} for n, text in enumerate(bodies[0]["prompt"])]}]


@pytest.mark.parametrize(("batched", "requests"), [(True, 1), (False, 3)])
@pytest.mark.parametrize("begin", [[], ["<|begin_of_text|>"]])
@pytest.mark.parametrize(("outcome", "loss"), [("xoo", 5 / 3), ("xö", 7 / 3)])
def test_an_echoing_server_gives_the_perplexity_of_the_outcome_alone(batched, requests, begin, outcome, loss):
    server = Echo(begin, {"x": -1.0, "o": -2.0, "\ufffd": -3.0})
    found = EndpointScorer(server, batched).perplexities("A caf\u00e9 by the quay. ", ["\n", "A guess.\n"], outcome)
    assert (found, server.asked) == (pytest.approx([math.exp(loss)] * 2), requests)
