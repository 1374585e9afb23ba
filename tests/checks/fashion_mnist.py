#!/usr/bin/env python3
"""Trains the two Fashion-MNIST examples and checks their accuracy on the test set, which they see only at the end."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BINARY, ROOT

LEAST_ACCURACY = {"fashion_mlp": 0.88, "fashion_cnn": 0.91}


def check(name: str, least: float) -> bool:
    example = ROOT / f"examples/{name}.json"
    data = Path(json.loads(example.read_text())["train_file"])
    if not data.exists():
        sys.exit(f"{data} is missing. Install it with: sudo apt install dataset-fashion-mnist")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"
        subprocess.run([BINARY, example, "--output_dir", out, *sys.argv[1:]], cwd=folder, check=True)
        accuracy = float(json.loads((out / "test_results.json").read_text())["test_accuracy"])
    print(
        f"{name}: test accuracy {accuracy:.4f}, {'ok' if accuracy >= least else 'FAILED'} (needs {least})", flush=True
    )
    return accuracy >= least


if __name__ == "__main__":
    sys.exit(not all([check(name, least) for name, least in LEAST_ACCURACY.items()]))
