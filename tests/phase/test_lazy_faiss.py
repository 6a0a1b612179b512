import json
import os
import subprocess
import sys
from pathlib import Path

from tests import stories as s

SEARCH = """
from narrative_cli.main import main

for arguments in (["import", "story.json"], ["search", "--like", "story.json"]):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
"""


def imports_faiss(program, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NARRATIVE_")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", f"import sys\n{program}\nprint('faiss' in sys.modules)"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1] != "False"


def test_a_small_store_is_built_and_searched_without_faiss(tmp_path):
    (tmp_path / "story.json").write_text(json.dumps(s.cistern()))
    assert not imports_faiss(SEARCH, tmp_path)
    assert list(tmp_path.rglob("phase.npz"))


def test_the_definitions_load_without_faiss(tmp_path):
    assert not imports_faiss("from dagster_defs.definitions import defs", tmp_path)
