import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sporkle

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="module")
def examples(build):
    return build(ROOT / "examples")


@pytest.fixture(scope="module")
def fortran_test(program):
    return program(HERE / "consumer/module_test.f90")


def test_the_library_is_versioned_and_exports_only_the_api(run, prefix):
    (library,) = prefix.glob("lib*/**/libsporkle.so")
    assert re.search(r"SONAME.*libsporkle\.so\.\d+", run("readelf", "-d", library).stdout)
    symbols = run("nm", "-DC", "--defined-only", "--format=just-symbols", library).stdout
    headers = "".join(path.read_text() for path in (prefix / "include/sporkle").iterdir())
    declared = set(re.findall(r"(?<!define )SPORKLE_API [^(;{]*?(\w+)(?:\(| \{| : )", headers))
    exported = {re.sub(r"^(.* for )?sporkle::|\W.*", "", line) for line in symbols.splitlines()}
    assert exported == declared


def test_the_installation_needs_nothing_of_the_checkout(run, prefix):
    for binary in prefix / "bin/sporkle", *prefix.glob("lib*/**/libsporkle.so"):
        assert str(ROOT) not in run("ldd", binary).stdout
    assert "cpu" in run(prefix / "bin/sporkle", "devices").stdout


def test_no_library_is_sought_in_the_working_folder(run):
    for binary in "bin/sporkle", "libsporkle.so":
        for path in re.findall(
            r"PATH.*\[(.*)\]", run("readelf", "-d", ROOT / "build" / binary).stdout
        ):
            assert all(path.split(":"))


def test_the_cpp_examples(run, examples, device, tmp_path):
    env = {"SPORKLE_DEVICE": device}
    assert "100 of 100" in run(examples / "stream", env=env).stdout
    Image.new("RGB", (30, 30), (200, 100, 50)).save(tmp_path / "in.png")
    run(examples / "blur", "in.png", "out.png", cwd=tmp_path, env=env)
    assert np.asarray(Image.open(tmp_path / "out.png"))[15, 15].tolist() == [200, 100, 50]


def test_the_c_example(run, examples, device):
    rows = run(examples / "edges", device).stdout.splitlines()
    assert (rows[2], rows[7]) == (".......#.......", "..#.........#..")
    assert "This machine has" in run(examples / "edges", "abacus", status=1).stderr


def test_the_fortran_example(run, examples, device):
    assert run(examples / "heat", device).stdout == "the centre is at 0.0040; theory says 0.0040\n"


def test_the_fortran_module(run, fortran_test, device):
    arguments = device, sporkle.Device(device).info.name, ROOT / "examples/kernels"
    result = run(fortran_test, *arguments, status=1)  # It ends with a failure that has no stat.
    assert result.stdout == "passed\n", result.stderr
    assert "'abacus' is not available" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "gcc -std=c99 -pedantic -Wall -Wextra -Werror {examples}/edges.c",
        "g++ -std=c++20 {examples}/stream.cpp",
        "gfortran -std=f2018 -Wall -Wextra -Werror {module} {examples}/heat.f90",
    ],
)
def test_pkg_config(run, prefix, tmp_path, command):
    (description,) = prefix.glob("lib*/**/sporkle.pc")

    def ask(*options):
        return run(
            "pkg-config", *options, "sporkle", env={"PKG_CONFIG_PATH": str(description.parent)}
        ).stdout.strip()

    names = {"examples": ROOT / "examples", "module": ask("--variable=fortran_source")}
    words = command.format(**names).split()
    run(*words, *shlex.split(ask("--cflags", "--libs")), cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout


def test_a_subdirectory_gives_the_same_targets_and_no_tests(run, tmp_path):
    options = [f"-DCHECKOUT={ROOT}", "-DLANGUAGE=Fortran", f"-DSOURCE={ROOT}/examples/heat.f90"]
    run("cmake", "-GNinja", "-S", HERE / "consumer", "-B", tmp_path, *options)
    commands = run("ninja", "-C", tmp_path, "-t", "commands").stdout
    assert "libsporkle_fortran.a" in commands
    assert "sporkle_tests" not in commands
