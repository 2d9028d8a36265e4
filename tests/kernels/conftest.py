import itertools
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import sporkle

ROOT = Path(__file__).parents[2]
TYPES = {
    "float32": "real",
    "float64": "real(8)",
    "int32": "integer",
    "int64": "integer(8)",
    "bool": "logical(1)",
}


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Saves procedures as the module m, whose second line is their first."""
    folder, numbers = tmp_path_factory.mktemp("kernels"), itertools.count()

    def write(procedures, head=""):
        path = folder / f"{next(numbers)}.f90"
        if not procedures.lstrip().startswith("module"):
            procedures = (
                f"module m; {head}; contains\n{textwrap.dedent(procedures).strip()}\nend module\n"
            )
        path.write_text(procedures)
        return path

    return write


@pytest.fixture(scope="session")
def need_locality(run):
    """Skips where the system's gfortran is too old. conda's, which CI uses, never is."""

    def need_locality():
        if int(run("gfortran", "-dumpversion").stdout.split(".")[0]) < 15:
            pytest.skip("`local` and `reduce` need gfortran 15")

    return need_locality


@pytest.fixture(scope="session")
def gfortran(run, need_locality, tmp_path_factory):
    """Calls a kernel of the module m as ordinary Fortran, and gives what it wrote."""
    known = {}

    def call(path, name, values):
        if re.search(r"(local|local_init|reduce)\(", path.read_text()):
            need_locality()
        folder = tmp_path_factory.mktemp("gfortran")
        arguments = sporkle.Kernel(path, name, "cpu").arguments
        arrays = {each.name: np.asarray(values[each.name], each.dtype) for each in arguments}
        written = [each.name for each in arguments if each.intent != "in"]
        declarations = "\n".join(
            f"{TYPES[array.dtype.name]} :: a_{key}"
            + (f"({str(array.shape)[1:-1].rstrip(',')})" if array.ndim else "")
            for key, array in arrays.items()
        )
        every, outputs = (", ".join(f"a_{key}" for key in keys) for keys in (arrays, written))
        (folder / "main.f90").write_text(
            f"use m, only: k => {name}\n{declarations}\nopen (9, file='data', access='stream')\n"
            f"read (9) {every}\ncall k({every})\nwrite (9, pos=1) {outputs}\nend\n"
        )
        (folder / "data").write_bytes(b"".join(array.tobytes("F") for array in arrays.values()))
        module = ROOT / "src/bindings/fortran/sporkle_kernel.f90"
        run(
            "gfortran",
            "-w",
            "-fcheck=bounds",
            "-ffree-line-length-none",
            module,
            path,
            "main.f90",
            cwd=folder,
        )
        run(folder / "a.out", cwd=folder)
        with (folder / "data").open("rb") as data:
            return {
                key: np.fromfile(data, arrays[key].dtype, arrays[key].size).reshape(
                    arrays[key].shape, order="F"
                )
                for key in written
            }

    def gfortran(path, name, **values):
        key = (
            path.read_text(),
            name,
            repr([np.asarray(value).tobytes() for value in values.values()]),
        )
        if key not in known:
            known[key] = call(path, name, values)
        return known[key]

    return gfortran


@pytest.fixture
def agrees(gfortran, device):
    """Asserts that Sporkle writes exactly what gfortran does, for arrays in either order."""

    def agrees(path, name="k", orders="F", **values):
        expected = gfortran(path, name, **values)
        kernel = sporkle.Kernel(path, name, device)
        for order in orders:
            results = kernel(
                **{
                    key: value.copy(order) if isinstance(value, np.ndarray) else value
                    for key, value in values.items()
                }
            )
            for key, value in expected.items():
                np.testing.assert_array_equal(results[key], value, f"{key}, of {path}", strict=True)

    return agrees
