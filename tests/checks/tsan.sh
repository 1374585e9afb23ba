#!/usr/bin/env bash
# Runs the tests of the background queue and the HTTP client under ThreadSanitizer.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cmake=.envs/build/bin/cmake
folder=build-tsan

[[ -f $folder/build.ninja ]] || "$cmake" --preset default -B "$folder" --log-level=ERROR \
  -DCMAKE_BUILD_TYPE=ThreadSanitizer -DCMAKE_CXX_FLAGS_THREADSANITIZER="-O1 -g1 -fsanitize=thread"
"$cmake" --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target tracking_test

tests=$folder/tests/bin/tracking_test
if ! grep -q __tsan_init "$tests"; then
  echo "$tests was built without ThreadSanitizer; remove $folder and run this again" >&2
  exit 1
fi
TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}" "$tests" --gtest_brief=1 --gtest_repeat=5
