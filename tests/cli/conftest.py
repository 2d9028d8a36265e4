import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


class Command:
    """Runs the built `sporkle` in a folder of its own."""

    def __init__(self, folder, cache):
        self.folder = folder
        self.cache = cache

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [os.environ.get("SPORKLE_BINARY", ROOT / "build/bin/sporkle"), *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, "SPORKLE_CACHE_DIR": str(self.cache), **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def __call__(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=300)
        result = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, status=2, **options):
        """The error message. A refusal prints no result, and changes no file."""
        before = self.files()
        result = self(*arguments, status=status, **options)
        assert result.stdout == ""
        assert self.files() == before
        return result.stderr

    def files(self):
        return {path: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def save(self, **arrays):
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)

    def conv(self, source, *options, device="cpu"):
        """Convolves a file with w.npy."""
        self("conv", source, "w.npy", "-o", "y.npy", "--device", device, *options)
        return np.load(self.folder / "y.npy")

    def read(self, source, channels, *options):
        """What the command takes a file to hold."""
        self.save(w=np.eye(channels, dtype="f4")[:, :, None, None])
        return self.conv(source, *options)


@pytest.fixture
def sporkle(tmp_path, tmp_path_factory):
    return Command(tmp_path, tmp_path_factory.getbasetemp() / "cache")
