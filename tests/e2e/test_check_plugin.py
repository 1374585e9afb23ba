import re
from pathlib import Path

import pytest
from harness import DIGITS, fixture_plugin
from toolchain import check_plugin

# Each fault, the check that is meant for it, and what that check says.
FAULTS = {
    "stray_export": ("exports", "also exports stray_symbol"),
    "other_major": ("versions", "built for ABI 2."),
    "short_descriptor": ("versions", "struct_size 24"),
    "only_this_minor": ("versions", "later minor version"),
    "answers_any_id": ("extensions", "must return NULL"),
    "half_a_table": ("extensions", "must have save and load"),
    "false_promise": ("extensions", 'provides "data:*.xyz"'),
    "does_nothing": ("extensions", "no handler"),
    "other_libtorch": ("extensions", "built for LibTorch 1.13.0"),
    "bad_default": ("options", "a default does not fit"),
    "file_in_create": ("options", "create made too_early.txt"),
    "crashes": ("events", "Segmentation fault"),
    "exits": ("events", "ended the process, with exit code 0"),
    "fails_in_silence": ("events", "on_train_begin at step 0: it failed without calling set_error"),
    "bad_veto": ("events", "can be vetoed"),
    "wrong_thread": ("events", "add_metric: it belongs to the training thread"),
    "global_host": ("instances", "the other's host table"),
    "global_total": ("instances", "a second instance changes total"),
    "forgets_state": ("state", "differ from byte"),
    "saves_secret": ("state", "holds the secret option token"),
    "reads_past_state": ("bad_state", "Segmentation fault"),
    "takes_any_version": ("bad_state", "above its own"),
    "climbs": ("optimizer", "sum of squares took it from"),
    "decays_idle_weights": ("optimizer", "has_gradient was 0"),
    "crashes_on_empty_file": ("data", "opening empty.rows"),
    "leaves_a_row_unfilled": ("data", "was not filled"),
    "reads_past_host": ("old_host", "Segmentation fault"),
    "reads_past_event": ("old_host", "Segmentation fault"),
    "trusts_extension": ("old_host", "without extensions"),
    "leaves_thread": ("threads", "1 of its threads outlived destroy"),
}
SETTINGS = {"saves_secret": ["--set", "token=hunter22"], "leaves_a_row_unfilled": ["--data", DIGITS]}


def check(trainhost, fault, *args, code=1, **settings):
    return check_plugin(trainhost, fixture_plugin(f"faulty_{fault}"), *args, code=code, **settings)


def outcomes(text):
    return {name: outcome for outcome, name in re.findall(r"^(ok|skip|FAIL) +(\w+)", text, re.MULTILINE)}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fails_the_check_that_is_meant_for_it(trainhost, fault):
    name, words = FAULTS[fault]
    text = check(trainhost, fault, "--only", name, *SETTINGS.get(fault, []))
    assert outcomes(text) == {name: "FAIL"}
    assert words in text
    assert "hunter22" not in text


def test_without_their_faults_the_fixtures_pass_every_check(trainhost):
    callback = outcomes(check(trainhost, "sound_callback", "--set", "token=hunter22", code=0))
    provider = outcomes(check(trainhost, "sound_provider", "--data", DIGITS, code=0))
    passed = {name for name, outcome in [*callback.items(), *provider.items()] if outcome == "ok"}
    assert passed == set(callback) == {name for name, _ in FAULTS.values()} | {"handlers"}


def test_one_failure_does_not_hide_the_other_checks(trainhost):
    found = outcomes(check(trainhost, "reads_past_state"))
    assert [name for name in found if found[name] == "FAIL"] == ["bad_state"]
    assert found["threads"] == "ok"


def test_a_plugin_that_the_host_refuses_is_not_run(trainhost):
    assert outcomes(check(trainhost, "other_major")) == {"exports": "ok", "versions": "FAIL"}
    assert outcomes(trainhost.command("check-plugin", DIGITS, code=1).text) == {"exports": "FAIL"}


def test_a_hang_ends_at_the_time_limit(trainhost):
    assert "it hung" in check(trainhost, "hangs", "--only", "events", "--timeout", 1)


def test_in_process_lets_a_debugger_see_the_crash(trainhost):
    args = [fixture_plugin("faulty_crashes"), "--only", "events", "--in_process"]
    trainhost.command("check-plugin", *args, code=-11, env={"TMPDIR": trainhost.folder})


@pytest.mark.parametrize("flags", [[], ["--in_process"]])
def test_the_plugin_gets_no_credentials_and_leaves_no_files(trainhost, flags):
    temporary = trainhost.folder / "tmp"
    temporary.mkdir()
    env = {"SERVICE_TOKEN": "hunter22", "TMPDIR": temporary}
    text = check(trainhost, "nosy", "--only", "events", "--argument", "seed=7", *flags, env=env)
    token, home, output_dir, seed = re.findall(r"nosy: (.*)", text)
    assert (token, seed) == ("no token", "7")
    assert Path(home).is_relative_to(temporary) and Path(output_dir).is_relative_to(temporary)
    assert not any(temporary.iterdir())


def test_required_options_come_from_set(trainhost):
    assert "--set: the option count must be set" in check(trainhost, "needs_option", "--only", "options", code=2)
    for name in ("count", "needs_option.count"):
        check(trainhost, "needs_option", "--only", "options", "--set", f"{name}=2", code=0)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--only", "options", "--set", "cuont=1"], 'Did you mean "count"'),
        (["--only", "options", "--set", "count=x"], "whole number"),
        (["--only", "options", "--set", "count"], "NAME=VALUE"),
        (["--only", "options", "--argument", "sed=1"], 'cannot set "sed"'),
        (["--data", DIGITS], "for plugins that read data"),
        (["--only", "everything"], "--only"),
        (["--in_process"], "requires --only"),
    ],
)
def test_bad_usage(trainhost, args, message):
    assert message in check(trainhost, "sound_callback", *args, code=2)


def test_a_missing_file_is_bad_usage(trainhost):
    assert "libnowhere.so is not a file" in trainhost.command("check-plugin", "libnowhere.so", code=2).text
