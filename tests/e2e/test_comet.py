"""The comet plugin, compared with a recording of the real client."""

import base64
import csv
import io
import json

import logged_media
import pytest
from comet_facts import RECORDING, SETTINGS, histogram_of, shapes
from fake_trackers import KEY, FakeComet
from harness import wait_until
from logged_media import MEDIA, ODD_NAME
from recording_server import RecordingServer
from tracker_runs import PROBE, assert_key_is_nowhere, losses, tracked


@pytest.fixture
def server():
    with RecordingServer(FakeComet()).open() as recording:
        yield recording


def test_a_failed_and_resumed_run_sends_only_what_the_real_client_sends(trainhost, server):
    env = FakeComet.env(server) | SETTINGS | {"PROBE_ODD_METRICS": 1}
    trainhost.run(tracked("comet"), *PROBE, env=env | {"PROBE_FAIL_AT": 5}, code=1, do_eval=True)
    result = trainhost.run(tracked("comet"), *PROBE, *MEDIA, env=env, resume_from_checkpoint="auto", do_eval=True)
    theirs, ours = json.loads(RECORDING.read_text())["requests"], shapes(server.served)
    assert len(ours) == 10
    for path, kinds in ours.items():
        assert set(kinds) <= set(theirs[path]), path

    service = server.service
    assert service.losses() == losses(result)
    metrics = {each["metricName"]: each["metricValue"] for each in service.values("metric")}
    assert metrics["eval/loss"] == result.json("eval_results.json")["eval_loss"]
    assert (metrics["odd/nan"], metrics["odd/minus_infinity"]) == ("NaN", "-Infinity")
    parameters = {each["parameterName"]: each["parameterValue"] for each in service.values("parameter")}
    assert [parameters[name] for name in ("args|model|hidden", "config|model_type")] == [[16], "mlp"]
    assert {"experimentKey": "e" * 32, "key": "Name", "value": "first"} in service.calls["log-other"]
    (crash,) = service.calls["update-status"]
    assert "failing as asked" in crash["error"]
    assert [each["is_alive"] for each in service.calls["update"]].count(False) == 2
    assert not service.calls["update"][-1]["is_alive"]
    assert_key_is_nowhere(result)

    assert histogram_of(service.uploads) == json.loads(RECORDING.read_text())["histogram"]
    _, text, _, _, image, table = [each for each in service.uploads if each.query["step"] == "6"]
    assert text.form == {"file": logged_media.text(6).encode(), "metadata": b'{"name":"samples/0"}'}
    assert image.query["figName"] == ODD_NAME
    assert logged_media.decoded(image.form["file"]) == logged_media.image(ODD_NAME, 6)
    rows = [logged_media.table(6)["columns"], *logged_media.table(6)["data"]]
    assert list(csv.reader(io.StringIO(table.form["file"].decode()))) == [list(map(str, row)) for row in rows]


def test_modes(trainhost, server):
    env = FakeComet.env(server) | SETTINGS
    assert "no such experiment" in trainhost.run(tracked("comet"), env=env | {"COMET_MODE": "get"}, out="a").text
    trainhost.run(tracked("comet"), env=env, out="b")
    assert "exists" in trainhost.run(tracked("comet"), env=env | {"COMET_MODE": "create"}, out="c").text
    assert len(server.service.losses()) == 12


def test_a_self_hosted_key_names_its_server(trainhost, server):
    attributes = base64.b64encode(json.dumps({"baseUrl": server.url}).encode()).decode().rstrip("=")
    (trainhost.folder / "home/.comet.config").write_text(f"[comet]\napi_key = {KEY}*{attributes}\nworkspace = team\n")
    result = trainhost.run(tracked("comet", flush_timeout=20), env=server.as_only_proxy())
    assert server.service.losses() == losses(result)
    assert [each["teamName"] for each in server.service.created.values()] == ["team"]


def test_a_quiet_run_keeps_showing_signs_of_life(trainhost, server):
    process = trainhost.start(
        tracked("comet", send_interval=0.1), *PROBE, env=FakeComet.env(server) | {"PROBE_WAIT_AT": 1}
    )
    wait_until(lambda: len(server.service.calls["update"]) >= 2)
    assert all(each["is_alive"] for each in server.service.calls["update"])
    (trainhost.folder / "go").touch()
    trainhost.finish(process)
