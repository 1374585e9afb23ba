#!/usr/bin/env bash
# Plugins from the system's older compilers and its Rust must work in the host that gcc 15 built.
set -euo pipefail

for tool in gcc-12 g++-12 clang-14 clang++-14 cargo; do
  command -v "$tool" >/dev/null ||
    { echo "This check needs $tool: apt-get install g++-12 clang-14, and Rust 1.77 or later" >&2; exit 1; }
done
grep -aq 'GCC: .*) 15\.' build/bin/trainhost || { echo "The host was not built with gcc 15" >&2; exit 1; }

TRAINHOST_TEST_RUST=$(dirname "$(command -v cargo)")
export TRAINHOST_TEST_RUST
for pair in gcc-12:g++-12 clang-14:clang++-14; do
  echo "$pair, $(cargo --version)"
  TRAINHOST_TEST_CC=${pair%:*} TRAINHOST_TEST_CXX=${pair#*:} \
    python -m pytest -q tests/e2e/test_{sdk,new_plugin,abi}.py
done
