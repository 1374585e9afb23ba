"""Freezes the SDK's headers as a released ABI version: `python tests/abi/freeze.py`.

It writes frozen/MAJOR.MINOR/ with the C headers, their layout as a C compiler sees it, the C++ headers
that a callback and a model are built from, and checksums.
Run it once, when a version is released. A frozen version is never edited.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
INCLUDE = ROOT / "sdk/include"
COMPILER = ROOT / ".envs/build/bin/x86_64-conda-linux-gnu-gcc"
GROWING = ("TRAINHOST_ABI_MINOR", "TRAINHOST_EVENT_COUNT")


def abi_headers() -> list[Path]:
    folder = INCLUDE / "trainhost"
    return [folder / "plugin.h", folder / "dlpack.h", *sorted(folder.glob("ext/*.h"))]


def cpp_headers() -> list[Path]:
    folder = INCLUDE / "trainhost"
    return [*sorted(folder.glob("*.hpp")), folder / "torch/model.hpp", *sorted(folder.glob("cpp/*.hpp"))]


def name_and_type(declaration: str) -> tuple[str, str]:
    declaration = " ".join(declaration.split())
    if function := re.search(r"\(\*(\w+)\)", declaration):
        return function[1], declaration.replace(function[0], "(*)", 1)
    kind, name = declaration.rsplit(" ", 1)
    return name, kind


def layout_lines(source: str) -> list[tuple[str, str]]:
    """Each line of layout.inc, with the C expression whose value belongs at its %ld."""
    lines = []
    for tag, body, alias in re.findall(r"struct (\w+ )?\{(.*?)\} ?(\w*);", source, re.DOTALL):
        struct = alias or tag.strip()
        for name, kind in map(name_and_type, body.split(";")[:-1]):
            lines.append((f"FIELD({struct}, {name}, %ld, {kind})", f"offsetof({struct}, {name})"))
    for macro, struct in re.findall(r"#define (\w+)[\s\\]+TRAINHOST_SIZE_THROUGH\((\w+),", source):
        lines.append((f"STRUCT_SIZE({struct}, {macro}, %ld)", macro))
    constants = re.findall(r"#define (TRAINHOST_ABI_\w+) ", source)
    for body in re.findall(r"enum \{(.*?)\}", source, re.DOTALL):
        constants += re.findall(r"(\w+) =", body)
    lines += [(f"{'AT_LEAST' if name in GROWING else 'CONSTANT'}({name}, %ld)", name) for name in constants]
    for declaration in re.findall(r"^typedef (\w+ \(\*\w+\)[^;]*);", source, re.MULTILINE):
        lines.append(("TYPE({}, {})".format(*name_and_type(declaration)), "0"))
    lines += [(line, "0") for line in re.findall(r'#define TRAINHOST_EXT_\w+ ".*"', source)]
    return lines


def measure_layout() -> str:
    source = "".join(header.read_text() for header in abi_headers())
    program = "#include <stdio.h>\n" + "".join(f'#include "{header}"\n' for header in abi_headers())
    program += "int main(void) {\n"
    for line, value in layout_lines(re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)):
        program += 'printf("{}\\n", (long)({}));\n'.format(line.replace('"', '\\"'), value)
    with tempfile.TemporaryDirectory() as folder:
        command = [str(COMPILER), "-w", "-DTRAINHOST_OWN_DLPACK", "-xc", "-", "-o", f"{folder}/measure"]
        subprocess.run(command, input=program + "}\n", text=True, check=True)
        return subprocess.check_output(f"{folder}/measure", text=True)


def main() -> None:
    version = ".".join(re.findall(r"#define TRAINHOST_ABI_M\w+ (\d+)u", abi_headers()[0].read_text()))
    folder = HERE / "frozen" / version
    if folder.exists() and sys.argv[1:] != ["--again"]:
        sys.exit(f"ABI {version} is frozen already. Raise TRAINHOST_ABI_MINOR, or pass --again if it is unreleased.")
    layout = measure_layout()
    shutil.rmtree(folder, ignore_errors=True)
    for header in abi_headers() + cpp_headers():
        copy = folder / header.relative_to(INCLUDE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(header, copy)
    (folder / "layout.inc").write_text(f"/* ABI {version}, written by freeze.py for layout.c. */\n{layout}")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS").write_text("".join(sums))
    print(f"Froze ABI {version} in {folder.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
