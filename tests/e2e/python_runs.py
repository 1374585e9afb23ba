"""Runs the same Python callbacks under trainhost and under a real Trainer."""

import importlib.util
import json
import shutil
import string
import sys
from pathlib import Path

import pytest
from harness import REFERENCE, TINY_LM

CALLBACKS = Path(__file__).parent / "python_callbacks"
FOR_TRAINER = CALLBACKS / "for_trainer.py"
PYTHON = {"TRAINHOST_PYTHON": sys.executable}
RUN = TINY_LM | {
    "learning_rate": 0.01,
    "gradient_accumulation_steps": 2,
    "num_train_epochs": 5,
    "warmup_steps": 2,
    "weight_decay": 0.1,
    "logging_steps": 2,
    "eval_strategy": "steps",
    "eval_steps": 4,
    "save_steps": 4,
    "metric_for_best_model": "eval_loss",
}


def for_trainer():
    spec = importlib.util.spec_from_file_location("for_trainer", FOR_TRAINER)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def model_with_tokenizer(folder):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    shutil.copytree(REFERENCE / "models/tiny-llama", folder)
    tokens = ["<pad>", "<s>", "</s>", *string.ascii_letters[:45]]
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    return str(folder)


def train_with_trainer(run, out, callbacks, base=REFERENCE, tokenizer=None):
    from record import build_trainer

    trainer = build_trainer(run, base, out)
    trainer.callback_handler.processing_class = tokenizer
    for callback in callbacks:
        trainer.add_callback(callback)
    trainer.train()
    trainer.save_model()
    return trainer


def train_ten_with_trainer(run, out):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(run["model_name_or_path"])
    return train_with_trainer(run, out, for_trainer().Together(tokenizer).callbacks, tokenizer=tokenizer)


def notes(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.notes").read_text().splitlines()]


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, (*path, key)).items()}


def assert_same_notes(ours, theirs, name):
    assert leaves(notes(ours, name)) == pytest.approx(leaves(notes(theirs, name)), rel=1e-3), name


def assert_same_training(run, result, trainer):
    from weights import assert_same_changes, changes

    theirs = Path(trainer.args.output_dir)
    assert result.state["global_step"] == trainer.state.global_step < trainer.state.max_steps
    assert result.checkpoints == sorted(int(path.name.split("-")[1]) for path in theirs.glob("checkpoint-*"))
    assert_same_changes(*(changes(run["model_name_or_path"], each) for each in (result.out, theirs)))
