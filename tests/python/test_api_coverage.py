import subprocess
import sys
from pathlib import Path

from tools import api_coverage

ROOT = Path(__file__).resolve().parents[2]


def test_only_what_is_left_out_on_purpose_is_missing():
    names, absent = api_coverage.public_project()
    assert absent.keys() == api_coverage.LEFT_OUT.keys(), absent.get("missing")
    assert sum(map(len, absent.values())) <= 0.05 * len(names)


def test_the_page_is_up_to_date(child_environment):
    command = [sys.executable, api_coverage.__file__]
    done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
    assert done.stdout == (ROOT / "docs" / "coverage.md").read_text(), done.stderr
