"""check-plugin and the extensions of ABI 1.1."""

import pytest
from harness import TINY_MLP, fixture_plugin
from recording_server import RecordingServer, Reply
from toolchain import check_plugin


def check(trainhost, name, *args, code=0):
    return check_plugin(trainhost, fixture_plugin(f"faulty_{name}"), *args, code=code)


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("asks_first", 0, "ok    old_host    it runs on a 1.0 host"),
        ("needs_media", 0, "fails there (on_train_begin at step 0: this host cannot log text)"),
        ("declares_1_1", 0, "skip  old_host    it sets required_host_minor"),
        ("trusts_media", 1, "FAIL  old_host    it crashed"),
    ],
)
def test_a_plugin_must_not_crash_where_an_extension_is_missing(trainhost, name, code, line):
    text = check(trainhost, name, code=code)
    assert "ok    events" in text
    assert line in text


def test_the_real_host_has_every_extension_that_such_a_plugin_asks_for(trainhost):
    result = trainhost.run(TINY_MLP, "--plugin", fixture_plugin("faulty_asks_first"), max_steps=1)
    assert result.logged("lacking") == [0]


def test_an_optimizer_keeps_to_its_flag_for_group_rates(trainhost):
    assert "whose learning_rate was 0" in check(trainhost, "ignores_group_rate", "--only", "optimizer", code=1)
    check(trainhost, "trusts_group_rate", "--only", "optimizer")
    assert "it crashed" in check(trainhost, "trusts_group_rate", "--only", "old_host", code=1)


@pytest.mark.parametrize("name", ["calls_home", "tracks_home"])
def test_only_an_address_from_set_is_reached(trainhost, name):
    with RecordingServer(lambda request: Reply()).open() as server:
        flags = ["--argument", f"run_name={server.url}/default"]
        assert "Nothing was sent" in check(trainhost, name, *flags)
        assert not server.served
        assert "Nothing was sent" not in check(trainhost, name, "--only", "events", "--set", f"url={server.url}/set")
        assert {request.path for request in server.served} == {"/set"}


@pytest.mark.parametrize("name", ["mine.py", "mine.py:Mine", "transformers:EarlyStoppingCallback"])
def test_a_python_callback_gets_the_way_to_try_it(trainhost, name):
    assert f"trainhost --plugin {name} --max_steps" in check_plugin(trainhost, name, code=2)
