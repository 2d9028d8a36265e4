from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/kernels"
DOT = EXAMPLES / "dot.f90"


def test_inspect_shows_arguments_bindings_and_the_block(sporkle):
    saxpy, elemental = sporkle.json("kernel", "inspect", EXAMPLES / "saxpy.f90")["kernels"]
    assert (saxpy["local_size"], elemental["form"]) == ([256, 1, 1], "elemental")
    assert saxpy["arguments"][2] == {"name": "y", "dtype": "float32", "rank": 1, "intent": "inout"}
    (launch,) = saxpy["launches"]
    assert launch["bindings"] == ["(frame)", "x", "y"]
    assert launch["block"][3] == {"name": "a", "dtype": "float32", "offset": 12}
    assert "12  float32  a" in sporkle("kernel", "inspect", EXAMPLES / "saxpy.f90", "SAXPY").stdout


@pytest.mark.parametrize(
    ("target", "start"), [("c", b"#include"), ("glsl", b"#version"), ("spirv", b"\x03\x02\x23\x07")]
)
def test_compile_writes_the_generated_code(sporkle, target, start):
    sporkle("kernel", "compile", DOT, "dot", "--emit", target, "-o", "code")
    assert (sporkle.folder / "code").read_bytes().startswith(start)


def test_run_writes_a_file_for_each_output(sporkle, device):
    a, b = np.arange(6.0).reshape(2, 3), np.asfortranarray(np.arange(12).reshape(3, 4))
    sporkle.save(a=a, b=b)
    sporkle(
        "kernel",
        "run",
        EXAMPLES / "gemm.f90",
        "gemm",
        "A=a.npy",
        "b=b.npy",
        "k=3",
        "-o",
        "new/out",
        "--device",
        device,
    )
    np.testing.assert_array_equal(
        np.load(sporkle.folder / "new/out/c.npy"), (a @ b).astype("f4"), strict=True
    )


def test_run_takes_fortrans_numbers_and_leaves_its_inputs(sporkle):
    sporkle.save(x=np.ones(2), y=np.arange(2))
    before = sporkle.files()
    sporkle(
        "kernel",
        "run",
        EXAMPLES / "saxpy.f90",
        "saxpy",
        "a=-2.5d0",
        "x=x.npy",
        "y=y.npy",
        "-o",
        "out",
        "--tune",
    )
    assert np.load(sporkle.folder / "out/y.npy").tolist() == [-2.5, -1.5]
    assert sporkle.files() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", DOT, "dot", "x"], "needs -o"),
        (["run", DOT, "dot", "x", "-o", "out"], "NAME=VALUE"),
        (["run", DOT, "dot", "x=absent.npy", "-o", "out"], "absent.npy"),
        (["run", DOT, "-o", "out"], "needs the kernel's name"),
        (["compile", DOT, "dot", "--emit", "ptx"], "c, glsl, spirv, or an RDNA3 chip"),
        (["compile", DOT, "dot", "--emit", "glsl", "--launch", "4"], "has 3 launches"),
        (["inspect", "absent.f90"], "absent.f90"),
    ],
)
def test_refusals(sporkle, arguments, message):
    assert message in sporkle.refusal("kernel", *arguments)


def test_run_refuses_to_replace_an_input(sporkle):
    sporkle.save(x=np.ones(2), y=np.arange(2))
    saxpy = ["kernel", "run", EXAMPLES / "saxpy.f90", "saxpy", "x=x.npy", "y=y.npy", "-o", "."]
    assert "y.npy: an output would replace this input" in sporkle.refusal(*saxpy, "a=2")
    assert "'a': '2,5' is neither a number nor a file" in sporkle.refusal(*saxpy, "a=2,5")


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_no_action_replaces_the_source(sporkle, link):
    source, other = sporkle.folder / "k.f90", sporkle.folder / "total.npy"
    source.write_text(DOT.read_text())
    sporkle.save(x=np.ones(2))
    if link:
        link(other, source)
    else:
        source = source.rename(other)
    for action, *rest in (
        ["compile", "--emit", "c", "-o", other],
        ["run", "x=x.npy", "y=x.npy", "-o", "."],
    ):
        assert "would replace this input" in sporkle.refusal("kernel", action, source, "dot", *rest)
    assert source.read_text() == other.read_text() == DOT.read_text()


def test_run_checks_subscripts_unless_told_not_to(sporkle):
    (sporkle.folder / "k.f90").write_text("""subroutine k(x, y)
        real, intent(in) :: x(:); real, intent(out) :: y
        y = nth(x(:2), int(x(1)))
      contains
        real function nth(a, i); real :: a(:); integer :: i; nth = a(i); end function
      end""")
    sporkle.save(x=np.array([3, 4, 5]))
    run = ["kernel", "run", "k.f90", "k", "x=x.npy", "-o", "out"]
    for flags in [], ["--check-bounds"]:
        assert "k.f90:5:68: subscript 1 of 'a' is out" in sporkle.refusal(*run, *flags)
    assert "either" in sporkle.refusal(*run, "--check-bounds", "--no-check-bounds")
    sporkle(*run, "--no-check-bounds")
    assert np.load(sporkle.folder / "out/y.npy") == 5


def test_another_actions_option_gets_a_warning(sporkle):
    assert "inspect ignores --emit" in sporkle("kernel", "inspect", DOT, "--emit", "c").stderr
    assert sporkle("kernel", "compile", DOT, "dot", "--emit", "c").stderr == ""
