"""Prints the results of compare_sizes.py as the tables of docs/performance.md."""

import argparse
import json
from pathlib import Path

from compare_sizes import PEER, Figures
from report import print_headings, print_row


def against_peer(own: float, peer: float, digits: int) -> list[str]:
    """Less is better. A figure of Sporkle's that loses is in bold."""
    cell = f"{own:.{digits}f}"
    return [f"{peer:.{digits}f}", f"**{cell}**" if own > peer else cell]


def print_cpu(rows: list[Figures]) -> None:
    peers = {row["model"]: row for row in rows if row["device"] == PEER}
    columns = ["First result, ms", "Peak, MB", "New size, ms"]
    pairs = [heading for column in columns for heading in (f"{column}: ORT", "Sporkle")]
    print_headings([*pairs, "New over repeated"], "Model")
    for row in rows:
        if row["device"] != "cpu":
            continue
        peer = peers[row["model"]]
        cells = [row["model"]]
        for key in ("first_result_ms", "peak_mb"):
            cells += against_peer(row[key], peer[key], 0)
        if "new_ms" in row:
            cells += against_peer(row["new_ms"], peer["new_ms"], 1)
            cells.append(f"{row['new_ms'] / row['repeated_ms']:.2f}")
        else:
            cells += [""] * 3
        print_row(cells)


def print_gpu(rows: list[Figures]) -> None:
    columns = {
        "first_result_ms": ("First result, ms", 0),
        "new_ms": ("New size, ms", 2),
        "repeated_ms": ("Repeated, ms", 2),
        "median_extra_ms": ("Median extra, ms", 2),
        "over_specialised": ("Size-free over specialised", 2),
    }
    print_headings([heading for heading, _ in columns.values()], "Model")
    for row in rows:
        if "over_specialised" in row:
            cells = [f"{row[key]:.{digits}f}" for key, (_, digits) in columns.items()]
            print_row([f"{row['model']}, `{row['device']}`", *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    rows = [json.loads(line) for line in parser.parse_args().results.read_text().splitlines()]
    print_cpu(rows)
    print()
    print_gpu(rows)


if __name__ == "__main__":
    main()
