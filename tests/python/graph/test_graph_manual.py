import re
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[3] / "docs" / "graphs.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        exec(block, scope)
    assert scope["loss"].item() < 0.1 and scope["graph"].is_compiled
