"""ONNX Runtime on the CPU, running a model of one convolution."""

import statistics
import time
from dataclasses import dataclass

import torch

from . import Runs, Window

SECONDS = 0.5  # The first half warms up.


def one_convolution(window: Window, x: torch.Tensor, w: torch.Tensor) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    node = helper.make_node(
        "Conv",
        ["x", "w"],
        ["y"],
        strides=window.stride,
        pads=window.pad * 2,
        dilations=window.dilation,
        group=window.groups,
    )
    graph = helper.make_graph(
        [node],
        "convolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(w.cpu().numpy(), "w")],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


@dataclass
class OnnxRuntime:
    threads: int
    dtype: torch.dtype = torch.float32
    error_limit: float = 5e-5

    def describe(self) -> str:
        import onnxruntime

        return f"ONNX Runtime {onnxruntime.__version__} on {self.threads} threads"

    def runs(self, window: Window, x: torch.Tensor, w: torch.Tensor) -> Runs:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        model = one_convolution(window, x, w)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        x_values = x.cpu().numpy()
        [output] = session.run(None, {"x": x_values})
        output.fill(torch.nan)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x_values)
        binding.bind_output("y", "cpu", 0, output.dtype, output.shape, output.ctypes.data)

        times: list[float] = []
        end = time.perf_counter() + SECONDS
        while (start := time.perf_counter()) < end or len(times) < 2:
            session.run_with_iobinding(binding)
            times.append(time.perf_counter() - start)
        yield statistics.median(times[len(times) // 2 :]) * 1e6, torch.from_numpy(output)
