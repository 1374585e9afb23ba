"""What plugins can ask of the loop, what they can read and add, and what happens when they fail."""

import signal

import pytest
from harness import TINY_LM, fixture_plugin
from pytest import approx
from scripts import (
    DETACH,
    DETACHED,
    EVALUATE,
    FAILED,
    FINISHED,
    KEEP_CHECKPOINT,
    LOG,
    ROWS,
    SAVE,
    SKIP_UPDATE,
    STOP_EPOCH,
    STOP_TRAINING,
    STOPPED,
    exits,
    puppet,
    steps_of,
)


def traced(trainhost, *instances, base=ROWS, **settings):
    plugins = {f"p{index}": each for index, each in enumerate(instances)}
    return trainhost.run(base, "--plugin", "trace", plugins=plugins, **settings)


@pytest.mark.parametrize(
    ("flag", "event", "steps"), [(LOG, "log", [3, 20]), (EVALUATE, "evaluate", [3]), (SAVE, "save", [3])]
)
def test_request(trainhost, flag, event, steps):
    assert steps_of(traced(trainhost, puppet("step_end", step=3, request=flag)), event) == steps


@pytest.mark.parametrize(
    ("flag", "event", "settings", "steps"),
    [
        (LOG, "log", {"logging_steps": 5}, [5, 15, 20, 20]),
        (EVALUATE, "evaluate", {"eval_strategy": "steps", "eval_steps": 5, "do_eval": False}, [5, 15, 20]),
        (SAVE, "save", {"save_strategy": "steps", "save_steps": 5}, [5, 15, 20]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_veto_beats_the_schedule_and_other_plugins_in_any_order(trainhost, flag, event, settings, steps, order):
    instances = [puppet("step_end", step=10, veto=flag), puppet("step_end", step=10, request=flag)][::order]
    assert steps_of(traced(trainhost, *instances, **settings), event) == steps


def test_a_log_can_ask_for_an_evaluation_and_that_for_a_checkpoint(trainhost):
    result = traced(
        trainhost, puppet("log", step=7, request=EVALUATE), puppet("evaluate", request=SAVE), logging_steps=7
    )
    assert result.checkpoints == [7]


def test_stop_epoch_loses_the_rest_of_the_epoch(trainhost):
    result = traced(trainhost, puppet("step_end", step=3, request=STOP_EPOCH), save_strategy="steps")
    assert steps_of(result, "epoch_end") == [3, 13]
    assert result.checkpoints == []  # it ends short of the last step, which would force one


def test_stop_training_says_who_and_why(trainhost):
    result = traced(trainhost, puppet("step_end", step=3, action="stop"), puppet())
    assert result.events[-4:] == ["step_end 3", "epoch_end 3", "log 3", "train_end 3"]
    assert "p0 stopped training at step 3: it was told to stop" in result.text
    assert exits(result, "p1") == [(STOPPED, 0)]


def test_a_stop_raised_early_still_costs_a_batch(trainhost):
    assert traced(trainhost, puppet("epoch_begin", request=STOP_TRAINING)).state["global_step"] == 1


def test_an_epoch_stopped_in_mid_update_leaks_no_gradient(trainhost):
    settings = {"gradient_accumulation_steps": 2, "logging_steps": 1, "learning_rate": 0}
    result = traced(trainhost, puppet("substep_end", step=2, times=1, request=STOP_EPOCH), **settings)
    assert steps_of(result, "epoch_end") == [2, 7]
    # With a rate of 0 an epoch's first update always has the same gradient, unless one leaks in.
    assert result.logged("grad_norm")[2] == result.logged("grad_norm")[0]


def test_skip_update_leaves_the_weights(trainhost):
    settings = {"lr_scheduler_type": "constant", "logging_steps": 1}
    skipped = traced(trainhost, puppet("gradients_ready", step=2, request=SKIP_UPDATE), max_steps=3, **settings)
    assert steps_of(skipped, "optimizer_step") == [0, 1]
    assert skipped.logged("skipped_updates") == [1]
    assert skipped.weights == traced(trainhost, out="two", max_steps=2, **settings).weights


def test_kept_and_held_checkpoints_outlive_rotation(trainhost):
    instances = puppet("step_end", step=3, request=SAVE | KEEP_CHECKPOINT), puppet("save", step=5, action="hold")
    assert traced(trainhost, *instances, save_strategy="steps", save_steps=5, save_total_limit=1).checkpoints == [
        3,
        5,
        20,
    ]


def test_a_plugin_detaches_itself(trainhost):
    result = traced(trainhost, puppet("step_end", action="add_count", request=DETACH))
    assert result.logged("count") == [1]
    assert exits(result, "p0") == [(DETACHED, 0)]
    assert result.state["global_step"] == 20


@pytest.mark.parametrize(
    ("instance", "words"),
    [
        (puppet("step_end", request=1 << 20), "unknown flag"),
        (puppet("step_end", veto=STOP_TRAINING), "a veto of more than"),
        (puppet("step_end", request=SKIP_UPDATE), "from step_begin to pre_optimizer_step"),
        (puppet("step_end", action="nan_gradient"), "gradients exist at gradients_ready, pre_optimizer_step"),
        (puppet("optimizer_step", action="nan_gradient"), "can be written at gradients_ready"),
        (puppet("step_end", action="add_count", name="loss"), "the name loss is taken"),
        ({"library": fixture_plugin("leaky_exception")}, "an exception escaped from it: uncaught"),
    ],
)
def test_misuse_is_an_error_with_a_message(trainhost, instance, words):
    assert words in traced(trainhost, instance, code=1).text


def test_a_call_from_another_thread_is_refused(trainhost):
    result = traced(trainhost, puppet("train_begin", action="wrong_thread"))
    assert "works only on the training thread" in result.text
    assert result.logged("elsewhere") == []


@pytest.mark.parametrize("event", ["init_end", "step_end", "save_state", "train_end"])
def test_on_error_fail_ends_the_run_with_one_exit_for_each(trainhost, event):
    result = traced(trainhost, puppet(event, action="fail"), puppet(), save_strategy="epoch", code=1)
    assert "p0 failed during" in result.text and "it was told to fail" in result.text
    assert exits(result, "p0") == exits(result, "p1") == [(FAILED, 1)]


def test_on_error_warn_is_a_loggers_default_and_does_not_flood(trainhost):
    result = traced(trainhost, puppet("step_end", "puppet_logger", action="fail", request=STOP_TRAINING))
    assert result.state["global_step"] == 20
    assert 3 <= result.text.count("it was told to fail") < 10
    assert exits(result, "p0") == [(FINISHED, 0)]


def test_on_error_disable(trainhost):
    result = traced(trainhost, puppet("step_end", action="fail", on_error="disable"))
    assert result.text.count("it was told to fail") == 1
    assert exits(result, "p0") == [(DETACHED, 0)]


def test_a_crash_names_the_plugin_the_event_and_the_step(trainhost):
    result = traced(trainhost, puppet("epoch_end", action="signal", number=signal.SIGABRT), code=-signal.SIGABRT)
    assert "the plugin p0 crashed during epoch_end at step 10 (SIGABRT)" in result.text


@pytest.mark.parametrize(
    ("ender", "code"),
    [
        (puppet(), 0),
        (puppet("train_end", action="fail"), 1),
        (puppet("step_end", step=6, action="signal", number=signal.SIGTERM), 75),
    ],
    ids=["finished", "failed", "interrupted"],
)
def test_a_slow_plugin_is_named_whatever_ended_the_run(trainhost, ender, code):
    result = traced(trainhost, puppet("step_end", action="sleep", number=0.1), ender, code=code)
    assert "Time in plugins: p0" in result.text and "the plugin p0 is slow" in result.text


@pytest.mark.parametrize("event", ["step_begin", "step_end", "log"])
@pytest.mark.parametrize("name", ["a_before_jsonl", "z_after_jsonl"])
def test_an_added_metric_reaches_a_logger_at_its_step(trainhost, event, name):
    import json

    step = 4 if event == "step_begin" else 5
    plugins = {name: puppet(event, step=step, action="add_count"), "jsonl": {}}
    result = trainhost.run(ROWS, plugins=plugins, logging_steps=5 if event == "log" else 100)
    rows = [json.loads(line) for line in (result.out / "metrics.jsonl").read_text().splitlines()]
    assert [(row["step"], row["count"]) for row in rows if "count" in row] == [(5, 1)]


def test_a_nan_metric_never_becomes_the_best(trainhost):
    result = traced(
        trainhost, puppet("evaluate_begin", action="add_nan"), eval_strategy="epoch", metric_for_best_model="count"
    )
    assert result.logged("eval_count") == ["NaN", "NaN"]
    assert result.state["best_metric"] is None


@pytest.mark.parametrize(
    "precision", [{}, {"bf16": True, "tuned_kernels": False}, {"fp16": True}], ids=["fp32", "bf16", "fp16"]
)
def test_a_plugins_gradient_norm_is_the_logged_one(trainhost, precision):
    settings = {
        "gradient_accumulation_steps": 3,
        "logging_steps": 1,
        "max_steps": 8,
        "max_grad_norm": 0.5,
        "freeze": ["*.wpe"],
    }
    result = traced(trainhost, {"library": fixture_plugin("gradient_probe")}, base=TINY_LM, **settings, **precision)
    rows = [row for row in result.history if "optimizer_step" in row]
    assert len(rows) >= 5  # fp16 may skip a few while its scale settles
    for row in rows:
        assert row["gradients_ready"] == approx(row["grad_norm"], rel=1e-6)
        assert row["pre_optimizer_step"] == row["optimizer_step"] == approx(0.5, rel=1e-5)
        assert row["seen_rate"] == row["learning_rate"]
        assert (row["seen_scale"] > 1000) == ("fp16" in precision)


def test_a_changed_gradient_is_what_the_optimizer_gets(trainhost):
    def sgd(rate):
        return {"optimizer": {"name": "sgd", "kwargs": {"lr": rate}}, "max_grad_norm": 0}

    doubled = traced(trainhost, {"library": fixture_plugin("gradient_probe"), "factor": 2}, **sgd(0.125))
    assert doubled.weights == traced(trainhost, out="faster", **sgd(0.25)).weights


def test_a_plugin_sets_the_rate_and_the_schedule_follows(trainhost):
    result = traced(trainhost, puppet("step_end", step=10, action="set_rate", number=0.5), logging_steps=1)
    assert result.logged("learning_rate")[9:12] == approx([0.01 * 11 / 20, 0.5, 0.45])


def test_listening_changes_no_bit(trainhost):
    settings = {"max_grad_norm": 0.1, "max_steps": 6}
    assert (
        traced(trainhost, base=TINY_LM, **settings).weights == trainhost.run(TINY_LM, out="alone", **settings).weights
    )


def test_what_was_lent_lasts_until_destroy(trainhost):
    assert "the model is there" in traced(trainhost, puppet("destroy")).text
