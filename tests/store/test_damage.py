"""Whatever happens to a file, a command that reads gives the right answer or refuses, and no split moves."""

import os
import shutil

import duckdb
import polars as pl
import pytest

import narrative_assets as na
from narrative_assets.store.schema import DERIVED, TABLES
from narrative_assets.store.schema.corpus import WHOLE
from narrative_assets.store.schema.generation import GENERATIONS
from narrative_assets.store.table_store import TableStore
from tests import stories as s
from tests.store.conftest import column, contents

SPLITS = "SELECT world_id || split FROM splits"
EXPORTS = ("worlds", "ink", "transitions", "configs", "sft", "playthroughs", "tasks")


class Rival:
    """Answers each config worse than the procedural writer, so that there are pairs."""

    name, fingerprint = "rival", "1"

    def write(self, tasks, context):
        return (task.answer("No.") for task in tasks)


def deleted(path):
    path.unlink()


def truncated(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def replaced(path):
    """By a sound file with the right columns and fewer rows, as `COPY … TO` writes."""
    pl.read_parquet(path)[1:].write_parquet(path)


DAMAGES = (deleted, truncated, replaced)


@pytest.fixture(scope="module")
def whole(originals, tmp_path_factory):
    """A store with a file in every table. The tests put back what they change."""
    store = na.Store.open(
        shutil.copytree(originals(0).path, tmp_path_factory.mktemp("whole") / "store"), progress=False
    )
    store.build(2, writer=Rival())
    store.remove(where="batch = '0001'", reason="for the table's sake")
    store.add(s.DATA / "samples" / "cistern.json")
    tables = TableStore.open(store.path)
    for table in (each for each in TABLES if not tables.parts(each)):
        tables.write(table, "0000", table.frame([{"batch": "0000", "run_id": "none", "created": 0}]))
    return store


@pytest.fixture
def answers(whole, command, tmp_path, monkeypatch):
    """Runs every reading command, and gives what each said and wrote."""
    monkeypatch.setenv("NARRATIVE_HOME", str(whole.path))
    [world], out = column(whole, "SELECT min(world_id) FROM corpus WHERE batch = '0000'"), tmp_path / "out"
    commands = [
        *(("export", kind, "-o", out, "--where", f"world_id = '{world}'") for kind in EXPORTS if kind != "configs"),
        ("export", "configs", "-o", out),
        ("export", "pairs", "-o", out),
        ("report", "-o", out),
        ("show", world, "-o", out / "page.html"),
        ("rehearse", world, "--plays", 5),
        ("search", "--like", world, "--json"),
        ("search", "--arc", "rise", "--transition", "0,0.2", "--text", "water", "--lexical", "--json"),
    ]

    def run(*more):
        found = {}
        for arguments in (*commands, *more):
            shutil.rmtree(out, ignore_errors=True)
            found[arguments] = (*command(*arguments), contents(out))
        return found

    return run


@pytest.mark.real
@pytest.mark.parametrize("half", [0, 1])
def test_every_reading_command_is_right_or_refuses(whole, answers, half):
    tables, right = TableStore.open(whole.path), answers()
    assert {status for status, *_ in right.values()} == {0}
    for number, table in list(enumerate(TABLES))[half::2]:
        path = tables.path(table, tables.parts(table)[0])
        sound = path.read_bytes()
        DAMAGES[number % 3](path)
        before = contents(whole.path, "tables/*/*")
        try:
            for arguments, (status, said, noted, files) in answers().items():
                is_right = (status, said, files) == (0, right[arguments][1], right[arguments][3])
                last = noted.splitlines()[-1] if noted else ""
                is_refused = status == 2 and str(path) in last and "narrative repair" in last and not files
                assert is_right or is_refused, (table.name, arguments, noted)
            assert contents(whole.path, "tables/*/*") == before, table.name
        finally:
            path.write_bytes(sound)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_query_and_the_status_notice_any_damaged_file(whole, damage):
    tables = TableStore.open(whole.path)
    paths = {table: tables.path(table, tables.parts(table)[0]) for table in TABLES}
    sound = {path: path.read_bytes() for path in paths.values()}
    try:
        for table, path in paths.items():
            damage(path)
            with pytest.raises(na.NarrativeError, match=f"{path.parent.name}/{path.name} is .*narrative repair"):
                whole.sql(f"SELECT count(*) FROM {table.name}")
            path.write_bytes(sound[path])
        for path in paths.values():
            damage(path)
        assert {problem.path for problem in whole.status().problems} == set(map(str, paths.values()))
    finally:
        for path, data in sound.items():
            path.write_bytes(data)
    assert whole.status().problems == []


@pytest.mark.parametrize("spared", ["splits", "assigned_splits"])
def test_repair_rebuilds_every_derived_table_and_moves_no_split(store, spared):
    tables = TableStore.open(store.path)
    # No fresh draw gives these splits.
    moved = tables.read(TABLES[[each.name for each in TABLES].index("splits")], WHOLE)
    for table in (each for each in TABLES if each.name in ("splits", "assigned_splits")):
        tables.write(
            table, WHOLE, moved.with_columns(split=pl.lit("test"), drawn_split=pl.lit("test")).select(*table.schema)
        )
    store.repair()
    before = contents(store.path, "tables/*/*.parquet")
    for number, table in enumerate(sorted(DERIVED, key=lambda each: each.name)):
        if table.name != spared and tables.parts(table):
            DAMAGES[number % 2](tables.path(table, tables.parts(table)[0]))
    store.repair()
    assert contents(store.path, "tables/*/*.parquet") == before
    assert column(store, "SELECT DISTINCT split FROM splits") == ["test"]


def test_splits_that_are_lost_twice_are_never_drawn_afresh_in_silence(store):
    for name in ("splits", "assigned_splits"):
        (store.path / "tables" / name / "corpus.parquet").unlink()
    for act in (store.repair, lambda: store.build(3)):
        with pytest.raises(na.NarrativeError, match=r"splits/corpus.parquet is .*--accept-loss"):
            act()
    store.repair(accept_loss=True)
    assert len(column(store, SPLITS)) == 3


def test_replies_that_are_given_up_are_set_aside_and_their_worlds_keep_their_splits(store):
    before, path = column(store, SPLITS), store.path / "tables/generations/0000.parquet"
    replaced(path)
    spoiled = path.read_bytes()
    with pytest.raises(na.NarrativeError, match="is damaged"):
        store.build(3)
    store.repair(accept_loss=True)
    assert list(contents(store.path / "set-aside").values()) == [spoiled]
    assert (store.status().problems, len(column(store, SPLITS))) == ([], 1)
    store.build(3)
    assert column(store, SPLITS) == before


def test_a_run_writes_lost_replies_again_only_if_it_asks_for_all_of_them(store):
    before = column(store, SPLITS)
    (store.path / "tables/generations/0000.parquet").unlink()
    for fewer in ({"worlds": 1}, {"worlds": 3, "writer": Rival()}):
        with pytest.raises(na.NarrativeError, match=r"generations/0000.parquet is missing"):
            store.build(**fewer)
    store.build(3)
    assert column(store, SPLITS) == before


def test_lost_configs_are_drawn_again_as_far_as_the_replies_go(store):
    before = store.sql("FROM corpus ORDER BY world_id").rows()
    (store.path / "tables/configs/0000.parquet").unlink()
    store.repair(accept_loss=True)
    assert store.sql("FROM corpus ORDER BY world_id").rows() == before


def test_an_older_copy_of_the_replies_is_taken_only_when_asked(store):
    path = store.path / "tables/generations/0001.parquet"
    older = path.read_bytes()
    store.build(4)
    path.write_bytes(older)
    with pytest.raises(na.NarrativeError, match="cannot be rebuilt"):
        store.repair()
    store.repair(accept_loss=True)
    assert (len(column(store, SPLITS)), path.read_bytes()) == (3, older)


def test_a_backup_without_state_is_whole(store, tmp_path):
    before = column(store, SPLITS)
    shutil.rmtree(store.path / "state")
    with pytest.raises(na.NarrativeError, match="narrative repair"):
        store.export("sft", tmp_path / "out")
    store.repair()
    assert column(store, SPLITS) == before


def test_stray_files_are_ignored_by_us_and_by_other_clients(store, command):
    for table in ("worlds", "generations"):
        folder = store.path / "tables" / table
        (folder / "._0000.parquet").write_bytes(b"\0\5\26\7")
        for name in ("0000 (copy)", "0000 2", "0000_old", "Copy of 0000"):
            shutil.copy(folder / "0000.parquet", folder / f"{name}.parquet")
    with duckdb.connect(store.path / "narrative.duckdb", read_only=True) as client:
        assert client.execute("SELECT count(*) FROM worlds").fetchall() == [(3,)]
    assert (store.repair(), column(store, "SELECT count(*) FROM worlds")) == (0, [3])
    status, _, noted = command("status")
    assert (status, noted.count("is ignored")) == (0, 10)


def test_stale_tables_are_refused_with_the_remedy(store, command, tmp_path):
    def refusals():
        found = [command("export", "sft", "-o", tmp_path / "out"), command("report")]
        assert [(status, noted.count("\n"), "`narrative repair`" in noted) for status, _, noted in found] == [
            (2, 1, True)
        ] * 2
        return found[0][2]

    settings = store.path / "narrative.toml"
    first = settings.read_text()
    settings.write_text(first.replace("threshold = 4.0", "threshold = 5.99"))
    assert "the threshold 4.0, not 5.99" in refusals()
    assert "the threshold 4.0, not 5.99" in command("sql", "FROM corpus")[2]
    settings.write_text(first + f"[splits]\ntest_plots = {column(store, 'SELECT plot FROM worlds')}\n")
    assert "[splits]" in refusals()
    settings.write_text(first)
    tables = TableStore.open(store.path)
    rows = tables.read(GENERATIONS, "0001")
    tables.write(GENERATIONS, "0001", pl.concat([rows, rows.with_columns(generation_id=pl.lit("another"))]))
    assert "have not been judged" in refusals()


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO 'HOME/tables/generations/0000.parquet'",
        'SELECT 1; copy worlds to /* é */ "HOME/tables/../store.json" (FORMAT csv)',
        "WITH gone AS (COPY worlds TO 'link/tables/worlds/0000.parquet') SELECT 1",
        "EXPLAIN ANALYZE COPY worlds TO 'home/new.csv'",
        "COPY worlds TO ('HOME' || '/store.json')",
        "COPY worlds TO '.' (PARTITION_BY batch, OVERWRITE)",
        "EXPORT DATABASE 'HOME/tables'",
        "ATTACH 'HOME/narrative.duckdb' AS own; DROP VIEW own.worlds",
        "SET log_query_path = 'HOME/store.json'; SELECT 1",
        "CREATE TABLE mine AS FROM worlds",
        "DELETE FROM worlds",
    ],
)
def test_sql_cannot_change_the_store(store, command, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(store.path)
    before, query = contents(store.path), query.replace("HOME", str(store.path))
    status, _, noted = command("sql", query)
    assert (status, noted.count("\n")) == (2, 1)
    with pytest.raises(na.NarrativeError):
        store.sql(query)
    assert contents(store.path) == before


def test_sql_can_still_write_elsewhere_and_use_tables_of_its_own(store, command, tmp_path):
    out = tmp_path / "it's.csv"
    assert command("sql", f"COPY (FROM corpus) TO '{str(out).replace(chr(39), chr(39) * 2)}'")[0] == 0
    assert pl.read_csv(out).height == 3
    assert store.sql("CREATE TEMP TABLE mine AS FROM worlds; SELECT count(*) AS copy FROM mine").item() == 3


@pytest.mark.parametrize("age", ["today", "format 1"])
def test_a_read_only_store_can_be_read_and_is_left_alone(originals, home, command, tmp_path, monkeypatch, age):
    shutil.copytree(originals(0).path if age == "today" else s.DATA / "store-v1", home)
    # The tests may run as root, whom no permission stops.
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode, **more: not str(path).startswith(str(home)) and access(path, mode, **more)
    )
    before = sorted(home.rglob("*")), contents(home)
    [world] = column(na.Store.open(home), "SELECT min(world_id) FROM corpus")
    for arguments in (
        ("status",),
        ("report",),
        ("report", "-o", tmp_path / "report"),
        ("export", "worlds", "-o", tmp_path / "worlds"),
        ("export", "transitions", "-o", tmp_path / "transitions"),
        ("search", "--like", world),
        ("show", world, "-o", tmp_path / "page.html"),
    ):
        status, said, noted = command(*arguments)
        assert (status, bool(said)) == (0, True), noted
    status, _, noted = command("remove", world)
    assert (status, "read-only" in noted) == (2, True)
    assert (sorted(home.rglob("*")), contents(home)) == before


@pytest.mark.parametrize("table", ["worlds", "generations", "configs", "splits"])
def test_a_file_that_a_format_1_store_had_lost_is_missed_after_the_upgrade(home, tmp_path, table):
    shutil.copytree(s.DATA / "store-v1", home)
    min((home / "tables" / table).glob("*.parquet")).unlink()
    with pytest.raises(na.NarrativeError, match=f"{table}/.* is missing"):
        na.Store.open(home).export("sft", tmp_path / "out")
