"""A plugin gives the same output isolated as in the host's process."""

import contextlib
import json
import re
import struct
from dataclasses import dataclass

import pytest
from fake_trackers import FakeComet, FakeMlflow, FakeWandb
from harness import ROOT, TINY_MLP, Result, Trainhost, fixture_plugin
from recording_server import RecordingServer, Reply
from scripts import AUTO
from test_push_to_hub import FakeHub
from tracker_runs import advised_flush

TEXT = ROOT / "tests/formats/text_run_1"
SMALL_LM = {
    "config_name": str(TEXT / "model"),
    "train_file": str(TEXT / "train.txt"),
    "validation_split_percentage": 20,
    "block_size": 16,
    "learning_rate": 0.01,
    "per_device_train_batch_size": 4,
}
EVERY_STEP = {"logging_steps": 1, "eval_strategy": "steps", "eval_steps": 2}
# What depends on the clock, on memory or on the folder.
UNSTABLE = re.compile(r"runtime|per_second|time|memory|^_|args|hparams")


def stable(row):
    return {key: None if UNSTABLE.search(key) else value for key, value in row.items()}


@dataclass
class Outcome:
    """Of a run of a classifier and one of a language model, which have every bundled callback between them."""

    table: Result
    text: Result
    services: dict
    hooks: list

    def lines(self, pattern, result=None):
        return re.findall(pattern, (result or self.table).text, re.MULTILINE)

    def logged(self, part):
        rows = [{key: value for key, value in row.items() if part in key} for row in self.table.history]
        return [stable(row) for row in rows if row]

    def jsonl(self, result, part=""):
        lines = (result.out / "metrics.jsonl").read_text().splitlines()
        return [stable(json.loads(line)) for line in lines if part in line]

    def events(self, result=None, part=b""):
        """TensorBoard's records, less their times."""
        (path,) = ((result or self.table).out / "tensorboard").glob("events.*")
        data, records = path.read_bytes(), []
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            records.append(data[12 + 9 : 12 + size])
            data = data[16 + size :]
        return [each for each in records if part in each and not UNSTABLE.search(each.decode("latin1"))]

    def status(self):
        status = json.loads((self.table.out / ".control/status.json").read_text())
        return status["step"], stable(status["metrics"])

    def backup(self):
        folder = self.table.out.parent / "backup"
        return [path.read_bytes() for path in sorted(folder.glob("checkpoint-*/model.safetensors"))][-1:]


# The options of each callback, and its output.
CALLBACKS = {
    "checkpoint_schedule": ({"steps": [1, 3]}, lambda it: it.table.checkpoints),
    "comet": ({}, lambda it: it.services["comet"].losses()),
    "confusion_matrix": ({}, lambda it: it.events(part=b"confusion_matrix")),
    "control": ({}, lambda it: it.status()),
    "early_stopping": ({"patience": 2, "threshold": 9}, lambda it: it.lines("^early_stopping stopped.*")),
    "ema": ({"decay": 0.5}, lambda it: (it.table.weights, it.logged("eval_loss"))),
    "jsonl": ({}, lambda it: it.jsonl(it.table) + it.jsonl(it.text)),
    "macro_f1": ({}, lambda it: it.logged("f1")),
    "mlflow": ({}, lambda it: it.services["mlflow"].losses()),
    "notify": ({}, lambda it: [(body["event"], body["step"], body.get("best")) for body in it.hooks]),
    "progress": ({}, lambda it: [line.split("train_info")[0] for line in it.lines("^step .*loss.*")[:-2]]),
    "push_to_hub": ({}, lambda it: [files["model.safetensors"] for _, files in it.services["hub"].commits]),
    "samples": ({"prompts": ["the"], "max_new_tokens": 5}, lambda it: it.events(it.text, b"samples/0")),
    "spike_guard": ({"threshold": 1, "min_rise": 0}, lambda it: it.lines("spike_guard: .*", it.text)),
    "telemetry": ({}, lambda it: it.logged("info/")),
    "tensorboard": ({}, lambda it: it.events()),
    "time_limit": ({"limit": "1h"}, lambda it: it.lines("time_limit: .*")),
    "trace": ({}, lambda it: it.table.events),
    "unfreeze": ({"at": [[2, "*.0.*"]]}, lambda it: (it.lines("unfreeze: .*"), it.table.weights)),
    "uploader": ({}, lambda it: it.backup()),
    "wandb": ({}, lambda it: [stable(row) for row in it.services["wandb"].run.rows]),
    "watch": ({"every_steps": 2}, lambda it: it.jsonl(it.table, "gradients/")),
}
FOR_TEXT = ("samples", "spike_guard")


def run_all(folder, *flags):
    trainhost = Trainhost(folder)
    services, hooks, env = {"wandb": FakeWandb(), "mlflow": FakeMlflow(), "comet": FakeComet()}, [], {}
    services["hub"] = FakeHub()
    plugins = {name: options for name, (options, _) in CALLBACKS.items()}
    plugins["uploader"] = {"to": str(folder / "backup")}
    text_plugins = {name: plugins.pop(name) for name in FOR_TEXT} | {"jsonl": {}, "tensorboard": {}}
    with contextlib.ExitStack() as stack:
        for service in services.values():
            env |= service.env(stack.enter_context(RecordingServer(service).open()))
        webhook = RecordingServer(lambda request: hooks.append(request.json) or Reply())
        env["TRAINHOST_NOTIFY_URL"] = stack.enter_context(webhook.open()).url
        settings = {"max_steps": 12, "metric_for_best_model": "loss", "freeze": ["*.0.*"], "run_name": "same"}
        settings["hub_model_id"] = "me/same"
        table = trainhost.run(TINY_MLP | EVERY_STEP, *flags, env=env, plugins=plugins, **settings)
    text = trainhost.run(SMALL_LM | EVERY_STEP, *flags, out="text", plugins=text_plugins, max_steps=60)
    return Outcome(table, text, services, hooks)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return run_all(tmp_path_factory.mktemp("plain")), run_all(tmp_path_factory.mktemp("apart"), "--isolate", "all")


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "plugins/callbacks").iterdir()))
def test_a_bundled_callback_gives_the_same_output(outcomes, name):
    assert name in CALLBACKS, "add the new callback to CALLBACKS"
    plain, isolated = outcomes
    assert f"{name} (isolated)" in isolated.table.text + isolated.text.text
    output = CALLBACKS[name][1]
    assert output(plain)
    assert output(isolated) == output(plain)


def test_telemetry_measures_the_host(outcomes):
    plain, isolated = (each.table.logged("train_info/process_memory")[0] for each in outcomes)
    assert isolated > plain / 2


def test_every_function_of_the_host_answers_the_same(trainhost):
    run = SMALL_LM | EVERY_STEP | {"max_steps": 9, "save_steps": 2, "gradient_accumulation_steps": 2}
    results = []
    for out, flags in (("plain", []), ("apart", ["--isolate", "tour"])):
        command = (run, *AUTO, "--plugin", fixture_plugin("tour"), *flags)
        paused = trainhost.run(*command, out=out, code=75)
        assert "half-way" in paused.text
        results.append(trainhost.run(*command, out=out))
    plain, isolated = results
    tour = (plain.out / "tour.txt").read_text()
    assert (isolated.out / "tour.txt").read_text().splitlines() == tour.splitlines()
    assert (isolated.weights, isolated.history) == (plain.weights, plain.history)
    # Each function worked at some event; only a GPU has figures for its memory.
    called = set(re.findall(r"^([a-z_]+) [0-5] $", tour, re.MULTILINE)) - {"b"}  # a cell of its table
    assert called - set(re.findall(r"^([a-z_]+) 0 $", tour, re.MULTILINE)) == {"device_memory", "weights"}
    assert "loaded 3 whole" in tour
    for line in ("tour: from a thread", "printed from a thread", "add_metric was called from a thread", "tour is over"):
        assert line in isolated.text


def test_isolation_is_no_change_to_a_resumed_run_and_hides_no_use_of_a_key(trainhost):
    run = TINY_MLP | {"max_steps": 2, "logging_dir": "board", "do_eval": True, "plugins": {"tensorboard": {}}}
    assert "no effect" not in trainhost.run(run, isolate="all", plugin_timeout=30).text
    assert "Changed" not in trainhost.run(run, *AUTO).text
    assert "logging_dir has no effect" in trainhost.run(run, out="other", isolate="all", plugins={}).text


def test_an_isolated_uploader_brings_a_run_to_a_new_machine(trainhost):
    run = TINY_MLP | {"max_steps": 4, "save_steps": 3, "isolate": ["backup"]}
    run["plugins"] = {"backup": {"library": "uploader", "to": str(trainhost.folder / "remote")}}
    whole = trainhost.run(run, *AUTO, out="first")
    resumed = trainhost.run(run, *AUTO, out="second")
    assert "Resuming" in resumed.text
    assert resumed.weights == whole.weights


def test_flush_sends_what_an_isolated_tracker_left(trainhost):
    mlflow = FakeMlflow()
    run = TINY_MLP | {"max_steps": 3, "logging_steps": 1, "plugins": {"mlflow": {"flush_timeout": 0}}, "isolate": "all"}
    with RecordingServer(mlflow) as server:
        result = trainhost.run(run, env=mlflow.env(server))
        server.open()
        trainhost.command(
            *advised_flush(result), "--set", "mlflow.flush_timeout=60", "--isolate", "mlflow", env=mlflow.env(server)
        )
    assert [step for step, _ in mlflow.losses()] == [1, 2, 3]


def test_an_exception_that_escapes_is_an_error_and_no_crash(trainhost):
    library = fixture_plugin("leaky_exception")
    result = trainhost.run(TINY_MLP, "--plugin", library, isolate="all", max_steps=1, code=1)
    assert "an exception escaped from it: " in result.text
