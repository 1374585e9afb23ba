"""Each version of the ABI stays as it was frozen."""

import hashlib
import json
import math
import os
import re

import pytest
from abi_changes import ABI, APPENDED, BREAKING, changed_sdk
from harness import DIGITS, TINY_MLP, TOOLCHAIN, fixture_plugin
from toolchain import CC, CXX, SDK_INCLUDE, WARNINGS, attempt, call

STRICT = ["-pedantic-errors", *WARNINGS, "-fsyntax-only"]
LANGUAGES = {
    "c11": [CC, "-xc", "-std=c11"],
    "c++11": [CXX, "-xc++", "-std=c++11"],
    "c++20": [CXX, "-xc++", "-std=c++20"],
}


def test_the_frozen_files_are_untouched():
    folders = list((ABI / "frozen").iterdir())
    minor = re.search(r"TRAINHOST_ABI_MINOR (\d+)u", (SDK_INCLUDE / "trainhost/plugin.h").read_text())[1]
    assert {folder.name for folder in folders} == {f"1.{each}" for each in range(int(minor) + 1)}
    for folder in folders:
        sums = dict(reversed(line.split()) for line in (folder / "SHA256SUMS").read_text().splitlines())
        files = [path for path in folder.rglob("*") if path.is_file() and path.name != "SHA256SUMS"]
        assert {os.path.relpath(path, folder): hashlib.sha256(path.read_bytes()).hexdigest() for path in files} == sums


def compile_layout(include, *flags, language="c11"):
    return attempt(*LANGUAGES[language], *STRICT, f"-I{include}", *flags, ABI / "layout.c")


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("dlpack", ["ours", "dlpack/dlpack.h", "ATen/dlpack.h"])
def test_the_layout_is_the_frozen_one_with_any_dlpack(language, dlpack):
    real = ["-isystem", TOOLCHAIN.parent / "include", "-include", dlpack]
    result = compile_layout(SDK_INCLUDE, *(["-DTRAINHOST_OWN_DLPACK"] if dlpack == "ours" else real), language=language)
    assert result.returncode == 0, result.stdout


CONSTANTS = {
    "a renumbered event": ([("plugin.h", "TRAINHOST_EVENT_LOG = 10", "TRAINHOST_EVENT_LOG = 18")], "EVENT_LOG"),
    "another extension id": ([("ext/state.h", "trainhost.state/1", "trainhost.state/2")], "TRAINHOST_EXT_STATE"),
    "another id from 1.1": ([("ext/run.h", "trainhost.run/1", "trainhost.run/2")], "TRAINHOST_EXT_RUN"),
    "a size that misses the new field": (APPENDED[:1], "misses a field"),
}


@pytest.mark.parametrize("change", BREAKING | CONSTANTS)
def test_the_layout_asserts_catch(tmp_path, change):
    edits, name = (BREAKING | CONSTANTS)[change]
    result = compile_layout(changed_sdk(tmp_path, edits))
    assert any("error" in line and name in line for line in result.stdout.splitlines()), result.stdout


def test_the_layout_asserts_allow_an_appended_field(tmp_path):
    result = compile_layout(changed_sdk(tmp_path, APPENDED))
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_header_compiles_alone(tmp_path, language):
    patterns = ["*.h", "ext/*.h", *(["*.hpp"] if language == "c++20" else [])]
    headers = [path for pattern in patterns for path in (SDK_INCLUDE / "trainhost").glob(pattern)]
    for number, header in enumerate(headers):
        (tmp_path / f"{number}.c").write_text(f"#include <{header.relative_to(SDK_INCLUDE)}>\n")
    call(*LANGUAGES[language], *STRICT, "-Wconversion", f"-I{SDK_INCLUDE}", *tmp_path.iterdir())


def witness(trainhost, **settings):
    """Runs the plugin that was built from the frozen headers, and returns what it saw at each event."""
    run = TINY_MLP | {"max_steps": 10, "gradient_accumulation_steps": 2, "logging_steps": 1, "save_strategy": "no"}
    run |= {
        "max_eval_samples": 100,
        "eval_strategy": "steps",
        "eval_steps": 99,
        "do_eval": False,
        "metric_for_best_model": "loss",
        "seed": 5,
    }
    result = trainhost.run(run, "--plugin", fixture_plugin("frozen_witness"), **settings)
    texts = ("event", "metric_prefix", "checkpoint_dir", "instance_name")
    rows = [json.loads(line) for line in (result.out / "witness.jsonl").read_text().splitlines()]
    return result, [{key: value if key in texts else float(value) for key, value in row.items()} for row in rows]


def test_a_1_0_plugin_sees_what_1_0_promised(trainhost):
    (trainhost.folder / "few.csv").write_text("".join(DIGITS.read_text().splitlines(keepends=True)[:11]))
    result, rows = witness(trainhost, do_predict=True, test_file="few.csv")
    update = "step_begin substep_end gradients_ready pre_optimizer_step optimizer_step step_end log"
    evaluation = "evaluate_begin prediction_step prediction_step log evaluate"
    order = f"init_end train_begin epoch_begin {update} {update} {evaluation} save {update} epoch_end log train_end"
    assert [row["event"] for row in rows] == f"{order} evaluate_begin prediction_step predict exit".split()

    def saw(event, index=0, **expected):
        row = [row for row in rows if row["event"] == event][index]
        assert {key: row.get(key) for key in expected} == expected
        return row

    start = saw("init_end", type=0, abi_major=1, instance_name="witness", option=2.5, seed=5, config_type=6, width=0)
    assert math.isnan(start["loss"]) and math.isnan(start["best_metric"])
    assert "printed by the witness" in result.text and "witness: logged by the witness" in result.text
    saw("train_begin", rank=0, local_rank=0, world_size=1, max_steps=10, resumed_step=-1, logging_steps=1, loss_scale=1)
    saw("step_begin", global_step=0, rate=0.125, memory_status=3, best_global_step=-1)
    saw("gradients_ready", element_count=16 * 64, one_count=16 * 64, other_count=16 * 64)
    saw("step_end", global_step=1, num_samples_seen=64, num_input_tokens_seen=0)
    saw("log", **{"metric witness/steps": 1, "metric witness/histogram": 7, "metric loss": None})
    assert saw("log", 1, global_step=2)["metric loss"] > 0
    saw("prediction_step", 1, metric_prefix="eval", batch_index=1, batch_count=2, one_count=360, other_count=36)
    eval_loss = saw("evaluate", best_global_step=-1)["metric eval_loss"]
    saw("save", checkpoint_dir=str(result.out / "checkpoint-2"), best_global_step=2, best_metric=eval_loss)
    saw("train_end", global_step=3, latest=3)
    assert saw("predict", metric_prefix="test")["metric test_loss"] > 0
    saw("exit", type=17, exit_reason=2, exit_code=0)
    assert "the witness has seen enough" in result.text

    _, rows = witness(trainhost, out="resumed", resume_from_checkpoint=str(result.out / "checkpoint-2"))
    saw("init_end", resumed_step=2, steps_seen=2)
    saw("train_end", global_step=3)


def test_a_1_0_optimizer_and_reader_still_train(trainhost):
    (trainhost.folder / "signs.rows").touch()
    run = {"model": {"type": "mlp", "hidden": [4]}, "train_file": "signs.rows", "max_steps": 40, "logging_steps": 10}
    optimizer = {"name": "plain", "kwargs": {"lr": 0.5}}
    plugin = ("--plugin", fixture_plugin("frozen_provider"))
    losses = trainhost.run(run, *plugin, optimizer=optimizer).logged("loss")
    assert losses[-1] < losses[0] / 4
    built_in = trainhost.run(run, *plugin, out="sgd", optimizer=optimizer | {"name": "sgd"})
    assert losses == pytest.approx(built_in.logged("loss"), abs=1e-4)
