#!/usr/bin/env python
"""The chat guide on its real model, and the memory of a LoRA step on a model of a billion weights."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, ROOT
from test_data_files import MEASURE

ANSWERS = {
    "My bill is far too high this time. Fix it now, please!": {"topic": "billing", "urgent": True},
    "The map does not load in Firefox": {"topic": "bug", "urgent": False},
    "Where is my package?": {"topic": "shipping", "urgent": False},
}
LLAMA_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}


def check_guide(folder: Path) -> None:
    command = [str(BINARY), "sft", "--config", str(ROOT / "examples/chat.yaml")]
    subprocess.run([*command, "--dry_run"], cwd=folder, check=True, capture_output=True)  # downloads
    start = time.monotonic()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.monotonic() - start
    for prompt, expected in ANSWERS.items():
        ask = [str(BINARY), "generate", "runs/chat", "--chat", "--max_new_tokens", "100", "--prompt", prompt]
        answer = subprocess.check_output(ask, cwd=folder, text=True)
        assert answer == json.dumps(expected), (prompt, answer)
    print(f"The guide's run took {seconds:.0f} s, and its model answers {len(ANSWERS)} new requests and stops")


def check_memory(folder: Path) -> None:
    import torch
    import transformers as hf

    hf.logging.disable_progress_bar()
    model = hf.AutoModelForCausalLM.from_config(hf.LlamaConfig(**LLAMA_1B), dtype=torch.bfloat16)
    model.save_pretrained(folder / "large")
    (folder / "rows.jsonl").write_text(json.dumps({"input_ids": list(range(512))}))
    flags = "--model_name_or_path large --train_file rows.jsonl --output_dir out --use_peft --max_steps 1"
    flags += " --lora_target_modules all-linear --per_device_train_batch_size 1"
    measured = [sys.executable, "-c", MEASURE, str(BINARY), "sft", *flags.split()]
    peak = int(subprocess.check_output(measured, cwd=folder, stderr=subprocess.STDOUT).split()[-1]) * 1024 / 1e9
    print(f"A LoRA step on {model.num_parameters():,} weights in bfloat16 peaked at {peak:.2f} GB")
    assert peak < 3.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check_guide(Path(name))
        check_memory(Path(name))
