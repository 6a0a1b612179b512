import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(("minor", "supported"), [(10, False), (11, True), (14, True), (15, False)])
def test_the_package_and_the_makefile_take_the_same_pythons(minor, supported):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    check = re.search(r"-c '(.*version_info.*)'", (ROOT / "Makefile").read_text())[1]
    program = f"import sys; sys.version_info = (3, {minor}, 0); {check}"
    assert (f"3.{minor}.0" in SpecifierSet(declared)) == supported
    assert (subprocess.run([sys.executable, "-S", "-c", program], capture_output=True).returncode == 0) == supported
