"""Our tokenizer beside the tokenizers library, on the same text and threads. Prints each round's MB/s as JSON.

Ours is timed from JSON Lines on disk to ids synced to disk. The library is timed on its fastest call,
encode_batch_fast, with the texts already in memory and the ids left where they are. datasets.map is timed as
run_clm.py calls it, on rows that are loaded already. Each starts cold.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from runner import BUILD
from text_samples import mixed_texts, write_rows

LIBRARY = """
import json, sys, time
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[1] + "/tokenizer.json")
texts = [json.loads(line)["text"] for line in open(sys.argv[2], encoding="utf-8")]
start = time.perf_counter()
for first in range(0, len(texts), 1000):
    tokenizer.encode_batch_fast(texts[first : first + 1000])
print(time.perf_counter() - start)
"""

DATASETS = """
import sys, time
import datasets
from transformers import PreTrainedTokenizerFast
datasets.disable_progress_bars()
tokenizer = PreTrainedTokenizerFast(tokenizer_file=sys.argv[1] + "/tokenizer.json")
rows = datasets.Dataset.from_json(sys.argv[2], cache_dir=sys.argv[3])
start = time.perf_counter()
rows.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns=["text"], load_from_cache_file=False)
print(time.perf_counter() - start)
"""


def corpus(size: int = 6_000_000) -> list[str]:
    """Half generated mixed text, and half paragraphs of Python's own library: code and English."""
    texts: list[str] = mixed_texts(size // 2)
    remaining = size // 2
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        if remaining > 0:
            texts += path.read_text(errors="replace").split("\n\n")
            remaining -= path.stat().st_size
    return texts


def train_like_gpt2(texts: list[str], folder: str) -> str:
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts[::3], 30_000, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.save(f"{folder}/tokenizer.json")
    return folder


def compare(
    rounds: int, threads: int, tokenizer_dir: str | None = None, against: Path | None = None
) -> dict[str, list[float]]:
    texts = corpus()
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    environment = os.environ | {
        "RAYON_NUM_THREADS": str(threads),
        "TOKENIZERS_PARALLELISM": "true",
        "HF_HUB_OFFLINE": "1",
    }
    peers = ["other build"] if against else ["tokenizers", "datasets.map"]
    speeds: dict[str, list[float]] = {name: [] for name in ["trainhost", *peers]}
    with tempfile.TemporaryDirectory() as folder:
        tokenizer_dir = tokenizer_dir or train_like_gpt2(texts, folder)
        rows = write_rows(Path(folder) / "rows.jsonl", ({"text": text} for text in texts))
        builds = {"trainhost": BUILD} | ({"other build": against} if against else {})
        commands = {
            name: [build / "tests/bin/tokenize", tokenizer_dir, rows, folder, str(threads)]
            for name, build in builds.items()
        }
        commands["tokenizers"] = [sys.executable, "-c", LIBRARY, tokenizer_dir, rows]
        commands["datasets.map"] = [sys.executable, "-c", DATASETS, tokenizer_dir, rows, folder]
        for _ in range(rounds):
            for name, each in speeds.items():
                each.append(megabytes / float(subprocess.check_output(commands[name], env=environment)))
    return speeds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--tokenizer_dir", help="by default one of GPT-2's kind is trained on the text")
    parser.add_argument("--against", type=Path, help="another build folder, in place of the library")
    print(json.dumps(compare(**vars(parser.parse_args()))))
