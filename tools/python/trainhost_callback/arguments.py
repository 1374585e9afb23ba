"""The run's settings as transformers' objects: TrainingArguments, TrainerState and the tokenizer."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import IntervalStrategy, SchedulerType
from transformers.trainer_utils import HubStrategy, SaveStrategy
from transformers.training_args import OptimizerNames

from trainhost_callback.errors import StandIn, describe

ENUMS = {
    "eval_strategy": IntervalStrategy,
    "logging_strategy": IntervalStrategy,
    "save_strategy": SaveStrategy,
    "hub_strategy": HubStrategy,
    "lr_scheduler_type": SchedulerType,
    "optim": OptimizerNames,
}


class TrainingArguments(transformers.TrainingArguments):
    """Without the set-up of devices, a process group and trackers, and without checks that trainhost does not need."""

    def __post_init__(self) -> None:
        for name, kind in ENUMS.items():
            value = getattr(self, name)
            setattr(self, name, next((each for each in kind if each == value), value))
        for name in ("logging_steps", "eval_steps", "save_steps", "warmup_steps"):
            if (getattr(self, name) or 0) >= 1:
                setattr(self, name, int(getattr(self, name)))
        for name in ("report_to", "debug", "fsdp"):
            setattr(self, name, [] if getattr(self, name) in (None, "", "none", ["none"]) else getattr(self, name))
        self.warmup_steps: float = self.warmup_steps or getattr(self, "warmup_ratio", None) or 0
        self.mixed_precision = "fp16" if self.fp16 else "bf16" if self.bf16 else "no"
        self.distributed_state = self.deepspeed_plugin = None
        self._n_gpu = 0
        self._world_size = 1

    @property
    def _setup_devices(self) -> Any:
        import torch

        return torch.device("cpu")  # where the callback's tensors are

    @property
    def n_gpu(self) -> int:
        return 0

    @property
    def world_size(self) -> int:
        return self._world_size

    @property
    def process_index(self) -> int:
        return 0

    local_process_index = process_index


def training_arguments(settings: dict[str, Any], world_size: int) -> Any:
    names = [field.name for field in dataclasses.fields(transformers.TrainingArguments) if field.init]
    args = TrainingArguments(**{name: settings[name] for name in names if settings.get(name) is not None})
    args._world_size = world_size
    return args


def state_fields(state: Any, args: Any) -> dict[str, Any]:
    """Those of TrainerState that follow from the host's state."""
    best_step = state.best_global_step if state.best_global_step >= 0 else None
    best = None if best_step is None else f"{args.output_dir}/checkpoint-{best_step}"
    return {
        "epoch": state.epoch,
        "global_step": state.global_step,
        "max_steps": state.max_steps,
        "num_train_epochs": state.num_train_epochs,
        "logging_steps": state.logging_steps,
        "eval_steps": state.eval_steps,
        "save_steps": state.save_steps,
        "train_batch_size": args.per_device_train_batch_size,
        "num_input_tokens_seen": 0 if args.include_num_input_tokens_seen == "no" else state.num_input_tokens_seen,
        "best_metric": None if math.isnan(state.best_metric) else state.best_metric,
        "best_global_step": best_step,
        # With load_best_model_at_end it is always saved, but may still be on its way to the disk.
        "best_model_checkpoint": best if best and (args.load_best_model_at_end or os.path.isdir(best)) else None,
    }


def tokenizer_folder(settings: dict[str, Any]) -> Path | None:
    """Where the host has found tokenizer.json. It has downloaded what a Hub id names."""
    for key in ("tokenizer_name", "model_name_or_path", "config_name", "model_weights"):
        if not (name := settings.get(key)):
            continue
        if os.path.exists(name):
            file = (Path(name) if os.path.isdir(name) else Path(name).parent) / "tokenizer.json"
        else:
            file = try_to_load_from_cache(
                name, "tokenizer.json", settings.get("cache_dir"), settings.get("model_revision")
            )
        if isinstance(file, str | Path) and os.path.isfile(file):
            return Path(file).parent
    return None


def load_tokenizer(settings: dict[str, Any]) -> Any:
    folder = tokenizer_folder(settings)
    if folder is None:
        return None
    try:
        kind = transformers.AutoTokenizer if (folder / "config.json").exists() else transformers.PreTrainedTokenizerFast
        return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # most callbacks do not need it
        return StandIn("processing_class", f"transformers cannot load it from {folder}: {describe(error)}")
