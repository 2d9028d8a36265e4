import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def prefix(run, tmp_path_factory):
    """An installation, which has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", HERE.parents[1] / "build", "--prefix", folder / "first")
    return Path(shutil.move(folder / "first", folder / "moved"))


@pytest.fixture(scope="session")
def build(run, prefix, tmp_path_factory):
    """Builds a CMake project against the installation, and gives its build folder."""

    def build(project, *options):
        folder = tmp_path_factory.mktemp("project")
        run(
            "cmake",
            "-GNinja",
            "-S",
            project,
            "-B",
            folder,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            *options,
        )
        run("cmake", "--build", folder)
        return folder

    return build


@pytest.fixture(scope="session")
def program(build):
    """Builds one source file, in a project that has only its language."""

    def program(source):
        language = {".cpp": "CXX", ".c": "C", ".f90": "Fortran"}[source.suffix]
        checks = "-DCMAKE_Fortran_FLAGS=-fcheck=all,no-array-temps"
        return (
            build(HERE / "consumer", f"-DLANGUAGE={language}", f"-DSOURCE={source}", checks)
            / "program"
        )

    return program
