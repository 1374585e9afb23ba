"""Writes a workload's random data, starting weights and run file.

Usage: python make_inputs.py WORKLOAD FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from workloads import WORKLOADS, Workload


def make_table(workload: Workload, folder: Path) -> dict[str, Any]:
    rows = workload.batch * 500
    save_file({"inputs": torch.randn(rows, 784), "labels": torch.arange(rows) % 10}, folder / "train.safetensors")
    return {"model": {"type": "mlp", "hidden": [128], "input_scaling": "none"}}


def make_language_model(workload: Workload, config: dict[str, Any], folder: Path) -> dict[str, Any]:
    import transformers as hf

    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(**config, use_cache=False))
    model.save_pretrained(folder / "model")
    # Few distinct tokens, so that the loss falls and tells whether the contenders did the same work.
    ids = torch.randint(64, (workload.batch * workload.steps, workload.length))
    labels = ids.clone()
    labels[:, 0] = -100  # some versions of Trainer would count it as a target
    save_file({"input_ids": ids, "labels": labels}, folder / "train.safetensors")
    return {"model_name_or_path": str(folder / "model")}


def main() -> None:
    workload, folder = WORKLOADS[sys.argv[1]], Path(sys.argv[2])
    torch.manual_seed(0)
    config = workload.config
    model = make_table(workload, folder) if config is None else make_language_model(workload, config, folder)
    settings = {
        "train_file": str(folder / "train.safetensors"),
        "validation_split_percentage": 0,
        "per_device_train_batch_size": workload.batch,
        "max_steps": workload.steps,
        "train_sampling_strategy": "sequential",
        "learning_rate": 1e-4,
        "weight_decay": 0.0,
        "max_grad_norm": 1.0,
        "lr_scheduler_type": "constant",
        "logging_strategy": "no",
        "save_strategy": "no",
        "disable_tqdm": True,
        "use_cpu": True,
    }
    (folder / "run.json").write_text(json.dumps(model | settings))


if __name__ == "__main__":
    main()
