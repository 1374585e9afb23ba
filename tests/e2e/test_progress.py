"""The progress plugin, seen through a terminal emulator and through a pipe."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import pyte
import pytest
from harness import TINY_MLP, fixture_plugin, wait_until

RUN = TINY_MLP | {
    "max_steps": 40,
    "logging_steps": 10,
    "eval_strategy": "steps",
    "eval_steps": 20,
    "metric_for_best_model": "loss",
    "save_strategy": "no",
    "plugins": {"gated": {"library": fixture_plugin("gated")}},
}
BAR = re.compile(r"(train|eval) +\d+% ")


class Terminal:
    """Runs trainhost on a pseudo-terminal. It stands still at each of `gates` until that is opened."""

    def __init__(self, trainhost, gates=(), columns=120, env=None, redirect="", **settings):
        self.gates = {name: trainhost.folder / f"{name}.gate" for name in gates}
        for gate in self.gates.values():
            gate.touch()
        self.screen = pyte.Screen(columns, 200)
        self.stream, self.bytes = pyte.ByteStream(self.screen), b""
        self.master, self.slave = pty.openpty()
        self.resize(columns)
        launcher = ["sh", "-c", f'exec "$@" >{os.ttyname(self.slave)} 2>&1 {redirect}', "sh"]
        self.process = trainhost.start(RUN, launcher=launcher, env={"TERM": "xterm"} | (env or {}), **settings)

    def resize(self, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 200, columns, 0, 0))

    def lines(self):
        while select.select([self.master], [], [], 0.02)[0]:
            data = os.read(self.master, 65536)
            self.bytes += data
            self.stream.feed(data)
        return [line.rstrip() for line in self.screen.display if line.strip()]

    def wait_for(self, pattern):
        """The screen, once its last line matches."""
        return wait_until(lambda: (lines := self.lines()) and re.search(pattern, lines[-1]) and lines, 60)

    def finish(self):
        for gate in self.gates.values():
            gate.unlink(missing_ok=True)
        wait_until(lambda: self.lines() and self.process.poll() is not None)
        assert self.process.returncode == 0
        lines = self.lines()
        os.close(self.master)
        os.close(self.slave)
        return lines


def bars(lines):
    return [line for line in lines if BAR.search(line)]


def test_one_bar_stays_below_the_log_and_the_evaluation_bar_vanishes(trainhost):
    terminal = Terminal(trainhost, gates=["step_begin-10", "prediction_step-20", "step_begin-30"])
    lines = terminal.wait_for(r"^train  25% ━+╸?─+ 10/40  \d+:\d\d left  loss \d\.\d{4}  [\d.k]+ (steps/s|s/step)")
    assert bars(lines) == lines[-1:]

    terminal.gates["step_begin-10"].unlink()
    lines = terminal.wait_for(r"^eval +\d+% .* [01]/3")
    assert bars(lines) == lines[-2:]
    assert lines[-2].startswith("train  50%")

    terminal.gates["prediction_step-20"].unlink()
    lines = terminal.wait_for(r"^train  75%")
    assert bars(lines) == lines[-1:]

    lines = terminal.finish()
    (final,) = bars(lines)
    assert re.fullmatch(r"train 100% ━+ 40/40  in \d+:\d\d  loss .*", final)
    assert "warning: gated: step_begin-30.gate" in lines
    assert len([line for line in lines if re.fullmatch(r"step \d0  epoch 0\.\d\d  loss .* lr \S+", line)]) == 4
    assert len([line for line in lines if re.search(r"eval_loss \d\.\d{4} best", line)]) == 2
    assert b"\x1b[32m" in terminal.bytes


def test_the_bar_follows_the_width_and_needs_no_colour_or_unicode(trainhost):
    terminal = Terminal(trainhost, gates=["step_begin-20"], env={"NO_COLOR": "1", "LANG": "C"})
    assert len(terminal.wait_for(r"^train  50% =+>?\.+ 20/40 .* elapsed$")[-1]) < 120
    terminal.resize(44)
    assert len(terminal.wait_for(r"^train  50% ={5}\.{5} 20/40  \S+ left$")[-1]) < 44
    terminal.resize(14)
    terminal.wait_for(r"^train 20/40$")
    terminal.finish()
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.bytes)
    assert terminal.bytes.isascii()


@pytest.mark.parametrize(
    "how", [{"disable_tqdm": True}, {"env": {"TERM": "dumb", "NO_COLOR": "1"}}, {"env": {"JPY_PARENT_PID": "1"}}]
)
def test_no_bar_where_it_is_unwanted(trainhost, how):
    terminal = Terminal(trainhost, **how)
    lines = terminal.finish()
    assert not bars(lines)
    assert b"\x1b" not in terminal.bytes
    assert any(line.startswith("step 10 ") for line in lines)


def test_records_sent_to_a_file_are_plain_while_the_bar_is_drawn(trainhost):
    terminal = Terminal(trainhost, gates=["step_begin-10"], redirect=">records.txt")
    terminal.wait_for(r"^train  25%")
    terminal.finish()
    text = (trainhost.folder / "records.txt").read_text()
    assert "step 40" in text
    assert "\x1b" not in text
    assert not bars(text.splitlines())


def test_a_batch_log_gets_plain_lines_and_every_record_in_order(trainhost):
    gate = trainhost.folder / "step_begin-20.gate"
    gate.touch()
    process = trainhost.start(RUN, "--set", "progress.plain_interval=0.01", logging_steps=1)
    wait_until(lambda: re.search(r"^train 50%  20/40  \S+ left  loss ", process.log.read_text(), re.MULTILINE))
    gate.unlink()
    result = trainhost.finish(process)
    assert not re.search("[\x1b\r]", process.log.read_bytes().decode())
    printed = re.findall(r"^step +(\d+)  epoch \S+  loss (\S+)", result.text, re.MULTILINE)
    assert printed == [(str(step), f"{loss:.4f}") for step, loss in enumerate(result.logged("loss"), 1)]
