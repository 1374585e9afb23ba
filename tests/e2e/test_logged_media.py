"""Text, images and tables on the console, in jsonl, and on their way through an outage.

Each service's own forms are tested with that service.
"""

import json
import re

import logged_media
import pytest
from fake_trackers import FakeComet, FakeWandb
from harness import wait_until
from logged_media import IMAGES, MEDIA, NAMES, STEPS, decoded
from recording_server import RecordingServer, Reply
from tracker_runs import KILLED, PROBE, advised_flush, losses, tracked


def test_jsonl_holds_each_once_after_a_kill(trainhost):
    trainhost.run(tracked("jsonl"), *MEDIA, *PROBE, env={"PROBE_KILL_AT": 7}, code=KILLED)
    result = trainhost.run(tracked("jsonl"), *MEDIA, *PROBE, resume_from_checkpoint="auto")
    rows = [row for row in map(json.loads, (result.out / "metrics.jsonl").open()) if "scores" in row]
    assert [(row["step"], row["samples/0"], row["scores"]) for row in rows] == [
        (step, {"text": logged_media.text(step)}, logged_media.table(step)) for step in STEPS
    ]
    for name in IMAGES:
        assert decoded((result.out / rows[1][name]["image"]).read_bytes()) == logged_media.image(name, 6)
    assert len(list((result.out / "media").iterdir())) == len(IMAGES) * len(STEPS)


def test_the_console_shows_text_on_one_harmless_line(trainhost):
    result = trainhost.run(tracked("jsonl"), *MEDIA, logging_steps=6, include_num_input_tokens_seen=True)
    lines = [line for line in result.text.splitlines() if line.startswith("step")]
    assert [re.match(r"step +(\d+)  epoch [\d.]+  (\S+)", line).groups() for line in lines[:4]] == [
        ("3", "samples/0:"),
        ("6", "loss"),
        ("6", "samples/0:"),
        ("9", "samples/0:"),
    ]
    assert lines[0].endswith(r'"3: <b>*not*</b> &amp; [a](b) \"é\"\n```\n  x\x1b[2J\u202e\n```"')
    assert not set("\x1b\u202e") & set(result.text)
    assert "\n\n" not in result.text


@pytest.mark.parametrize(("plugin", "fake"), [("wandb", FakeWandb), ("comet", FakeComet)])
def test_media_arrive_once_after_an_outage_and_a_kill(trainhost, plugin, fake):
    service = fake()
    with RecordingServer(service) as server:
        env = service.env(server)
        trainhost.run(tracked(plugin), *MEDIA, *PROBE, env=env | {"PROBE_KILL_AT": 5}, code=KILLED)
        server.open()
        result = trainhost.run(tracked(plugin), *MEDIA, *PROBE, env=env, resume_from_checkpoint="auto")
    assert service.media_steps() == [step for step in STEPS for _ in NAMES]
    assert service.losses() == losses(result)
    assert not (result.out / "unsent").exists()


def test_a_store_that_is_down_holds_up_no_metrics_and_loses_no_file(trainhost):
    service = FakeWandb()
    with RecordingServer(service).open() as server:
        server.fault = lambda request: Reply(status=403) if request.method == "PUT" else None
        env = service.env(server)
        run = tracked("wandb", send_interval=0.02, flush_timeout=0)
        process = trainhost.start(run, *MEDIA, *PROBE, env=env | {"PROBE_WAIT_AT": 11})
        wait_until(lambda: len(service.losses()) == 10 and "HTTP 403" in process.log.read_text())
        (trainhost.folder / "go").touch()
        result = trainhost.finish(process)
        assert not service.uploads
        server.fault = lambda request: None
        trainhost.command(*advised_flush(result), env=env)
    assert len(service.media()) == len(NAMES) * len(STEPS)
    assert not (result.out / "unsent").exists()
