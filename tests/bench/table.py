"""The benchmark's one table."""

from dataclasses import dataclass
from statistics import median

RIVALS = ("Trainer", "Lightning", "bare loop")


@dataclass
class Row:
    title: str
    unit: str
    samples: dict[str, list[float]]  # by contender; lower is better
    targets: dict[str, float]  # by rival: the least that its figure divided by ours should be
    remark: str = ""

    def ratio(self, rival: str) -> float:
        return median(self.samples[rival]) / median(self.samples["trainhost"])


def figure(samples: list[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = median(samples)
    digits = f"{middle:.0f}" if middle >= 100 else f"{middle:#.3g}"
    return f"{digits} ±{(max(samples) - min(samples)) / 2 / middle:.0%}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def cells(row: Row) -> list[str]:
    rivals = [
        f"{figure(row.samples[name])}, **{row.ratio(name):.2f}x**" if name in row.samples else "" for name in RIVALS
    ]
    notes = [f"{least:.3g}x {rival}: {verdict(row.ratio(rival) >= least)}" for rival, least in row.targets.items()]
    notes += [row.remark] if row.remark else []
    return [f"{row.title} ({row.unit})", figure(row.samples["trainhost"]), *rivals, "; ".join(notes)]


def render(rows: list[Row]) -> str:
    lines = [["Measure", "trainhost", *RIVALS, "Target"], *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
