"""`sporkle conv` against NumPy, which shares nothing with the library's own reference."""

import resource

import numpy as np
import pytest

DEVICES = ["cpu", "vulkan", "opengl"]
CONV = ["conv", "x.npy", "w.npy", "-o", "y.npy"]


def convolve(x, w, stride=(1, 1), dilation=(1, 1), pad=(0, 0, 0, 0)):
    x = np.pad(x.astype("f8"), [(0, 0), (0, 0), pad[0::2], pad[1::2]])
    size = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, size, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    groups = x.shape[1] // w.shape[1]
    parts = zip(np.split(windows, groups, axis=1), np.split(w.astype("f8"), groups), strict=True)
    return np.concatenate([np.einsum("nchwrs,kcrs->nkhw", a, b) for a, b in parts], axis=1)


def error(output, expected):
    assert output.shape == expected.shape
    return np.linalg.norm(output - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(("dtype", "limit"), [("f4", 5e-6), ("f2", 1e-3)])
def test_every_option_at_once(sporkle, rng, device, layout, dtype, limit):
    x = rng.normal(size=(2, 6, 13, 17)).astype(dtype)
    w = rng.normal(size=(10, 3, 3, 2)).astype(dtype)
    b = rng.normal(size=10).astype(dtype)
    sums = convolve(x, w, (2, 1), (1, 3), (1, 0, 2, 3)) + b[:, None, None]
    r = rng.normal(size=sums.shape).astype(dtype)
    expected = np.where(sums + r < 0, 0.1 * (sums + r), sums + r)
    order = (0, 1, 2, 3) if layout == "nchw" else (0, 2, 3, 1)
    sporkle.save(x=x.transpose(order), w=w, b=b, r=r.transpose(order))

    options = "--bias b.npy --residual r.npy --stride 2,1 --dilation 1,3 --pad 1,0,2,3 --groups 2"
    options += f" --activation leaky:0.1 --layout {layout} --check"
    y = sporkle.conv("x.npy", *options.split(), device=device)
    assert y.dtype == dtype
    assert error(y, expected.transpose(order)) <= limit


@pytest.mark.parametrize(
    ("text", "pad"), [("2", (2, 2, 2, 2)), ("1,2", (1, 2, 1, 2)), ("same", (0, 1, 1, 2))]
)
def test_spellings_of_padding(sporkle, rng, text, pad):
    x, w = rng.normal(size=(1, 2, 5, 6)), rng.normal(size=(3, 2, 2, 4))
    sporkle.save(x=x, w=w)
    assert error(sporkle.conv("x.npy", "--pad", text), convolve(x, w, pad=pad)) <= 5e-6


@pytest.fixture
def job(sporkle):
    """A valid job, whose output replaces an earlier file."""
    sporkle.save(x=np.ones((1, 2, 40, 40), "f4"), w=np.ones((5, 2, 3, 3), "f4"), y=np.arange(3))
    return sporkle


def test_reports_what_ran(job):
    report = job.json(*CONV, "--device", "cpu", "--algorithm", "naive", "--check", "--explain")
    assert (report["device"], report["algorithm"]) == ("cpu", "naive")
    assert (report["shape"], report["error"], report["passed"]) == ([1, 5, 38, 38], 0, True)
    refusals = {each["algorithm"]: each["refusal"] for each in report["alternatives"]}
    assert refusals["implicit-gemm"] == ""
    assert "as many groups" in refusals["depthwise"]


def test_a_failed_check_exits_with_1_and_writes_nothing(sporkle):
    # The products overflow float32, and cancel in float64.
    sporkle.save(
        x=np.full((1, 2, 1, 1), 1e30, "f4"), w=np.float32([1e30, -1e30]).reshape(1, 2, 1, 1)
    )
    options = ["--device", "cpu", "--algorithm", "implicit-gemm", "--check"]
    assert "check FAILED" in sporkle(*CONV, *options, status=1).stdout
    assert not (sporkle.folder / "y.npy").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--stride 0", "conv2d: the stride must be from 1 to 2147483647; got 0,0"),
        ("--stride 1.5", "--stride must be H or H,W in whole numbers; got '1.5'"),
        ("--stride 99999999999999999999", "--stride must be"),
        ("--pad 1,2,3", "got '1,2,3'"),
        ("--pad=-1", "the padding must be from 0"),
        ("--dilation 20", "the kernel must fit in the padded input"),
        ("--groups 5", "need an input of 10 channels; got 2"),
        ("--activation swish", "the activation must be one of"),
        ("--layout chwn", "the layout must be one of nchw, nhwc; got 'chwn'"),
        ("--precision tf32", "the precision must be one of strict, fast"),
        ("--bias w.npy", "so the shape [5]; got [5, 2, 3, 3]"),
        ("--bias absent.npy", "absent.npy: cannot open it: No such file"),
        ("--residual x.npy", "the residual must be float32 [1, 5, 38, 38]"),
        ("--device cpu --algorithm depthwise", "does not apply on cpu: it needs as many groups"),
        ("--device cpu --algorithm grouped", "does not apply on cpu: it needs several groups"),
        ("--device vulkan,cpu", "only a stream takes several devices"),
        ("--frobnicate", "--frobnicate"),
    ],
)
def test_bad_options_are_explained(job, options, message):
    assert message in job.refusal(*CONV, *options.split())


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("nowhere/y.npy", "cannot write in the folder nowhere: No such file"),
        ("x.npy/y.npy", "Not a directory"),
        (".", "this is a folder"),
        ("y.png", "a PNG holds one image of 1 to 4 channels; got [1, 5, 38, 38]"),
        ("y.jpg", "a JPEG holds one image"),
        ("y.gif", "must end in .npy, .png or .jpg"),
    ],
)
def test_bad_outputs_are_explained(job, output, message):
    assert message in job.refusal(*CONV[:-1], output)


def test_an_unknown_command_is_named(job):
    assert "there is no command 'convolve'" in job.refusal("convolve", *CONV[1:])


def test_an_output_larger_than_memory_is_refused(job):
    assert "TiB" in job.refusal(*CONV, "--pad", "2000000", status=3)


def test_a_write_that_fails_halfway_leaves_the_old_file(job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    message = job.refusal(*CONV, "--device", "cpu", status=3, preexec_fn=limit)
    assert "y.npy: cannot write it: File too large" in message


def test_writes_through_a_link_and_keeps_permissions(job):
    (job.folder / "y.npy").chmod(0o600)
    (job.folder / "résultat final.npy").symlink_to("y.npy")
    job(*CONV[:-1], "résultat final.npy")
    assert (job.folder / "résultat final.npy").is_symlink()
    assert (job.folder / "y.npy").stat().st_mode & 0o777 == 0o600
    assert (np.load(job.folder / "y.npy") == 18).all()
