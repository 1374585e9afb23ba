#!/usr/bin/env python
"""Fine-tunes real models from the Hub as examples/distilgpt2.json does, here and in the newest Trainer."""

import json
import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from harness import ROOT, Trainhost

ENVIRONMENT = ROOT / ".envs/trainer"
MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
EXAMPLE = json.loads((ROOT / "examples/distilgpt2.json").read_text())
TEXT = ROOT / "examples" / EXAMPLE["train_file"]
SHARED = {key: EXAMPLE[key] for key in EXAMPLE if key in hf.TrainingArguments.__dataclass_fields__} | {
    "max_steps": 10,
    "logging_steps": 1,
    "eval_strategy": "no",
    "eval_on_start": False,
}
NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
TOLERANCE = 1e-3


def use_newest_trainer() -> None:
    """Starts again with the newest transformers that pip finds, over the test environment's PyTorch."""
    python = str(ENVIRONMENT / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--upgrade", "transformers", "accelerate"], check=True)
    os.execv(python, [python, *sys.argv])


def blocks(tokenizer: Any, lines: list[str]) -> list[dict[str, list[int]]]:
    size = EXAMPLE["block_size"]
    ids = list(chain.from_iterable(tokenizer(lines)["input_ids"]))
    return [dict.fromkeys(["input_ids", "labels"], ids[at : at + size]) for at in range(0, len(ids) - size + 1, size)]


def check(name: str, trainhost: Trainhost) -> None:
    changes = NO_DROPOUT if "gpt2" in name else {}
    # The real environment, for the user's cache, token, proxy and certificates.
    ours = trainhost.run(
        EXAMPLE | SHARED | {"model_name_or_path": name, "train_file": str(TEXT)},
        *(["--config_overrides", ",".join(f"{key}=0.0" for key in changes)] if changes else []),
        env={"HF_HUB_OFFLINE": None, "OMP_NUM_THREADS": None, **os.environ},
    )

    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    lines = TEXT.read_text().splitlines(keepends=True)
    seam = round(len(lines) * EXAMPLE["validation_split_percentage"] / 100)
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **changes)
    if model.loss_type is None:
        # Trainer tells a causal model by its class's name. It misses GPT2LMHeadModel, counts each block's first token
        # as a target, and so logs (block_size - 1) / block_size of the loss that the model itself gives.
        print(f"{name}: setting loss_type, without which Trainer miscounts this model's targets")
        model.loss_type = "ForCausalLM"
    trainer = hf.Trainer(
        model=model,
        args=hf.TrainingArguments(str(trainhost.folder / "trainer"), use_cpu=True, disable_tqdm=True, **SHARED),
        train_dataset=blocks(tokenizer, lines[seam:]),
        eval_dataset=blocks(tokenizer, lines[:seam]),
        data_collator=hf.default_data_collator,
    )
    trainer.remove_callback(hf.PrinterCallback)
    trainer.train()
    theirs = [row["loss"] for row in trainer.state.log_history if "loss" in row] + [trainer.evaluate()["eval_loss"]]
    losses = [*ours.logged("loss"), ours.json("eval_results.json")["eval_loss"]]
    gap = max(abs(one - other) for one, other in zip(losses, theirs, strict=True))
    print(f"{name}: 10 losses ({losses[0]:.4f} to {losses[-2]:.4f}) and eval_loss are within {gap:.1e} of Trainer's")
    assert gap < TOLERANCE, (losses, theirs)

    reloaded, report = hf.AutoModelForCausalLM.from_pretrained(ours.out, output_loading_info=True)
    assert not any(report.values()), report
    sample = hf.AutoTokenizer.from_pretrained(ours.out)(lines[0], return_tensors="pt")
    assert sample["input_ids"][0].tolist() == tokenizer(lines[0])["input_ids"]
    with torch.no_grad():
        logits = reloaded.eval()(**sample).logits
        drift = (logits - trainer.model.eval()(**sample).logits).abs().max() / logits.abs().max()
        held_out = torch.tensor([row["input_ids"] for row in trainer.eval_dataset])
        reloaded_loss = reloaded(held_out, labels=held_out).loss.item()
    print(f"  from_pretrained: logits within {drift:.1e} of those of Trainer's model, relative to the largest,")
    print(f"  and a validation loss within {abs(reloaded_loss - losses[-1]):.1e} of the one that we reported")
    assert drift < TOLERANCE
    assert abs(reloaded_loss - losses[-1]) < 1e-4


if __name__ == "__main__":
    if Path(sys.prefix) != ENVIRONMENT:
        use_newest_trainer()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    print(f"transformers {hf.__version__}, torch {torch.__version__}")
    for each in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            check(each, Trainhost(Path(scratch)))
