"""ext/tracker.h and ext/http.h, through the example logger and a tracker in C."""

import json
from collections import defaultdict

import logged_media
import pytest
from fake_trackers import KEY
from harness import ROOT, fixture_plugin, wait_until
from isolated_faults import kill_isolated
from logged_media import MEDIA, NAMES, ODD_NAME, STEPS
from recording_server import HANG, RecordingServer, Reply
from tracker_runs import KILLED, PROBE, advised_flush, assert_key_is_nowhere, losses, tracked

TOKEN = {"HTTP_LOGGER_TOKEN": KEY}


class Service:
    """The example's server, which stores what it gets by its index."""

    def __init__(self):
        self.calls = defaultdict(list)
        self.run_ids, self.records, self.media = set(), {}, {}

    def __call__(self, request):
        assert request.headers["authorization"] == f"Bearer {KEY}"
        _, _, run_id, call, *index = request.path.split("/")
        self.run_ids.add(run_id)
        if call == "media":
            self.media[int(index[0])] = (int(request.query["step"]), request.query["name"], request)
            return Reply()
        self.calls[call].append(request.json)
        self.records |= {row["index"]: row for row in request.json.get("records", [])}
        return Reply()

    def losses(self):
        return [(row["step"], row["metrics"]["loss"]) for row in self.records.values() if "loss" in row["metrics"]]


@pytest.fixture
def server():
    with RecordingServer(Service()) as closed:
        yield closed


def logged_to(server, **options):
    return tracked("http_logger", library=fixture_plugin("http_logger"), url=server.url, **options)


def test_the_example_is_under_100_lines_on_the_sdk_alone():
    lines = (ROOT / "examples/plugins/cpp_tracker/http_logger.cpp").read_text().splitlines()
    assert len(lines) < 100
    assert [line for line in lines if "#include" in line and "." in line] == ["#include <trainhost/tracker.hpp>"]


def test_all_arrives_once_and_in_order_after_an_outage(trainhost, server):
    server.fault = lambda request: Reply({"error": f"{KEY} must wait"}, 429, {"Retry-After": 1})
    server.open()
    name = 'a "name"\n\\é'
    process = trainhost.start(logged_to(server), *MEDIA, env=TOKEN, run_name=name)
    wait_until(lambda: (process.out / "train_results.json").exists() and "Trying again" in process.log.read_text())
    server.fault = lambda request: None
    result = trainhost.finish(process)
    service = server.service
    assert server.served[0].time - server.faulted[-1].time >= 1
    assert service.losses() == losses(result)
    assert sum(len(call["records"]) for call in service.calls["records"]) == len(service.records)
    assert sorted([*service.records, *service.media]) == list(range(len(service.records) + len(service.media)))
    ((start,), (end,)) = service.calls["start"], service.calls["end"]
    assert (start["name"], start["settings"]["learning_rate"], end["exit_code"]) == (name, 0.01, 0)

    assert [each[:2] for each in service.media.values()] == [(step, name) for step in STEPS for name in NAMES]
    first = {name: request for step, name, request in service.media.values() if step == 3}
    assert first["samples/0"].body.decode() == logged_media.text(3)
    assert first["scores"].json == logged_media.table(3)
    assert first[ODD_NAME].headers["content-type"] == "image/png"
    assert logged_media.decoded(first[ODD_NAME].body) == logged_media.image(ODD_NAME, 3)
    assert_key_is_nowhere(result)
    assert not (result.out / "unsent").exists()


def test_redone_steps_keep_their_run_and_their_indices(trainhost, server):
    service = server.open().service
    run = logged_to(server, send_interval=0.02)
    process = trainhost.start(run, *MEDIA, *PROBE, env=TOKEN | {"PROBE_WAIT_AT": 8})
    wait_until(lambda: len(service.losses()) == 7)
    process.kill()
    trainhost.finish(process, code=KILLED)
    result = trainhost.run(run, *MEDIA, *PROBE, env=TOKEN, resume_from_checkpoint="auto")
    assert service.losses() == losses(result)
    assert len(service.media) == len(STEPS) * len(NAMES)
    assert len(service.run_ids) == 1
    assert [call["first_index"] for call in service.calls["start"]] == [0, 4 + len(NAMES)]


@pytest.mark.parametrize("save_steps", [2, 100])
def test_an_isolated_tracker_that_is_restarted_goes_on_in_its_run(trainhost, server, save_steps):
    service = server.open().service
    run = logged_to(server, send_interval=0.02, on_error="warn")
    env = TOKEN | {"PROBE_WAIT_AT": 8}
    process = trainhost.start(run, *PROBE, env=env, isolate=["http_logger"], save_steps=save_steps)
    wait_until(lambda: len(service.losses()) == 7)
    kill_isolated(process)
    (trainhost.folder / "go").touch()
    result = trainhost.finish(process)
    assert "Restarted http_logger" in result.text
    assert len(service.run_ids) == 1
    assert service.losses()[:7] == losses(result)[:7] and service.losses()[-1] == losses(result)[-1]


def test_a_kill_in_an_outage_loses_nothing(trainhost, server):
    trainhost.run(logged_to(server), *PROBE, env=TOKEN | {"PROBE_KILL_AT": 6}, code=KILLED)
    server.open()
    result = trainhost.run(logged_to(server), *PROBE, env=TOKEN, resume_from_checkpoint="auto")
    assert server.service.losses() == losses(result)
    assert len(server.service.run_ids) == 1


def test_the_printed_flush_sends_what_a_hung_server_left(trainhost, server):
    server.fault = lambda request: HANG
    result = trainhost.run(logged_to(server.open(), flush_timeout=0.2, request_timeout=1000), env=TOKEN)
    assert "not sent" in result.text
    server.fault = lambda request: None
    assert "sent 14 records" in trainhost.command(*advised_flush(result), env=TOKEN).text
    assert server.service.losses() == losses(result)
    assert not (result.out / "unsent").exists()


def test_a_refused_record_is_set_aside(trainhost, server):
    server.fault = lambda request: Reply(status=422) if b'"step":5,' in request.body else None
    result = trainhost.run(logged_to(server.open()), env=TOKEN)
    assert server.service.losses() == [point for point in losses(result) if point[0] != 5]
    assert json.loads((result.out / "unsent/http_logger/refused.jsonl").read_text())["step"] == 5


def test_a_tracker_in_c_keeps_the_servers_id_and_its_own_handlers(trainhost):
    def service(request):
        return Reply({"run": {"id": "r7", "size": [1]}}, headers={"X-Note": "noted"})

    with RecordingServer(service).open() as server:
        server.fault = lambda request: Reply(status=503) if b"loss" in request.body and not server.faulted else None
        run = tracked("c_tracker", library=fixture_plugin("c_tracker"), url=server.url)
        result = trainhost.run(run, *MEDIA, *PROBE, env={"PROBE_ODD_METRICS": 1}, max_steps=4)
    sent = [(request.path, request.body.decode()) for request in server.served]
    assert [path for path, _ in sent].count("/open") == 1
    assert ("/r7", "1 odd/histogram 2 buckets, the last with 2") in sent
    assert ("/r7", "1 odd/minus_infinity -inf") in sent
    assert ("/r7", f"4 loss {losses(result)[-1][1]:g}") in sent
    assert result.text.count("it takes no text, images or tables") == 1
    assert "c_tracker: save: 200 noted [1] absent\n" in result.text
    assert 'c_tracker: save: 0 a request is not sent: write each header as "Name: value"\n' in result.text
    assert "c_tracker: save: 0 a request is not sent: the HTTP header A holds a line break" in result.text
