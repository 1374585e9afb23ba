"""The plugins of docs/callback-actions.md, built as they are printed and run on the real host."""

import math
import re

import pytest
from harness import ROOT, TINY_LM, TINY_MLP
from safetensors.numpy import load_file
from text_samples import language_model, train_tokenizer, write_rows
from toolchain import CXX, SDK_INCLUDE, WARNINGS, call, check_plugin

BLOCKS = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/callback-actions.md").read_text(), re.DOTALL)
EXAMPLES = {re.search(r'\.id = "(\w+)"', block)[1]: block for block in BLOCKS}
COMPILE = [CXX, "-std=c++20", *WARNINGS, f"-I{SDK_INCLUDE}"]


def build(trainhost, name, *check_flags):
    source, library = trainhost.folder / f"{name}.cpp", trainhost.folder / f"lib{name}.so"
    source.write_text(EXAMPLES[name])
    call(*COMPILE, "-fPIC", "-c", source, "-o", source.with_suffix(".o"))
    call(CXX, "-shared", f"-Wl,--version-script={ROOT}/sdk/cmake/plugin.map", source.with_suffix(".o"), "-o", library)
    assert "ok    handlers" in check_plugin(trainhost, library, *check_flags)
    return ["--plugin", library]


def test_each_example_has_a_test():
    assert all(f"test_{name}" in globals() for name in EXAMPLES)


def test_next_token(trainhost):
    plugin = build(trainhost, "next_token", "--language_model")
    assert "add --language_model" in check_plugin(trainhost, plugin[1], "--only", "events", code=1)
    # Rows that count, of several lengths: only the shifted labels can be learned, and some are padding.
    rows = trainhost.folder / "rows.jsonl"
    write_rows(rows, [{"input_ids": [(start + i) % 8 for i in range(5 + start % 3)]} for start in range(8)])
    settings = {"train_file": str(rows), "validation_file": str(rows), "max_steps": 60, "learning_rate": 0.02}
    result = trainhost.run(TINY_LM, *plugin, **settings, eval_strategy="steps", eval_steps=60, eval_on_start=True)
    accuracy = result.logged("eval_next_token")
    assert accuracy[0] < 0.5 and accuracy[-1] == 1


def test_story(trainhost):
    plugin = build(trainhost, "story")
    test = re.search(r"```c\n(.*?)```", (ROOT / "docs/testing-plugins.md").read_text(), re.DOTALL)[1]
    program = f"#include <trainhost/testing.h>\nint main() {{\n{test}}}"
    call(*COMPILE, "story.o", "-xc++", "-", "-o", "test", stdin=program, cwd=trainhost.folder)
    call(trainhost.folder / "test", cwd=trainhost.folder)

    model = language_model(trainhost.folder / "model", train_tokenizer("gpt2"))
    text = str(ROOT / "examples/data/lighthouse.txt")
    result = trainhost.run(model, *plugin, train_file=text, validation_file=text, block_size=32, eval_strategy="epoch")
    assert result.logged("probe_loss") == [pytest.approx(math.log(1600), abs=0.1)]  # an untrained model's


def test_suspects(trainhost):
    run = TINY_MLP | {"per_device_train_batch_size": 2, "max_steps": 3, "resume_from_checkpoint": "auto"}
    plugin = build(trainhost, "suspects")
    paused = trainhost.run(run, *plugin, "--set", "suspects.above=0", code=75)
    assert re.search(r"a high loss, from the rows \d+ \d+", paused.text)
    assert paused.checkpoints == [1]
    assert trainhost.run(run, *plugin).state["global_step"] == 3


def test_biases_first(trainhost):
    result = trainhost.run(TINY_MLP, *build(trainhost, "biases_first"), max_steps=3, save_steps=1)
    first, second, third = (load_file(result.out / f"checkpoint-{step}/model.safetensors") for step in (1, 2, 3))
    for name in (each for each in first if each.endswith(("weight", "bias"))):
        assert (first[name] != second[name]).any() == name.endswith("bias")
        assert (second[name] != third[name]).any()
