"""Several processes under MPICH's mpirun."""

import json
import signal

import pytest
from harness import DIGITS, TINY_LM, TINY_MLP, fixture_plugin
from pytest import approx
from scripts import (
    AUTO,
    BUSY_LM,
    EVALUATE,
    FAILED,
    INTERRUPTED,
    ROWS,
    SAVE,
    SKIP_UPDATE,
    STOPPED,
    assert_same_run,
    exits,
    mpirun,
    puppet,
    rows_read,
    signal_at,
    steps_of,
)

# 13 training batches, the last of one row: some ranks sit out the last update of each epoch.
UNEVEN = TINY_LM | {
    "per_device_train_batch_size": 3,
    "max_train_samples": 37,
    "per_device_eval_batch_size": 3,
    "num_train_epochs": 2,
    "logging_steps": 1,
    "eval_strategy": "epoch",
    "include_num_input_tokens_seen": "all",
    "adam_epsilon": 1e-5,  # keeps Adam from magnifying the rounding of a gradient that is truly zero
    "ddp_bucket_cap_mb": 0.01,
}


def assert_close_runs(result, single):
    import numpy as np
    from safetensors.numpy import load

    assert len(result.history) == len(single.history)
    for ours, theirs in zip(result.history, single.history, strict=True):
        assert ours == approx(theirs, rel=1e-4)
    weights, expected = load(result.weights), load(single.weights)
    assert sorted(weights) == sorted(expected)
    for name, values in weights.items():
        np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_equal_accumulation(trainhost, ranks, tuned):
    run = UNEVEN | {"tuned_kernels": tuned, "plugins": {"probe": {"library": fixture_plugin("gradient_probe")}}}
    result = trainhost.run(run, launcher=mpirun(ranks), gradient_accumulation_steps=2)
    assert_close_runs(result, trainhost.run(run, out="single", gradient_accumulation_steps=2 * ranks))
    assert result.logged("gradients_ready") == approx(result.logged("grad_norm"), rel=1e-6)
    assert result.text.count("Results are in") == 1


def test_no_row_is_repeated_or_dropped(trainhost):
    trainhost.run(ROWS, launcher=mpirun(3), num_train_epochs=1, do_eval=True, per_device_eval_batch_size=6)
    read = [rows_read(trainhost, rank) for rank in range(3)]
    assert read[1][:8] == [4, 5, 6, 7, 16, 17, 18, 19]
    assert sorted(row for rows in read for row in rows) == sorted(2 * list(range(40)))


def test_rank_0_sees_every_prediction(trainhost):
    run = TINY_MLP | {
        "max_steps": 5,
        "eval_strategy": "steps",
        "metric_for_best_model": "macro_f1",
        "load_best_model_at_end": True,
    }
    run |= {"plugins": {"macro_f1": {}}, "do_predict": True, "test_file": str(DIGITS)}
    result, single = (
        trainhost.run(run, launcher=mpirun(2)),
        trainhost.run(run, out="single", gradient_accumulation_steps=2),
    )
    assert_close_runs(result, single)

    def predictions(each):
        return [json.loads(line)["prediction"] for line in (each.out / "predictions.jsonl").read_text().splitlines()]

    assert predictions(result) == predictions(single)
    assert len(predictions(result)) == len(DIGITS.read_text().splitlines()) - 1


def test_flags_of_rank_1_alone_act_on_all(trainhost):
    plugins = {
        "skip": puppet("step_begin", step=1, rank=1, request=SKIP_UPDATE),
        "save": puppet("step_end", step=2, rank=1, request=SAVE | EVALUATE),
        "stop": puppet("step_end", step=3, rank=1, action="stop"),
        "rank0_only": puppet(library="puppet_logger"),
    }
    result = trainhost.run(ROWS, "--plugin", "trace", launcher=mpirun(2), plugins=plugins)
    assert [steps_of(result, event) for event in ("optimizer_step", "evaluate", "save", "train_end")] == [
        [0, 2],
        [2],
        [2],
        [3],
    ]
    assert "stop stopped training at step 3: it was told to stop" in result.text
    assert exits(result, "stop", 0) == exits(result, "stop", 1) == [(STOPPED, 0)]
    assert [path.name for path in result.out.glob("rank0_only.*")] == ["rank0_only.exit0"]


def test_a_signal_to_one_rank_saves_all_and_resume_is_exact(trainhost):
    run = BUSY_LM | {"gradient_accumulation_steps": 2}
    stopped = trainhost.run(
        run, launcher=mpirun(2), code=75, plugins={"p": signal_at("step_begin", 4, signal.SIGTERM, rank=1)}
    )
    assert stopped.checkpoints[-1] == 5
    assert exits(stopped, "p", 0) == exits(stopped, "p", 1) == [(INTERRUPTED, 75)]
    assert_same_run(trainhost.run(run, *AUTO, launcher=mpirun(2)), trainhost.run(run, out="whole", launcher=mpirun(2)))


def test_resume_at_another_world_size(trainhost):
    whole = trainhost.run(UNEVEN, out="whole", launcher=mpirun(2), gradient_accumulation_steps=3, save_steps=2)
    resume = {"resume_from_checkpoint": str(whole.out / "checkpoint-2")}
    assert_close_runs(trainhost.run(UNEVEN, launcher=mpirun(3), gradient_accumulation_steps=2, **resume), whole)
    refused = trainhost.run(UNEVEN, out="refused", gradient_accumulation_steps=3, code=2, **resume)
    assert "world size is 3 x 3 x 1, and was 3 x 3 x 2" in refused.text


def test_a_rank_killed_in_mid_step_ends_the_job(trainhost):
    run = ROWS | {"save_strategy": "steps", "save_steps": 1, "gradient_accumulation_steps": 2}
    plugins = {"p": signal_at("substep_end", 4, signal.SIGKILL, rank=1)}
    killed = trainhost.run(run, launcher=mpirun(2), code=None, plugins=plugins)
    assert killed.code != 0 and "Killed" in killed.text
    assert_same_run(trainhost.run(run, *AUTO, launcher=mpirun(2)), trainhost.run(run, out="whole", launcher=mpirun(2)))


def test_a_plugin_that_fails_on_one_rank_ends_all_in_order(trainhost):
    result = trainhost.run(
        ROWS, launcher=mpirun(2), code=1, plugins={"p": puppet("step_end", step=2, rank=1, action="fail")}
    )
    assert result.text.count("on rank 1, p failed during step_end at step 2") == 1
    assert exits(result, "p", 0) == exits(result, "p", 1) == [(FAILED, 1)]


def test_a_stuck_rank_is_a_time_out(trainhost):
    plugins = {"p": puppet("step_end", step=2, rank=1, action="sleep", number=200)}
    assert (
        "has not answered for 8 s"
        in trainhost.run(ROWS, launcher=mpirun(2), code=1, ddp_timeout=8, plugins=plugins).text
    )


@pytest.mark.parametrize(("row", "settings"), [(12, {}), (25, {"eval_on_start": True})], ids=["training", "evaluation"])
def test_a_reader_that_fails_on_one_rank_ends_all_in_order(trainhost, row, settings):
    run = ROWS | settings | {"data": ROWS["data"] | {"unreadable": row}, "plugins": {"p": puppet()}}
    result = trainhost.run(run, launcher=mpirun(2), code=1)
    assert "on rank 1, noted_rows: that row is unreadable" in result.text
    assert exits(result, "p", 0) == exits(result, "p", 1) == [(FAILED, 1)]


@pytest.mark.parametrize("instead", ["exit 0", "exit 2", "sleep 100"])
def test_a_rank_that_never_joins_ends_the_job(trainhost, instead):
    only_rank_0 = ["sh", "-c", f'if [ "$PMI_RANK" = 1 ]; then {instead}; fi; exec "$@"', "sh"]
    process = trainhost.start(ROWS, launcher=mpirun(2) + only_rank_0, ddp_timeout=2)
    result = trainhost.finish(process, code=None, seconds=60)
    assert result.code != 0 and "have not all joined within 2 s" in result.text
    assert not (result.out / "model.safetensors").exists()


def test_mpi_takes_no_signal_away(trainhost):
    trainhost.run(ROWS, launcher=mpirun(2), code=75, plugins={"p": signal_at("step_end", 2, signal.SIGHUP, rank=1)})
    crash = {"p": signal_at("step_end", 2, signal.SIGSEGV, rank=1)}
    crashed = trainhost.run(ROWS, out="crashed", launcher=mpirun(2), code=None, plugins=crash)
    assert "the plugin p crashed during step_end" in crashed.text


def test_a_checkpoint_waits_for_a_slow_rank(trainhost):
    from safetensors.numpy import load_file

    plugins = {"slow": puppet("save_state", rank=1, action="sleep", number=1)}
    result = trainhost.run(ROWS, launcher=mpirun(2), max_steps=2, save_strategy="steps", plugins=plugins)
    states = load_file(result.out / "checkpoint-2/plugin_state.safetensors")
    assert [states[f"rank{rank}/slow/puppet/1"][0] for rank in (0, 1)] == [0, 1]


def test_a_write_on_rank_0_alone_is_refused(trainhost):
    plugins = {"p": {"library": fixture_plugin("gradient_probe"), "factor": 2}}
    assert "TRAINHOST_PLUGIN_EVERY_RANK" in trainhost.run(ROWS, launcher=mpirun(2), code=1, plugins=plugins).text


def test_bad_input_ends_the_job_with_code_2(trainhost):
    assert "matches no parameter" in trainhost.run(TINY_LM, launcher=mpirun(2), code=2, freeze="nothing").text


@pytest.mark.parametrize("variable", ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_another_launcher_is_refused(trainhost, variable):
    result = trainhost.run(ROWS, env={variable: 2}, code=2)
    assert f"{variable} is 2" in result.text and not result.out.exists()
