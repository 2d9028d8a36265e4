"""Prints the results of compare_networks.py or compare_models.py as the tables of docs/performance.md."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from report import Speeds, print_headings, print_row, print_speeds, save_chart

Figures = dict[str, Any]

# Sporkle's result, and the peers' that it is held against. The fastest of those counts.
PAIRS = {
    "float16 over `torch.compile`": ("float16", "torch.compile float16"),
    "int8 over Sporkle's float16": ("int8", "float16"),
    "`strict` over PyTorch's float32": ("strict", "pytorch float32"),
    "`fast` over PyTorch's float32": ("fast", "pytorch float32"),
    "`fast` over PyTorch's TF32": ("fast", "pytorch tf32"),
    "`strict` over WebGPU": ("strict, host", "webgpu"),
    "`strict` over ncnn": ("strict, host", "ncnn float32"),
    "float16 over ncnn": ("float16, host", "ncnn float16"),
    "The CPU over the faster peer": ("strict, cpu", "onnxruntime", "openvino float32"),
    "The CPU over ONNX Runtime": ("strict, cpu", "onnxruntime"),
    "The CPU over OpenVINO": ("strict, cpu", "openvino float32"),
    "The CPU's `fast` over OpenVINO": ("fast, cpu", "openvino float32"),
    "The CPU's int8 over ONNX Runtime": ("int8, cpu", "onnxruntime"),
}


def label(row: Figures) -> str:
    return str(row["network"]) + (f", batch {row['batch']}" if row["batch"] > 1 else "")


def speeds_of(rows: list[Figures]) -> Speeds:
    speeds: Speeds = {}
    for heading, names in PAIRS.items():
        for row in rows:
            own, *peers = (row["results"].get(name, {}).get("us") for name in names)
            if own and any(peers):
                speeds.setdefault(heading, {})[label(row)] = min(filter(None, peers)) / own
    return speeds


def floor_us(own: Figures, machine: Figures) -> float:
    """The longer of the arithmetic at the peak, and one reading of the weights and the ports."""
    gflops = machine["matrix_gflops"] or machine["peak_gflops"]
    return float(
        max(own["flop_count"] / gflops, own["byte_count"] / machine["bandwidth_gbs"]) / 1e3
    )


def print_breakdown(rows: list[Figures], machine: Figures) -> None:
    print_headings(["float16, µs", "Floor, µs", "Steps", "Where the time goes"], "Network")
    for row in rows:
        if "us" not in (own := row["results"].get("float16", {})):
            continue
        kinds = sorted(own["us_by_kind"].items(), key=lambda kind: -kind[1])
        total = sum(us for _, us in kinds)
        shares = ", ".join(f"{kind} {us / total:.0%}" for kind, us in kinds if us > 0.05 * total)
        times = (f"{us:.0f}" for us in (own["us"], floor_us(own, machine)))
        print_row([label(row), *times, str(own["steps"]), shares])


def print_summary(rows: list[Figures]) -> None:
    """The means of each comparison, and then each network against the strongest peer."""
    parts = [[row for row in rows if (row["batch"] > 1) == batched] for batched in (False, True)]
    by_part = [*map(speeds_of, [*parts, rows])]
    print_headings(["Batch 1", "Batched", "All", "Worst row"], "Mean speed")
    for heading, speeds in by_part[-1].items():
        means = (
            f"{statistics.geometric_mean(part[heading].values()):.2f}" if heading in part else ""
            for part in by_part
        )
        worst = min(speeds, key=speeds.__getitem__)
        print_row([heading, *means, f"{speeds[worst]:.2f}: {worst}"])

    print()
    heading, speeds = next(iter(by_part[-1].items()))
    mode = PAIRS[heading][0]
    cells: dict[str, list[str]] = {}
    for row in (row for part in parts for row in part if label(row) in speeds):
        figures = f"{row['results'][mode]['us']:,.0f}", f"{speeds[label(row)]:.2f}"
        cells.setdefault(row["network"], []).extend([str(row["batch"]), *figures])
    print_headings(["Batch", "µs", "Speed"] * 2, heading)
    for network, own in cells.items():
        print_row([network, *own, *[""] * (6 - len(own))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speeds in")
    parser.add_argument("--summary", action="store_true", help="the short tables alone")
    arguments = parser.parse_args()
    machine, *rows = map(json.loads, arguments.results.read_text().splitlines())
    rows.sort(key=lambda row: row["network"])
    title = "Sporkle {sporkle} on {device_name} ({driver}), beside {peers}".format(**machine)
    print(f"{title}.\n")
    if arguments.summary:
        print_summary(rows)
        return
    for is_batched in (False, True):
        if some := [row for row in rows if (row["batch"] > 1) == is_batched]:
            print_speeds([*map(label, some)], speeds_of(some), "Network")
            print()
    if any("float16" in row["results"] for row in rows):
        print_breakdown(rows, machine)
    for row in rows:
        for name, result in row["results"].items():
            if "failure" in result:
                print(f"\n{label(row)} failed in {name}: {result['failure']}")
    if arguments.chart:
        save_chart(arguments.chart, title, speeds_of(rows), "network")


if __name__ == "__main__":
    main()
