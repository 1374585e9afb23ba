# Builds the conda package.
name: trainhost-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build
