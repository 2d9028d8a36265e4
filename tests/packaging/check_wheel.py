"""Run by `make test-wheel`, and not by `make test`: it needs PyPI, and builds everything again."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import numpy as np, sporkle, sys
for device in "cpu", "vulkan", "opengl":
    y = sporkle.conv2d(np.ones((2, 4, 4)), np.ones((1, 2, 3, 3)), device=device)
    assert y.tolist() == [[[18, 18], [18, 18]]], device
    if device == "cpu":  # Until a driver is loaded, which may be the checkout's.
        files = {line.split()[-1] for line in open("/proc/self/maps")}
        assert not [file for file in files if "/.env/build/" in file or "/build/python" in file]
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installs_into_a_new_environment(run, tmp_path, source):
    requirement = next(ROOT.glob("dist/*.whl")) if source == "wheel" else f"git+file://{ROOT}"
    alone = {"cwd": tmp_path, "env": {"PYTHONPATH": ""}, "timeout": 3600}
    run(sys.executable, "-m", "venv", "venv", **alone)
    run(tmp_path / "venv/bin/pip", "install", requirement, **alone)
    run(tmp_path / "venv/bin/python", "-c", PROGRAM, **alone)
    assert "vulkan:0" in run(tmp_path / "venv/bin/sporkle", "devices", **alone).stdout
