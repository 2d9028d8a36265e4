import getpass
import json
import os
import platform
import re
import signal
import socket
import subprocess
import time

import pytest

PARTS = ("limits", "probe", "algorithms", "networks")


def rows(text):
    """The checked runs: their numbers, their verdict and their kernels."""
    return re.findall(r"^.{20}(\w+) +[\d.]+ +[\d.]+ +\S+  (\w+) +(.*)$", text, re.MULTILINE)


def fake_driver(folder, library):
    manifest = folder / "driver.json"
    icd = {"library_path": str(library), "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": icd}))
    return {"VK_DRIVER_FILES": str(manifest), "VK_ICD_FILENAMES": str(manifest)}


def crashing_driver(folder, message):
    source = folder / "driver.c"
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        "__attribute__((constructor)) static void load(void) "
        f"{{ fputs({json.dumps(message)}, stderr); abort(); }}"
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    return fake_driver(folder, source.with_suffix(".so"))


def hanging_driver(folder):
    os.mkfifo(folder / "driver.so")
    return fake_driver(folder, folder / "driver.so")


def test_nothing_personal_is_kept_of_a_drivers_messages(sporkle):
    lines = {
        "driver 25.1 at 9 GB/s, 4 / 8": "driver 25.1 at 9 GB/s, 4 / 8",
        "in '/srv/Falcon's secret (v2)/Jane Doe.json' now": "in '<path>",
        "open /srv/hush hush/a b: Permission denied": "open <path>: Permission denied",
        "error: Falcon's secret (v2)/Jane Doe": "error: <path>",
        "top secret/Jane Doe.json is bad": "<path>",
        "see ~/my notes": "see <path>",
        f"in {sporkle.folder} and on": "in <path>",
        "GPU-2f777980-206d-067c-55c8-000e056d6f07 jo@example.org": "<id> <id>",
        "Serial Number: PF3X9K2": "Serial Number: <id>",
        f"marguerite or {getpass.getuser()} ```": "<name> or <name> ",
        f"on {socket.gethostname()}.corp.example today": "on <name> today",
    }
    env = crashing_driver(sporkle.folder, "\n".join(lines)) | {"USER": "Marguerite"}
    sporkle("report", "--device", "vulkan", env=env, status=3)
    text = (sporkle.folder / "sporkle-report.md").read_text()
    assert "```\n{}\n```".format("\n".join(lines.values())) in text


def test_a_driver_that_crashes_is_reported_and_the_cpu_still_runs(sporkle):
    env = crashing_driver(sporkle.folder, "```")
    cache = sporkle.folder / "own cache"  # A probe steers later runs.
    env |= {"SPORKLE_CACHE_DIR": str(cache), "SPORKLE_DISABLE": "opengl"}

    printed = sporkle("report", env=env, status=3).stdout
    text = (sporkle.folder / "sporkle-report.md").read_text()
    for said in (printed, text):
        assert "No GPU was tried.\n\n- vulkan, the devices: crashed (Aborted)" in said
    assert f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux " in text
    assert text.count("```") == 2 * (4 + len(PARTS))

    assert "float32 multiply-add" in text
    checked = rows(text)
    assert {verdict for _, verdict, _ in checked} == {"ok"}
    kernels = {kernel.split()[0] for _, _, kernel in checked}
    assert {"implicit-gemm", "planar-gemm", "winograd", "depthwise", "grouped", "naive"} <= kernels
    assert {"tiled", "gemv"} <= kernels
    assert len(rows(text.split("### The networks")[1])) == 6


def test_a_driver_that_hangs_is_stopped_and_an_earlier_report_is_kept(sporkle):
    env = hanging_driver(sporkle.folder)
    (sporkle.folder / "sporkle-report.md").write_text("mine")
    result = sporkle.json("report", "--device", "vulkan", "--timeout", 0.5, env=env, status=3)
    assert (result["output"], result["devices"]) == ("sporkle-report-2.md", ["vulkan"])
    reports = {path.name: path.read_text() for path in sporkle.folder.glob("*.md")}
    assert reports.pop("sporkle-report.md") == "mine"
    (text,) = reports.values()
    for part in ("devices", *PARTS):
        problem = f"vulkan, the {part}: got no further in 0.5 s, and was stopped (--timeout"
        assert problem in text
        assert any(said.startswith(problem) for said in result["problems"])


def test_ctrl_c_leaves_the_output_as_it_was_and_keeps_the_finished_parts(sporkle):
    (sporkle.folder / "r.md").write_text("mine")
    partial = sporkle.folder / "r.partial.md"
    process = sporkle.start("report", "-o", "r.md", env=hanging_driver(sporkle.folder))
    while process.poll() is None and not (partial.exists() and "vulkan" in partial.read_text()):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "r.partial.md" in process.communicate()[1]
    assert process.returncode == 130
    assert (sporkle.folder / "r.md").read_text() == "mine"
    assert "```\ncpu\n" in partial.read_text()


def test_a_part_shows_signs_of_life_in_the_middle_of_a_network(sporkle):
    process = sporkle.start("report", "--part", "networks", "--device", "vulkan")
    signs = [process.stderr.read(1) for _ in range(3)]
    process.kill()
    assert signs == ["\0"] * 3
    assert "transformer" not in process.communicate()[0]


def test_a_gpus_limits_are_given(sporkle):
    env = {"SPORKLE_DISABLE": "extended-limits,buffer-addresses"}
    text = sporkle("report", "--part", "limits", "--device", "vulkan", env=env).stdout
    for limit in ("workgroup: 128\n", "storage buffers: 4\n", "shared memory: 16 KiB\n"):
        assert limit in text


def test_a_warning_names_the_file_that_is_in_the_caches_way(sporkle):
    cache = sporkle.folder / "own cache"
    cache.mkdir()
    (cache / "spirv").write_text("x")
    env = {"SPORKLE_CACHE_DIR": str(cache)}
    process = sporkle.start("report", "--part", "algorithms", "--device", "vulkan", env=env)
    warning = process.stderr.readline()
    process.kill()
    process.communicate()
    assert f"{cache}/spirv is not a folder" in warning


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--timeout", "0"], "positive"),
        (["--device", "auto"], "got 'auto'"),
        (["--device", "vulkan:7"], "vulkan:7"),
        (["--part", "probe", "-o", "r.md"], "excludes"),
        (["--part", "all", "--device", "cpu"], "got 'all'"),
        (["--part", "probe"], "one --device"),
        (["-o", "absent/r.md"], "absent"),
        (["-o", "."], "plain file"),
    ],
)
def test_refusals(sporkle, arguments, cause):
    assert cause in sporkle.refusal("report", *arguments)
