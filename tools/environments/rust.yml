# Builds the example plugin that is written in Rust.
name: trainhost-rust
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rust
