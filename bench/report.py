"""What the comparisons print: cells, Markdown rows and a chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

# For each comparison, a speed for each layer that both sides ran.
Speeds = dict[str, dict[str, float]]


@dataclass(order=True)
class Timing:
    microseconds: float
    error: float
    is_winograd: bool = False

    def __str__(self) -> str:
        return f"{self.microseconds:.1f}{'†' if self.is_winograd else ''} ({self.error:.0e})"


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_headings(columns: list[str], subject: str = "Layer") -> None:
    print_row([subject, *columns])
    print("|---|" + "--:|" * len(columns))


def print_speeds(layers: list[str], speeds: Speeds, subject: str = "Layer") -> None:
    print_headings([*speeds], subject)
    for layer in layers:
        print_row([layer, *(f"{s[layer]:.2f}" if layer in s else "" for s in speeds.values())])
    means = (statistics.geometric_mean(column.values()) for column in speeds.values())
    print_row(["**Geometric mean**", *(f"**{mean:.2f}**" for mean in means)])


def save_chart(path: Path, title: str, speeds: Speeds, subject: str = "layer") -> None:
    """A row for each comparison, with a dot for each layer and a bar at their geometric mean."""
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sporkle"})
    figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.35 * len(speeds)), layout="constrained")
    for row, column in enumerate(speeds.values()):
        values = list(column.values())
        for colour, wins in [("tab:blue", True), ("tab:red", False)]:
            dots = [value for value in values if (value >= 1) == wins]
            axes.plot(dots, [row] * len(dots), "o", color=colour, alpha=0.4)
        axes.plot(statistics.geometric_mean(values), row, "k|", markersize=18, markeredgewidth=2)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(speeds)), [*speeds])
    axes.set_ylim(len(speeds) - 0.5, -0.5)
    axes.set_xlabel(f"Speed: a dot is a {subject}, and the bar is their geometric mean")
    axes.set_title(title, parse_math=False)
    figure.savefig(path, metadata={"Date": None})
