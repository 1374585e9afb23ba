"""The callback time_limit. A limit is either past before the first step, or hours away."""

import time

import pytest
from scripts import AUTO, BUSY_LM, ROWS, assert_same_run, puppet

RUN = ROWS | {"max_steps": 2}


def limit(value=None, **options):
    return {"time_limit": options | ({} if value is None else {"limit": value})}


def test_each_attempt_gets_further_and_the_run_ends_as_an_unbroken_one(trainhost):
    run = BUSY_LM | {"max_steps": 3, "eval_strategy": "steps", "eval_steps": 2, "do_eval": True}
    unbroken = trainhost.run(run, out="unbroken")
    run |= {"plugins": limit(1e-6)}
    for step in (1, 2, 3):  # the last is paused in its evaluation
        paused = trainhost.run(run, *AUTO, code=75)
        assert paused.checkpoints[-1] == step
        assert "allowed have passed" in paused.text
    result = trainhost.run(run, *AUTO)
    assert_same_run(result, unbroken)
    assert result.json("eval_results.json")["eval_loss"] == unbroken.json("eval_results.json")["eval_loss"]


def test_it_leaves_room_for_a_step_as_long_as_the_longest(trainhost):
    # After one step, 0.6 s have passed. A second would end past the limit less the margin.
    plugins = limit(101.1, margin="1m40s") | {"slow": puppet("step_begin", action="sleep", number=0.6)}
    paused = trainhost.run(RUN, plugins=plugins, code=75)
    assert paused.checkpoints == [1]
    assert "add --resume_from_checkpoint auto" in paused.text


def test_it_can_stop_for_good(trainhost):
    result = trainhost.run(RUN, plugins=limit(1e-6, action="stop"))
    assert "time_limit stopped training at step 1" in result.text
    assert result.weights


def test_slurm_gives_the_default_limit(trainhost):
    assert "SLURM_JOB_END_TIME gives none. Set limit" in trainhost.run(RUN, plugins=limit(), code=2).text
    now = int(time.time())
    trainhost.run(RUN, out="late", plugins=limit(), env={"SLURM_JOB_END_TIME": now}, code=75)
    assert trainhost.run(RUN, plugins=limit(), env={"SLURM_JOB_END_TIME": now + 36000}).state["global_step"] == 2


@pytest.mark.parametrize(
    ("text", "seconds", "shown"),
    [("3h50m", 13800, "3:50:00"), ("1-02:03:04", 93784, "26:03:04"), ("1.5d", 129600, "36:00:00")],
)
def test_ways_to_write_a_time(trainhost, text, seconds, shown):
    flags = ("--set", f"time_limit.limit={text}")
    assert f"of the {shown} allowed" in trainhost.run(RUN, *flags, plugins=limit(margin=seconds - 1e-6), code=75).text


@pytest.mark.parametrize("value", ["3:50", "50m3h", "3h50", "-1h", [1]])
def test_what_is_no_time_is_refused(trainhost, value):
    assert 'Write a time such as "3h50m"' in trainhost.run(RUN, plugins=limit(value), code=2).text
