"""Compiles the untuned choices for other GPUs with Mesa's drivers, and fails if any spills.

Run it with `make test-drivers`. It takes every suite and network, unless some are named. What has
been compiled before is not compiled again.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from chips import CHIPS, DRIVERS, ROOT
from network_files import network_file, workloads

SUITES = sorted(path.stem for path in (ROOT / "bench/suites").glob("*.json"))
MOST_RESNET_SECONDS = 10  # Of one core, for all that the network's first call compiles.
TYPES = {
    "strict": {"dtype": "float32", "precision": "strict"},
    "fast": {"dtype": "float32", "precision": "fast"},
    "float16": {"dtype": "float16", "precision": "strict"},
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--chips", nargs="+", choices=CHIPS, default=list(CHIPS))
    add("--suites", nargs="*", default=[], help="names in bench/suites, or files")
    add("--networks", nargs="+", default=[], help="names in bench/workloads.py")
    add("--models", nargs="+", type=Path, default=[], help="other ONNX files")
    add("--types", nargs="+", choices=TYPES, default=list(TYPES))
    add("--batches", nargs="+", type=int, default=[1, 32], help="any but 1 gives a network its own")
    add("--layouts", nargs="+", choices=["nchw", "nhwc"], default=["nchw", "nhwc"])
    add("--layer", default="", help="only the suites' layers whose names hold this")
    add("--algorithm", default="", help="the only one that those layers may use")
    add("--every", action="store_true", help="each of their tiles, and not only the choice")
    add("--verbose", action="store_true", help="a row for each layer, and for each model's kernels")
    add("--processes", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if not (options.suites or options.networks or options.models):
        options.suites, options.networks = SUITES, list(workloads())
    return options


def input_shapes(path, batch):
    """A free first axis is the batch, and any other is 224."""
    import onnx

    inputs = onnx.load(path, load_external_data=False).graph.input
    return {
        port.name: [
            extent.dim_value or (224 if axis else batch)
            for axis, extent in enumerate(port.type.tensor_type.shape.dim)
        ]
        for port in inputs
    }


def list_models(options):
    """A network that begins at batch 1 goes on to its other, which takes size-free kernels."""
    for path, by_batch in map(network_file, options.networks):
        for batch, inputs in by_batch.items():
            if (batch == 1) in (each == 1 for each in options.batches):
                later = {"later_inputs": by_batch[max(by_batch)]} if batch < max(by_batch) else {}
                yield path, batch, {"inputs": inputs, **later}
    for path, batch in itertools.product(options.models, options.batches):
        yield path, batch, {"inputs": input_shapes(path, batch)}


def list_jobs(options):
    for suite, kind, batch, layout in itertools.product(
        options.suites, options.types, options.batches, options.layouts
    ):
        yield {
            "name": f"{Path(suite).stem} layers, {kind}, batch {batch}, {layout}",
            "suite": str(ROOT / f"bench/suites/{suite}.json") if suite in SUITES else suite,
            "batch": batch,
            "layout": layout,
            "layer": options.layer,
            "algorithm": options.algorithm,
            "every": options.every,
            **TYPES[kind],
        }
    for path, batch, inputs in list_models(options):
        for kind in options.types:
            name = f"{path.stem}, {kind}, batch {batch}"
            yield {"name": name, "model": str(path), **inputs, **TYPES[kind]}


def compile_for(name, jobs):
    """Gives count_spills's lines, and what went wrong."""
    chip = CHIPS[name]
    request = {"cache": str(DRIVERS / "cache"), "chip": asdict(chip), "jobs": jobs}
    done = subprocess.run(
        chip.command(ROOT / "build/bin/count_spills"),
        env=chip.environment(),
        input=json.dumps(request),
        capture_output=True,
        text=True,
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    if done.returncode != 0:
        return lines, f"exit status {done.returncode}: {done.stderr.strip()}"
    if not any(kernel["is_chosen"] for line in lines for kernel in line["kernels"]):
        return lines, "nothing was compiled"
    if chip.reports.lower() not in lines[0]["device"].lower():
        return lines, f"the driver took it for {lines[0]['device']}"
    return lines, None


def spills(kernel):
    return kernel["spills"] + kernel["private_bytes"] > 0


def has_spilled(kernel):
    return kernel["is_chosen"] and spills(kernel)


def by_job(lines):
    jobs = {}
    for line in lines:
        jobs.setdefault(line["job"] + ", later sizes" * line["is_later"], []).append(line)
    return jobs


def kernels_of(lines):
    return [kernel for line in lines for kernel in line["kernels"]]


def compile_seconds(kernels):
    return sum({kernel["digest"]: kernel["seconds"] for kernel in kernels}.values())


def faults_in(lines):
    if spilling := {kernel["digest"] for kernel in kernels_of(lines) if has_spilled(kernel)}:
        yield f"{len(spilling)} kernels spill"
    for job, own in by_job(lines).items():
        seconds = compile_seconds(kernels_of(own))
        if job.startswith("resnet50,") and not own[0]["is_later"] and seconds > MOST_RESNET_SECONDS:
            yield f"{job} takes {seconds:.1f} s to compile, and may take {MOST_RESNET_SECONDS}"


def print_row(title, kernels):
    chosen = {kernel["digest"]: kernel for kernel in kernels if kernel["is_chosen"]}
    spilling = {kernel["digest"] for kernel in kernels if spills(kernel)}
    cells = [
        title,
        len(chosen),
        len(spilling - chosen.keys()),
        len(spilling & chosen.keys()),
        *(
            max((kernel[figure] for kernel in chosen.values()), default=0)
            for figure in ("spills", "private_bytes", "instructions")
        ),
        f"{compile_seconds(kernels):.1f}",
    ]
    print("|", " | ".join(map(str, cells)), "|")


def print_table(name, lines, verbose):
    print(f"\n## {name}: {lines[0]['device']}; {lines[0]['driver']}\n")
    print(
        "| Job | Kernels | Passed over | That spill | Most spills | Most private bytes "
        "| Most instructions | Seconds to compile |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for job, own in by_job(lines).items():
        print_row(job, kernels_of(own))
        for line in own:
            if not line["layer"]:
                for kernel in line["kernels"]:
                    if verbose or has_spilled(kernel):
                        print_row(f"- {kernel['shader']} {kernel['digest'][:8]}", [kernel])
            elif verbose or any(map(has_spilled, line["kernels"])):
                print_row(f"- {line['layer']}: {line['choice']}", line["kernels"])
    print_row("All", kernels_of(lines))


def main():
    options = parse_arguments()
    jobs = list(list_jobs(options))
    failures = []
    with ThreadPoolExecutor(options.processes) as pool:
        results = pool.map(lambda name: compile_for(name, jobs), options.chips)
        for name, (lines, error) in zip(options.chips, results, strict=True):
            if lines:
                print_table(name, lines, options.verbose)
                sys.stdout.flush()
            if error:
                print(f"\n{name} FAILED: {error}", flush=True)
                failures.append(f"{name}: its run failed")
            failures += [f"{name}: {fault}" for fault in faults_in(lines)]
    return "\n".join(["", *failures]) if failures else None


if __name__ == "__main__":
    sys.exit(main())
