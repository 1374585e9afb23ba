import json
import re
import shlex
import subprocess
import urllib.parse
import urllib.request

import pytest
from harness import BINARY, ROOT, SERVICES, TINY_MLP, free_port, wait_until
from toolchain import build_and_test, call


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_project_builds_as_it_is_and_adds_a_metric(trainhost, language):
    trainhost.command("new-plugin", "some where/loss-2", "--lang", language)
    project = trainhost.folder / "some where/loss-2"
    assert not any("my_plugin" in path.read_text() for path in project.iterdir())
    build_and_test(project, project / "build", **({"CXX": "false"} if language == "c" else {}))
    library = project / "build/libloss-2.so"
    trainhost.command("check-plugin", library)

    result = trainhost.run(TINY_MLP, "--plugin", library, "--set", "loss-2.decay=0.5", max_steps=2, logging_steps=1)
    first, second = result.logged("loss")
    assert result.logged("loss-2/smoothed_loss") == pytest.approx([first, (first + second) / 2], abs=1e-4)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "NAME is required"),
        (["my metric"], "cannot name a plugin"),
        (['a"b'], "cannot name a plugin"),
        (["trace"], "Try my_trace"),
        (["model"], "Try my_model"),
        (["mine", "--lang", "go"], "--lang"),
        (["taken"], "exists already"),
        (["taken/notes.txt/mine"], "cannot make"),
    ],
)
def test_bad_usage_writes_nothing(trainhost, args, message):
    (trainhost.folder / "taken").mkdir()
    (trainhost.folder / "taken/notes.txt").write_text("mine")
    before = sorted(trainhost.folder.rglob("*"))
    assert message in trainhost.command("new-plugin", *args, code=2).text
    assert sorted(trainhost.folder.rglob("*")) == before


def served_values(port, tag):
    def get(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(f"http://127.0.0.1:{port}/data/plugin/scalars/{path}", timeout=30))

    try:
        runs = [run for run, tags in get("tags").items() if tag in tags]
        return runs and get("scalars?" + urllib.parse.urlencode({"run": runs[0], "tag": tag}))
    except OSError:
        return None


def test_the_guide_leads_from_an_empty_folder_to_tensorboard_in_five_commands(tmp_path):
    guide = (ROOT / "docs/writing-plugins.md").read_text()
    block = re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1]
    assert not re.search(r"[;&|]", block)
    *commands, viewer = [shlex.split(line, comments=True) for line in block.splitlines()]
    assert len(commands) + 1 <= 5
    for command in commands:
        call(*command, cwd=tmp_path, before_path=BINARY.parent, HOME=tmp_path)

    port = free_port()
    where = ["--host", "127.0.0.1", "--port", str(port), "--load_fast", "false"]
    with subprocess.Popen([SERVICES / viewer[0], *viewer[1:], *where], cwd=tmp_path) as server:
        try:
            tag = re.search(r"`(\w+/smoothed_loss)`", guide)[1]
            points = wait_until(lambda: served_values(port, tag))
        finally:
            server.kill()
    assert points[-1][2] < points[0][2]
