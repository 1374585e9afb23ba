#!/usr/bin/env bash
# The unit and end-to-end tests under AddressSanitizer, LeakSanitizer and UBSan. Arguments go to pytest.
set -euo pipefail
# shellcheck source=tools/environments.sh
source tools/environments.sh
need_environment services rust

.envs/build/bin/cmake --preset asan --log-level=ERROR
.envs/build/bin/cmake --build build-asan --parallel "$(nproc)"

# Reports go to files, so that one from a run that is expected to fail is not missed.
# Tests crash plugins on purpose, and expect the signal itself.
reports=$(mktemp -d)
export ASAN_OPTIONS=log_path=$reports/asan:verify_asan_link_order=0:handle_abort=0:handle_segv=0
ASAN_OPTIONS+=:suppressions=$PWD/tests/checks/faults-of-libraries.txt
export UBSAN_OPTIONS=log_path=$reports/ubsan:print_stacktrace=1
status=0
.envs/build/bin/ctest --test-dir build-asan --output-on-failure || status=1
TRAINHOST_TEST_BUILD=$PWD/build-asan python -m pytest -q --numprocesses "$(nproc)" "$@" || status=1
if compgen -G "$reports/*" >/dev/null; then
  head -n 40 "$reports"/* | head -n 400
  echo "The sanitizers' reports are in $reports"
  status=1
fi
exit "$status"
