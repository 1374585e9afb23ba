"""The host's side of ABI 1.1: what a callback can read, run and change."""

import json
import math
import signal

import numpy as np
import pytest
from harness import TINY_LM, TINY_MLP, fixture_plugin
from pytest import approx
from safetensors.numpy import load_file
from scripts import AUTO, BUSY_LM, INTERRUPTED, ROWS, assert_same_run, exits, mpirun, puppet, signal_at

OK, ERROR, INVALID_INPUT, NOT_FOUND, WRONG_EVENT = range(5)
WEIGHT, BIAS, HEAD = "layers.0.weight", "layers.0.bias", "layers.1.weight"
SAVING = ROWS | {"save_strategy": "steps", "save_steps": 5, "logging_steps": 1}


def actor(*script, library="actor", **others):
    """The `plugins` of a run. plain_actor has no flags: it runs on rank 0, and cannot thaw."""
    return {"a": {"library": fixture_plugin(library), "script": script}, **others}


def answers(result, key="result", rank=0, name="a"):
    return [json.loads(line)[key] for line in (result.out / f"{name}.{rank}").read_text().splitlines()]


def weights(result, folder=".", name="model"):
    return load_file(result.out / folder / f"{name}.safetensors")


def equal_names(one, other):
    return {name for name in one if np.array_equal(one[name], other[name])}


def test_a_batch_comes_with_the_numbers_of_its_rows_in_the_file(trainhost):
    script = [("step_begin", 1, "batches"), ("step_end", 2, "batches"), ("prediction_step", None, "batches")]
    run = TINY_MLP | {"max_steps": 2, "gradient_accumulation_steps": 2, "do_eval": True}
    result = trainhost.run(run, plugins=actor(*script, ("train_end", None, "batches")))
    at_begin, at_end, outside, *evaluated = answers(result)
    assert at_begin == at_end and [len(batch["rows"]) for batch in at_begin] == [32, 32]
    assert outside is None and answers(result, "status")[2] == WRONG_EVENT

    table = np.loadtxt(TINY_MLP["train_file"], delimiter=",", skiprows=1)
    held_out = [batch for (batch,) in evaluated]
    for batch in at_begin + held_out:
        assert batch["labels"] == list(table[batch["rows"], -1])
    rows = [row for batch in held_out for row in batch["rows"]]
    assert len(set(rows)) == result.json("eval_results.json")["eval_samples"]
    assert not set(rows) & set(at_begin[0]["rows"])


def test_each_rank_has_its_own_batches_and_rank_0_sees_all_of_an_evaluation(trainhost):
    script = [("step_end", 2, "batches"), ("prediction_step", None, "batches")]
    result = trainhost.run(ROWS, launcher=mpirun(2), max_steps=2, do_eval=True, plugins=actor(*script))
    rows = [[batch["rows"] for (batch,) in answers(result, rank=rank)] for rank in (0, 1)]
    assert [each[0] for each in rows] == [[8, 9, 10, 11], [12, 13, 14, 15]]
    assert rows[0][1:] == [list(range(20)), list(range(20, 40))]


def test_the_history_includes_earlier_attempts(trainhost):
    plugins = actor(("train_end", None, "history"), stop=signal_at("step_end", 7, signal.SIGTERM))
    trainhost.run(SAVING, plugins=plugins, code=75)
    result = trainhost.run(SAVING, *AUTO, plugins=plugins)
    (history,) = answers(result)
    assert history == result.state["log_history"] and len(history) == 21


def test_forward_gives_the_loss_of_the_batch(trainhost):
    result = trainhost.run(SAVING, max_steps=3, plugins=actor(("step_begin", None, "forward")))
    assert [batch["loss"] for (batch,) in answers(result)] == approx(result.logged("loss"), abs=1e-6)
    logits = np.reshape(answers(result)[0][0]["predictions"], (4, 3))
    loss = np.log(np.exp(logits).sum(1)) - logits[range(4), [0, 1, 2, 0]]
    assert loss.mean() == approx(result.logged("loss")[0], abs=1e-6)


@pytest.mark.parametrize("settings", [{}, {"tuned_kernels": False}], ids=["tuned", "plain"])
def test_forward_at_any_event_leaves_the_run_as_it_was(trainhost, settings):
    events = ("step_begin", "substep_end", "gradients_ready", "pre_optimizer_step", "optimizer_step", "prediction_step")
    run = BUSY_LM | {"num_train_epochs": 1} | settings
    busy = trainhost.run(run, plugins=actor(*[(event, None, "forward") for event in events]))
    assert set(answers(busy, "status")) == {OK}
    assert_same_run(busy, trainhost.run(run, out="quiet"))


def test_forward_refuses_what_the_model_cannot_read(trainhost):
    prompts = ([1, 2, 3], [1, 10**9], [-1], [1] * 5000, [])
    result = trainhost.run(TINY_LM, max_steps=1, plugins=actor(*[("step_end", 1, "forward_ids", p) for p in prompts]))
    assert answers(result, "status") == [OK, ERROR, ERROR, ERROR, ERROR]
    assert answers(result)[0][0]["loss"] is None


def test_media_travel_with_log_records_and_stay_out_of_the_history(trainhost):
    script = [
        ("step_end", 2, "add", "note", "first"),
        ("step_end", 2, "add", "note", "second"),
        ("step_end", 3, "add", "alone", 5),
        ("step_end", 3, "add", "loss", "taken"),
        ("step_end", 3, "add", "empty", 0),
        ("step_end", 3, "add", "huge", 2**24 + 1),
        ("prediction_step", None, "add", "seen", "text"),
    ]
    run = ROWS | {"max_steps": 4, "logging_steps": 2, "do_predict": True, "test_file": "made-up"}
    result = trainhost.run(run, plugins=actor(*script, b=actor(("log", None, "media"))["a"]))
    assert answers(result, "status") == [OK, OK, OK, ERROR, ERROR, ERROR, OK, OK]
    assert answers(result, name="b") == [{"note": "second"}, {"alone": 5}, None, None, {"seen": "text"}]
    assert result.history == trainhost.run(run, out="quiet").history


@pytest.mark.parametrize("launcher", [(), mpirun(2)], ids=["alone", "two ranks"])
def test_a_pause_saves_and_the_same_command_goes_on(trainhost, launcher):
    plugins = actor(("step_end", 7, "pause", "time is up"), library="plain_actor", p=puppet())
    paused = trainhost.run(SAVING, *AUTO, plugins=plugins, launcher=launcher, code=75)
    assert "Paused by a (time is up) at step 7, and saved" in paused.text
    assert paused.checkpoints == [5, 7] and exits(paused, "p") == [(INTERRUPTED, 75)]
    resumed = trainhost.run(SAVING, *AUTO, plugins=plugins, launcher=launcher)
    assert_same_run(resumed, trainhost.run(SAVING, out="whole", launcher=launcher))


@pytest.mark.parametrize("name", ["adamw", "adam", "sgd", "rmsprop", "adagrad", "lion"])
def test_a_group_has_a_rate_of_its_own(trainhost, name):
    def one_step(out, rate, *script):
        optimizer = {"name": name, "kwargs": {"lr": rate, "weight_decay": 0.1}}
        run = ROWS | {"max_steps": 1, "optimizer": optimizer, "plugins": actor(*script)}
        del run["learning_rate"]
        return weights(trainhost.run(run, out=out))

    script = [("scale", 1, 0.5), ("set_group", HEAD, 7), ("override", 7, 0.125)]
    changed = one_step("changed", 0.25, *[("train_begin", None, *call) for call in script])
    assert equal_names(changed, one_step("whole", 0.25)) == {WEIGHT}
    assert equal_names(changed, one_step("half", 0.125)) == set(changed) - {WEIGHT}


def test_an_optimizer_that_has_one_rate_refuses_a_groups(trainhost):
    run = ROWS | {"max_steps": 1, "optimizer": {"name": "averaging"}}
    result = trainhost.run(
        run, "--plugin", fixture_plugin("averaging"), plugins=actor(("step_begin", 0, "scale", 0, 2))
    )
    assert answers(result, "status") == [ERROR]


def test_an_override_lasts_for_one_update(trainhost):
    script = [("step_end", 2, "override", 1, 0), ("step_end", None, "weights", BIAS)]
    _, _, second, third, fourth = answers(trainhost.run(ROWS, max_steps=4, plugins=actor(*script)))
    assert second == third != fourth


def test_changes_to_the_training_survive_a_resume_without_being_made_again(trainhost):
    calls = [("scale", 1, 0.5), ("set_group", HEAD, 7), ("scale", 7, 2), ("set_trainable", WEIGHT, 0)]
    script = [("step_end", 2, *call) for call in [*calls, ("set_trainable", BIAS, 1)]]
    run = SAVING | {"freeze": [BIAS], "plugins": actor(*script, ("step_end", 5, "override", 7, 0.1))}
    whole = trainhost.run(run, out="whole")
    assert equal_names(weights(whole), weights(whole, "checkpoint-5")) == {WEIGHT}
    resumed = trainhost.run(run, resume_from_checkpoint="whole/checkpoint-5")
    assert "Still frozen by a plugin: 1 tensor" in resumed.text
    assert_same_run(resumed, whole)

    refused = trainhost.run(run, out="without", resume_from_checkpoint="whole/checkpoint-5", plugins={}, code=2)
    assert f"a plugin had thawed {BIAS}" in refused.text


def test_a_frozen_parameter_counts_as_one_that_freeze_names(trainhost):
    by_key = trainhost.run(SAVING, out="by_key", freeze=[WEIGHT], weight_decay=0.1)
    script = [("train_begin", None, "set_trainable", WEIGHT, 0), ("gradients_ready", 0, "set_trainable", HEAD, 0)]
    by_plugin = trainhost.run(SAVING, weight_decay=0.1, plugins=actor(*script))
    assert answers(by_plugin, "status") == [OK, WRONG_EVENT]
    assert by_plugin.logged("grad_norm") == approx(by_key.logged("grad_norm"), rel=1e-6)
    for name, values in weights(by_key).items():
        assert weights(by_plugin)[name] == approx(values, abs=1e-6)


def test_thawing_needs_the_flag_and_may_begin_at_a_resume(trainhost):
    run, thaw = SAVING | {"freeze": [WEIGHT]}, ("step_end", 6, "set_trainable", WEIGHT, 1)
    plain = trainhost.run(run, out="plain", plugins=actor(thaw, library="plain_actor"))
    assert answers(plain, "status") == [NOT_FOUND]
    joined = trainhost.run(run, plugins=actor(thaw), resume_from_checkpoint="plain/checkpoint-5")
    assert equal_names(weights(plain), weights(plain, "checkpoint-5")) == {WEIGHT}
    assert not equal_names(weights(joined), weights(plain, "checkpoint-5"))


def test_a_plugin_on_rank_0_may_ask_for_changes_and_not_make_them(trainhost):
    calls = [("set_trainable", BIAS, 0), ("scale", 0, 2), ("fill", BIAS, 0), ("request_rate", 0.5), ("rollback",)]
    plugins = actor(*[("step_end", 6, *call) for call in calls], library="plain_actor")
    plugins["b"] = actor(("train_end", None, "weights", BIAS))["a"]
    result = trainhost.run(SAVING, plugins=plugins, launcher=mpirun(2))
    assert answers(result, "status") == [ERROR, ERROR, ERROR, OK, OK]
    assert result.logged("learning_rate")[6] == 0.5
    assert answers(result, name="b", rank=0) == answers(result, name="b", rank=1)


EVALUATING = SAVING | {"eval_strategy": "steps", "eval_steps": 5}
ZERO_HEAD = [("train_begin", 0, "fill", name, 0) for name in (HEAD, HEAD.replace("weight", "bias"))]


def test_evaluation_weights_are_evaluated_and_saved_and_never_trained(trainhost):
    plain = trainhost.run(EVALUATING, out="plain")
    script = [*ZERO_HEAD, ("evaluate", 5, "weights", HEAD), ("evaluate", 5, "fill", HEAD, 1)]
    result = trainhost.run(EVALUATING, plugins=actor(*script))
    assert answers(result, "status")[2:] == [OK, WRONG_EVENT] and not any(answers(result)[2])
    assert result.logged("loss") == plain.logged("loss")
    assert result.logged("eval_loss") == approx([math.log(3)] * 4)
    assert result.json("eval_results.json")["eval_loss"] == approx(math.log(3))
    for folder in (".", "checkpoint-10"):
        assert not weights(result, folder)[HEAD].any()
        assert equal_names(weights(result, folder), weights(plain, folder)) == {WEIGHT, BIAS}
    assert HEAD in equal_names(weights(result, "checkpoint-10", "trained_weights"), weights(plain, "checkpoint-10"))

    resumed = trainhost.run(EVALUATING, out="resumed", plugins=actor(), resume_from_checkpoint="out/checkpoint-10")
    assert_same_run(resumed, result)
    without = trainhost.run(EVALUATING, out="without", resume_from_checkpoint="out/checkpoint-10")
    assert "a is not loaded any more" in without.text and without.weights == plain.weights


@pytest.mark.parametrize(("event", "step"), [("prediction_step", 10), ("evaluate", 10), ("train_end", 20)])
def test_an_error_while_they_are_swapped_in_does_not_cost_the_trained_weights(trainhost, event, step):
    run = EVALUATING | {"save_strategy": "no"}
    failed = trainhost.run(run, plugins=actor(*ZERO_HEAD, p=puppet(event, step=step, action="fail")), code=1)
    plain = trainhost.run(EVALUATING, out="plain")
    folder = f"checkpoint-{step}"
    assert HEAD in equal_names(weights(failed, folder, "trained_weights"), weights(plain, folder))
    assert not weights(failed, folder)[HEAD].any()


def test_evaluation_weights_for_one_evaluation_and_for_one_instance(trainhost):
    once = [("evaluate_begin", 5, *call[2:]) for call in ZERO_HEAD] + [("evaluate", 5, "drop")]
    rival = actor(("evaluate_begin", 5, "fill", BIAS, 0))["a"]
    result = trainhost.run(EVALUATING, plugins=actor(*once, b=rival))
    plain = trainhost.run(EVALUATING, out="plain")
    assert answers(result, "status", name="b") == [ERROR]
    assert result.logged("eval_loss") == approx([math.log(3), *plain.logged("eval_loss")[1:]])
    assert result.weights == plain.weights


def test_a_rollback_restores_the_weights_and_the_optimizer_and_goes_on_with_the_data(trainhost):
    result = trainhost.run(SAVING, plugins=actor(("step_end", 3, "rollback"), ("gradients_ready", 9, "rollback")))
    assert list(zip(answers(result, "status"), answers(result), strict=True)) == [(NOT_FOUND, -1), (OK, 5)]
    for name in ("model", "optimizer"):
        before, after = (weights(result, f"checkpoint-{step}", name) for step in (5, 10))
        assert equal_names(before, after) == set(before)
    assert result.state["global_step"] == 20
    assert result.logged("learning_rate") == trainhost.run(SAVING, out="plain").logged("learning_rate")


@pytest.mark.parametrize(("limit", "target"), [(2, 5), (1, 7)])
def test_a_rollback_passes_over_the_checkpoint_of_a_pause_while_the_one_before_is_there(trainhost, limit, target):
    run = SAVING | {"save_total_limit": limit}
    plugins = actor(("step_end", 7, "pause", "why not"), ("step_end", 9, "rollback"))
    trainhost.run(run, *AUTO, plugins=plugins, code=75)
    resumed = trainhost.run(run, *AUTO, plugins=plugins)
    assert answers(resumed)[-1] == target
    unbroken = trainhost.run(run, out="unbroken", plugins=actor(("step_end", 9, "rollback")))
    assert (resumed.weights == unbroken.weights) == (target == 5)


def test_weights_that_a_rollback_replaces_are_not_the_best(trainhost):
    run = SAVING | {"eval_strategy": "steps", "eval_steps": 5, "max_steps": 10, "load_best_model_at_end": True}
    assert trainhost.run(run, out="plain").state["best_global_step"] == 10
    result = trainhost.run(run, do_eval=True, plugins=actor(("evaluate_begin", 10, "rollback")))
    assert result.state["best_global_step"] == 5
    assert result.json("eval_results.json")["eval_loss"] == result.state["best_metric"]


@pytest.mark.parametrize("launcher", [(), mpirun(2)], ids=["alone", "two ranks"])
def test_the_requests_of_a_step_outlive_another_plugins_error(trainhost, launcher):
    script = [("step_end", 7, "rollback"), ("step_end", 7, "request_rate", 0.001)]
    run = SAVING | {"max_steps": 10}
    unbroken = trainhost.run(run, out="unbroken", launcher=launcher, plugins=actor(*script))
    failing = puppet("step_end", step=7, action="fail")
    assert trainhost.run(run, launcher=launcher, plugins=actor(*script, z=failing), code=1).checkpoints == [5, 7]
    assert trainhost.run(run, *AUTO, launcher=launcher, plugins=actor(*script)).weights == unbroken.weights


def test_a_rollback_resets_the_optimizer_state_that_its_checkpoint_lacks(trainhost):
    run = SAVING | {
        "freeze": ["layers.0"],
        "optimizer": {"name": "adagrad", "kwargs": {"initial_accumulator_value": 2}},
    }
    trainhost.run(run, max_steps=5)
    plugins = actor(("step_begin", 5, "set_trainable", WEIGHT, 1), ("step_end", 10, "rollback"))
    result = trainhost.run(run, *AUTO, max_steps=10, plugins=plugins)
    assert (weights(result, "checkpoint-10", "optimizer")[f"{WEIGHT}.sum"] == 2).all()


def test_a_requested_rate_cannot_raise_the_peak_from_within_the_warm_up(trainhost):
    script = [("step_end", step, "request_rate", rate) for step, rate in ((1, 0.005), (2, 0.001), (12, 0.02))]
    result = trainhost.run(SAVING, warmup_steps=10, plugins=actor(*script))
    assert answers(result, "status") == [ERROR, OK, OK]
    rates = result.logged("learning_rate")
    assert (max(rates[:12]), rates[12]) == approx((0.005, 0.02))
