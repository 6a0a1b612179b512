import json
import re

import yaml

from tests.store.conftest import column


def card_of(store, folder, **options):
    store.export("sft", folder, **options)
    _, header, text = (folder / "README.md").read_text().split("---\n", 2)
    return yaml.safe_load(header), text


def test_the_card_has_the_licence_version_and_citation_that_the_user_sets(store, tmp_path, command):
    header, text = card_of(store, tmp_path / "plain")
    assert ("license" in header, "No licence has been set" in text, "@misc{" in text) == (False, True, True)
    with (store.path / "narrative.toml").open("a") as file:
        file.write(
            '[dataset]\nname = "Tales: <b>&</b>"\nlicense = "CC-BY-4.0"\nversion = "2.1"\nauthors = ["A", "B"]\n'
        )
    header, text = card_of(store, tmp_path / "set")
    assert (header["license"], header["version"], header["pretty_name"]) == ("cc-by-4.0", "2.1", "Tales: <b>&</b>")
    assert all(words in text for words in ("# Tales: \\<b\\>", "under: CC-BY-4.0", "author = {A and B}", "version 2.1"))
    flags = ["--license", "For research\nonly", "--version", "3", "--citation", "Cite ``` me"]
    assert command("export", "configs", "-o", tmp_path / "flags", *flags)[0] == 0
    text = (tmp_path / "flags" / "README.md").read_text()
    assert all(
        words in text for words in ('license: "other"', "under: For research only", "````bibtex\nCite ``` me\n````")
    )


def test_the_cards_figures_are_those_of_the_exported_rows(store, tmp_path):
    _, text = card_of(store, tmp_path / "out", where="batch = '0000'")
    rows = [json.loads(line) for path in (tmp_path / "out").glob("*.jsonl") for line in path.read_text().splitlines()]
    rewards, configs = [row["reward"] for row in rows], [json.loads(row["config"]) for row in rows]
    assert "It has 2 rows, from 2 worlds." in text
    assert f"from {min(rewards):.2f} to {max(rewards):.2f}, with a mean of {sum(rewards) / 2:.2f}" in text
    figures = dict(re.findall(r"\| Different (\w+).* \| (\d+) \|", text))
    assert int(figures["themes"]) == len({theme for config in configs for theme in config["themes"]})
    assert int(figures["plots"]) == len(column(store, "SELECT DISTINCT plot FROM worlds WHERE batch = '0000'"))
