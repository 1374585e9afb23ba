#!/usr/bin/env python3
"""Installs the latest commit outside the checkout, deletes its build, and uses it as a stranger would.

`conda` builds the package and installs that; `clone` follows docs/install.md from a clone. Each compiles everything.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from installed import train_example_offline, write_and_check_plugin

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str | Path, cwd: Path) -> None:
    print("+", *command, flush=True)
    subprocess.run(command, cwd=cwd, check=True)


def clone(folder: Path) -> Path:
    run("git", "clone", "--quiet", ROOT.as_uri(), "source", cwd=folder)
    return folder / "source"


def install_from_clone(folder: Path) -> Path:
    source = clone(folder)
    run("./run", "build", cwd=source)
    run("./run", "exec", "cmake", "--install", "build", "--prefix", folder / "first", cwd=source)
    shutil.rmtree(source / "build")
    return (folder / "first").rename(folder / "moved")


def install_from_conda(folder: Path) -> Path:
    source, channel, prefix = clone(folder), folder / "channel", folder / "environment"
    run("bash", "-c", "source tools/environments.sh && need_environment packaging", cwd=ROOT)
    recipe = ["--recipe", "packaging/conda", "--channel", "conda-forge", "--output-dir", str(channel)]
    run(ROOT / ".envs/packaging/bin/rattler-build", "build", *recipe, cwd=source)
    shutil.rmtree(source)
    shutil.rmtree(channel / "bld", ignore_errors=True)
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
    channels = ["--override-channels", "--channel", channel.as_uri(), "--channel", "conda-forge"]
    os.environ.update(CONDA_REGISTER_ENVS="false", MAMBA_REGISTER_ENVS="false")
    run(conda, "create", "--yes", "--quiet", "--prefix", prefix, *channels, "trainhost", cwd=folder)
    return prefix


def main() -> None:
    ways = {"conda": install_from_conda, "clone": install_from_clone}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", nargs="?", choices=ways, help="both if none is named")
    chosen = parser.parse_args().way
    os.umask(0o022)
    for way in [chosen] if chosen else ways:
        folder = Path(tempfile.mkdtemp(prefix=f"trainhost-{way}-"))
        print(f"Working in {folder}, which is kept if this fails", flush=True)
        prefix = ways[way](folder)
        print(train_example_offline(prefix / "bin/trainhost", folder / "work"))
        write_and_check_plugin(prefix, folder / "work")
        shutil.rmtree(folder)
        print(f"ok: installed from {way}")


if __name__ == "__main__":
    main()
