"""Builds plugins as their authors would. `./run check compilers` swaps in the system's compilers."""

import os
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, TOOLCHAIN

CC = os.environ.get("TRAINHOST_TEST_CC", str(TOOLCHAIN / "x86_64-conda-linux-gnu-gcc"))
CXX = os.environ.get("TRAINHOST_TEST_CXX", str(TOOLCHAIN / "x86_64-conda-linux-gnu-g++"))
RUST = Path(os.environ.get("TRAINHOST_TEST_RUST", ROOT / ".envs/rust/bin"))
SDK_INCLUDE = ROOT / "sdk/include"
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]


def attempt(*command, cwd=None, stdin=None, **variables):
    env = os.environ | {"CC": CC, "CXX": CXX, "CMAKE_GENERATOR": "Ninja", "CMAKE_BUILD_PARALLEL_LEVEL": "1"}
    env["PATH"] = f"{variables.pop('before_path', TOOLCHAIN)}:{TOOLCHAIN}:{env['PATH']}"
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env | {name: str(value) for name, value in variables.items()},
        input=stdin or "",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def call(*command, **settings):
    """Runs a command that must succeed, and returns its output. Names in capitals are variables."""
    done = attempt(*command, **settings)
    assert done.returncode == 0, f"{' '.join(map(str, command))} failed:\n{done.stdout}"
    return done.stdout


def build_and_test(source, build, *definitions, **variables):
    """A CMake project with warnings as errors, and its tests."""
    flags = " ".join(WARNINGS)
    call("cmake", "-S", source, "-B", build, *definitions, **{"CFLAGS": flags, "CXXFLAGS": flags} | variables)
    call("cmake", "--build", build)
    call("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error")


def check_plugin(trainhost, *args, code=0, env=None):
    """`trainhost check-plugin ARGS`, through the program that does its work without loading LibTorch first."""
    command = [BUILD / "libexec/trainhost-tools", "check-plugin", *map(str, args)]
    variables = trainhost.env | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(command, cwd=trainhost.folder, env=variables, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr
