#!/usr/bin/env python
"""Real models from the Hub: trainhost generate prints what transformers generates, greedy and sampled."""

import subprocess
import sys
from typing import Any

import torch
import transformers as hf
from harness import BINARY

MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
SEED, TOKENS = 1, 64
STORY = "The lighthouse keeper had not seen a ship in 40 days. " * 12 + "On the next morning, she"
CASES: list[tuple[str, dict[str, Any]]] = [
    ("Once upon a time", {}),
    ("def fibonacci(n):\n", {}),
    ("日本の首都は", {}),
    (STORY, {"repetition_penalty": 1.3}),
    ("<|im_start|>user\nName three rivers.<|im_end|>\n<|im_start|>assistant\n", {}),
    ("The meaning of life is", {"do_sample": True}),
    ("The meaning of life is", {"do_sample": True, "temperature": 0.8, "top_k": 0, "top_p": 0.9}),
]


def check(name: str) -> None:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    total = 0
    for prompt, options in CASES:
        inputs = tokenizer(prompt, return_tensors="pt")
        torch.manual_seed(SEED)
        ids = model.generate(**inputs, max_new_tokens=TOKENS, **options)[0, inputs["input_ids"].shape[1] :]
        flags = options | {"max_new_tokens": TOKENS} | ({"seed": SEED} if "do_sample" in options else {})
        command = [str(BINARY), "generate", name, "--prompt", prompt, *(f"--{key}={flags[key]}" for key in flags)]
        ours, theirs = subprocess.check_output(command).decode(), tokenizer.decode(ids, skip_special_tokens=True)
        assert ours == theirs, (prompt, options, ours, theirs)
        total += len(ids)
    print(f"{name}: the same text for {len(CASES)} prompts, {total} tokens in all")


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    print(f"transformers {hf.__version__}, torch {torch.__version__}")
    for each in sys.argv[1:] or MODELS:
        check(each)
