import getpass
import json
import os
import re
import socket
import subprocess

import pytest

PARTS = ("probe", "algorithms", "networks")


def rows(text):
    """The checked runs: their numbers, their verdict and their kernels."""
    return re.findall(r"^.{20}(\w+) +[\d.]+ +[\d.]+ +\S+  (\w+) +(.*)$", text, re.MULTILINE)


def fake_driver(folder, library):
    manifest = folder / "driver.json"
    icd = {"library_path": str(library), "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": icd}))
    return {"VK_DRIVER_FILES": str(manifest), "VK_ICD_FILENAMES": str(manifest)}


def test_a_driver_that_crashes_is_reported_with_nothing_personal_and_the_cpu_still_runs(sporkle):
    personal = [
        "/srv/projects/hush-hush/lib.so",
        "~/notes",
        "build/icd.json",
        "2f777980-206d-067c-55c8-000e056d6f07",
        "PF3X9K2",
        "jo@example.org",
        "marguerite",
        socket.gethostname(),
        str(sporkle.folder),
    ]
    message = (
        "driver 25.1 at 9 GB/s: '{}' ({}) {} GPU-{}\nSerial Number: {}\n{} {} on {} in {}/x ```"
    )
    source = sporkle.folder / "driver.c"
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        "__attribute__((constructor)) static void load(void) "
        f"{{ fputs({json.dumps(message.format(*personal))}, stderr); abort(); }}"
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    env = fake_driver(sporkle.folder, source.with_suffix(".so"))
    cache = sporkle.folder / "own cache"  # A probe steers later runs.
    env |= {"USER": "Marguerite", "SPORKLE_CACHE_DIR": str(cache), "SPORKLE_DISABLE": "opengl"}

    printed = sporkle("report", env=env, status=3).stdout
    text = (sporkle.folder / "sporkle-report.md").read_text()
    for said in (printed, text):
        assert "vulkan, the devices:** crashed (Aborted)" in said
    assert "driver 25.1 at 9 GB/s: '<path>' (<path>) <path> <id>" in text
    for secret in [*personal, "hush", getpass.getuser()]:
        assert not re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", text), secret
    assert text.count("```") == 2 * (4 + len(PARTS))

    assert "float32 multiply-add" in text
    checked = rows(text)
    assert {verdict for _, verdict, _ in checked} == {"ok"}
    kernels = {kernel.split()[0] for _, _, kernel in checked}
    assert {"implicit-gemm", "planar-gemm", "winograd", "depthwise", "grouped", "naive"} <= kernels
    assert {"tiled", "gemv"} <= kernels
    assert len(rows(text.split("### The networks")[1])) == 6


def test_a_driver_that_hangs_is_stopped(sporkle):
    os.mkfifo(sporkle.folder / "driver.so")
    env = fake_driver(sporkle.folder, sporkle.folder / "driver.so")
    sporkle("report", "--device", "vulkan", "--timeout", 0.5, "-o", "r.md", env=env, status=3)
    text = (sporkle.folder / "r.md").read_text()
    for part in ("devices", *PARTS):
        assert f"vulkan, the {part}:** got no further in 0.5 s" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--timeout", "0"], "positive"),
        (["--device", "auto"], "got 'auto'"),
        (["--part", "all", "--device", "cpu"], "got 'all'"),
        (["--part", "probe"], "one --device"),
        (["-o", "absent/r.md"], "absent"),
        (["-o", "."], "plain file"),
    ],
)
def test_refusals(sporkle, arguments, cause):
    assert cause in sporkle.refusal("report", *arguments)
