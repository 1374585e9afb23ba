"""train.log has the console's lines, with time, rank and plugin, after a head that holds no secret."""

import json
import re
import signal

import pytest
from harness import TINY_MLP, TOOLCHAIN
from scripts import puppet

RUN = TINY_MLP | {"max_steps": 4, "logging_steps": 2, "do_eval": True}
LINE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} rank (\d+) (\w+) (\w+): (.*)")
SECRET = "hunter2hunter2"


def read_log(result):
    """The head's lines, and the others as (rank, level, plugin, message)."""
    lines = (result.out / "train.log").read_text().splitlines()
    head = [line for line in lines if line.startswith("# ")]
    return head, [LINE.fullmatch(line).groups() for line in lines if line not in head]


def test_it_has_every_line_of_the_console_after_its_head(trainhost):
    result = trainhost.run(RUN, "--seed", 7, "--test_file", "unused.csv")
    head, lines = read_log(result)
    assert head[0] == "# " + ", ".join(trainhost.command("--version").text.splitlines())
    assert re.fullmatch(r"# Command: trainhost \S+/out\.json --seed 7 --test_file unused\.csv", head[1])
    settings = json.loads(head[2].removeprefix("# Settings: "))
    assert settings == result.json("checkpoint-4/resume.json")["settings"]
    console = result.text.splitlines()
    assert len(lines) == len(console)
    assert all(shown.endswith(message) for shown, (*_, message) in zip(console, lines, strict=True))
    assert lines[0][:3] == ("0", "warning", "trainhost") and "test_file has no effect" in lines[0][3]
    assert ("0", "info", "trainhost", "Task     classification") in lines
    assert sum(plugin == "progress" and "grad_norm" in message for *_, plugin, message in lines) == 2


def test_log_level_holds_for_the_file_too(trainhost):
    _, lines = read_log(trainhost.run(RUN, "--no_plugin", "progress", log_level="warning", test_file="unused.csv"))
    assert [level for _, level, *_ in lines] == ["warning"]


def test_a_resumed_run_appends_and_the_error_before_it_stays(trainhost):
    plugins = {"p": puppet("step_end", step=2, action="fail")}
    trainhost.run(RUN, plugins=plugins, code=1)
    head, lines = read_log(trainhost.run(RUN, resume_from_checkpoint="auto"))
    assert len(head) == 6
    (error,) = [message for _, level, _, message in lines if level == "error"]
    assert error.startswith("p failed during step_end at step 2") and lines[-1][3].startswith("Results are in")


def test_a_crash_is_reported_in_it(trainhost):
    result = trainhost.run(
        RUN, plugins={"p": puppet("step_end", step=2, action="signal", number=signal.SIGSEGV)}, code=None
    )
    assert "the plugin p crashed during step_end" in (result.out / "train.log").read_text()


def test_each_rank_writes_under_its_number(trainhost):
    result = trainhost.run(RUN, log_level_replica="info", launcher=[TOOLCHAIN / "mpirun", "-n", 2])
    head, lines = read_log(result)
    assert len(head) == 3
    assert {rank for rank, *_, message in lines if message.startswith("Training finished")} == {"0", "1"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--hub_token", SECRET],
        ["--plugin", "uploader", "--set", "uploader.to=backup", "--set", f'uploader.headers={{"X": "{SECRET}"}}'],
        ["--plugins", json.dumps({"uploader": {"to": "backup", "headers": {"X": SECRET}}})],
        ["--test_file", f"https://me:{SECRET}@127.0.0.1/test.csv?signature={SECRET}"],
    ],
)
def test_no_secret_on_the_command_line_reaches_it(trainhost, flags):
    result = trainhost.run(RUN, *flags, code=None)
    text = (result.out / "train.log").read_text()
    assert f" {flags[0]} " in text and SECRET not in text


def test_a_refused_or_dry_run_leaves_it_alone(trainhost):
    log = trainhost.run(RUN).out / "train.log"
    before = log.read_text()
    trainhost.run(RUN, code=2)
    trainhost.run(RUN, "--dry_run", overwrite_output_dir=True)
    assert log.read_text() == before


@pytest.mark.parametrize(
    ("command", "ranks"),
    [('"$@" >out/train.log 2>&1', 1), ('"$@" 2>&1 | tee out/train.log', 1), ('"$@" >out/train.log 2>&1', 2)],
)
def test_a_console_that_is_sent_there_is_left_as_it_is(trainhost, command, ranks):
    (trainhost.folder / "out").mkdir()
    launcher = ["sh", "-c", command, "sh", *([TOOLCHAIN / "mpirun", "-n", ranks] if ranks > 1 else [])]
    text = (trainhost.run(RUN, launcher=launcher).out / "train.log").read_text()
    assert text.count("Training finished") == 1 and "does not log there" in text and " rank " not in text


def test_the_command_shows_the_options_that_are_not_secret(trainhost):
    flags = "--plugin jsonl --set optimizer.kwargs.lr=0.1 --set jsonl.on_error=fail --set model.dropout=0.5"
    head, _ = read_log(trainhost.run(RUN, *flags.split()))
    assert head[1].replace("'", "").endswith(flags)


@pytest.mark.parametrize("obstacle", ["folder", "full disk"])
def test_a_log_that_cannot_be_written_does_not_fail_the_run(trainhost, obstacle):
    log = trainhost.folder / "out/train.log"
    log.parent.mkdir()
    log.mkdir() if obstacle == "folder" else log.symlink_to("/dev/full")
    assert trainhost.run(RUN).text.count("the log file is incomplete") == 1
