"""trainhost status and trainhost control."""

import json
import os
import shutil
import stat

import pytest
from harness import ROOT, wait_until
from scripts import AUTO, ROWS, mpirun, puppet

ENDLESS = ROWS | {"max_steps": 10**8, "lr_scheduler_type": "constant", "logging_steps": 200}


def status(trainhost, *folders):
    return json.loads(trainhost.command("status", "--json", *(folders or ["out"])).text)


def start(trainhost, *args, **settings):
    process = trainhost.start(ENDLESS, *args, **settings)
    file = process.out / ".control/status.json"
    wait_until(lambda: file.exists() and (seen := json.loads(file.read_text()))["metrics"] and seen["step"] > 0)
    return process


@pytest.mark.parametrize("launcher", [(), mpirun(2)], ids=["alone", "two ranks"])
def test_a_live_run_is_watched_and_controlled(trainhost, launcher):
    process = start(trainhost, launcher=launcher)
    live = status(trainhost)
    assert live["state"] == "running" and live["seconds_left"] > 0 and live["metrics"]["loss"] > 0
    assert {"progress", "control"} <= set(live["plugin_seconds"])
    assert " left" in trainhost.command("status", "out").text

    steps = {}
    for command in ("save", "evaluate", "lr=0.25", "stop"):
        steps[command] = int(trainhost.command("control", "out", command).text.split()[3])
        assert command != "save" or (process.out / f"checkpoint-{steps['save']}/manifest.json").exists()
    result = trainhost.finish(process)
    assert result.checkpoints == [steps["save"], steps["stop"]] and result.weights
    assert [row["step"] for row in result.history if "eval_loss" in row] == [steps["evaluate"]]
    rates = {(row["step"] > steps["lr=0.25"], row["learning_rate"]) for row in result.history if "loss" in row}
    assert rates <= {(False, 0.01), (True, 0.25)}
    assert result.json(f"checkpoint-{steps['stop']}/resume.json")["progress"]["learning_rate"] == 0.25

    ended = status(trainhost)
    assert (ended["state"], ended["step"], ended["seconds_left"]) == ("stopped", steps["stop"], None)
    assert "its state is stopped" in trainhost.command("control", "out", "save", code=2).text


def test_save_and_stop_write_checkpoints_when_only_the_best_are_saved(trainhost):
    run = {"eval_strategy": "steps", "eval_steps": 1, "logging_steps": 1, "learning_rate": 0}
    process = start(trainhost, save_strategy="best", metric_for_best_model="loss", **run)
    steps = [int(trainhost.command("control", "out", command).text.split()[3]) for command in ("save", "stop")]
    assert trainhost.finish(process).checkpoints == [1, *steps]


def test_a_paused_run_goes_on_and_a_killed_one_says_so(trainhost):
    process = start(trainhost, *AUTO, validation_file=None)
    assert "no validation data" in trainhost.command("control", "out", "evaluate", code=1).text
    trainhost.command("control", "out", "pause")
    (step,) = trainhost.finish(process, code=75).checkpoints
    assert status(trainhost)["state"] == "interrupted"

    (process.out / ".control/1.request").write_text('{"format": 1, "command": "stop"}')
    process = trainhost.start(ENDLESS, *AUTO, validation_file=None)
    wait_until(lambda: status(trainhost)["step"] > step)
    assert status(trainhost)["state"] == "running", "it took a request of the attempt before"
    process.kill()
    process.wait()
    assert status(trainhost)["state"] == "killed"
    assert "its state is killed" in trainhost.command("control", "out", "save", code=2).text


def test_only_the_owner_can_reach_it(trainhost):
    folder = trainhost.folder / "out/.control"
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    before = os.umask(0)
    try:
        trainhost.run(ROWS)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]


def test_a_link_in_its_place_is_not_followed_and_the_run_goes_on(trainhost):
    for name in ("out", "elsewhere"):
        (trainhost.folder / name).mkdir()
    (trainhost.folder / "out/.control").symlink_to("../elsewhere")
    assert "cannot be watched or controlled" in trainhost.run(ROWS).text
    assert not list((trainhost.folder / "elsewhere").iterdir())


def test_several_runs_are_compared(trainhost):
    slow = trainhost.run(ROWS, out="slow", do_eval=True, learning_rate=0.001)
    trainhost.run(ROWS, "--no_plugin", "control", out="fast", do_eval=True)
    trainhost.run(ROWS, out="broken", do_eval=True, code=1, plugins={"p": puppet("step_end", step=3, action="fail")})
    warning, head, *rows = trainhost.command("status", "slow", "fast", "broken", "home").text.splitlines()
    assert "home holds no run" in warning
    table = [dict(zip(head.split(), row.split(), strict=False)) for row in rows]
    assert [(row["run"], row["state"], row["step"], row["learning_rate"]) for row in table] == [
        ("slow", "finished", "20/20", "0.001"),
        ("fast", "finished", "20/20", "0.01"),
        ("broken", "failed", "3/20", "0.01"),
    ]
    assert table[0]["eval_loss"] == f"{slow.json('eval_results.json')['eval_loss']:.4g}"
    assert not {"seed", "output_dir", "optimizer.kwargs.lr"} & set(head.split())
    assert [run["state"] for run in status(trainhost, "slow", "broken")] == ["finished", "failed"]
    assert "it was told to fail" in trainhost.command("status", "broken").text


def test_a_later_attempt_without_the_plugin_is_what_counts(trainhost):
    trainhost.run(ROWS, code=1, plugins={"p": puppet("step_end", step=3, action="fail")})
    trainhost.run(ROWS, *AUTO, "--no_plugin", "control")
    assert (status(trainhost)["state"], status(trainhost)["step"]) == ("finished", 20)


def test_a_run_of_the_released_version(trainhost):
    (checkpoint,) = (ROOT / "tests/formats/text_run_1").rglob("manifest.json")
    step = json.loads(checkpoint.read_text())["global_step"]
    shutil.copytree(checkpoint.parent, trainhost.folder / f"out/checkpoint-{step}")
    assert (status(trainhost)["state"], status(trainhost)["step"]) == ("unfinished", step)
    assert "Checkpoint" in trainhost.command("status", "out").text


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["status", "absent"], "absent is no folder"),
        (["status", "home"], "home holds no run"),
        (["control", "home", "halt"], "Choose save, evaluate, pause, stop or lr=RATE"),
        *[(["control", "home", rate], "the rate must be a number") for rate in ("lr=", "lr=-1", "lr=nan", "lr=1x")],
    ],
)
def test_bad_usage(trainhost, args, words):
    assert words in trainhost.command(*args, code=2).text
