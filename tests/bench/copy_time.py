"""Prints the seconds that a copy of a model's weights and of AdamW's two moments takes, into fresh huge pages."""

import os
import sys
import time
from pathlib import Path

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"

import torch

state = torch.ones(3 * next(Path(sys.argv[1]).rglob("model.safetensors")).stat().st_size // 4)
start = time.perf_counter()
copy = state.clone()
print(time.perf_counter() - start)
