"""The notify plugin, against a webhook on loopback."""

import math

import pytest
from harness import TINY_MLP, wait_until
from recording_server import HANG, RecordingServer, Reply
from tracker_runs import KILLED, PROBE

SECRET = "T0123456/hunter2hunter2"
RUN = TINY_MLP | {"max_steps": 12, "save_steps": 4, "eval_strategy": "steps", "eval_steps": 2}
NOTIFY = ("--plugin", "notify")


@pytest.fixture
def hook():
    with RecordingServer(lambda request: Reply(b"ok")) as server:
        server.env = {"TRAINHOST_NOTIFY_URL": f"{server.url}/services/{SECRET}"}
        yield server


def messages(hook):
    return [(request.json["event"], request.json["step"]) for request in hook.served]


def bests(result, metric="eval_loss", sign=1):
    best, found = math.inf, []
    for row in result.state["log_history"]:
        if sign * row.get(metric, sign * math.inf) < best:
            best = sign * row[metric]
            found.append(("best", row["step"]))
    return found


def assert_secret_is_nowhere(result):
    secret = SECRET.split("/")[1]
    assert secret not in result.text
    assert not [path for path in result.out.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_each_new_best_and_the_end(trainhost, hook):
    name = '<!channel> @all *"é"* &'
    plugins = {"notify": {"url": hook.open().env["TRAINHOST_NOTIFY_URL"]}, "tensorboard": {}}
    settings = {"metric_for_best_model": "accuracy", "learning_rate": 0.3, "run_name": name}
    result = trainhost.run(RUN, plugins=plugins, **settings)
    expected = bests(result, "eval_accuracy", -1)
    assert 1 < len(expected) < 6
    assert messages(hook) == [*expected, ("end", 12)]
    assert {request.path for request in hook.served} == {f"/services/{SECRET}"}

    first, last = hook.served[0].json, hook.served[-1].json
    assert first["message"] == f"{name}: New best eval_accuracy {result.logged('eval_accuracy')[0]:.4g} at step 2"
    assert first["text"].startswith('&lt;!channel&gt; @\u200ball *"é"* &amp;: New best')
    assert first["content"].startswith(r'\<!channel\> @all \*"é"\* &: New best eval\_accuracy')
    assert (first["mrkdwn"], first["allowed_mentions"]) == (False, {"parse": []})
    assert last["best"] == {"metric": "eval_accuracy", "value": result.state["best_metric"]}
    assert last["metrics"]["eval_loss"] == result.json("eval_results.json")["eval_loss"]
    assert (last["exit_code"], last["run_name"], last["output_dir"]) == (0, name, str(result.out))
    assert_secret_is_nowhere(result)


def test_no_best_comes_twice_through_a_kill_a_failure_and_a_signal(trainhost, hook):
    process = trainhost.start(RUN, *NOTIFY, *PROBE, env=hook.open().env | {"PROBE_WAIT_AT": 7})
    # Step 6 is past the checkpoint, so the next attempt evaluates it again.
    noted = process.out / ".notify.best"
    wait_until(lambda: ("best", 6) in messages(hook))
    wait_until(lambda: noted.exists() and str(hook.served[-1].json["best"]["value"]) in noted.read_text())
    process.kill()
    trainhost.finish(process, code=KILLED)
    again = RUN | {"resume_from_checkpoint": "auto"}
    trainhost.run(again, *NOTIFY, *PROBE, env=hook.env | {"PROBE_FAIL_AT": 9}, code=1)
    assert "failing as asked" in hook.served[-1].json["message"]
    trainhost.run(again, *NOTIFY, *PROBE, env=hook.env | {"PROBE_TERMINATE_AT": 11}, code=75)
    result = trainhost.run(again, *NOTIFY, *PROBE, env=hook.env)
    assert [each for each in messages(hook) if each[0] == "best"] == bests(result)
    assert [each for each in messages(hook) if each[0] != "best"] == [("failure", 9), ("interrupt", 11), ("end", 12)]

    hook.served.clear()
    trainhost.run(RUN, *NOTIFY, env=hook.env, overwrite_output_dir=True, max_steps=2)
    assert messages(hook) == [("best", 2), ("end", 2)]


@pytest.mark.parametrize("fault", ["refuses", HANG, Reply(f"no /services/{SECRET} here".encode(), 404)])
def test_a_bad_receiver_costs_a_warning(trainhost, hook, fault):
    if fault != "refuses":
        hook.open().fault = lambda request: fault
    result = trainhost.run(RUN, *NOTIFY, "--set", "notify.timeout=0.5", env=hook.env)
    assert result.text.count(f"a message was not delivered: POST {hook.url}/***") == 2
    assert_secret_is_nowhere(result)


def test_training_does_not_wait_for_a_message(trainhost, hook):
    hook.open().fault = lambda request: HANG
    process = trainhost.start(RUN, *NOTIFY, "--set", "notify.timeout=600", env=hook.env)
    wait_until(lambda: hook.faulted and (process.out / "train_results.json").exists())
    assert len(hook.faulted) == 1


def test_a_busy_receiver_gets_the_chosen_events_as_bare_text(trainhost, hook):
    hook.open().fault = lambda request: None if hook.faulted else Reply(status=429)
    trainhost.run(RUN, env=hook.env, plugins={"notify": {"events": ["end"], "payload": "text", "timeout": 100}})
    (request,) = hook.served
    assert list(request.json) == ["text"]
    assert request.json["text"].startswith("out: Training finished at step 12")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": None}, "Put its URL in TRAINHOST_NOTIFY_URL"),
        ({"url": f"hooks.example/{SECRET}"}, "url must be an http:// or https:// address"),
        ({"events": ["finish"]}, 'events has "finish"'),
        ({"events": []}, "events is empty"),
        ({"events": ["best"]}, "Set eval_strategy"),
        ({"timeout": 0}, "timeout is 0"),
    ],
)
def test_bad_options_are_refused(trainhost, hook, options, cause):
    result = trainhost.run(TINY_MLP, plugins={"notify": {"url": hook.url} | options}, code=2)
    assert cause in result.text
    assert_secret_is_nowhere(result)
