"""What a release offered stays. Never write a release's record again."""

import subprocess
import sys

import pytest

import narrative_assets as na
from tests.stories import DATA
from tests.surface import surface


@pytest.mark.parametrize("record", sorted((DATA / "surface").glob("*.txt")), ids=lambda path: path.stem)
def test_no_name_of_a_release_is_gone(record):
    assert set(record.read_text().splitlines()) - set(surface()) == set()


def test_the_command_and_the_package_give_one_version(narrative):
    assert narrative("--version").stdout == f"narrative-assets {na.__version__}\n"


def test_importing_the_definitions_reads_no_settings(home):
    home.mkdir()
    (home / "narrative.toml").write_text("not = toml = at all")
    assert subprocess.run([sys.executable, "-c", "import dagster_defs.definitions"], check=False).returncode == 0
