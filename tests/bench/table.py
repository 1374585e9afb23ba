"""The benchmark's one table."""

from dataclasses import dataclass
from statistics import median

OTHER_BUILD = "other build"
PEERS = ("Trainer", "Lightning", "bare loop", OTHER_BUILD)


@dataclass
class Row:
    title: str
    unit: str
    samples: dict[str, list[float]]  # by contender; lower is better
    note: str = ""

    def cell(self, peer: str) -> str:
        if peer not in self.samples:
            return ""
        return (
            f"{figure(self.samples[peer])}, **{median(self.samples[peer]) / median(self.samples['trainhost']):.2f}x**"
        )


def figure(samples: list[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = median(samples)
    digits = f"{middle:.0f}" if middle >= 100 else f"{middle:#.3g}"
    return f"{digits} ±{(max(samples) - min(samples)) / 2 / middle:.0%}"


def render(rows: list[Row]) -> str:
    """The table in Markdown, and below it the rows' notes."""
    peers = [peer for peer in PEERS if any(peer in row.samples for row in rows)]
    lines = [["Measure", "trainhost", *peers]]
    lines += [[f"{row.title} ({row.unit})", figure(row.samples["trainhost"]), *map(row.cell, peers)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    table = "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
    return "\n\n".join([table, *(row.note for row in rows if row.note)])
