import sys
from pathlib import Path

import numpy as np
import pytest

import sporkle
from reference import assert_close, convolve

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_find_pattern(run, device):
    result = run(sys.executable, EXAMPLES / "find_pattern.py", device)
    assert result.stdout == "the patch is at row 100, column 200\n"


@pytest.mark.parametrize(
    ("launcher", "example"), [(["mpirun", "-n", "2"], "mpi_frames.py"), ([], "dask_frames.py")]
)
def test_two_processes_give_the_result_of_one(run, tmp_path, rng, device, launcher, example):
    # Small integers, so that every order of summing gives the same bits.
    x, w = rng.integers(0, 9, (9, 3, 20, 20), "u1"), rng.integers(-3, 4, (4, 3, 3, 3))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", w)
    env = {"SPORKLE_DEVICE": device, "SPORKLE_CACHE_DIR": str(tmp_path / "shared cache")}
    env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    run(
        *launcher,
        sys.executable,
        EXAMPLES / example,
        "x.npy",
        "w.npy",
        "y.npy",
        cwd=tmp_path,
        env=env,
    )
    y = np.load(tmp_path / "y.npy")
    assert_close(y, convolve(x, w, padding=(1,) * 4))
    assert np.array_equal(y, sporkle.conv2d(x, w, padding="same", device=device))
