"""What the trackers' tests share."""

import re
import shlex

from fake_trackers import KEY
from harness import TINY_MLP, fixture_plugin

PROBE = ("--plugin", fixture_plugin("tracker_probe"))
KILLED = -9


def tracked(plugin, **options):
    """A run of 12 steps that logs each, with a checkpoint after every fourth."""
    return TINY_MLP | {"max_steps": 12, "logging_steps": 1, "save_steps": 4, "plugins": {plugin: options}}


def losses(result):
    return [(row["step"], row["loss"]) for row in result.state["log_history"] if "loss" in row]


def advised_flush(result):
    """The arguments of the command that a run printed for what it could not send."""
    return shlex.split(re.search(r"^\s*trainhost (flush .*)$", result.text, re.MULTILINE)[1])


def assert_key_is_nowhere(result):
    assert KEY not in result.text
    assert not [path for path in result.out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def folder_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
