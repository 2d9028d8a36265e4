"""Importing, signals, threads, forks and exits, each in an interpreter of its own."""

import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import sporkle

device = sys.argv[1]
x, w = np.ones((1, 1, 4, 4), "f4"), np.ones((1, 1, 3, 3), "f4")

def press_ctrl_c(after):
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()

def endless_job():
    "About 10^14 operations on two small arrays."
    image, weights = np.ones((1, 1, 6000, 6000), "f4"), np.ones((4, 1, 1200, 1200), "f4")
    return sporkle.conv2d(image, weights, device="cpu")
"""


@pytest.fixture
def python(run):
    def python(program, device="cpu"):
        result = run(
            sys.executable,
            "-W",
            "ignore",
            "-c",
            PRELUDE + textwrap.dedent(program),
            device,
            timeout=120,
            env={"SPORKLE_THREADS": "2"},
        )
        assert result.stderr == ""
        return result.stdout.strip()

    return python


def test_importing_opens_nothing(run):
    program = """
import os, re, numpy
def opened():
    drivers = re.findall("libvulkan|libEGL", open("/proc/self/maps").read())
    return drivers, sorted(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
before = opened()
import sporkle
assert opened() == before
sporkle.devices()
assert opened() != before
"""
    run(sys.executable, "-c", program)


def test_ctrl_c_ends_a_long_call_which_leaves_the_gil_free(python):
    program = """
        press_ctrl_c(after=1)  # From a thread that needs the GIL.
        try:
            endless_job()
        except KeyboardInterrupt:
            print(sporkle.conv2d(x, w, device="cpu").sum())
    """
    assert python(program) == "36.0"


def test_ctrl_c_ends_a_wait_for_a_gpu_whose_work_goes_on(python):
    program = """
        gpu = sporkle.Device(device)
        conv = sporkle.Conv2d(np.ones((64, 64, 5, 5)), device=gpu)
        image = gpu.tensor(np.ones((64, 100, 100), "f4"))
        y = conv(image)
        y.wait()
        press_ctrl_c(after=0.5)
        try:
            while True:
                for _ in range(10):
                    conv(image, out=y)
                y.wait()
        except KeyboardInterrupt:
            print(np.unique(y.numpy().round()))
    """
    assert python(program, "vulkan") == "[1600.]"


def test_ctrl_c_ends_tuning_in_the_middle_of_a_long_check(python):
    program = """
        press_ctrl_c(after=1)
        try:
            sporkle.Conv2d(np.ones((4, 1, 600, 600), "f4"), device="cpu").tune((1, 4000, 4000))
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(program) == "stopped"


def test_a_handler_may_call_sporkle_and_let_the_call_go_on(python):
    program = """
        def handler(*_):
            print(sporkle.conv2d(x, w, device="cpu").sum())
            signal.signal(signal.SIGINT, signal.default_int_handler)
            press_ctrl_c(after=0.5)
        signal.signal(signal.SIGINT, handler)
        press_ctrl_c(after=1)
        try:
            endless_job()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(program) == "36.0\nstopped"


def test_objects_go_in_any_order_or_not_at_all(python, device):
    program = """
        import itertools
        for order in itertools.permutations(range(4)):
            on = sporkle.Device(device)
            conv = sporkle.Conv2d(w, device=on)
            results = conv.stream(itertools.repeat(x))
            y = next(results)
            objects = [on, conv, conv(on.tensor(x)), results]
            del on, conv, results
            for index in order[:-1]:
                objects[index] = None
        objects.append(objects)
        print(y.sum())
    """
    assert python(program, device) == "36.0"


@pytest.mark.parametrize("job", ["endless_job()", "conv(x)"])
def test_exits_under_a_daemon_thread(python, device, job):
    program = f"""
        conv = sporkle.Conv2d(w, device=device)
        def loop():
            while True:
                {job}
        threading.Thread(target=loop, daemon=True).start()
        time.sleep(0.5)
        print("done")
    """
    assert python(program, device) == "done"


def test_forks_and_exits_while_a_shape_is_being_specialised(python, device):
    program = """
        conv = sporkle.Conv2d(np.ones((24, 16, 3, 3), "f4"), device=device)
        conv(np.ones((1, 16, 4, 4), "f4"))
        for _ in range(64):
            y = conv(np.ones((1, 16, 5, 11), "f4"))
        if os.fork() == 0:
            sys.exit()
        threading.Thread(target=lambda kept=conv: time.sleep(60), daemon=True).start()
        print(os.wait()[1], y.min(), y.max())
    """
    assert python(program, device) == "0 144.0 144.0"


def test_a_forked_child_works_or_is_told_to_spawn(python, device):
    program = """
        conv = sporkle.Conv2d(w, device=device)
        t = conv(sporkle.Device(device).tensor(x))
        results = conv.stream([x] * 9)
        next(results)
        if os.fork() == 0:
            names = "cpu", "auto", device
            fresh = [lambda name=name: sporkle.conv2d(x, w, device=name) for name in names]
            for call in [lambda: conv(x), t.numpy, lambda: next(results), *fresh]:
                try:
                    print(call().sum())
                except (sporkle.DeviceError, ValueError) as error:
                    print("spawn" if "spawn" in str(error) else error)
            del conv, t, results
            sys.exit()
        print(os.wait()[1], conv(x).sum())
    """
    last = "36.0" if device == "cpu" else "spawn"
    printed = python(program, device)
    assert printed.split() == [*["spawn"] * 3, "36.0", "36.0", last, "0", "36.0"]


def test_a_forked_pool_reports_a_device_that_it_cannot_use(python):
    program = """
        import functools, multiprocessing
        job = functools.partial(sporkle.conv2d, weight=w, device=sporkle.Device(device))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.map(job, [x])
            except ValueError as error:
                print(error)
    """
    assert "spawn" in python(program, "vulkan")
