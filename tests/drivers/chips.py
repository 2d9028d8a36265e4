"""The chips that Sporkle is compiled for, and how to start a program on each one's driver."""

import os
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DRIVERS = ROOT / ".env/drivers"


@dataclass(frozen=True, kw_only=True)
class Chip:
    """Its figures are about what its maker publishes, and stand in for a measurement."""

    driver: str
    shim: str
    selection: dict[str, str] = field(default_factory=dict)  # What makes the shim this chip.
    reports: str  # Part of the name that the driver then gives.
    cores: int
    gflops: float
    gbs: float
    matrix_gflops: float = 0  # Zero if it has no matrix units, whatever the driver offers.
    mesa: str = "mesa"

    def command(self, program):
        """The drivers are newer than the system, so they come with their own C library."""
        (libraries,) = (DRIVERS / self.mesa).glob("usr/lib/*-linux-gnu")
        (loader,) = libraries.glob("ld-linux*")
        (shim,) = DRIVERS.glob(f"mesa/usr/lib/*/lib{self.shim}_noop_drm_shim.so")
        return [loader, "--library-path", libraries, "--preload", shim, program]

    def environment(self):
        (manifest,) = (DRIVERS / self.mesa).glob(f"usr/share/vulkan/icd.d/{self.driver}_icd*.json")
        return {
            **os.environ,
            **self.selection,
            "VK_DRIVER_FILES": str(manifest),
            "VK_LOADER_LAYERS_DISABLE": "*",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }


def intel(platform, **figures):
    selection = {"INTEL_STUB_GPU_PLATFORM": platform}
    return Chip(driver="intel", shim="intel", selection=selection, **figures)


def amd(name, **figures):
    selection = {"AMDGPU_GPU_ID": name}
    return Chip(driver="radeon", shim="amdgpu", selection=selection, reports=name, **figures)


IRIS_XE = {"reports": "TGL", "cores": 6, "gflops": 2000, "gbs": 60}

CHIPS = {
    "iris-xe": intel("tgl", **IRIS_XE),
    "iris-xe-mesa-25.0": intel("tgl", mesa="mesa-25.0", **IRIS_XE),
    "arc-a770": intel("dg2", reports="DG2", cores=32, gflops=17000, gbs=510, matrix_gflops=137000),
    "battlemage": intel(
        "bmg", reports="BMG", cores=20, gflops=13700, gbs=450, matrix_gflops=110000
    ),
    "renoir": amd("renoir", cores=4, gflops=1800, gbs=50),
    "navi21": amd("navi21", cores=40, gflops=23000, gbs=510),
    "navi31": amd("navi31", cores=48, gflops=40000, gbs=960, matrix_gflops=120000),
    "rdna4": amd("gfx1201", cores=32, gflops=35000, gbs=640, matrix_gflops=190000),
    "adreno-740": Chip(
        driver="freedreno",
        shim="freedreno",
        selection={"FD_GPU_ID": "740"},
        reports="740",
        cores=6,
        gflops=2000,
        gbs=65,
    ),
    "apple-m1": Chip(driver="asahi", shim="asahi", reports="M1", cores=8, gflops=2600, gbs=65),
    "turing": Chip(
        driver="nouveau",
        shim="nouveau",
        selection={"NOUVEAU_CHIPSET": "162"},
        reports="NVK",
        cores=68,
        gflops=13400,
        gbs=610,
        matrix_gflops=54000,
    ),
}
