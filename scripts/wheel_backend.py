"""Builds the wheel, for pip: scikit-build-core compiles, and auditwheel adds the libraries."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def uses_conda() -> bool:
    """Without a client, the system's packages are used: pip is no place to ask for sudo."""
    began_without = Path("build/CMakeCache.txt").exists() and not Path(".env/build").exists()
    if "CXX" in os.environ or began_without:
        return False
    return any(map(shutil.which, ("micromamba", "mamba", "conda")))


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [] if uses_conda() else build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if uses_conda():
        variables = subprocess.check_output(["scripts/with", "build", "env", "--null"], text=True)
        os.environ.update(entry.partition("=")[::2] for entry in variables.split("\0") if entry)
    with tempfile.TemporaryDirectory() as scratch:
        bare = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        repaired = Path(scratch, "repaired")
        # conda's start-up files mark every program as x86-64-v2, for which wheels have no tag.
        repair = [sys.executable, "-m", "auditwheel", "repair", "--disable-isa-ext-check"]
        subprocess.check_call([*repair, "--wheel-dir", repaired, bare])
        (wheel,) = repaired.iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name
