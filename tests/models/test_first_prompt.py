"""Replies that were bought with the first draft prompt are not bought again, wherever they wait."""

import functools
import threading

import pytest

from narrative_assets.generation import prompts
from narrative_assets.generation.writers.draft import DraftWriter
from narrative_assets.llm import cache
from narrative_assets.pipeline.stages.configs import fill_configs
from narrative_assets.pipeline.stages.generate import generate
from tests.models.provider import says


@pytest.fixture
def first_release(monkeypatch):
    """Asks as the first release did, until it is undone."""
    with monkeypatch.context() as patch:
        patch.setattr(DraftWriter, "_prompt", prompts.first_draft_prompt())
        yield patch


def with_first_prompt(bench):
    return [body["messages"][0]["content"] == prompts.first_draft_prompt().instructions for body in bench.server.bodies]


def test_only_the_settings_that_used_the_first_prompt_keep_it_and_only_until_asked(bench, first_release):
    ask = functools.partial(bench.generate, repairs=0)
    ask(1)
    first_release.undo()
    assert [ask(1), ask(2), ask(1, "0001")] == [0, 1, 1]
    assert all(with_first_prompt(bench))
    bench.server.bodies.clear()
    assert [ask(1, temperature=0.3), ask(1, latest_prompt=True)] == [1, 1]
    assert with_first_prompt(bench) == [False, False]


def test_a_draft_and_its_repair_in_the_journal_of_a_killed_run_are_used(bench, first_release):
    bench.server.respond = lambda body, tries: says("{}" if len(body["messages"]) > 2 else "No.")
    first_release.setattr(cache, "_compact", lambda *_: None)
    first_release.setattr(prompts, "_finding", lambda found: "- as another judge put it")
    assert bench.generate(1, repairs=1) == 2
    first_release.undo()
    (bench.home / "tables" / "generations" / "0000.parquet").unlink()
    assert (bench.generate(1, repairs=1), with_first_prompt(bench)) == (2, [True, True])
    assert bench.rows("SELECT reply FROM generations ORDER BY attempt") == [("No.",), ("{}",)]


def test_an_open_batch_job_is_collected(bench, first_release):
    polled = threading.Event()

    def progress(done, total):
        if polled.is_set():
            raise KeyboardInterrupt

    bench.server.finish = lambda lines: polled.set() or ("in_progress", [])
    fill_configs(bench.store, "0000", 2)
    with pytest.raises(KeyboardInterrupt):
        generate(bench.store, "0000", progress, bench.writer(batch_api=True, repairs=0))
    first_release.undo()
    bench.server.finish = lambda lines: ("completed", lines)
    assert [bench.generate(2, batch_api=True, repairs=0) for _ in range(2)] == [2, 0]
    assert (len(bench.server.jobs), with_first_prompt(bench)) == (1, [True, True])
