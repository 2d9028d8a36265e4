"""Convolutions, networks and kernels on the CPU, Vulkan, OpenGL and AMD's rings, with no vendor SDK.

>>> y = sporkle.conv2d(x, w, padding=1)

Bad arguments raise ValueError or TypeError, a lack of memory MemoryError, and a failure of a device
or its driver DeviceError.
"""

from sporkle import _core
from sporkle._conv import Conv2d, Explanation, TuneResult, conv2d
from sporkle._core import DeviceError
from sporkle._device import Device, DeviceInfo, Tensor, devices
from sporkle._gemm import gemm, tune_gemm
from sporkle._kernel import Kernel, KernelArgument, Shader
from sporkle._model import (
    Model,
    ModelExplanation,
    ModelMeasurement,
    ModelPort,
    ModelStep,
    Tiling,
    load,
)

__version__: str = _core.version
__all__ = [
    "Conv2d",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Explanation",
    "Kernel",
    "KernelArgument",
    "Model",
    "ModelExplanation",
    "ModelMeasurement",
    "ModelPort",
    "ModelStep",
    "Shader",
    "Tensor",
    "Tiling",
    "TuneResult",
    "conv2d",
    "devices",
    "gemm",
    "load",
    "tune_gemm",
]

# Pickles name these by their public home.
for _name in __all__:
    globals()[_name].__module__ = __name__
