name: trainhost-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools 22.*
  - clang 22.*
  - ruff
  - shellcheck
