"""Our event files, read by the real TensorBoard with each of its two loaders."""

import contextlib
import html
import json
import re
import subprocess
import urllib.error
import urllib.request
from urllib.parse import urlencode

import logged_media
import pytest
from harness import SERVICES, TINY_LM, Trainhost, fixture_plugin, free_port, wait_until

RUN = TINY_LM | {
    "num_train_epochs": 2,
    "logging_steps": 1,
    "eval_strategy": "epoch",
    "save_steps": 11,  # an epoch, so the checkpoint falls between that step's two records
    "run_name": "<b>*not* markup</b>",
    "optimizer": {"name": "adamw", "kwargs": {"lr": 0.005}},
    "plugins": {
        "tensorboard": {},
        "watch": {"every_steps": 11, "buckets": 4, "only": ["*wte*"]},
        "jsonl": {},
        "media_probe": {"library": fixture_plugin("media_probe"), "every": 7},
        "gated": {"library": fixture_plugin("gated"), "metrics": {"zero": 0.0, "own/undefined": None}},
    },
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Board:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/data/plugin"

    def get(self, route, body=None, **query):
        """None until TensorBoard is up and has loaded it."""
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.url}/{route}?{urlencode(query)}", data, {"Content-Type": "application/json"}
        )
        try:
            with DIRECT.open(request) as reply:
                return json.load(reply)
        except (urllib.error.URLError, ConnectionError):
            return None

    def curve(self, run, tag):
        rows = wait_until(lambda: self.get("scalars/scalars", run=run, tag=tag))
        return [(step, value) for _, step, value in rows]

    def wait_for_summary(self, run, count=1):
        wait_until(lambda: len(self.curve(run, "train/train_loss")) == count)


@contextlib.contextmanager
def tensorboard(folder, fast):
    port = free_port()
    flags = ["--logdir", folder, "--host", "127.0.0.1", "--port", port, "--load_fast", fast, "--reload_interval", 1]
    process = subprocess.Popen(
        [SERVICES / "tensorboard", *map(str, flags)],
        env={"HOME": str(folder), "TMPDIR": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield Board(port)
    finally:
        process.terminate()
        process.wait()


def history(result, key):
    return [(row["step"], pytest.approx(row[key], rel=1e-6)) for row in result.state["log_history"] if key in row]


def event_files(folder):
    return {path: path.read_bytes() for path in folder.glob("events.out.tfevents.*")}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    trainhost = Trainhost(tmp_path_factory.mktemp("runs"))
    whole = trainhost.run(RUN, out="whole", do_eval=True)

    first = trainhost.run(RUN, out="redone", num_train_epochs=3)
    (path,) = event_files(first.out / "tensorboard")
    path.write_bytes(path.read_bytes()[:-7])
    redone = trainhost.run(RUN, out="redone", resume_from_checkpoint=str(first.out / "checkpoint-11"))
    before = event_files(redone.out / "tensorboard")
    trainhost.command("flush", "redone.json", code=2)
    state = redone.state
    trainhost.run(RUN, out="redone", do_train=False, do_eval=True, resume_from_checkpoint="auto")
    assert event_files(redone.out / "tensorboard") == before
    assert redone.state == state
    return trainhost, whole, redone


@pytest.fixture(scope="module", params=["false", "true"], ids=["python-loader", "fast-loader"])
def board(runs, request):
    with tensorboard(runs[0].folder, request.param) as running:
        running.curve("whole/tensorboard", "final/eval_loss")
        running.wait_for_summary("redone/tensorboard")
        yield running


def test_scalars(runs, board):
    _, whole, _ = runs
    run = "whole/tensorboard"
    for key in ("loss", "grad_norm", "learning_rate"):
        assert board.curve(run, f"train/{key}") == history(whole, key)
    assert board.curve(run, "eval/loss") == history(whole, "eval_loss")[:2]
    assert board.curve(run, "final/eval_loss") == [(22, pytest.approx(whole.json("eval_results.json")["eval_loss"]))]
    assert board.curve(run, "train/zero") == [(step, 0) for step in range(1, 23)]
    assert board.curve(run, "own/undefined")[0] == (1, "NaN")
    assert "tensorboard --logdir whole/tensorboard\n" in whole.text


def test_histograms(runs, board):
    tag = "gradients/transformer.wte.weight"
    rows = [json.loads(line) for line in (runs[1].out / "metrics.jsonl").read_text().splitlines()]
    written = [row[tag] for row in rows if tag in row]
    shown = board.get("histograms/histograms", run="whole/tensorboard", tag=tag)
    assert [step for _, step, _ in shown] == [11, 22]
    for (_, _, buckets), histogram in zip(shown, written, strict=True):
        assert [count for _, _, count in buckets] == histogram["counts"]
        assert (buckets[0][0], buckets[-1][1]) == pytest.approx((histogram["min"], histogram["max"]))


def as_text(markup):
    """What a browser shows of markup that may hold no tag but <br>."""
    assert not re.search(r"<(?!br>)", markup)
    return html.unescape(markup.replace("<br>", "\n")).replace("\xa0", " ")


@pytest.mark.parametrize("run", ["whole/tensorboard", "redone/tensorboard"])
def test_text_tables_and_images(board, run):
    steps = [7, 14, 21]
    texts = board.get("text/text", run=run, tag="samples/0")
    shown = [(each["step"], as_text(re.search("<td><p>(.*)</p></td>", each["text"])[1])) for each in texts]
    # TensorBoard's own cleaning replaces control characters.
    assert shown == [(step, logged_media.text(step).replace("\x1b", "?")) for step in steps]

    for step, each in zip(steps, board.get("text/text", run=run, tag="scores"), strict=True):
        rows = re.findall("<tr>(.*?)</tr>", each["text"])
        cells = [[as_text(cell) for cell in re.findall("<t[hd]>(.*?)</t[hd]>", row)] for row in rows]
        table = logged_media.table(step)
        assert cells == [list(map(str, row)) for row in (table["columns"], *table["data"])]

    for name in logged_media.IMAGES:
        images = board.get("images/images", run=run, tag=name)
        assert [each["step"] for each in images] == steps
        png = DIRECT.open(f"{board.url}/images/individualImage?{images[1]['query']}").read()
        assert logged_media.decoded(png) == logged_media.image(name, 14)


def test_settings_as_text_and_hparams(board):
    (arguments,) = board.get("text/text", run="whole/tensorboard", tag="args")
    assert "&lt;b&gt;*not* markup&lt;/b&gt;" in arguments["text"]
    assert "gpt2" in board.get("text/text", run="whole/tensorboard", tag="model_config")[0]["text"]

    query = {"allowedStatuses": [0, 1, 2, 3], "startIndex": 0, "sliceSize": 10}

    def finished_row():
        groups = board.get("hparams/session_groups", query)["sessionGroups"]
        rows = [(group, session) for group in groups for session in group["sessions"]]
        return next((g for g, s in rows if s["name"] == "whole/tensorboard" and s["status"] == "STATUS_SUCCESS"), None)

    hparams = wait_until(finished_row)["hparams"]
    assert (hparams["optimizer.kwargs.lr"], hparams["model_type"], hparams["do_eval"]) == (0.005, "gpt2", True)


def test_a_resume_leaves_one_point_a_step(runs, board):
    _, _, redone = runs
    run = "redone/tensorboard"
    assert board.curve(run, "train/loss") == history(redone, "loss")
    assert board.curve(run, "eval/loss") == history(redone, "eval_loss")
    assert [step for step, _ in board.curve(run, "train/epoch")] == list(range(1, 23))
    assert len(board.curve(f"{run}/evaluation", "eval/loss")) == 1


def test_a_running_tensorboard_forgets_redone_steps(trainhost):
    first = trainhost.run(RUN, num_train_epochs=3)
    with tensorboard(first.out, "false") as running:
        running.wait_for_summary("tensorboard")
        redone = trainhost.run(RUN, resume_from_checkpoint=str(first.out / "checkpoint-11"))
        wait_until(lambda: running.curve("tensorboard", "train/train_loss")[-1][0] == 22)
        assert running.curve("tensorboard", "train/loss") == history(redone, "loss")


def test_other_runs_in_logging_dir_are_left_alone(trainhost):
    run = TINY_LM | {"max_steps": 2, "logging_dir": "my logs", "report_to": ["tensorboard"]}
    assert "--logdir 'my logs'" in trainhost.run(run, out="one").text
    one = event_files(trainhost.folder / "my logs")
    trainhost.run(run, out="two")
    both = event_files(trainhost.folder / "my logs")
    assert len(both) == 2
    assert both[min(both)] == one[min(one)]
