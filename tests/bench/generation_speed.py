"""Greedy generation with distilgpt2's architecture. Prints each round's milliseconds for a token as JSON.

Usage: python generation_speed.py ROUNDS BUILD [OTHER_BUILD]

Without another build, the second contender is transformers' generate. A time is from the first new token to the last.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers
from workloads import DISTILGPT2

PROMPT, TOKENS = "abcdefghijklmnop", 128


class Stopwatch:
    """A streamer for generate, which hands it the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        del self.times[0]


def in_transformers(model: Any, tokenizer: Tokenizer) -> tuple[float, str]:
    watch = Stopwatch()
    ids = model.generate(torch.tensor([tokenizer.encode(PROMPT).ids]), max_new_tokens=TOKENS, streamer=watch)
    return watch.times[-1] - watch.times[0], tokenizer.decode(ids[0, len(PROMPT) :].tolist())


def in_trainhost(build: str, folder: str) -> tuple[float, str]:
    command = [f"{build}/bin/trainhost", "generate", folder, "--prompt", PROMPT, "--max_new_tokens", str(TOKENS)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    with subprocess.Popen([*command, "--use_cpu"], stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None
        read = partial(os.read, process.stdout.fileno(), 1 << 16)
        pieces = [(time.perf_counter(), piece) for piece in iter(read, b"")]
    return pieces[-1][0] - pieces[0][0], b"".join(piece for _, piece in pieces).decode()


def main() -> None:
    rounds, *builds = sys.argv[1:]
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(**DISTILGPT2, eos_token_id=None, initializer_range=0.1)
    model = hf.AutoModelForCausalLM.from_config(config).eval()
    names = [*PROMPT, *map(str, range(len(PROMPT), config.vocab_size))]
    tokenizer = Tokenizer(models.BPE({name: index for index, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        model.save_pretrained(folder)
        tokenizer.save(str(Path(folder) / "tokenizer.json"))
        os.sync()  # or the system would write them out during a measurement
        contenders = [partial(in_trainhost, build, folder) for build in builds]
        contenders = [*contenders, partial(in_transformers, model, tokenizer)][:2]
        runs = [[contender() for contender in contenders] for _ in range(int(rounds))]
    if len({text for pair in runs for _, text in pair}) != 1:
        sys.exit(f"the contenders did not generate the same tokens: {runs}")
    print(json.dumps([[1e3 * seconds / (TOKENS - 1) for seconds, _ in each] for each in zip(*runs, strict=True)]))


if __name__ == "__main__":
    main()
