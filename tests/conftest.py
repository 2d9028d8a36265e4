import os
import subprocess
import sys

import numpy as np
import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SPORKLE_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session", params=["cpu", "vulkan", "opengl"])
def device(request):
    return request.param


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
