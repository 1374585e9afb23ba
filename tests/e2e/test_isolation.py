"""Callbacks in processes of their own: faults, restarts, signals and the processes themselves."""

import os
import shutil
import signal
import time
from itertools import product
from pathlib import Path

import pytest
from callback_runs import logged
from harness import BUNDLED, TOOLCHAIN, Trainhost, fixture_plugin, wait_until
from isolated_faults import (
    OCCASIONS,
    RUN,
    check_the_run_goes_on,
    check_the_run_is_saved,
    check_the_start_is_refused,
    faulty,
    kill_isolated,
    meeting,
    notes,
)
from scripts import AUTO, mpirun
from toolchain import call

CRASHES = ("segfault", "abort", "exit")
ISOLATED = RUN | {"isolate": "all"}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return Trainhost(tmp_path_factory.mktemp("unbroken")).run(RUN)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_waiting(trainhost, *args, launcher=(), options=None, **settings):
    """A run whose plugin f waits within step_end of step 3 until `go_on`, and the plugin's process id."""
    plugins = {"f": faulty("step_end", "wait", step=3, **(options or {}))}
    process = trainhost.start(RUN, *args, launcher=launcher, isolate=["f"], plugins=plugins, **settings)
    return process, wait_until(lambda: meeting(trainhost, "f"))[1]


def go_on(trainhost):
    (trainhost.folder / "go_on").touch()


def test_crashes_at_every_occasion_leave_the_run_as_it_was(trainhost, unbroken):
    check_the_run_goes_on(trainhost, unbroken, list(product(OCCASIONS, CRASHES, ("warn", "disable"))))


def test_so_do_hangs(trainhost, unbroken):
    faults = [("gradients_ready", "hang", "warn"), ("step_end", "hang", "disable")]
    faults += [(at, "hang", "warn") for at in ("save_state", "exit", "destroy")]
    check_the_run_goes_on(trainhost, unbroken, faults)


@pytest.mark.parametrize("at", ["gradients_ready", "optimizer_step", "prediction_step", "save_state", "train_end"])
def test_under_fail_the_last_whole_step_is_saved(trainhost, unbroken, at):
    check_the_run_is_saved(trainhost, unbroken, at, [*CRASHES, "hang"] if at == "optimizer_step" else CRASHES)


@pytest.mark.parametrize(("at", "how"), [("create", "abort"), ("load", "segfault")])
def test_a_fault_at_the_start_ends_the_run_before_it_changes_anything(trainhost, unbroken, at, how):
    check_the_start_is_refused(trainhost, unbroken, at, how)


def test_a_restart_begins_with_the_last_saved_state_and_is_not_tried_for_ever(trainhost, unbroken):
    plugins = {
        "once": faulty("gradients_ready", step=2, on_error="warn"),
        "always": faulty("step_begin", once=False, on_error="warn"),
        "failing": faulty("step_end", "fail", once=False, on_error="warn"),
    }
    result = trainhost.run(ISOLATED, plugins=plugins)
    assert result.weights == unbroken.weights  # nor does a handler that fails get its writes applied
    assert "Restarted once at step 3, from its state of step 2" in result.text
    after = notes(trainhost, "once")[4:]
    assert after[:2] == [("init_end", 3, 2), ("train_begin", 3, 2)]
    assert after[-1] == ("exit", 6, 6)
    assert result.text.count("Restarted always") == 3
    assert "It was restarted 3 times, and is disabled" in result.text
    assert "Restarted failing" not in result.text


def test_the_checkpoint_after_a_crash_has_the_last_saved_state(trainhost):
    plugins = {"f": faulty("step_end", step=3)}
    assert "the checkpoint has its state of step 2" in trainhost.run(ISOLATED, plugins=plugins, code=1).text
    trainhost.run(ISOLATED, *AUTO, plugins=plugins)
    assert ("train_begin", 3, 2) in notes(trainhost, "f")


@pytest.mark.parametrize("on_error", ["warn", "fail"])
def test_a_logger_keeps_what_it_wrote_before_its_process_died(trainhost, on_error):
    plugins = {"f": faulty("step_begin", "wait", step=3), "jsonl": {"on_error": on_error}}
    run = RUN | {"max_steps": 8, "isolate": list(plugins), "plugins": plugins}
    process = trainhost.start(run)
    log = process.out / "metrics.jsonl"
    wait_until(lambda: log.exists() and '"step":3' in log.read_text())
    kill_isolated(process, but=wait_until(lambda: meeting(trainhost, "f"))[1])
    go_on(trainhost)
    result = trainhost.finish(process, code=int(on_error == "fail"))
    if on_error == "fail":
        result = trainhost.run(run, *AUTO)
    # The death is noticed at the log of step 4.
    assert [step for step, _ in logged(result, "loss")] == [1, 2, 3, 5, 6, 7, 8]


def test_the_holds_of_a_dead_plugin_are_released(trainhost):
    run = ISOLATED | {"save_steps": 1, "save_total_limit": 1}
    assert trainhost.run(run, out="held", plugins={"f": faulty(holds=True)}).checkpoints == [1, 2, 3, 4, 5, 6]
    plugins = {"f": faulty("step_end", step=4, holds=True, on_error="disable")}
    assert trainhost.run(run, plugins=plugins).checkpoints == [6]


def test_calling_the_host_without_end_is_a_hang(trainhost):
    result = trainhost.run(ISOLATED, plugin_timeout=0.5, plugins={"f": faulty("log", "chatter")}, code=1)
    assert "f failed during log at step 1: its process was killed after the 0.5 s" in result.text


def test_a_crash_of_a_thread_between_events_is_reported_at_the_next(trainhost):
    plugins = {"a": faulty("step_end", "thread", step=3), "b": faulty("step_end", "wait", step=3)}
    process = trainhost.start(ISOLATED, plugins=plugins)
    wait_until(lambda: meeting(trainhost, "b"))
    (trainhost.folder / "crash_now").touch()
    wait_until(lambda: not is_running(meeting(trainhost, "a")[1]))
    go_on(trainhost)
    text = trainhost.finish(process, code=1).text
    assert "a failed during log at step 3: its process crashed with SIGSEGV since its last call" in text


@pytest.mark.parametrize("way", ["flag", "key", "folder"])
def test_a_crash_while_loading_is_contained(trainhost, way):
    library = fixture_plugin("faulty_at_load")
    (trainhost.folder / "plugins").mkdir()
    if way == "folder":
        shutil.copy(library, trainhost.folder / "plugins")
    args = {"flag": ["--plugin", library, "--isolate", "faulty_at_load"], "key": ["--isolate", "mine"]}
    plugins = {"mine": {"library": library}} if way == "key" else {}
    text = trainhost.run(RUN, *args.get(way, ["--isolate", "all"]), plugins=plugins, code=2).text
    assert "libfaulty_at_load.so: its process crashed with SIGSEGV while loading it" in text


def test_the_child_has_no_file_or_secret_of_the_host_and_the_host_none_of_its_code(trainhost):
    process, child = start_waiting(trainhost, "--set", "f.token=hunter2")
    assert "libfaulty" in Path(f"/proc/{child}/maps").read_text()
    assert "libtorch" not in Path(f"/proc/{child}/maps").read_text()
    assert "libfaulty" not in Path(f"/proc/{process.pid}/maps").read_text()
    for name in ("cmdline", "environ"):
        assert b"hunter2" not in Path(f"/proc/{child}/{name}").read_bytes()
    files = [os.readlink(path) for path in Path(f"/proc/{child}/fd").iterdir() if int(path.name) > 2]
    assert sorted(name.split(":")[0] for name in files if not name.endswith("f.notes")) == ["/memfd", "pipe"]
    go_on(trainhost)
    assert "f (libfaulty.so, isolated)" in trainhost.finish(process).text


@pytest.mark.parametrize("ending", ["finish", "kill the host", "kill the plugin"])
def test_no_process_outlives_the_host(trainhost, ending):
    process, child = start_waiting(trainhost, options={"forks": True})
    if ending == "finish":
        go_on(trainhost)
    else:
        os.kill(process.pid if ending == "kill the host" else child, signal.SIGKILL)
    trainhost.finish(process, code={"finish": 0, "kill the host": -9, "kill the plugin": 1}[ending])
    _, *pids = notes(trainhost, "f")[0]
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_lets_the_plugin_save_and_exit(trainhost, number):
    process, child = start_waiting(trainhost, launcher=["setsid"])
    os.killpg(process.pid, number)
    os.kill(child, number)  # as a scheduler does
    go_on(trainhost)
    assert "its process" not in trainhost.finish(process, code=75).text
    assert notes(trainhost, "f")[-2:] == [("save", 3, 3), ("exit", 3, 3)]


def test_the_time_of_a_suspended_job_does_not_count(trainhost):
    process, child = start_waiting(trainhost, plugin_timeout=2)
    for pid in (process.pid, child):
        os.kill(pid, signal.SIGSTOP)
    time.sleep(2.5)
    os.kill(process.pid, signal.SIGCONT)
    time.sleep(0.1)
    go_on(trainhost)
    os.kill(child, signal.SIGCONT)
    trainhost.finish(process)


def test_a_crash_on_one_rank(trainhost):
    run = ISOLATED | {"gradient_accumulation_steps": 1}
    whole = trainhost.run(
        run, out="whole", launcher=mpirun(2), plugins={"w": faulty("step_end", step=3, on_error="warn")}
    )
    plugins = {"f": faulty("gradients_ready", step=3, rank=1)}
    failed = trainhost.run(run, launcher=mpirun(2), plugins=plugins, code=1)
    assert "f failed during gradients_ready at step 3: its process crashed with SIGSEGV" in failed.text
    assert failed.checkpoints == [2, 3]
    assert trainhost.run(run, *AUTO, launcher=mpirun(2), plugins=plugins).weights == whole.weights


def test_a_plugin_that_joins_a_live_run_is_isolated_too(trainhost):
    (trainhost.folder / "plugins").mkdir()
    process = trainhost.start(ISOLATED, plugins={"f": faulty("step_end", "wait", step=3)})
    wait_until(lambda: meeting(trainhost, "f"))
    for library in (fixture_plugin("faulty_at_load"), BUNDLED / "libtrace.so"):
        shutil.copy(library, trainhost.folder / "plugins")
    process.send_signal(signal.SIGUSR2)
    go_on(trainhost)
    result = trainhost.finish(process)
    assert "crashed with SIGSEGV while loading it" in result.text
    assert result.events[0].startswith("init_end")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--isolate", "tensorbord"], "isolate names tensorbord, which is not among this run's callbacks (progress, "),
        (["--isolate", "mlp"], "Models, readers, optimizers and collectives cannot be isolated"),
        (["--isolate", "lion", "--plugin", "lion"], "lion is no callback"),
        (["--isolate", "3"], "isolate must list names"),
        (["--isolate", "all", "--plugin", fixture_plugin("load_other_major")], "it was built for ABI 7"),
        (["--isolate", "all", "--set", "progress.plain_intervl=1"], 'Did you mean "plain_interval"?'),
        (["--plugin", "absent.py:Mine"], "cannot load the plugin absent.py: No such file"),
        (["--plugin", "open.py"], "any user can write to open.py"),
        (
            ["--plugin", "package.module:Mine"],
            "cannot start no-such-python: No such file or directory. Set TRAINHOST_PY",
        ),
    ],
)
def test_refusals(trainhost, args, message):
    (trainhost.folder / "open.py").touch()
    (trainhost.folder / "open.py").chmod(0o666)
    assert message in trainhost.run(RUN, *args, code=2, env={"TRAINHOST_PYTHON": "no-such-python"}).text


def test_all_passes_over_what_is_no_callback_and_a_needless_timeout_is_reported(trainhost):
    text = trainhost.run(ISOLATED, "--dry_run", "--plugin", "lion", optimizer={"name": "lion"}).text
    assert "progress (isolated)" in text
    assert "lion (isolated)" not in text
    assert "no plugin is isolated" in trainhost.run(RUN, "--dry_run", plugin_timeout=5).text


def test_the_childs_library_can_share_a_process_with_any_python():
    library, readelf = BUNDLED / "child/libtrainhost_child.so", TOOLCHAIN / "x86_64-conda-linux-gnu-readelf"
    symbols = [line.split() for line in call(readelf, "--dyn-syms", "--wide", library).splitlines()]
    exported = {row[7] for row in symbols if len(row) > 7 and row[6].isdigit() and row[4] != "LOCAL"}
    assert exported == {"trainhost_serve_plugin", "trainhost_refuse_plugin"}
    assert "libstdc++" not in call(readelf, "--dynamic", library)
