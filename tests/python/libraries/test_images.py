import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def test_image_folders_and_transforms(tmp_path, child_environment):
    generator = np.random.default_rng(0)
    for number in range(40):
        (folder := tmp_path / "images" / f"class-{number % 3}").mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(generator.integers(0, 256, (5, 6, 3), dtype=np.uint8))
        coarse.resize((50 + number, 44)).save(folder / f"{number}.jpg")
    results = []
    for mock in ([], ["-m", "oneflow.mock_torch", "run"]):
        program = [Path(__file__).with_name("images.py"), tmp_path / "images", tmp_path / "out.npz"]
        command = [sys.executable, *mock, *program]
        done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        results.append(dict(np.load(tmp_path / "out.npz")))
    for name, expected in results[0].items():
        found = results[1][name]
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if name.startswith("drawn"):
            assert abs(found.mean() - expected.mean()) < expected.std() / 2, name
            assert 0.7 < found.std() / expected.std() < 1.4, name
        else:
            np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)
