"""What the tests of the callbacks that act on a run share."""

import json
import signal

from harness import ROOT
from scripts import AUTO, assert_same_run, signal_at
from text_samples import language_model, train_tokenizer

PROMPTS = ["The keeper", ' "night" <b>\n']


def text_run(folder, style="gpt2"):
    """A GPT-2 with dropout and a tokenizer, and 12 steps with 3 evaluations."""
    from tokenizers import decoders

    tokenizer = train_tokenizer(style, vocab_size=400)
    tokenizer.decoder = decoders.ByteLevel()
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "n_embd": 16, "initializer_range": 0.3, "eos_token_id": 2}
    return language_model(folder / "model", tokenizer, **sizes, bos_token_id=2, resid_pdrop=0.1) | {
        "train_file": str(ROOT / "examples/data/lighthouse.txt"),
        "validation_split_percentage": 20,
        "max_eval_samples": 4,
        "block_size": 16,
        "learning_rate": 0.01,
        "max_steps": 12,
        "eval_strategy": "steps",
        "eval_steps": 4,
        "logging_steps": 1,
        "report_to": ["jsonl"],
    }


def records(result):
    """metrics.jsonl without the keys that depend on the clock."""
    rows = map(json.loads, (result.out / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if not k.endswith(("_runtime", "_per_second"))} for row in rows]


def logged(result, name):
    """The (step, value) of each record with that name."""
    return [(row["step"], row[name]) for row in records(result) if name in row]


def assert_survives_kill(trainhost, run, unbroken, step, **how):
    """Kills the run at the start of the update after `step`, and resumes it from a checkpoint."""
    # With a listener to the save event, each checkpoint is on disk before the next step.
    plugins = run["plugins"] | {"trace": {}, "killer": signal_at("step_begin", step, signal.SIGKILL)}
    assert trainhost.run(run, out="killed", plugins=plugins, code=None, **how).code not in (0, 1, 2, 75)
    resumed = trainhost.run(run, *AUTO, out="killed", plugins=plugins, **how)
    assert f"checkpoint-{step - step % run['save_steps']}" in resumed.text
    assert_same_run(resumed, unbroken)
    assert records(resumed) == records(unbroken)
