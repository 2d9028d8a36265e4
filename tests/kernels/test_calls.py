"""Arguments, tensors, streams and tuning, from Python."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sporkle

SHIFT = """
    subroutine k(n, x, by, y, total)
      integer, intent(in) :: n, by
      real, intent(in) :: x(n, 2)
      real, intent(out) :: y(n, 2), total
      integer :: i
      do concurrent (i = 1:n)
        y(i, :) = x(i, :) + by * i
      end do
      total = sum(y)
    end subroutine
"""


@pytest.fixture(scope="module")
def shift(write):
    return write(SHIFT)


@pytest.fixture
def x():
    return np.arange(10, dtype="f4").reshape(5, 2)


def shifted(x, by):
    return x + by * np.arange(1, len(x) + 1, dtype="f4")[:, None]


def test_inputs_have_any_dtype_and_strides(shift, x, device):
    kernel = sporkle.Kernel(shift, "k", device)
    for given in x, x.copy("F"), x[::-2], x.astype(">i2"), x.tolist():
        results = kernel(x=given, by=2)
        assert_array_equal(results["y"], shifted(np.array(given, "f4"), 2), strict=True)
        assert results["total"] == results["y"].sum()


def test_outputs_are_written_in_place_whatever_their_strides(shift, x, device):
    memory = np.full((4, 10), -1, "f4")
    y = memory[::2, ::-2].T
    assert sporkle.Kernel(shift, "k", device)(X=x, by=1, y=y)["y"] is y
    assert_array_equal(y, shifted(x, 1))
    assert (memory == -1).sum() == 30


def test_an_input_may_overlap_an_output_on_the_host(shift, x, device):
    expected = shifted(x[:-1], 1)
    sporkle.Kernel(shift, "k", device)(x=x[:-1], by=1, y=x[1:])
    assert_array_equal(x[1:], expected)


def test_tensors_stay_on_their_device(shift, x, device):
    on = sporkle.Device(device)
    kernel = sporkle.Kernel(shift, "k", on)
    first = kernel(x=on.tensor(x), by=1)
    y = on.empty((2, 5), "f2")
    kernel(x=first["y"], by=3, y=y.T)
    assert_array_equal(y.numpy().T, shifted(x, 4))
    assert first["total"].numpy() == shifted(x, 1).sum()


def test_float16_is_computed_in_float32_and_rounded_once(write, device):
    path = write(
        "elemental subroutine k(x); real, intent(inout) :: x; x = (x * 1000 + 1) / 1000; end"
    )
    x = np.linspace(-6e4, 6e4, 1001).astype("f2") / np.float16(64) ** (
        np.arange(1001, dtype="f2") % 3
    )
    expected = ((x.astype("f8") * 1000 + 1) / 1000).astype("f2")
    assert_array_equal(sporkle.Kernel(path, "k", device)(x)["x"], expected, strict=True)


def test_any_byte_but_zero_is_true(write, device):
    path = write("""
        subroutine k(a, b, flag, whole, same, total)
          logical, intent(in) :: a(:), b(:), flag
          integer, intent(in) :: whole(:)
          logical, intent(out) :: same(size(a))
          integer, intent(out) :: total
          same = (a .eqv. b) .neqv. .not. flag
          total = count(a) + 10 * count(.not. b) + 100 * sum(whole)
        end subroutine
    """)
    on = sporkle.Device(device)
    a, b, flag = (np.array(each, "u1").view(bool) for each in ([255, 2, 0], [1, 128, 4], 254))
    kernel = sporkle.Kernel(path, "k", on)
    for place, read in (np.asarray, np.asarray), (on.tensor, sporkle.Tensor.numpy):
        results = kernel(place(a), place(b), flag, a)
        assert read(results["same"]).view("u1").tolist() == [1, 1, 0]
        assert read(results["total"]) == 202


def test_a_shape_follows_from_an_assignment(write, x):
    path = write(
        "subroutine k(x, y, z); real, intent(in) :: x(:, :); real, intent(out) :: y(:, :), z(:)\ny = -x; z(1) = 0; end"
    )
    kernel = sporkle.Kernel(path, "k", "cpu")
    assert_array_equal(kernel(x, z=[0])["y"], -x)
    with pytest.raises(ValueError, match="'z' must be given, since its shape does not follow"):
        kernel(x)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": None}, ValueError, "'x' must be given"),
        ({"by": None}, ValueError, "'by' must be given"),
        ({"step": 1}, ValueError, "no argument 'step'; the arguments are: n, x, by, y, total"),
        ({"by": 1.5}, ValueError, "'by' is integer; got float64"),
        ({"by": 2**31}, ValueError, "2147483648, which does not fit in int32"),
        ({"by": [1]}, ValueError, "'by' is a scalar"),
        ({"by": "1"}, TypeError, "by must be"),
        ({"n": 4}, ValueError, "extent 1 of the argument 'x' is wrong: it is 5, and must be 4"),
        ({"x": np.ones(5)}, ValueError, r"'x' has rank 2; got the shape \[5\]"),
        ({"y": np.ones((5, 2))}, ValueError, "written in place must be float32; got float64"),
        ({"y": np.broadcast_to(np.float32(0), (5, 2))}, ValueError, "must be writable"),
    ],
)
def test_arguments_are_checked(shift, x, changes, error, message):
    arguments = {
        name: value for name, value in ({"x": x, "by": 1} | changes).items() if value is not None
    }
    with pytest.raises(error, match=message):
        sporkle.Kernel(shift, "k")(**arguments)


def test_a_tensor_is_not_both_read_and_written(shift, x):
    tensor = sporkle.Device("cpu").tensor(x)
    with pytest.raises(ValueError, match="'y' is written, so it cannot share its memory with 'x'"):
        sporkle.Kernel(shift, "k", "cpu")(x=tensor, by=1, y=tensor)


GATHER = """
    subroutine k(x, at, y)
      real, intent(in) :: x(-1:)
      integer, intent(in) :: at(:)
      real, intent(out) :: y(:)
      integer :: i
      do concurrent (i = 1:size(at))
        y(i) = x(at(i))
      end do
    end subroutine
"""


def test_the_checked_mode_reports_a_subscript_with_its_line(write, device):
    kernel = sporkle.Kernel(write(GATHER), "k", device, checked=True)
    y = np.zeros(3, "f4")
    with pytest.raises(
        ValueError,
        match="8:12: subscript 1 of 'x' is out of bounds: it is 2, and the bounds are -1:1",
    ):
        kernel([4, 5, 6], [0, 2, 1], y)
    assert kernel([4, 5, 6], [0, -1, 1], y)["y"].tolist() == [5, 4, 6]


def test_a_short_array_is_caught_unchecked(write, device):
    with pytest.raises(ValueError, match="8:5: subscript 1 of 'y' is out of bounds: it is 3"):
        sporkle.Kernel(write(GATHER), "k", device, checked=False)([4], [-1] * 3, np.zeros(2, "f4"))


def test_a_long_loop_is_right_or_refused(write, device):
    path = write("""
        elemental subroutine k(n, x)
          integer, intent(in) :: n
          integer, intent(inout) :: x
          integer :: i
          do i = 1, n
            x = mod(x * 5 + i, 1009)
          end do
        end subroutine
    """)
    expected = 1
    for i in range(1, 100_001):
        expected = (expected * 5 + i) % 1009
    try:
        outcome = sporkle.Kernel(path, "k", device)(100_000, [1])["x"].tolist()
    except ValueError as error:
        outcome = "ends a thread's loops" in str(error) and sporkle.Device(device).info.kind
    assert outcome in ([expected], "software")


def test_atomic_additions_and_shared_memory(write, device):
    path = write(
        """
        !@kernel(local_size=[5, 3, 2], groups=[2, 1, n])
        subroutine k(n, total, seen)
          integer, value :: n
          real, intent(inout) :: total
          integer, intent(out) :: seen(10, 3, 2 * n)
          real :: part
          !@shared part
          if (thread_index(1) + thread_index(2) + thread_index(3) == 3) part = 0
          call barrier()
          call atomic_add(part, 0.5)
          call barrier()
          n = n + group_count(1) * group_size(2)
          seen(global_index(), global_index(2), global_index(3)) = n + 100 * global_index(3)
          if (thread_index(1) > 1) return
          call atomic_add(total, part * group_index(3))
        end subroutine
        """,
        head="use sporkle_kernel",
    )
    results = sporkle.Kernel(path, "k", device)(4, 1.0)
    assert results["total"] == 1 + 2 * 6 * 15 * (1 + 2 + 3 + 4)
    assert_array_equal(results["seen"], np.broadcast_to(10 + 100 * np.arange(1, 9), (10, 3, 8)))


def test_a_stream(shift, x, device):
    batches = [x, x * 2, x[:3], x.astype("f8"), x[:0]]
    results = sporkle.Kernel(shift, "k", device).stream(batches, {"by": 2})
    for batch, y in zip(batches, results, strict=True):
        assert_array_equal(y, shifted(batch, 2))


def test_a_kernel_that_waits_is_not_streamed(write):
    path = write(
        "subroutine k(x, y); real, intent(in) :: x(:); real, intent(out) :: y(size(x))\nif (x(1) > 0) y = x; end"
    )
    with pytest.raises(
        ValueError, match=r"3:1?[0-9]: a kernel that decides here by a value from the device cannot"
    ):
        next(sporkle.Kernel(path, "k", "cpu").stream([[1.0]]))


def test_tuning_is_remembered_and_changes_no_argument(shift, x):
    y = np.zeros_like(x)
    found = sporkle.Kernel(shift, "k", "vulkan").tune({"x": x, "by": 1, "y": y})
    assert (found.complete, y.any()) == (True, False)
    kernel = sporkle.Kernel(shift, "k", "vulkan")
    assert kernel.tune({"x": x, "by": 1, "y": y}) == found
    assert_array_equal(kernel(x=x, by=1, y=y)["y"], shifted(x, 1))


def test_it_pickles_with_its_source_and_threads_share_it(write, x, device):
    path = write(SHIFT)
    stored = pickle.dumps(sporkle.Kernel(path, "k", device))
    path.unlink()
    kernel = pickle.loads(stored)
    with ThreadPoolExecutor(4) as pool:
        for by, results in enumerate(pool.map(lambda by: kernel(x=x, by=by), range(40))):
            assert results["total"] == shifted(x, by).sum()


def test_the_cpu_needs_a_compiler_only_once(run, write, tmp_path):
    program = f"import sporkle; print(sporkle.Kernel('{write(SHIFT)}', 'k', 'cpu')(x=[[1, 2]], by=1)['total'])"
    cache = {"SPORKLE_CACHE_DIR": str(tmp_path)}
    without = cache | {"SPORKLE_CC": "no-such-cc"}
    assert (
        "DeviceError: k: a kernel needs a C compiler"
        in run(sys.executable, "-c", program, env=without, status=1).stderr
    )
    assert [run(sys.executable, "-c", program, env=env).stdout for env in (cache, without)] == [
        "5.0\n"
    ] * 2


def test_a_compiled_kernel_that_will_not_load_is_compiled_again(run, write, tmp_path):
    program = f"import sporkle; print(sporkle.Kernel('{write(SHIFT)}', 'k', 'cpu')(x=[[1, 2]], by=1)['total'])"
    cache = {"SPORKLE_CACHE_DIR": str(tmp_path)}
    broken = tmp_path / "broken-cc"
    broken.write_text('#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\necho junk >"$2"\n')
    broken.chmod(0o755)
    failed = run(sys.executable, "-c", program, env=cache | {"SPORKLE_CC": str(broken)}, status=1)
    assert "cannot load a compiled kernel" in failed.stderr
    assert run(sys.executable, "-c", program, env=cache).stdout == "5.0\n"


SHADER = """#version 450
layout(local_size_x = 2) in;  // No uniform here, nor at (binding = 5).
layout(std430, binding = 0) readonly buffer X { int x[]; };
layout(std430, binding = 1) buffer Y { int y[]; };
void main() {
  uvec3 at = gl_GlobalInvocationID;
  y[at.x + 4u * at.y] = x[at.x] * int(at.y);
}
"""


@pytest.mark.parametrize("device", ["vulkan", "opengl"])
def test_a_shader(tmp_path, device):
    on, path = sporkle.Device(device), tmp_path / "outer.comp"
    path.write_text(SHADER, newline="\r\n")
    x, y = on.tensor(np.arange(4, dtype="i4")), on.empty((3, 4), "i4")
    sporkle.Shader(path, on)((2, 3), x, y)
    assert_array_equal(y.numpy(), np.outer(range(3), range(4)))
    with pytest.raises(ValueError, match="each binding, so 2; got 1"):
        sporkle.Shader(path, on)(1, x)
    for old, new, message in [
        ("x[at.x]", "q", "does not compile"),
        ("readonly buffer", "uniform", "only storage"),
        ("#version 450", "", "must begin with #version"),
        ("#", "#\0", "binary or UTF-16"),
    ]:
        path.write_text(SHADER.replace(old, new))
        with pytest.raises(ValueError, match=message):
            sporkle.Shader(path, on)
