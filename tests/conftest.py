import itertools
import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SPORKLE_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture(scope="session", autouse=True)
def _heed_ctrl_c():
    """A shell's background job ignores SIGINT, and so would the programs that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def pytest_addoption(parser):
    parser.addoption("--devices", default="cpu,vulkan,opengl", help="The ones to test on")
    parser.addoption("--sample", action="store_true", help="Leave out most repeats on slow GPUs")


def is_repeat(item):
    """Whether its shaders are also tested through Vulkan, or by its operators' own tests."""
    device = getattr(item, "callspec", None) and item.callspec.params.get("device")
    if device == "opengl":
        return item.path.parent.name in ("kernels", "models")
    return device == "vulkan" and item.path.name == "test_backend.py"


def pytest_collection_modifyitems(config, items):
    if config.getoption("sample"):
        kept = [not is_repeat(item) or zlib.crc32(item.name.encode()) % 32 == 0 for item in items]
        config.hook.pytest_deselected(
            items=[item for item, is_kept in zip(items, kept, strict=True) if not is_kept]
        )
        items[:] = itertools.compress(items, kept)


def pytest_generate_tests(metafunc):
    is_given = any(
        "device" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")
    )
    if "device" in metafunc.fixturenames and not is_given:
        devices = metafunc.config.getoption("devices").split(",")
        metafunc.parametrize("device", devices, scope="session")


@pytest.fixture(scope="session")
def run():
    """Runs a program to its end. Python finds the package where this process does."""

    def run(*command, status=0, env=None, timeout=300, **options):
        result = subprocess.run(
            [*map(str, command)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def on_stand_in(tmp_path_factory):
    """The environment in which any program finds an AMD card."""
    twins = tmp_path_factory.mktemp("twins")
    return {
        "LD_PRELOAD": str(ROOT / "build/tests/amd/libsporkle_preload.so"),
        "STAND_IN_TWINS": str(twins),
        "SPORKLE_AMD_CLANG": f"{ROOT}/tests/amd/clang_twice {twins}",
    }
