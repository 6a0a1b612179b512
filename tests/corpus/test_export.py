import json
import shutil

import polars as pl
import pytest
from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.errors import NarrativeError
from narrative_assets.export import chats, selection, shards
from narrative_assets.export.configs import CONFIGS
from narrative_assets.export.exporting import export
from narrative_assets.export.playthroughs import PLAYTHROUGHS, WITH_STATE
from narrative_assets.export.selection import Selection
from narrative_assets.export.tasks import tasks
from narrative_assets.export.transitions import TRANSITIONS
from narrative_assets.export.worlds import INK, WORLDS
from narrative_assets.generation.configs import config_space
from narrative_assets.generation.prompts import messages_for
from narrative_assets.settings import DatasetSettings
from narrative_assets.store.table_store import TableStore
from narrative_assets.storyworld.model import world_id

ACCEPTED = ("procedural", "fenced", "raw", "prose", "imported", "near copy")
KINDS = [WORLDS, INK, TRANSITIONS, CONFIGS, chats.sft(), chats.pairs(), PLAYTHROUGHS]


def lines(folder):
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_bytes().splitlines()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def exported(mixed, out, tmp_path):
    """Exports from a copy of the mixed store, and gives the rows."""
    store = TableStore.open(shutil.copytree(mixed[0].store.root, tmp_path / "copy"))

    def run(kind, **selected):
        run.result = export(store, kind, out, Selection(**selected))
        return lines(out)

    run.store = store
    return run


def test_the_command_writes_each_accepted_world_and_no_other_json(built, out):
    result = built("export", "worlds", "-o", out)
    accepted = dict(built.rows("SELECT world_id, split FROM corpus JOIN splits USING (batch, world_id)"))
    assert {path.stem for path in out.rglob("*.json")} == set(accepted)
    assert {row["world_id"]: row["split"] for row in lines(out)} == accepted
    assert result.stdout.startswith(f"Exported worlds to {out}: ")
    assert all(world_id(na.load(path)) == path.stem for path in sorted(out.glob("*.json"))[:5])


def test_the_command_says_how_to_get_pairs(built, out):
    result = built("export", "pairs", "-o", out, "--split", "train", status=2)
    assert "There are no pairs" in result.stderr and "narrative run --writer" in result.stderr
    assert not list(out.parent.glob("*out*"))


def test_worlds_of_every_origin_are_exported_once_and_credited(mixed, exported, out):
    rows = exported(WORLDS)
    assert sorted(row["world_id"] for row in rows) == sorted(mixed[1][name] for name in ACCEPTED)
    assert all(na.judge((out / row["file"]).read_bytes()).accepted for row in rows)
    card = (out / "README.md").read_text()
    assert "| procedural |  | draft | 1 | Procedural: " in card
    assert "| openai | org/a\\|model | raw | 1 | Written by the model" in card
    assert "| local | tiny | prose | 1 | Written by the model, on a procedural plot" in card
    assert "| import |  |  | 2 |" in card


def test_a_dialect_is_converted_for_the_editor(bench, samples, out):
    text = (samples / "cistern.json").read_text()
    assert '"Nudge"' in text
    world = bench.answer(None, text.replace('"Nudge"', '"Addition"'))
    bench.split()
    export(bench.store, WORLDS, out)
    assert '"Addition"' not in (out / f"{world}.json").read_text()


def test_selections(mixed, exported):
    bench, ids = mixed

    def names(**selected):
        return {row["world_id"] for row in exported(WORLDS, **selected)}

    assert names(where="writer = 'openai' OR mode = 'prose' -- models") == {ids[n] for n in ("fenced", "raw", "prose")}
    twins = [ids["procedural"], ids["near copy"]]
    (worse,) = bench.rows(f"SELECT world_id FROM worlds WHERE world_id IN {twins} ORDER BY reward, 1 DESC")[0]
    for distinct in (("text",), ("structure",), ("text", "structure")):
        assert names(distinct=distinct) == {ids[name] for name in ACCEPTED} - {worse}
    train = bench.rows("SELECT world_id FROM corpus JOIN splits USING (batch, world_id) WHERE split = 'train'")
    assert names(split="train") == {world for (world,) in train}
    with pytest.raises(NarrativeError, match="selection leaves none"):
        names(where="reward > 6")
    with pytest.raises(NarrativeError, match=r"Cannot select the worlds: .*colour"):
        names(where="colour = 1")


def test_transitions_are_the_tables_rows_with_a_nested_operator(exported, out):
    rows = exported(TRANSITIONS)
    with exported.store.connect() as connection:
        columns = "world_id, via_reaction, to_encounter, effect_index, character, delta"
        table = connection.execute(f"SELECT DISTINCT {columns} FROM transitions SEMI JOIN corpus USING (world_id)")
        expected = table.fetchall()
    keys = ("world_id", "via_reaction", "to_encounter", "effect_index")
    found = [(*(row[key] for key in keys), row["operator"]["character"], row["operator"]["delta"]) for row in rows]
    assert len(found) == len(expected) and set(found) == set(expected)
    assert len({row["world_id"] for row in rows}) == len(ACCEPTED)
    assert (out / "transitions.jsonl").exists() and len(lines(out / "splits")) == len(rows)


def test_the_manifest_accounts_for_every_config(mixed, exported):
    rows = sorted(exported(CONFIGS), key=lambda row: row["config_id"])
    assert [row["status"] for row in rows] == [*["accepted"] * 4, "rejected", "failed", *["pending"] * 4]
    assert [row["attempts"] for row in rows] == [2, 1, 2, 1, 1, 1, 0, 0, 0, 0]
    assert [rows[n]["world_ids"] for n in (0, 4, 9)] == [[mixed[1]["procedural"]], [], []]


def test_sft_has_the_plain_prompt_and_a_bare_draft(exported, drafts):
    rows = {row["config_id"]: row["messages"] for row in exported(chats.sft())}
    assert sorted(rows) == [0, 1, 3]
    for number, (*prompt, answer) in rows.items():
        assert prompt == messages_for(config_space(exported.store).config(0, number))
        assert (answer["role"], json.loads(answer["content"])) == ("assistant", drafts[number])
    assert sorted(note[:27] for note in exported.result.notes) == [f"{n} of the worlds are left ou" for n in (1, 2)]


def test_sft_can_have_whole_files_or_the_prompts_that_were_sent(exported):
    rows = exported(chats.sft("raw"))
    assert sorted(row["config_id"] for row in rows) == [0, 1, 2, 3]
    for row in rows:
        *prompt, answer = row["messages"]
        assert prompt == messages_for(config_space(exported.store).config(0, row["config_id"]), "raw")
        assert "encounters" in json.loads(answer["content"]) and "\n" not in answer["content"]
    firsts = {row["config_id"]: row["messages"][0] for row in exported(chats.sft(sent_prompts=True))}
    assert (firsts[0]["role"], firsts[1]["content"]) == ("system", "Draw on these passages.")


@pytest.mark.parametrize(
    ("form", "chosen", "worse"), [("draft", "procedural", '{"title": "Half a'), ("raw", "raw", "{}")]
)
def test_pairs_are_attempts_at_one_config_in_one_form(mixed, exported, out, form, chosen, worse):
    (pair,) = exported(chats.pairs(form))
    assert pair["chosen_world_id"] == mixed[1][chosen] and pair["chosen_reward"] > pair["rejected_reward"]
    assert pair["rejected"] == [{"role": "assistant", "content": worse}]
    assert na.judge(pair["chosen"][0]["content"]).accepted
    assert pair["prompt"] == messages_for(config_space(exported.store).config(0, pair["config_id"]), form)
    assert "| openai |" in (out / "README.md").read_text()


def test_equal_rewards_make_no_pair(bench, out):
    for reply in ("No.", "Never."):
        bench.answer(0, reply)
    bench.split()
    with pytest.raises(NarrativeError, match="There are no pairs"):
        export(bench.store, chats.pairs(), out)


def test_playthroughs_can_be_replayed_and_reach_every_ending(mixed, exported, samples):
    rows = exported(PLAYTHROUGHS, where=f"world_id = '{mixed[1]['imported']}'")
    assert {row["last_encounter"] for row in rows} == {"exile", "ration", "garden"}
    assert len({row["text"] for row in rows}) == len(rows)
    for row in rows:
        game = na.Game(na.load(samples / "cistern.json"))
        for turn in row["turns"]:
            assert (turn["text"], turn["option"]) == (game.text, game.open_options[turn["chosen"]])
            assert f"> {game.option_text(turn['option'])}\n\n{game.choose(turn['option']).text}" in row["text"]
        assert row["outcome"] == game.stopped == "ending" and row["text"].endswith(game.text)


def test_playthroughs_can_carry_the_state(mixed, exported, samples):
    def plain(state):
        return {each["name"]: each["value"] for each in state["values"]}, state["active_spools"]

    def of(game):
        return {name: value for name, value in game.state.items() if value}, game.active_spools

    where = f"world_id = '{mixed[1]['imported']}'"
    without, rows = exported(PLAYTHROUGHS, where=where), exported(WITH_STATE, where=where)
    for row in rows:
        game = na.Game(na.load(samples / "cistern.json"))
        for turn in row["turns"]:
            assert plain(turn.pop("state")) == of(game)
            game.choose(turn["option"])
        assert plain(row.pop("final_state")) == of(game) and of(game)[0]
    assert rows == without


def test_every_writers_worlds_give_tasks(exported):
    assert {row["writer"] for row in exported(tasks(["event"]))} == {"procedural", "openai", "local", "import"}


def test_only_the_procedural_writers_own_text_is_asked_about_beliefs(bench, drafts, out):
    kinds = ["belief", "second_order_belief", "witness"]
    asked = (n for n, draft in enumerate(drafts) if na.tasks_of(na.load(json.dumps(draft).encode()), kinds=kinds))
    own, reworded = next(asked), next(asked)
    bench.answer(own, drafts[own])
    bench.answer(reworded, drafts[reworded], writer="local", model="tiny", mode="prose")
    bench.split()
    assert export(bench.store, tasks(kinds), out, Selection()).notes == ("1 of the worlds gave no task.",)
    assert {row["writer"] for row in lines(out)} == {"procedural"}


def test_small_slices_and_shards_give_the_same_rows(exported, tmp_path, monkeypatch):
    expected = exported(TRANSITIONS)
    monkeypatch.setattr(selection, "_WORLDS_AT_ONCE", 2)
    monkeypatch.setattr(shards, "_SHARD_BYTES", 1)
    export(exported.store, TRANSITIONS, tmp_path / "parquet", file_format="parquet")
    files = list((tmp_path / "parquet").glob("*.parquet"))
    assert len(files) >= 3
    assert sorted(map(str, pl.read_parquet(files).to_dicts())) == sorted(map(str, expected))


@pytest.mark.parametrize("kind", [*KINDS, tasks()], ids=lambda kind: kind.name)
def test_an_empty_store_exports_nothing_and_says_why(bench, out, kind):
    with pytest.raises(NarrativeError, match="narrative run"):
        export(bench.store, kind, out)
    assert not out.exists()


@pytest.mark.real
@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
@pytest.mark.parametrize("kind", [*KINDS, WITH_STATE], ids=lambda kind: kind.name)
def test_datasets_opens_every_export_with_its_splits(built, exported, out, tmp_path, monkeypatch, kind, file_format):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    stores = [exported.store] if kind.name == "pairs" else [exported.store, TableStore.open(built.home)]
    # A few worlds of each split are enough.
    few = built.rows(
        "SELECT world_id FROM splits SEMI JOIN corpus USING (world_id)"
        " QUALIFY row_number() OVER (PARTITION BY split) <= 2"
    )
    wanted = Selection(where=f"world_id IN {[name for (name,) in few]}")
    dataset = DatasetSettings("Tales: one", "For research only", "1.0")
    out.mkdir()
    (out / "train-of-mine.jsonl").write_text('{"mine": true}\n')
    for store in stores:
        result = export(
            TableStore(store.root, replace(store.settings, dataset=dataset)),
            kind,
            out,
            None if kind is CONFIGS or store is exported.store else wanted,
            file_format,
        )
        loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "cache"))
        assert loaded.num_rows == result.rows
        assert all(set(rows["split"]) == {split} for split, rows in loaded.items())
    assert len(loaded) == 3 or kind.name == "pairs"
