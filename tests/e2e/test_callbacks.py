"""early_stopping, checkpoint_schedule, jsonl, telemetry and watch."""

import json
import math
import struct

import pytest
from harness import TINY_LM, TINY_MLP, fixture_plugin

QUIET = TINY_MLP | {"save_strategy": "no", "max_steps": 8}


def gated(**options):
    return {"gated": {"library": fixture_plugin("gated"), **options}}


def records(result):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    text = (result.out / "metrics.jsonl").read_text()
    assert text.endswith("\n")
    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def steady(rows):
    return [{k: v for k, v in row.items() if not k.endswith(("_runtime", "_per_second", "_flos"))} for row in rows]


def scored_run(scores, **early_stopping):
    return QUIET | {
        "eval_strategy": "steps",
        "eval_steps": 1,
        "metric_for_best_model": "score",
        "plugins": gated(scores=scores) | {"early_stopping": early_stopping},
    }


@pytest.mark.parametrize(
    ("scores", "options", "last_step", "reason"),
    [
        ([1, 2, 2, 3, 1, 2, 9, 9], {"patience": 2}, 6, "eval_score has not improved in 2 evaluations (best 3)"),
        ([1, 1.4, 1.8, 9, 9, 9, 9, 9], {"patience": 2, "threshold": 0.5}, 3, "by more than 0.5 in 2"),
        ([None, None, 9, 9, 9, 9, 9, 9], {"patience": 2}, 2, "has not improved in 2 evaluations"),
        ([1, None, 2, None, None, 9, 9, 9], {"patience": 2}, 5, "(best 2)"),
    ],
)
def test_early_stopping_counts_evaluations_without_improvement(trainhost, scores, options, last_step, reason):
    result = trainhost.run(scored_run(scores, **options))
    assert result.state["global_step"] == last_step
    assert reason in result.text


def test_the_last_and_the_closing_evaluation_stop_nothing(trainhost):
    result = trainhost.run(scored_run([1, 2, 3, 4, 5, 6, 7, 0]), do_eval=True)
    assert result.state["global_step"] == 8
    assert "has not improved" not in result.text


def test_patience_survives_a_resume(trainhost):
    run = scored_run([5, 1, 1, 1, 1, 1, 1, 1], patience=4) | {"save_strategy": "steps", "save_steps": 3}
    whole = trainhost.run(run, out="whole")
    resumed = trainhost.run(run, resume_from_checkpoint=str(whole.out / "checkpoint-3"))
    assert resumed.state["global_step"] == whole.state["global_step"] == 5


@pytest.mark.parametrize(
    ("plugin", "options", "settings", "advice"),
    [
        ("early_stopping", {}, {"metric_for_best_model": "loss"}, "Set eval_strategy"),
        ("early_stopping", {}, {"eval_strategy": "epoch"}, "Set metric_for_best_model"),
        ("early_stopping", {"patience": 0}, {}, "patience is 0"),
        ("checkpoint_schedule", {}, {}, "nothing to schedule"),
        ("checkpoint_schedule", {"frequencies": [[2, 10], [5, 10]]}, {}, "until must rise"),
        ("checkpoint_schedule", {"frequencies": [[0, 10]]}, {}, "1 or more"),
        ("checkpoint_schedule", {"frequencies": [2, 10]}, {}, "not a pair"),
        ("checkpoint_schedule", {"steps": [1.5]}, {}, "steps[0] must be a whole number"),
        ("watch", {"buckets": 10000}, {}, "from 0 to 512"),
    ],
)
def test_bad_options_are_refused_before_training(trainhost, plugin, options, settings, advice):
    assert advice in trainhost.run(QUIET, "--dry_run", plugins={plugin: options}, code=2, **settings).text


def test_kept_checkpoints_are_exempt_from_rotation(trainhost):
    plugins = {
        "milestones": {"library": "checkpoint_schedule", "steps": [0, 3, 99], "keep": True},
        "checkpoint_schedule": {"frequencies": [[1, 2], [2, 4]]},
    }
    result = trainhost.run(QUIET, plugins=plugins, save_total_limit=2)
    assert result.checkpoints == [0, 3, 6, 8]
    assert "steps lists 99, but the run ends at step 8" in result.text


@pytest.mark.parametrize(("minutes", "saved"), [(1e-12, [1, 2, 3]), (60, [])])
def test_checkpoints_by_the_clock(trainhost, minutes, saved):
    result = trainhost.run(QUIET, max_steps=3, plugins={"checkpoint_schedule": {"every_minutes": minutes}})
    assert result.checkpoints == saved


LOGGED = TINY_LM | {
    "num_train_epochs": 2,
    "logging_steps": 1,
    "eval_strategy": "epoch",
    "save_steps": 11,  # an epoch, so the checkpoint falls between that step's two records
    "report_to": ["jsonl"],
}


def test_jsonl_holds_the_log_history(trainhost):
    result = trainhost.run(LOGGED, include_num_input_tokens_seen="all")
    *of_training, closing = records(result)
    assert of_training == result.state["log_history"]
    assert closing["eval_loss"] == result.json("eval_results.json")["eval_loss"]
    assert type(records(result)[0]["num_input_tokens_seen"]) is int


def test_jsonl_stays_valid_whatever_is_logged(trainhost):
    metrics = {'odd "name"\\\n\t✓': 0.0, "undefined": None, "huge": 1e300}
    first = records(trainhost.run(QUIET, plugins=gated(metrics=metrics) | {"jsonl": {}}))[0]
    assert {name: first[name] for name in metrics} == metrics | {"undefined": "NaN"}


def test_jsonl_keeps_the_surviving_attempt_and_mends_a_torn_line(trainhost):
    whole = trainhost.run(LOGGED)
    expected = records(whole)
    log = whole.out / "metrics.jsonl"
    checkpoint = str(whole.out / "checkpoint-11")
    assert steady(records(trainhost.run(LOGGED, resume_from_checkpoint=checkpoint))) == steady(expected)

    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines[:11]) + lines[11][:20])
    assert steady(records(trainhost.run(LOGGED, resume_from_checkpoint=checkpoint))) == steady(expected)


def test_jsonl_is_replaced_by_a_fresh_start_alone(trainhost):
    run = QUIET | {"logging_steps": 1, "report_to": ["jsonl"]}
    log = trainhost.folder / "out/metrics.jsonl"
    log.parent.mkdir()
    log.write_text('{"step":0,"loss":9.0}\n{"step":1,"loss":9.0}\n')
    trained = records(trainhost.run(run, resume_from_checkpoint="auto"))
    assert [row["step"] for row in trained] == [*range(1, 9), 8]

    assert records(trainhost.command("flush", "out.json", code=2)) == trained
    evaluated = records(
        trainhost.run(
            run, do_train=False, do_eval=True, resume_from_checkpoint="auto", validation_file=run["train_file"]
        )
    )
    assert evaluated[:-1] == trained
    assert "eval_loss" in evaluated[-1]


def read_tensors(path):
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = {name: entry for name, entry in json.loads(data[8 : 8 + size]).items() if name != "__metadata__"}
    body = memoryview(data)[8 + size :]
    return {name: body[slice(*entry["data_offsets"])].cast("f").tolist() for name, entry in header.items()}


def test_telemetry_reports_with_each_loss(trainhost):
    plugins = {"telemetry": {}, "jsonl": {}}
    result = trainhost.run(TINY_LM, max_steps=5, logging_steps=2, freeze=["*wpe*"], plugins=plugins)
    reports = [row for row in records(result) if "train_info/samples_per_second" in row]
    assert [row["step"] for row in reports] == [2, 4, 5]

    sizes = {name: len(values) for name, values in read_tensors(result.out / "model.safetensors").items()}
    assert reports[0]["model-info/num_parameters"] == sum(sizes.values())
    assert reports[0]["model-info/trainable_parameters"] == sum(n for name, n in sizes.items() if "wpe" not in name)
    for row in reports:
        seconds = row["train_info/time_within_train_step"] + row["train_info/time_between_train_steps"]
        assert row["train_info/samples_per_second"] * seconds == pytest.approx(4)
        assert row["train_info/tokens_per_second"] > row["train_info/samples_per_second"]
        assert 1e7 < row["train_info/process_memory"] <= row["train_info/process_memory_peak"] < 1e11
        assert "train_info/loss_scale" not in row


def test_telemetry_reports_each_step_if_asked(trainhost):
    result = trainhost.run(QUIET, max_steps=3, fp16=True, plugins={"telemetry": {"every_steps": 1}, "jsonl": {}})
    reports = [row for row in records(result) if "train_info/loss_scale" in row]
    assert [row["step"] for row in reports] == [1, 2, 3]
    assert reports[0]["train_info/loss_scale"] > 1
    assert "train_info/tokens_per_second" not in reports[0]


def test_watch_measures_the_real_gradients_and_weights(trainhost):
    plugins = {"watch": {"log": "all", "every_steps": 4, "buckets": 8}, "jsonl": {}}
    result = trainhost.run(QUIET, logging_steps=4, max_grad_norm=0.01, gradient_accumulation_steps=2, plugins=plugins)
    watched = [row for row in records(result) if any(name.startswith("gradients/") for name in row)]
    assert [row["step"] for row in watched] == [4, 8]
    last = watched[-1]
    norms = [value for name, value in last.items() if name.startswith("gradient_norms/")]
    assert math.hypot(*norms) == pytest.approx(last["grad_norm"], rel=1e-5)

    weights = read_tensors(result.out / "model.safetensors")
    names = [name.removeprefix("parameters/") for name in last if name.startswith("parameters/")]
    assert len(names) == len(norms) == 4
    for name in names:
        values, histogram = weights[name], last[f"parameters/{name}"]
        assert last[f"parameter_norms/{name}"] == pytest.approx(math.hypot(*values))
        low, high = min(values), max(values)
        buckets = [min(7, int((value - low) * (8 / (high - low)))) for value in values]
        assert histogram["counts"] == [buckets.count(bucket) for bucket in range(8)]
        assert (histogram["min"], histogram["max"]) == (low, high)


def test_watch_can_be_narrowed(trainhost):
    watch = {"every_steps": 8, "buckets": 0, "only": ["*.bias"]}
    names = [name for name in records(trainhost.run(QUIET, plugins={"watch": watch, "jsonl": {}}))[0] if "/" in name]
    assert len(names) == 2
    assert all(name.startswith("gradient_norms/") and name.endswith(".bias") for name in names)
    mistyped = trainhost.run(QUIET, out="mistyped", plugins={"watch": {"only": ["*.bais"]}})
    assert '"*.bais", which matches no trainable parameter' in mistyped.text
