#!/usr/bin/env python3
"""Compares today's SDK with each frozen version by abidiff, which may find only appended fields and new structs."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from abi_changes import ABI, APPENDED, BREAKING, changed_sdk
from toolchain import CC, SDK_INCLUDE, attempt, call

ALLOWED = re.compile(
    r"|.* summary: (\d+ (artifact|leaf type)s? changed|0 Removed, 0 Changed, .*)"
    r"|'struct \w+' changed:"
    r"|type size (hasn't changed|changed from .*)"
    r"|\d+ data member insertions?:"
    r"|'.*', at offset \d+ \(in bits\)"
)


def probe(include: Path, folder: Path) -> Path:
    library = Path(tempfile.mkdtemp(dir=folder)) / "probe.so"
    call(CC, "-g", "-shared", "-fPIC", "-DTRAINHOST_OWN_DLPACK", f"-I{include}", ABI / "probe.c", "-o", library)
    return library


def breaks(old: Path, new: Path) -> str:
    """abidiff's report, unless it lists only insertions: one that is not at the end moves a field."""
    flags = ["--leaf-changes-only", "--harmless", "--no-default-suppression", "--no-show-locs", "--fail-no-debug-info"]
    result = attempt("abidiff", *flags, "--no-added-syms", old, new)
    changed = 4
    is_fine = result.returncode in (0, changed) and all(ALLOWED.fullmatch(x.strip()) for x in result.stdout.split("\n"))
    return "" if is_fine else result.stdout or f"abidiff exited with {result.returncode}"


def main(folder: Path) -> None:
    today = probe(SDK_INCLUDE, folder)
    for frozen in sorted((ABI / "frozen").iterdir()):
        if report := breaks(probe(frozen, folder), today):
            sys.exit(f"The SDK breaks ABI {frozen.name}:\n{report}")
        print(f"ok: the SDK keeps ABI {frozen.name}")

    def after(edits: object) -> str:
        return breaks(today, probe(changed_sdk(Path(tempfile.mkdtemp(dir=folder)), edits), folder))

    assert not after(APPENDED), "an appended field was refused"
    print("ok: allows an appended field")
    for change, (edits, name) in BREAKING.items():
        assert name in after(edits), f"{change} went unnoticed"
        print(f"ok: catches {change}")


if __name__ == "__main__":
    if not shutil.which("abidiff"):
        sys.exit("This check needs abidiff: apt-get install abigail-tools")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
