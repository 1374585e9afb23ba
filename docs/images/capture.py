"""Runs the bundled example on a pseudo-terminal and draws the screen as demo.svg.

Usage: .envs/python/bin/python docs/images/capture.py
"""

import contextlib
import itertools
import os
import pty
import subprocess
import tempfile
import termios
from html import escape
from pathlib import Path

import pyte

HERE = Path(__file__).resolve().parent
COMMAND = "trainhost --plugin tensorboard --output_dir digits"
COLUMNS, CELL_WIDTH, LINE_HEIGHT, MARGIN = 110, 7.8, 18, 16
FIRST_RECORDS, LAST_RECORDS = 6, 3
COLORS = {"default": "#e6edf3", "white": "#8b949e", "green": "#3fb950", "cyan": "#56c8d8", "brown": "#d29922"}
FONTS = "ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace"

Run = tuple[int, str, str, bool]  # column, text, colour, bold


def record_screen() -> pyte.Screen:
    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (200, COLUMNS))
    output = f"\x1b[32m$\x1b[0m {COMMAND}\r\n".encode()
    build = HERE.parents[1] / "build"
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": str(build / "bin"), "TERM": "xterm", "HOME": folder}
        with subprocess.Popen(COMMAND.split(), cwd=folder, env=env, stdout=slave, stderr=slave):
            os.close(slave)
            with contextlib.suppress(OSError):  # how a pseudo-terminal says that it has ended
                while data := os.read(master, 65536):
                    output += data
    output = output.replace(bytes(build), b"build")  # wherever the checkout lies
    output = output.replace(b"\x1b[2m", b"\x1b[37m")  # pyte knows no dim text
    screen = pyte.Screen(COLUMNS, 200)
    pyte.ByteStream(screen).feed(output)
    return screen


def runs_of(screen: pyte.Screen, row: int) -> list[Run]:
    cells = [screen.buffer[row][column] for column in range(len(screen.display[row].rstrip()))]
    runs, column = [], 0
    for (color, bold), group in itertools.groupby(cells, lambda cell: (cell.fg, cell.bold)):
        text = "".join(cell.data for cell in group)
        runs.append((column + len(text) - len(text.lstrip()), text.strip(), color, bold))
        column += len(text)
    return [run for run in runs if run[1]]


def shown_lines(screen: pyte.Screen) -> list[list[Run]]:
    """The middle of the log is folded into one line."""
    lines = screen.display
    rows = [row for row, text in enumerate(lines) if text.strip()]
    records = [row for row in rows if lines[row].startswith("step ")]
    folded = range(records[FIRST_RECORDS], records[-LAST_RECORDS])
    fold: list[Run] = [(0, f"... {len(folded)} more lines ...", "white", False)]
    return [fold if row in folded else runs_of(screen, row) for row in rows if row not in folded[1:]]


def svg(lines: list[list[Run]]) -> str:
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' font-size="13" font-family="{FONTS}">',
        '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
    ]
    for number, line in enumerate(lines):
        for column, text, color, bold in line:
            weight = ' font-weight="bold"' if bold else ""
            parts.append(
                f'<text x="{MARGIN + column * CELL_WIDTH:.1f}" y="{MARGIN + 13 + number * LINE_HEIGHT}"'
                f' textLength="{len(text) * CELL_WIDTH:.1f}" fill="{COLORS[color]}"{weight}'
                f' xml:space="preserve">{escape(text)}</text>'
            )
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (HERE / "demo.svg").write_text(svg(shown_lines(record_screen())))
