"""`./run lint` and `./run format`, on the named files or on all that git does not ignore."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".envs/lint/bin"
TOOLCHAIN = ROOT / ".envs/build"
FROZEN = "tests/abi/frozen/"
PRECOMPILED_HEADER = re.compile(r"-Winvalid-pch|-include \S*cmake_pch\S*")


def run(*command: str | Path) -> bool:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode == 0


def list_files(paths: list[str]) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).is_file() and not name.startswith(FROZEN)]


def tidy_flags() -> dict[str, list[str]]:
    """Each built file's flags, without GCC's precompiled header, which clang cannot read."""
    flags = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
        flags[os.path.relpath(entry["file"], ROOT)] = words[1 : words.index("-o")]
    return flags


def clang_tidy(sources: list[str]) -> bool:
    built = tidy_flags()
    toolchain = [
        "--target=x86_64-conda-linux-gnu",
        f"--gcc-toolchain={TOOLCHAIN}",
        f"--sysroot={TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot",
        f"-idirafter{TOOLCHAIN}/include",
        "-w",  # compiler warnings are GCC's job
    ]

    def check(source: str) -> bool:
        # Fuzz targets and stand-alone examples are built by their own checks.
        standard = "-std=gnu11" if source.endswith(".c") else "-std=c++20"
        flags = built.get(source, [standard, f"-I{ROOT}", f"-I{ROOT}/sdk/include"])
        return run(TOOLS / "clang-tidy", "--quiet", source, "--", *flags, *toolchain)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, sources)))


def mypy(files: list[str]) -> bool:
    typed = [name for name in files if not name.startswith("tests/e2e/")]
    folders = sorted({Path(name).parent for name in typed})
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "mypy", "--cache-dir", cache]
        return all([run(*command, *(name for name in typed if Path(name).parent == each)) for each in folders])


def main() -> int:
    files = list_files(sys.argv[2:])
    native = [name for name in files if name.endswith((".c", ".h", ".cpp", ".hpp"))]
    python = [name for name in files if name.endswith(".py")]
    shell = [name for name in files if name.endswith(".sh") or name in ("run", ".ci/run")]
    if sys.argv[1] == "format":
        steps = [
            ("clang-format", native, lambda: run(TOOLS / "clang-format", "-i", *native)),
            ("ruff format", python, lambda: run(TOOLS / "ruff", "format", *python)),
            ("ruff check", python, lambda: run(TOOLS / "ruff", "check", "--fix", *python)),
        ]
    else:
        sources = [name for name in native if name.endswith((".c", ".cpp"))]
        steps = [
            ("clang-format", native, lambda: run(TOOLS / "clang-format", "--dry-run", "--Werror", *native)),
            ("ruff format", python, lambda: run(TOOLS / "ruff", "format", "--diff", *python)),
            ("ruff check", python, lambda: run(TOOLS / "ruff", "check", *python)),
            ("mypy", python, lambda: mypy(python)),
            ("shellcheck", shell, lambda: run(TOOLS / "shellcheck", "--external-sources", *shell)),
            ("clang-tidy", sources, lambda: clang_tidy(sources)),
        ]
    failed = False
    for name, inputs, step in steps:
        if inputs:
            passed = step()  # type: ignore[no-untyped-call]
            print(f"{name}: {'ok' if passed else 'FAILED'} ({len(inputs)} files)", flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
