import json
import os
import subprocess
import sys
from pathlib import Path

from tests import stories as s

PROGRAM = """
import sys

import dagster_defs.definitions
from narrative_cli.main import main

dagster_defs.definitions.defs.resolve_asset_graph()
for arguments in (["import", sys.argv[1]], ["search", "--like", sys.argv[1]]):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
print("faiss" in sys.modules)
"""


def test_the_definitions_and_a_small_store_do_not_import_faiss(tmp_path):
    (tmp_path / "story.json").write_text(json.dumps(s.cistern()))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NARRATIVE_")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", PROGRAM, "story.json"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.rglob("phase.npz"))
    assert done.stdout.splitlines()[-1] == "False"
