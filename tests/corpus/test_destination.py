from pathlib import Path

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.export.destination import RECORD, staged
from narrative_assets.export.exporting import export
from narrative_assets.export.worlds import WORLDS


@pytest.fixture
def out(tmp_path):
    return tmp_path / "parent" / "out"


def put(folder, *names, kind="worlds", text="new"):
    with staged(folder, kind) as files:
        for name in ("README.md", *names):
            (files / name).parent.mkdir(exist_ok=True)
            (files / name).write_text(text)


def held(folder):
    paths = (path for path in folder.rglob("*") if path.name != RECORD)
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in paths}


def test_an_earlier_export_is_replaced_and_other_files_stay(out):
    put(out, "a.json", "b.json", "splits/test.jsonl", text="old")
    (out / "notes.txt").write_text("mine")
    put(out, "b.json", "c.json")
    assert held(out) == {"README.md": "new", "b.json": "new", "c.json": "new", "notes.txt": "mine"}
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("name", ["README.md", "a.json"])
def test_a_file_of_the_users_is_never_overwritten(out, name):
    out.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(NarrativeError, match=f"{name} is not from an export"):
        put(out, "a.json")
    assert held(out) == {name: "mine"}


def test_a_world_that_was_edited_is_never_lost(out):
    put(out, "a.json", text="old")
    (out / "a.json").write_text("edited")
    with pytest.raises(NarrativeError, match="has been edited"):
        put(out, "b.json")
    assert held(out) == {"README.md": "old", "a.json": "edited"}


def test_another_kind_of_export_is_not_replaced(out):
    put(out, "a.json")
    with pytest.raises(NarrativeError, match="holds an export of worlds"):
        put(out, kind="sft")


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_export_changes_nothing(out, earlier):
    out.parent.mkdir()
    if earlier:
        put(out, "a.json")
    before = held(out.parent)
    with pytest.raises(KeyboardInterrupt), staged(out, "worlds") as files:
        (files / "b.json").write_text("half")
        raise KeyboardInterrupt
    assert held(out.parent) == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError("gone")])
def test_a_fault_while_files_move_leaves_no_card_on_half_an_export(out, monkeypatch, fault):
    put(out, "a.json", "b.json", text="old")
    replace, faults = Path.replace, [fault]

    def failing(self, target):
        if self.name == "c.json" and faults:
            raise faults.pop()
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((KeyboardInterrupt, NarrativeError)):
        put(out, "b.json", "c.json")
    if isinstance(fault, OSError):
        assert "README.md" not in held(out)
        put(out, "b.json", "c.json")
    assert held(out) == {"README.md": "new", "b.json": "new", "c.json": "new"}


def test_what_a_killed_export_left_is_cleared(out):
    (out / f"{RECORD}.tmp" / "files").mkdir(parents=True)
    (out / f"{RECORD}.tmp" / "files" / "a.json").write_text("half")
    put(out)
    assert held(out) == {"README.md": "new"}


def test_two_exports_cannot_write_to_one_folder_at_once(out):
    with staged(out, "worlds") as files:
        (files / "README.md").write_text("first")
        with pytest.raises(NarrativeError, match="Another export"):
            put(out)
    assert held(out) == {"README.md": "first"}


def test_a_record_cannot_name_a_file_outside_its_folder(out):
    put(out, "a.json")
    (out / "a.json").rename(out.parent / "a.json")
    (out / RECORD).write_text((out / RECORD).read_text().replace(" a.json", " ../a.json"))
    with pytest.raises(NarrativeError, match="damaged"):
        put(out)
    assert (out.parent / "a.json").exists()


def test_places_that_cannot_hold_an_export(mixed, tmp_path):
    store = mixed[0].store
    (tmp_path / "file").touch()
    places = {
        tmp_path / "file": "is a file",
        tmp_path / "file" / "in": "Cannot export",
        store.root / "tables": "tables",
    }
    for place, message in places.items():
        with pytest.raises(NarrativeError, match=message):
            export(store, WORLDS, place)


def test_other_json_beside_the_worlds_is_pointed_out(mixed, out):
    out.mkdir(parents=True)
    (out / "mine.json").write_text("{}")
    assert "mine.json (1 in all)" in export(mixed[0].store, WORLDS, out).notes[-1]
