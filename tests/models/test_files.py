"""Weights stay in their file, and a model keeps them whatever becomes of it."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sporkle
from graphs import Graph

SIZE = 1100  # The weights are over 4 MiB, so they are not copied at loading.
ROW = {"x": np.ones((1, SIZE), "f4")}


def export(path, weight, size=SIZE, external=False):
    """Each output of the model is `weight` times the sum of its input."""
    g = Graph()
    product = g.MatMul(g.input("x", ["rows", size]), np.full((size, size), weight, "f4"))
    model = g.proto(g.Relu(product, to_name="y"))
    if external:
        path.with_name("w.bin").write_bytes(b"odd")  # The weights follow, misaligned.
    onnx.save(model, path, save_as_external_data=external, location="w.bin")
    return path.with_name("w.bin") if external else path


def weight_of(model):
    (weight,) = np.unique(model.run(ROW)["y"]) / SIZE
    return weight


def overwrite(file):
    file.write_bytes(bytes(file.stat().st_size))


def replace(file):
    file.with_name("new").write_bytes(b"something else")
    file.with_name("new").replace(file)


def truncate_from_another_process(file):
    subprocess.run([sys.executable, "-c", f"open({str(file)!r}, 'w')"], check=True)


def touch_and_overwrite(file):
    os.utime(file, (1, 1))
    overwrite(file)


CHANGES = [overwrite, replace, truncate_from_another_process, os.unlink, os.utime]
CHANGES += [touch_and_overwrite]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("runs_first", [False, True])
def test_a_model_outlives_its_file(tmp_path, change, runs_first):
    path = export(tmp_path / "net.onnx", 2)
    model = sporkle.load(path, "cpu")
    if runs_first:
        assert weight_of(model) == 2
    change(path)
    assert weight_of(pickle.loads(pickle.dumps(model))) == 2
    assert weight_of(model) == 2


@pytest.mark.parametrize("change", [overwrite, os.unlink])
def test_a_model_outlives_its_external_file(tmp_path, change):
    weights = export(tmp_path / "net.onnx", 2, external=True)
    model = sporkle.load(tmp_path / "net.onnx", "cpu")
    change(weights)
    assert weight_of(pickle.loads(pickle.dumps(model))) == 2
    assert weight_of(model) == 2


def test_models_from_one_path_keep_their_own_weights(tmp_path):
    models = [sporkle.load(export(tmp_path / "net.onnx", n), "cpu") for n in (1, 2, 3)]
    assert [weight_of(model) for model in models] == [1, 2, 3]


def test_a_file_that_is_overwritten_during_the_first_call(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        for weight in range(1, 6):
            path = export(tmp_path / "net.onnx", weight)
            result = pool.submit(weight_of, sporkle.load(path, "cpu"))
            overwrite(path)
            assert result.result() == weight


def test_a_file_that_was_already_open_for_writing(tmp_path):
    path = export(tmp_path / "net.onnx", 2)
    with path.open("r+b") as writer:
        model = sporkle.load(path, "cpu")
        writer.truncate(100)
    assert weight_of(model) == 2


@pytest.mark.parametrize("shrinks", [False, True])
def test_a_read_only_file_that_changes_all_the_same(tmp_path, shrinks):
    path = export(tmp_path / "net.onnx", 2)
    os.utime(path, (1, 1))
    with path.open("r+b") as writer:
        path.chmod(0o444)
        kept, lost = sporkle.load(path, "cpu"), sporkle.load(path, "cpu")
        assert weight_of(kept) == 2
        writer.seek(SIZE * SIZE)
        writer.truncate() if shrinks else writer.write(bytes(4000))
    for use in weight_of, pickle.dumps:
        with pytest.raises(ValueError, match=r"net\.onnx: the file has changed since it was"):
            use(lost)
    assert weight_of(kept) == 2


def test_a_forked_child_does_not_hold_up_a_writer(tmp_path, run):
    program = """
import os, sys, sporkle
path = sys.argv[1]
model = sporkle.load(path, "cpu")
parent_lives, parent = os.pipe()
if os.fork() == 0:
    os.close(parent)
    os.read(parent_lives, 1)
    open(path, "w")
    print(os.path.getsize(path), flush=True)
os._exit(0)
"""
    path = export(tmp_path / "net.onnx", 2)
    assert run(sys.executable, "-c", program, path, timeout=30).stdout == "0\n"


@pytest.mark.parametrize("external", [False, True])
def test_loading_copies_no_weights(tmp_path, external, run):
    program = """
import sys, sporkle
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
device = sporkle.Device("cpu")
before = peak()
model = sporkle.load(sys.argv[1], device)
print(peak() - before)
"""
    weights = export(tmp_path / "net.onnx", 2, size=4096, external=external)
    weights.chmod(0o444)  # So that it holds on a file system with no leases too.
    growth = int(run(sys.executable, "-c", program, tmp_path / "net.onnx").stdout)
    assert growth < weights.stat().st_size / 4
