import os

import numpy as np
import pytest

NO_DRIVERS = {"VK_DRIVER_FILES": "/nonexistent", "__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent"}
CONV = ["conv", "x.npy", "x.npy", "-o", "y.npy"]


@pytest.fixture(autouse=True)
def one_pixel(sporkle):
    sporkle.save(x=np.ones((1, 1, 1, 1)))


def backends(sporkle, **options):
    return {each["name"]: each for each in sporkle.json("devices", **options)["backends"]}


def test_every_backend_has_a_device(sporkle):
    found = backends(sporkle)
    assert found.pop("amd")  # It has no software device.
    ids = [backend["devices"][0]["id"] for backend in found.values()]
    assert ids == ["cpu", "vulkan:0", "opengl:0"]
    text = sporkle("devices").stdout
    assert all(name in text for name in ids)


@pytest.mark.skipif("VK_LAYER_SETTINGS_PATH" not in os.environ, reason="not on the software GPUs")
def test_the_software_gpus_share_no_cache_with_the_systems_mesa(sporkle, tmp_path):
    sporkle(*CONV, "--device", "opengl", env={"XDG_CACHE_HOME": str(tmp_path)})
    assert not list(tmp_path.glob("mesa*"))


def test_without_drivers_there_is_a_reason_a_remedy_and_the_cpu(sporkle):
    found = backends(sporkle, env=NO_DRIVERS)
    for name in ["vulkan", "opengl"]:
        assert found[name]["devices"] == []
        assert "driver" in found[name]["reason"]
        assert "install" in found[name]["remedy"]
    assert sporkle.json(*CONV, env=NO_DRIVERS)["device"] == "cpu"


@pytest.mark.parametrize(
    ("device", "env"),
    [
        ("vulkan", NO_DRIVERS),
        ("opengl", NO_DRIVERS),
        ("vulkan", {"SPORKLE_DISABLE": "vulkan"}),
        ("vulkan:77", {}),
        ("cuda", {}),
    ],
)
def test_a_missing_device_is_an_error_that_lists_what_there_is(sporkle, device, env):
    message = sporkle.refusal(*CONV, "--device", device, env=env)
    assert f"the device '{device}' is not available" in message
    assert "This machine has:\n  cpu" in message


def test_auto_is_not_a_software_rasteriser(sporkle):
    kinds = {d["id"]: d["kind"] for each in backends(sporkle).values() for d in each["devices"]}
    assert kinds[sporkle.json(*CONV)["device"]] != "software"


def test_the_flag_overrides_the_environment(sporkle):
    env = {"SPORKLE_DEVICE": "opengl"}
    assert sporkle.json(*CONV, env=env)["device"].startswith("opengl")
    assert sporkle.json(*CONV, "--device", "cpu", env=env)["device"] == "cpu"


@pytest.mark.parametrize(
    ("own", "openmp", "expected"),
    [("5", "3", "5 threads"), ("", "3,2", "3 threads"), ("", "", "1 thread")],
)
def test_thread_count(sporkle, own, openmp, expected):
    def use_one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    env = {**NO_DRIVERS, "SPORKLE_THREADS": own, "OMP_NUM_THREADS": openmp}
    found = backends(sporkle, env=env, preexec_fn=use_one_cpu)
    assert found["cpu"]["devices"][0]["driver"] == expected


def test_ranks_divide_the_cpus_as_the_innermost_launcher_says(sporkle):
    def threads(**launcher):
        env = {**NO_DRIVERS, "SPORKLE_THREADS": "", "OMP_NUM_THREADS": "", **launcher}
        return backends(sporkle, env=env)["cpu"]["devices"][0]["driver"]

    crowd = {"MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "9999"}
    assert threads(**crowd) == "1 thread"
    assert threads(**crowd, LOCAL_RANK="0", LOCAL_WORLD_SIZE="1") == threads()


def test_bad_settings_are_explained(sporkle):
    assert "SPORKLE_THREADS must be" in sporkle.refusal("devices", env={"SPORKLE_THREADS": "0"})
    assert "SPORKLE_DEVICE" in sporkle.refusal(*CONV, env={"SPORKLE_DEVICE": "gpu"})
    assert "got 'sse9'" in sporkle.refusal("devices", env={"SPORKLE_DISABLE": "sse9"})


def test_version_and_help(sporkle):
    assert sporkle("--version").stdout.startswith("sporkle 0.")
    assert "--dilation" in sporkle("conv", "--help").stdout
    assert "a command is needed" in sporkle.refusal()


def test_the_option_for_threads_comes_before_the_environment(sporkle):
    sporkle.save(x=[[[[1.0]]]], w=[[[[2.0]]]])
    command, env = ["conv", "x.npy", "w.npy", "-o", "y.npy"], {"SPORKLE_THREADS": "many"}
    assert "SPORKLE_THREADS must be" in sporkle.refusal(*command, env=env)
    sporkle(*command, "--threads", 3, env=env)
    assert "--threads must be 1 or more" in sporkle.refusal(*command, "--threads", 0)
    assert "got '5000'" in sporkle.refusal(*command, "--threads", 5000)
