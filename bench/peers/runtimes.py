"""Runtimes that take a model's file, and are called from host arrays to host arrays."""

import functools
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
HostCall: TypeAlias = Callable[[], list[Array]]


def failure(error: Exception) -> dict[str, Any]:
    """What stands in a comparison's results for a contestant that could not run."""
    return {"failure": str(error).strip().split("\n")[0][:200]}


def versions() -> str:
    return f"ONNX Runtime {metadata.version('onnxruntime')} and OpenVINO {metadata.version('openvino')}"


def quantised(path: Path, example: dict[str, Array]) -> Path:
    """A copy in int8, by ONNX Runtime's static quantiser with a scale for each filter."""
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):
        remaining = iter([example])

        def get_next(self) -> dict[str, Array] | None:
            return next(self.remaining, None)

    copy = path.with_suffix(".int8.onnx")
    quantization.quantize_static(path, copy, Examples(), per_channel=True)
    return copy


def onnxruntime_cpu(
    path: Path, inputs: dict[str, Array], threads: int, *, rewrites: bool = True
) -> HostCall:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not rewrites:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return functools.partial(session.run, None, inputs)


def openvino_cpu(path: Path, inputs: dict[str, Array], threads: int) -> HostCall:
    """In float32, and compiled for these inputs' shapes."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report its use.
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(x.shape) for name, x in inputs.items()})
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return lambda: [*request.infer(inputs, share_inputs=True, share_outputs=True).values()]


@functools.cache
def webgpu_device() -> object:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise RuntimeError("ONNX Runtime has no WebGPU device")


def webgpu(path: Path, inputs: dict[str, Array]) -> HostCall:
    """ONNX Runtime's provider, with its defaults."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices([webgpu_device()], {})
    return functools.partial(onnxruntime.InferenceSession(path, options).run, None, inputs)


def ncnn_vulkan(path: Path, inputs: dict[str, Array], *, stores_halves: bool) -> HostCall:
    """With float32 arithmetic. It takes one image at a time."""
    import ncnn
    import pnnx

    [[image]] = inputs.values()
    converter = [pnnx.EXEC_PATH, path.name, f"inputshape={[1, *image.shape]}", "fp16=0"]
    subprocess.run(converter, cwd=path.parent, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = stores_halves
    net.opt.use_fp16_arithmetic = False
    net.load_param(str(path.with_suffix(".ncnn.param")))
    net.load_model(str(path.with_suffix(".ncnn.bin")))
    if not net.opt.use_vulkan_compute:
        raise RuntimeError("ncnn has no Vulkan device")

    def call() -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return [np.array(extractor.extract(name)[1]) for name in net.output_names()]

    return call
