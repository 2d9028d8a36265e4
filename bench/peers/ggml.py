"""ggml's Vulkan backend, through its C interface, by its direct route and by im2col."""

import ctypes
import functools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from . import Runs, Window

Array = NDArray[Any]

ROUTES = ["conv_2d_direct", "conv_2d"]
TYPES = {"float32": 0, "float16": 1}
# Without these, it rounds float32 operands to float16.
FLOAT32_ONLY = ["GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2", "GGML_VK_DISABLE_F16"]
GRAPH_SECONDS = 0.01  # Long enough to hide the submission and the wait.
MOST_REPEATS = 500
GRAPH_NODES = 16 * MOST_REPEATS
CONTEXT_BYTES = 16 << 20
SECONDS = 0.3  # The first half warms up.


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# Each function's result and arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "backend_vk_init": (c_void_p, c_size_t),
    "backend_vk_get_device_description": (None, c_int, c_void_p, c_size_t),
    "backend_alloc_ctx_tensors": (c_void_p, c_void_p, c_void_p),
    "backend_buffer_free": (None, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
    "init": (c_void_p, InitParams),
    "free": (None, c_void_p),
    "nelements": (c_int64, c_void_p),
    "new_tensor_4d": (c_void_p, c_void_p, c_int, *[c_int64] * 4),
    "new_graph_custom": (c_void_p, c_void_p, c_size_t, c_bool),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "graph_n_nodes": (c_int, c_void_p),
    "graph_node": (c_void_p, c_void_p, c_int),
    "graph_add_node": (None, c_void_p, c_void_p),
    **dict.fromkeys(ROUTES, (c_void_p, *[c_void_p] * 3, *[c_int] * 6)),
}


class Library:
    """ggml's functions without their prefix, and its first device."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(path)
        self.backend = self.backend_vk_init(0)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.library, f"ggml_{name}")
        function.restype, *function.argtypes = SIGNATURES[name]
        return cast("Callable[..., Any]", function)

    def upload(self, tensor: int, values: Array) -> None:
        self.backend_tensor_set(tensor, values.ctypes.data, 0, values.nbytes)

    def seconds_to_compute(self, graph: int) -> float:
        start = time.perf_counter()
        if status := self.backend_graph_compute(self.backend, graph):
            raise RuntimeError(f"ggml failed, with status {status}")
        return time.perf_counter() - start

    def microseconds_per_run(self, graph: int) -> float:
        """Fills the graph with repeats of itself. They write the same tensors, so run in order."""
        self.seconds_to_compute(graph)  # Compiles.
        repeats = min(MOST_REPEATS, 1 + int(GRAPH_SECONDS / self.seconds_to_compute(graph)))
        nodes = [self.graph_node(graph, index) for index in range(self.graph_n_nodes(graph))]
        for node in nodes * (repeats - 1):
            self.graph_add_node(graph, node)
        times: list[float] = []
        while sum(times) < SECONDS or len(times) < 2:
            times.append(self.seconds_to_compute(graph))
        return statistics.median(times[len(times) // 2 :]) * 1e6 / repeats


load = functools.cache(Library)


def set_switches(names: list[str]) -> None:
    os.environ.update(dict.fromkeys(names, "1"))


def device_name(path: Path) -> str:
    name = ctypes.create_string_buffer(256)
    load(path).backend_vk_get_device_description(0, name, len(name))
    return name.value.decode()


def run(path: Path, route: str, window: Window, x: Array, w: Array) -> tuple[float, Array] | None:
    """Nothing, if the route's tensors do not fit on the device."""
    ggml = load(path)
    with ExitStack() as cleanup:
        context = ggml.init(InitParams(CONTEXT_BYTES, None, True))
        cleanup.callback(ggml.free, context)
        # It lists dimensions from the innermost.
        kernel, image = (
            ggml.new_tensor_4d(context, TYPES[values.dtype.name], *reversed(values.shape))
            for values in (w, x)
        )
        options = (*window.stride[::-1], *window.pad[::-1], *window.dilation[::-1])
        result = getattr(ggml, route)(context, kernel, image, *options)
        graph = ggml.new_graph_custom(context, GRAPH_NODES, False)
        ggml.build_forward_expand(graph, result)
        if not (buffer := ggml.backend_alloc_ctx_tensors(context, ggml.backend)):
            return None
        cleanup.callback(ggml.backend_buffer_free, buffer)

        output = np.full(ggml.nelements(result), np.nan, np.float32)
        for tensor, values in [(kernel, w), (image, x), (result, output)]:
            ggml.upload(tensor, values)
        microseconds = ggml.microseconds_per_run(graph)
        ggml.backend_tensor_get(result, output.ctypes.data, 0, output.nbytes)
        return microseconds, output


class Ggml:
    """It reads its switches once, so each precision has a process. It has no grouped convolution.

    In float16 its weights and products are float16, but its input and output stay float32.
    """

    def __init__(self, folder: Path, dtype: torch.dtype, error_limit: float) -> None:
        self.path = folder / "libggml-vulkan.so"
        if not self.path.exists():
            raise SystemExit(f"{self.path} is missing; run this through scripts/with ggml")
        self.dtype, self.error_limit = dtype, error_limit
        switches = FLOAT32_ONLY if dtype == torch.float32 else []
        self.process = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), set_switches, (switches,)
        )

    def describe(self) -> str:
        return f"ggml on {self.process.submit(device_name, self.path).result()}"

    def runs(self, window: Window, x: torch.Tensor, w: torch.Tensor) -> Runs:
        operands = x.float().cpu().numpy(), w.cpu().numpy()
        for route in ROUTES if window.groups == 1 else []:
            if result := self.process.submit(run, self.path, route, window, *operands).result():
                yield result[0], torch.from_numpy(result[1])
