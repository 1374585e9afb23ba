"""Includes point one way, and the host names no model, task, tokenizer, data format or tracker."""

import pytest
from harness import ROOT
from layout import CHECKS, HOST_LEVELS, PARTS, includes, plugin_names, violations


@pytest.mark.parametrize("check", CHECKS)
def test_the_product_keeps_its_layout(check):
    found = check(ROOT)
    assert not found, "\n".join(found)


def test_the_checks_see_the_product():
    files = {file for file, _ in includes(ROOT)}
    assert {file.parts[0] for file in files} == set(PARTS)
    assert {file.parts[1] for file in files if file.parts[0] == "host"} == set(HOST_LEVELS)
    assert {"gpt2", "pt2", "csv", "parquet", "tensorboard", "wandb", "mlflow", "comet"} <= plugin_names(ROOT)


SOUND_TREE = {
    "sdk/include/trainhost/plugin.h": "#include <stdint.h>",
    "base/a.hpp": "#include <trainhost/plugin.h>",
    "host/main.cpp": '#include "host/app/a.hpp"',
    "host/app/a.hpp": '#include "host/loop/a.hpp"',
    "host/loop/a.hpp": '#include "host/data/a.hpp"\n#include "host/model/a.hpp"',
    "host/data/a.hpp": '#include "../config/a.hpp"',
    "host/model/a.hpp": '#include "host/config/a.hpp"',
    "host/config/a.hpp": '#include "base/a.hpp"',
    "lib/nn/a.hpp": '#include "lib/rows/a.hpp"',
    "lib/rows/a.hpp": '#include "lib/http/a.hpp"\n#include "parse/a.hpp"',
    "lib/rows/parse/a.hpp": "",
    "lib/http/a.hpp": '#include "base/a.hpp"',
    "plugins/models/mamba/a.hpp": '#include "lib/nn/a.hpp"',
    "plugins/models/mamba/a.cpp": '#include "a.hpp"',
    "plugins/data/text/a.hpp": "",
    "plugins/data/tokens/a.hpp": "",
    "plugins/data/safetensors/a.hpp": "",
    "plugins/callbacks/neptune/a.cpp": "TRAINHOST_PLUGIN_LOGGER",
    "plugins/callbacks/jsonl/a.cpp": "TRAINHOST_PLUGIN_LOGGER",
    "plugins/callbacks/progress/a.cpp": "TRAINHOST_PLUGIN_LOGGER",
    "tools/check/a.hpp": '#include "host/config/a.hpp"',
}


def violations_with(root, file, line):
    for name, text in (SOUND_TREE | {file: f"{SOUND_TREE.get(file, '')}\n{line}"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return violations(root)


@pytest.mark.parametrize(
    ("file", "header", "words"),
    [
        ("host/config/a.hpp", '"host/loop/a.hpp"', "host/loop is not below host/config"),
        ("host/loop/a.hpp", '"../app/a.hpp"', "host/app is not below host/loop"),
        ("host/data/a.hpp", '"host/model/a.hpp"', "host/model is not below host/data"),
        ("host/model/a.hpp", "<host/data/a.hpp>", "host/data is not below host/model"),
        ("host/misc/a.hpp", '"base/a.hpp"', "host/misc has no place"),
        ("host/app/a.hpp", '"lib/nn/a.hpp"', "host/ must not include lib/"),
        ("host/app/a.hpp", '"tools/check/a.hpp"', "host/ must not include tools/"),
        ("host/app/a.hpp", '"plugins/data/text/a.hpp"', "host/ must not include plugins/"),
        ("host/app/a.hpp", '"found_by_a_flag.hpp"', "name it from the root"),
        ("sdk/include/trainhost/plugin.h", '"base/a.hpp"', "sdk/ must not include base/"),
        ("base/a.hpp", '"lib/nn/a.hpp"', "base/ must not include lib/"),
        ("base/a.hpp", '"host/config/a.hpp"', "base/ must not include host/"),
        ("lib/nn/a.hpp", '"host/config/a.hpp"', "lib/ must not include host/"),
        ("lib/nn/a.hpp", '"plugins/data/text/a.hpp"', "lib/ must not include plugins/"),
        ("lib/nn/a.hpp", '"tools/check/a.hpp"', "lib/ must not include tools/"),
        ("lib/http/a.hpp", '"lib/nn/a.hpp"', "lib/http includes lib/nn"),
        ("lib/rows/parse/a.hpp", '"lib/rows/a.hpp"', "lib/rows/parse includes lib/rows"),
        ("plugins/data/text/a.hpp", '"../tokens/a.hpp"', "another plugin"),
        ("plugins/data/text/a.hpp", '"host/config/a.hpp"', "plugins/ must not include host/"),
    ],
)
def test_a_planted_include_is_found(tmp_path, file, header, words):
    (found,) = violations_with(tmp_path, file, f"#include {header}")
    assert words in found


@pytest.mark.parametrize(
    "line",
    [
        'if (type == "mamba") {}',
        "// As Neptune shows it.",
        'load("libneptune.so");',
        "class MambaConfig;",
        "bool isCausalLM;",
        "Task::causal_lm",
        'name.find(".wte.")',
        "int vocab_size;",
        "// GPT-2 has no such key.",
        '"tokenizer.json"',
        '"metrics.jsonl"',
        'provider("data:text")',
        "// The text reader needs it.",
        'if (reader == "safetensors") {}',
    ],
)
def test_a_planted_name_is_found(tmp_path, line):
    (found,) = violations_with(tmp_path, "host/loop/a.hpp", line)
    assert found.startswith("host/loop/a.hpp:3 names ")


@pytest.mark.parametrize(
    "line",
    [
        "std::string text;  // counts the tokens",
        'write("model.safetensors", "predictions.jsonl");',
        'const char* types[] = {"int", "text"};',
        'load("progress");',
        "newtext(subceiling, itemset, Robert, block.size, WTERMSIG(status));",
    ],
)
def test_plain_words_pass(tmp_path, line):
    assert violations_with(tmp_path, "host/loop/a.hpp", line) == []
