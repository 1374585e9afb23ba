"""Trains a benchmark's run file in Python, and leaves the files that trainhost with the stopwatch leaves.

Usage: python baselines.py trainer|lightning|bare RUN.json

Each contender imports only what it needs, because start-up is measured too.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

Batch = dict[str, torch.Tensor]
Settings = dict[str, Any]

times: list[int] = []


def note_time(*_args: Any, **_kwargs: Any) -> None:
    times.append(time.monotonic_ns())


class Mlp(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> Batch:
        return {"loss": torch.nn.functional.cross_entropy(self.layers(inputs), labels)}


def load_model(run: Settings) -> torch.nn.Module:
    if "model" in run:
        return Mlp()
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(run["model_name_or_path"]).train()


def batches(run: Settings) -> Iterator[Batch]:
    """Slices of tensors in memory, the cheapest loader there is."""
    columns, size = load_file(run["train_file"]), run["per_device_train_batch_size"]
    for step in range(run["max_steps"]):
        first = step * size % len(columns["labels"])
        yield {name: column[first : first + size] for name, column in columns.items()}


def fused_adamw(model: torch.nn.Module, run: Settings) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), run["learning_rate"], weight_decay=run["weight_decay"], fused=True)


def bare(run: Settings) -> float:
    model = load_model(run)
    optimizer = fused_adamw(model, run)
    total = 0.0
    for batch in batches(run):
        note_time()
        loss = model(**batch)["loss"]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), run["max_grad_norm"], foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        total += loss.item()
        note_time()
    return total / run["max_steps"]


def lightning(run: Settings) -> float:
    from lightning import LightningModule, Trainer

    class Module(LightningModule):
        on_train_batch_start = on_train_batch_end = note_time

        def __init__(self) -> None:
            super().__init__()
            self.model, self.total = load_model(run), 0.0

        def training_step(self, batch: Batch) -> torch.Tensor:
            loss = self.model(**batch)["loss"]
            self.total += loss.item()
            return loss

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return fused_adamw(self.model, run)

    module = Module()
    loop = Trainer(
        accelerator="cpu", barebones=True, max_steps=run["max_steps"], gradient_clip_val=run["max_grad_norm"]
    )
    loop.fit(module, batches(run))
    return module.total / run["max_steps"]


def trainer(run: Settings) -> float:
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Stopwatch(TrainerCallback):
        on_step_begin = on_step_end = note_time

    not_arguments = ("model", "model_name_or_path", "train_file", "validation_split_percentage")
    arguments = {key: value for key, value in run.items() if key not in not_arguments}
    loop = Trainer(
        model=load_model(run),
        args=TrainingArguments(**arguments, optim="adamw_torch_fused", report_to="none", dataloader_pin_memory=False),
        train_dataset=torch.utils.data.StackDataset(**load_file(run["train_file"])),
        callbacks=[Stopwatch()],
    )
    return loop.train().training_loss


def main() -> None:
    run = json.loads(Path(sys.argv[2]).read_text())
    loss = {"trainer": trainer, "lightning": lightning, "bare": bare}[sys.argv[1]](run)
    if os.environ.get("RANK", "0") != "0":
        return
    output = Path(run["output_dir"])
    output.mkdir(exist_ok=True)
    (output / "train_results.json").write_text(json.dumps({"train_loss": loss}))
    (output / "stopwatch.txt").write_text("\n".join(map(str, times)))


if __name__ == "__main__":
    main()
