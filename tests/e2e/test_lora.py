"""Adapters: their files against PEFT, merging, resuming, and the frozen base."""

import json
import shutil
import signal

import pytest
from chat_models import FAMILIES, RUN, chat_model, make_rows, sft
from harness import TINY_LM, TINY_MLP
from safetensors.torch import load_file
from scripts import AUTO, signal_at
from test_language_models import IDS, evaluate, load
from text_samples import write_rows

ROWS, _ = make_rows("messages")
ADAPTER = "adapter_model.safetensors"


def loss_of(model):
    import torch

    with torch.no_grad():
        return model.eval()(torch.tensor(IDS), labels=torch.tensor(IDS)).loss.item()


def with_peft(base, adapter):
    import peft

    return peft.PeftModel.from_pretrained(load(base)[0], adapter)


def settings_for(trainhost, family="llama", **how):
    return RUN | {"model_name_or_path": chat_model(trainhost.folder / "model", family, **how), "learning_rate": 0.02}


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in FAMILIES),
        ("llama", {"lora_modules_to_save": ["embed_tokens"], "lora_target_modules": r".*\.1\..*_proj"}),
    ],
)
def test_peft_loads_ours_and_merging_changes_no_output(trainhost, family, changes):
    from transformers import AutoModelForCausalLM

    settings = settings_for(trainhost, family) | changes
    base, out = settings["model_name_or_path"], sft(trainhost, settings, rows=ROWS).out
    expected = loss_of(with_peft(base, out))
    assert abs(expected - loss_of(load(base)[0])) > 1e-3  # 16 times the tolerance below
    assert evaluate(trainhost, out) == pytest.approx(expected, rel=1e-5)
    if not changes:
        assert loss_of(AutoModelForCausalLM.from_pretrained(out)) == pytest.approx(expected, rel=1e-5)

    trainhost.command("merge", out, "--output_dir", "merged")
    merged, report = load(trainhost.folder / "merged")
    assert not any(report.values())
    assert loss_of(merged) == pytest.approx(expected, rel=1e-5)
    assert merged.generation_config.eos_token_id == [0, 2]
    assert "is not empty" in trainhost.command("merge", out, "--output_dir", "merged", code=2).text
    assert "is no adapter" in trainhost.command("merge", base, "--output_dir", "other", code=2).text


@pytest.fixture
def from_peft(trainhost):
    import peft

    base = chat_model(trainhost.folder / "model")
    config = peft.LoraConfig(r=3, target_modules=["k_proj", "up_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    model = peft.get_peft_model(load(base)[0], config)
    model.save_pretrained(trainhost.folder / "theirs")
    return trainhost.folder / "theirs", loss_of(model)


def test_training_goes_on_from_an_adapter_of_peft(trainhost, from_peft):
    folder, loss = from_peft
    assert evaluate(trainhost, folder) == pytest.approx(loss, rel=1e-5)
    run = {"model_name_or_path": str(folder), "max_steps": 2, "learning_rate": 1e-4}
    before, after = load_file(folder / ADAPTER), load_file(sft(trainhost, run, rows=ROWS).out / ADAPTER)
    assert before.keys() == after.keys()
    assert all(0 < (after[name] - before[name]).abs().max() < 1e-3 for name in before)
    assert "lora_r is 8, and the adapter" in sft(trainhost, run | {"lora_r": 8}, rows=ROWS, out="other", code=2).text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"use_dora": True}, "use_dora is true"),
        ({"bias": "all"}, 'bias is "all"'),
        ({"rank_pattern": {"k_proj": 2}}, "rank_pattern"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"r": 4}, "has the shape [3, "),
        ({"target_modules": ["k_proj"]}, "that its config does not describe"),
        ({"base_model_name_or_path": "/nowhere"}, "Correct base_model_name_or_path"),
    ],
)
def test_an_adapter_that_is_no_plain_lora_is_refused(trainhost, from_peft, change, words):
    file = from_peft[0] / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    assert words in trainhost.command("generate", from_peft[0], "--prompt", "a", code=2).text


@pytest.mark.parametrize("tuned", [True, False], ids=["tuned", "plain"])
def test_killed_and_resumed_it_ends_with_the_same_bits(trainhost, tuned):
    settings = settings_for(trainhost, dtype="bfloat16") | {
        "lora_dropout": 0.1,
        "neftune_noise_alpha": 5,
        "packing": True,
        "max_length": 128,
        "logging_steps": 3,
        "save_strategy": "steps",
        "save_steps": 4,
        "eval_strategy": "steps",
        "validation_split_percentage": 20,
        "load_best_model_at_end": True,
        "eos_token": "<end>",
        "tuned_kernels": tuned,
    }
    whole = sft(trainhost, settings, *AUTO, rows=ROWS, out="whole")
    settings["plugins"] = {"killer": signal_at("step_end", 11, signal.SIGKILL)}
    sft(trainhost, settings, *AUTO, rows=ROWS, code=-9)
    resumed = sft(trainhost, settings, *AUTO, rows=ROWS)
    assert "Resuming" in resumed.text
    assert (resumed.out / ADAPTER).read_bytes() == (whole.out / ADAPTER).read_bytes()
    assert resumed.history == whole.history
    assert "has ended already" in sft(trainhost, settings, *AUTO, rows=ROWS).text
    for name, off in (("lora_dropout", 0), ("neftune_noise_alpha", None)):
        other = sft(trainhost, settings | {name: off, "plugins": None}, rows=ROWS, out=name)
        assert other.logged("loss") != whole.logged("loss")


def test_a_checkpoint_holds_the_adapter_alone_and_guards_its_base(trainhost):
    settings = settings_for(trainhost) | {"save_strategy": "steps", "save_steps": 2, "max_steps": 2}
    checkpoint = sft(trainhost, settings, rows=ROWS).out / "checkpoint-2"
    assert not {"model.safetensors", "config.json"} & {path.name for path in checkpoint.iterdir()}
    for file in (ADAPTER, "optimizer.safetensors"):
        assert all(".lora_" in name for name in load_file(checkpoint / file))
    assert loss_of(with_peft(settings["model_name_or_path"], checkpoint)) > 0
    assert "of another run" in sft(trainhost, settings, rows=ROWS, code=2).text

    longer = settings | {"max_steps": 4}
    for change in ({"use_peft": False}, {"lora_alpha": 1}, {"chat_template": "{{ messages[-1].content }}"}):
        assert next(iter(change)) in sft(trainhost, longer | change, *AUTO, rows=ROWS, code=2).text
    chat_model(trainhost.folder / "model", dtype="float16")
    assert "has other weights" in sft(trainhost, longer, *AUTO, rows=ROWS, code=2).text


def test_a_bf16_base_gives_the_numbers_of_its_float32_copy(trainhost):
    import torch

    settings = settings_for(trainhost, dtype="bfloat16")
    wide = shutil.copytree(settings["model_name_or_path"], trainhost.folder / "wide")
    load(wide)[0].save_pretrained(wide)
    narrow = sft(trainhost, settings, rows=ROWS)
    assert narrow.json("base_config.json")["adapter"]["base_dtype"] == "bfloat16"
    assert narrow.history == sft(trainhost, settings | {"model_name_or_path": str(wide)}, rows=ROWS, out="w").history
    for flags, dtype in (((), torch.bfloat16), (("--dtype", "float32"), torch.float32)):
        trainhost.command("merge", narrow.out, "--output_dir", str(dtype), *flags)
        assert {each.dtype for each in load_file(trainhost.folder / str(dtype) / "model.safetensors").values()} == {
            dtype
        }


def test_bf16_on_a_cpu_without_its_units_is_float32(trainhost):
    run, env = TINY_LM | {"max_steps": 3}, {"ATEN_CPU_CAPABILITY": "avx2"}
    asked = trainhost.run(run, out="asked", bf16=True, env=env)
    assert "multiplies in float32" in asked.text
    assert asked.weights == trainhost.run(run, env=env).weights


def test_it_works_without_sft(trainhost):
    result = trainhost.run(TINY_LM, use_peft=True, max_steps=2)
    assert result.json("adapter_config.json")["target_modules"] == ["c_attn"]
    assert result.json("adapter_config.json")["fan_in_fan_out"] is True
    assert "mean_token_accuracy" not in result.text


@pytest.mark.parametrize(
    ("run", "code", "words"),
    [
        (TINY_LM | {"lora_target_modules": ["q_proj"]}, 2, "match no linear layer. Set lora_target_modules to all-"),
        (TINY_LM | {"lora_target_modules": ["c_attn", "lm_head"]}, 2, "Name it in lora_modules_to_save"),
        (TINY_LM | {"lora_target_modules": ["c_attn", "c_fx"]}, 0, "modules that the model lacks: c_fx"),
        (TINY_LM | {"use_peft": False, "lora_r": 2}, 0, "lora_r has no effect"),
        (TINY_LM | {"load_in_4bit": True}, 2, "stay in the file's bf16"),
        (TINY_MLP, 2, "use_peft needs a pretrained transformer"),
    ],
)
def test_settings_that_cannot_work(trainhost, run, code, words):
    assert words in trainhost.run({"use_peft": True} | run, "--dry_run", code=code).text


def test_the_taught_answer_comes_and_stops(trainhost):
    rows = [{"instruction": f"q{number}", "output": "ok then"} for number in range(8)]
    settings = settings_for(trainhost) | {"max_steps": 60, "lora_modules_to_save": ["lm_head"]}
    out = sft(trainhost, settings | {"train_file": write_rows(trainhost.folder / "rows.jsonl", rows)}).out
    assert trainhost.command("generate", out, "--chat", "--prompt", "q3").text == "ok then"
    cut = trainhost.command("generate", out, "--chat", "--prompt", "q3", "--max_new_tokens", 1).text
    assert "cut off before its end token" in cut
