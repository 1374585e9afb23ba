# What run_clm.py loads and packs its text with, for `./run check tokenizer`.
name: trainhost-datasets
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.13.*
  - datasets
  - tokenizers
