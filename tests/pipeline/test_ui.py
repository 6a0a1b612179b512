"""`narrative ui`, driven in a real browser."""

import os
import shutil
import signal
import socket
import subprocess
import time

import pytest

pytestmark = pytest.mark.real


def wait_for(condition, seconds, pause=time.sleep):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        pause(1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def address(narrative, tmp_path):
    narrative.home.mkdir()
    (narrative.home / "narrative.toml").write_text("batch_size = 12\nbatches = 3\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (tmp_path / "ui.log").open("w") as log:
        server = narrative.start("ui", "--port", port, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        wait_for(lambda: is_listening(port), 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.send_signal(signal.SIGINT)
        try:
            server.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(server.pid, signal.SIGKILL)
            raise


@pytest.fixture
def page(address):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=address, viewport={"width": 1600, "height": 1000})
        # The UI asks the internet for news of Dagster; only our own server may be reached.
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def test_a_partition_is_materialized_from_the_ui_and_the_corpus_follows(narrative, page, tmp_path):
    page.goto("/locations/dagster_defs.definitions/jobs/build_batch")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition").click()
    page.get_by_text("0001", exact=True).first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()
    # The page's requests are routed through this process, and move only while it waits on the page.
    wait_for((narrative.home / "report.md").exists, 200, pause=lambda seconds: page.wait_for_timeout(1000 * seconds))
    assert narrative.rows("SELECT batch, count(*) FROM worlds JOIN splits USING (batch, world_id) GROUP BY 1") == [
        ("0001", 12)
    ]

    page.goto("/assets/validated_corpus")
    page.get_by_text("secret_reachability").first.wait_for()
    page.screenshot(path=tmp_path / "asset.png")
    page.goto("/assets/validated_corpus?view=events")
    page.get_by_text(narrative.rows("SELECT world_id FROM worlds LIMIT 1")[0][0]).first.wait_for()
    page.screenshot(path=tmp_path / "preview.png")
