import asyncio
import json
import os
import shutil
import sys

import pytest

import narrative_assets as na
from narrative_cli import bounded_sql
from narrative_cli.bounded_sql import bounded_query, confined_query


def answer(command, query, rows=100):
    return json.loads(confined_query(command.home, query, rows))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "query",
    [
        "SHOW TABLES",
        "DESCRIBE worlds",
        "WITH best AS (FROM corpus LIMIT 1) SELECT title, themes FROM best;",
        "FROM arcs_like([0, 1]) JOIN worlds USING (batch, world_id)",
        "SELECT state_after, 1.5, 'nan'::DOUBLE, DATE '2020-01-02', 'a'::BLOB, INTERVAL 1 DAY, MAP {1: 2} FROM steps",
    ],
)
def test_reading_the_store_is_allowed(built, query):
    assert answer(built, query)["rows"]


def test_a_store_with_an_awkward_path_can_be_read(built, tmp_path):
    moved = shutil.copytree(built.home, tmp_path / "it's [moved]")
    assert json.loads(confined_query(moved, "SELECT count(*) FROM worlds", 1))["rows"] == [[70]]


def test_rows_and_bytes_are_bounded(built):
    assert answer(built, "FROM range(3) AS t(n)", 3) == {"columns": ["n"], "rows": [[0], [1], [2]], "truncated": False}
    assert answer(built, "FROM range(1000000000000) AS t(n)", 2) == {
        "columns": ["n"],
        "rows": [[0], [1]],
        "truncated": True,
    }
    large = confined_query(built.home, "SELECT document FROM documents", 70)
    assert json.loads(large)["truncated"]
    assert len(large) < bounded_sql.MOST_BYTES + 100


def test_nothing_is_written_and_no_file_outside_the_tables_is_read(copied, tmp_path):
    private, tables = tmp_path / "private.csv", copied.home / "tables"
    private.write_text("word\nxyzzy\n")
    (copied.home / "beside.csv").write_text("word\nxyzzy\n")
    assert answer(copied, "SELECT count(*) FROM worlds")["rows"] == [[70]]
    before = files(tmp_path)
    refused = [
        f"FROM '{private}'",
        f"FROM '{tables}/../beside.csv'",
        f"DESCRIBE '{private}'",
        f"FROM read_text('{private}')",
        f"SELECT (SELECT max(file) FROM glob('{tmp_path}/*'))",
        f"FROM query('FROM read_text(''{private}'')')",
        f"FROM worlds_like((SELECT content FROM read_text('{private}')))",
        f"COPY (SELECT 1) TO '{tables}/worlds/0000.parquet'",
        f"SELECT 1; COPY (SELECT 1) TO '{tables}/new.csv'",
        f"WITH w AS (COPY (SELECT 1) TO '{tables}/new.csv') SELECT 1",
        f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{tables}/new.csv'",
        f"FROM enable_logging(storage = 'file', storage_path = '{tables}/log')",
        f"ATTACH '{tables}/new.duckdb'",
        "SET enable_external_access = true",
        "DROP VIEW worlds",
        "SELEC 1",
        "",
    ]
    for query in refused:
        with pytest.raises(na.NarrativeError) as refusal:
            answer(copied, query)
        assert "xyzzy" not in str(refusal.value)
    assert files(tmp_path) == before


def test_an_endless_query_is_stopped(built):
    with pytest.raises(na.NarrativeError, match="stopped after 2 seconds"):
        bounded_query(built.home, "SELECT sum(hash(n)) FROM range(1000000000000000) AS t(n)", 1, seconds=2)


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch):
    from narrative_cli import search

    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(na.NarrativeError, match=r"pip install '\.\[mcp\]'"):
        search.mcp()


@pytest.mark.real
def test_a_client_finds_a_world_and_plays_it_to_an_ending(built, samples):
    from mcp import Client, StdioServerParameters

    environment = os.environ | {"NARRATIVE_HOME": str(built.home)}
    server = StdioServerParameters(command=sys.executable, args=["-m", "narrative_cli", "mcp"], env=environment)

    async def session():
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content

            async def refusal(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error
                return result.content[0].text

            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} == {"search", "get_world", "check_world", "play", "sql"}
            name = (await call("search", arc="rise-fall", accepted=True, k=1))["hits"][0]["world_id"]
            assert (await call("search", like=name, k=2))["hits"][0]["world_id"] == name

            world = await call("get_world", world_id=name, document=True)
            assert (await call("check_world", document=world["document"]))["accepted"]
            assert not (await call("check_world", document="{"))["accepted"]

            scene = await call("play", world_id=name)
            hidden = await call("play", world_id=name, hide_state=True)
            assert scene["state"]
            assert hidden == {key: value for key, value in scene.items() if key not in ("state", "encounter")}
            while scene["stopped"] is None:
                scene = await call("play", world_id=name, choices=[*scene["choices"], scene["options"][0]["id"]])
            assert scene["stopped"] == "ending"
            assert scene["text"]
            assert scene["encounter"] in {outcome["encounter"] for outcome in world["outcomes"]}

            assert (await call("sql", query="SELECT count(*) FROM worlds"))["rows"] == [[70]]
            assert "Only one SELECT" in await refusal("sql", query="DROP VIEW worlds")
            assert "is not open" in await refusal("play", world_id=name, choices=["no such option"])
            assert "has no world 123456" in await refusal("search", like="123456")
            assert "pattern" in await refusal("search", like=str(samples / "cistern.json"))

    asyncio.run(session())


@pytest.mark.real
def test_a_server_that_hides_the_state_has_no_tool_that_shows_it(built):
    from mcp import Client, StdioServerParameters

    environment, arguments = os.environ | {"NARRATIVE_HOME": str(built.home)}, "-m narrative_cli mcp --hide-state"
    server = StdioServerParameters(command=sys.executable, args=arguments.split(), env=environment)
    [(name,)] = built.rows("SELECT min(world_id) FROM corpus")

    async def session():
        async with Client(server) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["play"]
            return (await client.call_tool("play", {"world_id": name, "hide_state": False})).structured_content

    assert asyncio.run(session()).keys() == {"choices", "reaction", "title", "text", "options", "stopped"}
