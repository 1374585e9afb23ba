"""Changes to the SDK that a later version may and may not make, to show that the guards can tell."""

import shutil

from harness import ROOT
from toolchain import SDK_INCLUDE

ABI = ROOT / "tests/abi"

APPENDED = [
    ("plugin.h", "} trainhost_state;", "int64_t newer; } trainhost_state;"),
    ("plugin.h", "(trainhost_state, best_global_step)", "(trainhost_state, newer)"),
]
SWAPPED = [
    ("plugin.h", "int64_t eval_steps;", "int64_t other;"),
    ("plugin.h", "int64_t save_steps;", "int64_t eval_steps;"),
    ("plugin.h", "int64_t other;", "int64_t save_steps;"),
]
# Each with the name that the guard must point to.
BREAKING = {
    "swapped fields": (SWAPPED, "eval_steps"),
    "swapped fields beside an appended one": (SWAPPED + APPENDED, "eval_steps"),
    "another type of argument": ([("plugin.h", "name, double value)", "name, float value)")], "add_metric"),
    "another type of field in 1.1": ([("ext/media.h", "uint32_t width;", "float width;")], "width"),
    "a field amid an extension": (
        [("ext/state.h", "uint32_t format_version;", "uint32_t format_version; void* p;")],
        "save",
    ),
}


def changed_sdk(folder, edits):
    """A copy of the include folder with the edits made."""
    copy = shutil.copytree(SDK_INCLUDE, folder / "include")
    for name, old, new in edits:
        header = copy / "trainhost" / name
        assert old in header.read_text(), f"{name} no longer has {old}"
        header.write_text(header.read_text().replace(old, new))
    return copy
