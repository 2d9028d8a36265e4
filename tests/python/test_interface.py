import array
import copy
import itertools
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sporkle
from reference import assert_close, convolve


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 4, 9, 10), "f4")


@pytest.fixture
def w(rng):
    return rng.standard_normal((4, 4, 3, 3), "f4")


class Foreign:
    """Another library's tensor, which offers only DLPack."""

    def __init__(self, values, device_type=1):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = lambda: (device_type, 0)


@pytest.mark.parametrize("wrap", [Foreign, memoryview, np.ndarray.tolist])
def test_takes_other_kinds_of_array(x, w, wrap):
    assert_close(sporkle.conv2d(wrap(x[:, :, ::2]), wrap(w)), convolve(x[:, :, ::2], w))


def test_takes_flat_buffers():
    cpu = sporkle.Device("cpu")
    assert cpu.tensor(b"\x01\x02").numpy().tolist() == [1, 2]
    assert cpu.tensor(array.array("h", [-1, 2])).numpy().tolist() == [-1, 2]


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, memoryview])
def test_python_copies_no_array(wrap):
    x = np.ones((1, 1, 1000, 1000), "f4")
    conv = sporkle.Conv2d(np.ones((1, 1, 1, 1)), device="cpu")
    tracemalloc.start()
    conv(wrap(x[..., ::-1]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("same", (0, 1, 1, 2)),
        ("valid", (0, 0, 0, 0)),
        (np.int8(1), (1, 1, 1, 1)),
        ([2], (2, 2, 2, 2)),
        ((1, 2), (1, 2, 1, 2)),
    ],
)
def test_padding_is_spelled_as_in_pytorch(x, rng, given, meant):
    w = rng.normal(size=(3, 4, 2, 4))
    assert_close(sporkle.conv2d(input=x, weight=w, padding=given), convolve(x, w, padding=meant))
    assert_close(sporkle.conv2d(x[0], w, padding=given), convolve(x, w, padding=meant)[0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": np.ones((1, 4, 9, 9), "c8")}, TypeError, "input must be .* complex64"),
        ({"input": "photo.png"}, TypeError, "input must be .* got str"),
        ({"weight": None}, TypeError, "weight must be .* got NoneType"),
        ({"input": np.ma.ones((1, 4, 9, 9))}, TypeError, "masked"),
        ({"input": Foreign(np.ones((1, 4, 9, 9)), 2)}, TypeError, "another library's device"),
        ({"input": np.ones((1, 5, 9, 9))}, ValueError, "channels"),
        ({"input": 1.0}, ValueError, "input"),
        ({"stride": 1.5}, TypeError, "stride takes integers; got 1.5"),
        ({"stride": 0}, ValueError, "stride"),
        ({"stride": 2**63}, ValueError, "stride is out of range"),
        ({"padding": (1, 2, 3)}, ValueError, "padding takes 1 or 2 or 4"),
        ({"padding": "full"}, ValueError, "'same', 'valid'"),
        ({"padding": 2**22}, MemoryError, None),
        ({"activation": np.tanh}, TypeError, "activation must be a string"),
        ({"activation": "mish"}, ValueError, "hardswish"),
        ({"device": "cuda"}, ValueError, "This machine has"),
        ({"device": 0}, TypeError, "device must be"),
    ],
)
def test_refusals_name_their_cause(x, w, arguments, error, message):
    with pytest.raises(error, match=message):
        sporkle.conv2d(**{"input": x[:1], "weight": w[:1], "device": "cpu"} | arguments)


def test_tensors_stay_on_their_device(x, w, device):
    on = sporkle.Device(device)
    conv = sporkle.Conv2d(w, padding=1, activation="relu", device=on)
    t = on.tensor(x.astype("f8"), np.float32)
    y = conv(t, t)
    assert (y.shape, y.dtype, y.device) == (x.shape, np.float32, sporkle.Device(on.info.id))
    y.wait()
    assert y.ready()
    assert_close(np.asarray(y), np.maximum(convolve(x, w, padding=(1,) * 4) + x, 0))

    t.write(-x)
    assert conv(t, out=y) is y
    on.synchronize()
    assert_close(y.numpy(), np.maximum(convolve(-x, w, padding=(1,) * 4), 0))
    assert_close(sporkle.conv2d(t, w).numpy(), convolve(-x, w))
    a = x[0, 0].astype("f8")
    assert_close(sporkle.gemm(on.tensor(x[0, 0]), on.tensor(x[0, 0].T)).numpy(), a @ a.T)


def test_a_new_tensor_holds_no_earlier_data(device):
    on = sporkle.Device(device)
    for size in (1001, 1001, 0):
        tensor = on.empty(size, "u1")
        assert tensor.numpy().tolist() == [0] * size
        tensor.write(np.full(size, 7, "u1"))
        del tensor


def test_a_tensor_is_refused_where_it_does_not_belong(x, w):
    t = sporkle.Device("cpu").tensor(x)
    with pytest.raises(TypeError, match=r"residual must be a sporkle\.Tensor"):
        sporkle.Conv2d(w, padding=1)(t, x)
    with pytest.raises(ValueError, match="the tensor is on cpu"):
        sporkle.conv2d(t, w, device="vulkan")
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(t)


def test_out_may_be_the_input_but_must_suit_the_result(x, w):
    conv = sporkle.Conv2d(w, padding=1, device="cpu")
    expected = convolve(x, w, padding=(1,) * 4) + x
    assert conv(x, x, out=x) is x
    assert_close(x, expected)
    for out in [
        x.astype("i4"),
        x.reshape(2, 4, 10, 9),
        np.asfortranarray(x),
        np.frombuffer(x.tobytes(), "f4").reshape(x.shape),
    ]:
        with pytest.raises(ValueError, match="out must be"):
            conv(x, out=out)


def test_a_stream_yields_in_order_from_a_reused_buffer(x, w, device):
    def batches():
        buffer = x.copy()
        for scale in range(1, 12):
            yield np.multiply(x, scale, out=buffer)

    results = list(
        sporkle.Conv2d(w, device=device).stream(
            batches(), devices=[device, "cpu"] if device != "cpu" else "cpu"
        )
    )
    assert len(results) == 11
    for scale, y in enumerate(results, 1):
        assert_close(y, scale * convolve(x, w))


@pytest.mark.parametrize(("bad", "error"), [(None, TypeError), (np.ones((1, 1, 5, 5)), ValueError)])
def test_a_stream_yields_earlier_results_before_it_raises(x, w, bad, error):
    results = sporkle.Conv2d(w).stream([x, x, x, bad, x])
    for _ in range(3):
        assert_close(next(results), convolve(x, w))
    with pytest.raises(error, match="batch 3"):
        next(results)


def test_an_endless_stream_can_be_left(x, w):
    results = sporkle.Conv2d(w).stream(itertools.repeat(x))
    assert_close(next(results), convolve(x, w))
    results.close()


def test_tuning_is_remembered(x, w):
    conv = sporkle.Conv2d(w, dilation=2, device="cpu")
    assert not conv.explain(x.shape).tuned
    result = conv.tune(x.shape, seconds=30)
    explanation = sporkle.Conv2d(w, dilation=2, device="cpu").explain(x.shape)
    assert (explanation.tuned, explanation.algorithm) == (True, result.algorithm)
    assert result.complete


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda conv: pickle.loads(pickle.dumps(conv))]
)
def test_a_convolution_travels_whole(x, w, device, duplicate):
    conv = sporkle.Conv2d(
        w[:, :2], w[0, :, 0, 0], (2, 1), (1, 0, 2, 3), 2, 2, "leaky:0.3", device=device
    )
    twin = duplicate(duplicate(conv))
    assert twin.device == conv.device
    assert np.array_equal(twin(x), conv(x))


def test_a_pickle_of_the_first_format_opens():
    stored = (
        b"ccopyreg\n__newobj__\n(csporkle\nConv2d\ntR(dVweight\n((((F2.0\nllllsVbias\n(F1.0\nls"
        b"Voptions\n(dVstride\n(I1\nI2\ntsVpadding\nVvalid\nsVdilation\n(I1\nI1\ntsVgroups\nI1\ns"
        b"Vactivation\nVrelu\nsVlayout\nVnchw\nsVprecision\nVstrict\nssVdevice\nVcpu\nsb."
    )
    assert pickle.loads(stored)([[[1, 0, -1]]]).tolist() == [[[3, 0]]]


def test_a_pickle_keeps_attributes_of_ones_own(w):
    conv = sporkle.Conv2d(w)
    conv.label = "edges"
    assert pickle.loads(pickle.dumps(conv)).label == "edges"


def test_an_array_is_not_taken_for_its_shape(x, w):
    with pytest.raises(TypeError, match=r"\.shape; got an array$"):
        sporkle.Conv2d(w).tune(x)


def test_errors_pickle():
    assert type(pickle.loads(pickle.dumps(sporkle.DeviceError("lost")))) is sporkle.DeviceError


def test_threads_share_a_convolution(x, w, device):
    conv = sporkle.Conv2d(w, device=device)
    with ThreadPoolExecutor(4) as pool:
        for scale, y in enumerate(pool.map(lambda scale: conv(scale * x), range(40))):
            assert_close(y, scale * convolve(x, w))


def test_a_warning_is_pythons(run, tmp_path):
    (tmp_path / "file").touch()
    program = "import sporkle; sporkle.Conv2d([[[[1]]]], device='cpu').tune((1, 4, 4))"
    result = run(sys.executable, "-c", program, env={"SPORKLE_CACHE_DIR": str(tmp_path / "file")})
    assert "<string>:1: RuntimeWarning: sporkle: " in result.stderr


def test_a_device_has_the_threads_that_it_is_given(x, w):
    usual = sporkle.Device("cpu")
    own = sporkle.Device("cpu", threads=usual.threads + 1)
    assert own.threads == usual.threads + 1
    assert own != usual
    assert sporkle.Device("cpu", threads=usual.threads) == usual
    conv = pickle.loads(pickle.dumps(sporkle.Conv2d(w, device=own)))
    y = conv(own.tensor(x))
    assert conv.device == y.device == own
    assert_close(y.numpy(), convolve(x, w))
    assert repr(usual.tensor(x).device) == "sporkle.Device('cpu')"
    with pytest.raises(ValueError, match="threads must be 1 or more"):
        sporkle.Device("cpu", threads=0)
