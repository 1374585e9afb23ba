"""A plugin's error costs no finished step."""

import pytest
from scripts import AUTO, BUSY_LM, ROWS, assert_same_run, mpirun, puppet, steps_of

RUN = BUSY_LM | {
    "save_strategy": "no",
    "load_best_model_at_end": False,
    "metric_for_best_model": "loss",
    "logging_steps": 5,
}
# An epoch is 5 steps, so each of these happens at step 5.
BEFORE_THE_UPDATE = ["step_begin", "substep_end", "gradients_ready", "pre_optimizer_step"]
AFTER_IT = ["step_end", "log", "epoch_end", "evaluate_begin", "prediction_step", "evaluate", "epoch_begin"]


def failing(event, step=5, **options):
    return {"p": puppet(event, step=step, action="fail", **options)}


@pytest.mark.parametrize("event", [*BEFORE_THE_UPDATE, "optimizer_step", *AFTER_IT])
def test_the_last_whole_step_is_saved_and_resumes_exactly(trainhost, event):
    run = RUN | {"plugins": {"counter": puppet("step_end", action="add_count")}}
    failed = trainhost.run(run, code=1, plugins=run["plugins"] | failing(event))
    step = 6 if event == "optimizer_step" else 5
    assert failed.checkpoints == [step] and f"Saved step {step}" in failed.text
    assert failed.text.count("it was told to fail") == 1
    resumed = trainhost.run(run, *AUTO, "--plugin", "trace")
    assert steps_of(resumed, "train_begin") == [step]
    assert_same_run(resumed, trainhost.run(run, out="whole"))


@pytest.mark.parametrize("event", ["substep_end", "gradients_ready", "optimizer_step", "prediction_step"])
def test_the_same_when_another_rank_fails(trainhost, event):
    run = RUN | {"gradient_accumulation_steps": 2, "eval_strategy": "steps", "eval_steps": 4}
    failed = trainhost.run(run, code=1, launcher=mpirun(2), plugins=failing(event, 4, rank=1))
    assert failed.checkpoints == [5 if event == "optimizer_step" else 4]
    assert_same_run(trainhost.run(run, *AUTO, launcher=mpirun(2)), trainhost.run(run, out="whole", launcher=mpirun(2)))


def test_a_rate_set_in_the_lost_update_is_taken_back(trainhost):
    setter = {"rate": puppet("step_begin", step=5, action="set_rate", number=0.5)}
    trainhost.run(ROWS, code=1, plugins=setter | failing("gradients_ready"))
    assert trainhost.run(ROWS, *AUTO).weights == trainhost.run(ROWS, out="whole").weights


def test_that_save_deletes_no_earlier_checkpoint(trainhost):
    failed = trainhost.run(
        ROWS, code=1, save_strategy="steps", save_steps=3, save_total_limit=1, plugins=failing("step_end")
    )
    assert failed.checkpoints == [3, 5]


@pytest.mark.parametrize("event", ["log", "train_end"])
def test_a_failure_after_the_last_step_costs_none(trainhost, event):
    assert trainhost.run(ROWS, code=1, plugins=failing(event, 20)).checkpoints == [20]
    resumed = trainhost.run(ROWS, *AUTO)
    assert "took no steps" in resumed.text and resumed.weights == trainhost.run(ROWS, out="whole").weights
