"""trainhost sft against TRL's SFTTrainer, from the same seed, which gives the same adapter and order of rows."""

import pytest
from chat_models import RUN, TEMPLATE, chat_model, make_rows, sft, train_with_trl
from harness import Trainhost
from scripts import mpirun
from text_samples import write_rows

PACKED = {"packing": True, "max_length": 128}
ASSISTANT = {"assistant_only_loss": True}
FORMS = {
    "text": {},
    "completion": {},
    "messages": ASSISTANT,
    "chat_completion": {},
    "sharegpt": {},
    "alpaca": {},
    "tools": ASSISTANT,
}
CASES = {form: ("llama", form, settings) for form, settings in FORMS.items()}
CASES |= {f"{form}_packed": ("llama", form, settings | PACKED) for form, settings in FORMS.items()}
CASES |= {
    "tools_packed": ("llama", "tools", ASSISTANT | PACKED | {"max_length": 500}),
    "whole_prompt": ("llama", "completion", {"completion_only_loss": False, "gradient_accumulation_steps": 3}),
    "truncated": ("llama", "messages", ASSISTANT | {"max_length": 30}),
    "truncated_at_start": ("llama", "messages", {"max_length": 30, "truncation_mode": "keep_end"}),
    "split": ("llama", "messages", PACKED | {"max_length": 40, "packing_strategy": "bfd_split"}),
    "wrapped": ("llama", "text", PACKED | {"max_length": 40, "packing_strategy": "wrapped"}),
    "other_end": ("llama", "text", {"eos_token": "<end>"}),
    "usual_targets": ("llama", "text", {"lora_target_modules": None, "use_rslora": True, "weight_decay": 0.1}),
    "saved_modules": ("llama", "text", {"lora_modules_to_save": ["lm_head", "norm"]}),
    "no_adapter": ("llama", "messages", {"use_peft": False, "lora_target_modules": None, "learning_rate": 1e-4}),
    "adafactor": ("llama", "text", {"use_peft": False, "optim": "adafactor", "weight_decay": 0.1}),
    "gpt2": ("gpt2", "messages", PACKED),
    "qwen3": ("qwen3", "messages", PACKED),
    "gemma3": ("gemma3_text", "messages", PACKED),
    "qwen3_whole": ("qwen3", "text", {"use_peft": False, "learning_rate": 1e-4}),
    "gemma3_whole": ("gemma3_text", "text", {"use_peft": False, "learning_rate": 1e-4}),
}


def assert_same_logs(result, trainer, keys=("loss", "mean_token_accuracy", "entropy"), count=20):
    for key in keys:
        theirs = [row[key] for row in trainer.state.log_history if key in row]
        assert len(theirs) == count
        assert result.logged(key)[:count] == pytest.approx(theirs, abs=1e-4), key


@pytest.mark.parametrize(("family", "form", "changes"), CASES.values(), ids=CASES)
def test_twenty_steps(trainhost, family, form, changes):
    settings = RUN | {"model_name_or_path": chat_model(trainhost.folder / "model", family)} | changes
    ours, theirs = make_rows(form)
    trainer = train_with_trl(settings, theirs, trainhost.folder / "theirs")
    for tuned in (True, False):
        result = sft(trainhost, settings | {"tuned_kernels": tuned}, rows=ours, out=f"tuned-{tuned}")
        assert_same_logs(result, trainer)
    if not settings.get("packing"):  # there TRL counts the padding too
        assert_same_logs(result, trainer, ["num_tokens"])


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """TRL's own defaults, but for the precision."""
    folder = tmp_path_factory.mktemp("evaluated")
    rows, _ = make_rows("messages", 160)
    settings = ASSISTANT | {"model_name_or_path": chat_model(folder / "model"), "bf16": False, "num_train_epochs": 1}
    settings |= {"eval_strategy": "steps"}
    trainer = train_with_trl(settings, rows, folder / "theirs", rows[:13])
    return settings | {"validation_file": write_rows(folder / "validation.jsonl", rows[:13])}, rows, trainer


def test_the_defaults_and_the_evaluation(trainhost, evaluated):
    settings, rows, trainer = evaluated
    result = sft(trainhost, settings, rows=rows)
    keys = ("loss", "mean_token_accuracy", "entropy", "eval_loss", "eval_mean_token_accuracy", "eval_entropy")
    assert_same_logs(result, trainer, keys, 2)
    rates = [row["learning_rate"] for row in trainer.state.log_history if "learning_rate" in row]
    assert result.logged("learning_rate") == pytest.approx(rates)
    assert result.json("generation_config.json")["eos_token_id"] == trainer.model.generation_config.eos_token_id


def test_a_template_without_marks_gives_the_same_mask(trainhost, evaluated):
    settings, rows, trainer = evaluated
    assert_same_logs(sft(trainhost, settings | {"chat_template": TEMPLATE}, rows=rows), trainer, count=2)


def test_two_ranks_log_what_one_does(tmp_path, evaluated):
    settings, rows, trainer = evaluated
    result = sft(Trainhost(tmp_path), settings | {"per_device_train_batch_size": 4}, rows=rows, launcher=mpirun(2))
    assert_same_logs(result, trainer, ("loss", "mean_token_accuracy", "entropy", "num_tokens"), 2)
