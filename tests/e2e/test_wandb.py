"""The wandb plugin, beside the real client and through the real `wandb sync`."""

import html
import json
import math
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import logged_media
import pytest
from fake_trackers import KEY, FakeWandb, operation_name
from harness import SERVICES, wait_until
from logged_media import MEDIA
from recording_server import RecordingServer, Reply
from tracker_runs import KILLED, PROBE, advised_flush, assert_key_is_nowhere, folder_bytes, losses, tracked

LABELS = {
    "WANDB_PROJECT": "digits é",
    "WANDB_ENTITY": "team",
    "WANDB_RUN_ID": "run-1",
    "WANDB_NAME": "first",
    "WANDB_RUN_GROUP": "sweep",
    "WANDB_JOB_TYPE": "train",
    "WANDB_NOTES": 'a "note"\nof two lines',
    "WANDB_TAGS": "a,b",
}
LABEL_FIELDS = ("name", "project", "entity", "displayName", "groupName", "jobType", "notes", "tags")
EVALUATING = {"eval_strategy": "steps", "eval_steps": 6}
ODD = {"PROBE_ODD_METRICS": 1}


@pytest.fixture
def server():
    with RecordingServer(FakeWandb()).open() as recording:
        yield recording


def real_client(trainhost, server, *command, env=None):
    quiet = {"WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "1"}
    env = trainhost.env | FakeWandb.env(server) | server.as_only_proxy() | quiet | (env or {})
    command = [SERVICES / command[0], *command[1:]]
    done = subprocess.run(command, env=env, cwd=trainhost.folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr


def advised_sync(result):
    return shlex.split(re.search(r"upload this run with: (.*)", result.text)[1])


def steady(values):
    """Without what depends on the clock, with NaN equal to itself and 1 equal to 1.0."""
    moving = ("_runtime", "_timestamp", "_wandb", "_per_second", "/runtime")
    kept = json.dumps({key: value for key, value in values.items() if not key.endswith(moving)})
    return json.dumps(json.loads(kept, parse_int=float), sort_keys=True)


def assert_same_run(ours, theirs):
    assert [ours.fields[name] for name in LABEL_FIELDS] == [theirs.fields[name] for name in LABEL_FIELDS]
    assert [steady(row) for row in ours.rows] == [steady(row) for row in theirs.rows]
    assert [row.keys() for row in ours.rows] == [row.keys() for row in theirs.rows]
    assert steady(ours.summary) == steady(theirs.summary)
    assert ours.x_axes == {key: axis for key, axis in theirs.x_axes.items() if not key.startswith("_")}
    assert ours.exit_codes == theirs.exit_codes


def graphql_words(requests):
    """For each operation: its variables with their types, its arguments, its fields, and what was passed."""
    words = {}
    for request in requests:
        if request.path == "/graphql":
            query, variables = request.json["query"], request.json.get("variables") or {}
            found = words.setdefault(operation_name(request), set())
            found |= set(re.findall(r"\$\w+:[\w\[\]!]+|\w+:\$\w+|\w+", re.sub(r":\s+", ":", query)))
            nested = [variables.get("input", {}), *variables.get("artifactFiles", [])]
            found |= {f"passes {name}" for each in (variables, *nested) for name in each}
    return words


def test_online_requests_match_the_real_clients(trainhost, server):
    run = (tracked("wandb", log_model="end"), "--no_plugin", "control")  # the real client drops its empty options
    result = trainhost.run(*run, env=FakeWandb.env(server) | LABELS, **EVALUATING)
    ours = server.service
    config = {key: value for key, value in ours.run.config.items() if key != "_wandb"}
    assert (config["learning_rate"], config["model_type"]) == (0.01, "mlp")
    assert not {"flush_only", "dry_run"} & config.keys()
    assert ours.losses() == losses(result)
    assert ours.run.x_axes["eval/loss"] == "train/global_step"
    assert f"{server.url}/team/digits%20%C3%A9/runs/run-1" in result.text
    assert_key_is_nowhere(result)

    with RecordingServer(FakeWandb()).open() as real:
        replay = Path(__file__).with_name("wandb_replay.py")
        real_client(trainhost, real, "python", replay, result.out, json.dumps(config), env=LABELS)
    theirs = real.service
    assert_same_run(ours.run, theirs.run)
    assert json.loads(steady(ours.run.config)) == json.loads(steady(theirs.run.config))

    their_words = graphql_words(real.served)
    assert len(graphql_words(server.served)) == 6
    for operation, words in graphql_words(server.served).items():
        assert words <= their_words[operation], operation
    streams = [{each.path for each in side.served if "file_stream" in each.path} for side in (server, real)]
    assert streams[0] == streams[1]

    ((our_model,), (their_model,)) = ours.artifacts, theirs.artifacts
    for name in ("digest", "digestAlgorithm", "artifactTypeName", "artifactCollectionName", "historyStep", "runName"):
        assert our_model[name] == their_model[name], name
    assert ours.files_of(our_model) == theirs.files_of(their_model)
    assert all(alias in our_model["aliases"] for alias in their_model["aliases"])
    our_listing, their_listing = (json.loads(side.uploads["/upload/manifest/0000"]) for side in (ours, theirs))
    for entry in their_listing["contents"].values():  # the real client also lists its own cache
        del entry["local_path"], entry["skip_cache"]
    assert our_listing == their_listing
    assert not [each for each in server.served if each.method == "PUT" and "authorization" in each.headers]


def test_media_are_the_real_clients_files_and_entries(trainhost, server):
    result = trainhost.run(tracked("wandb"), *MEDIA, env=FakeWandb.env(server), max_steps=3, logging_steps=100)
    ours = {name: (entry, data) for _, name, entry, data in server.service.media()}
    assert len(server.service.run.rows) == len(ours) + 1  # and the closing record
    page = ours["samples/0"][1].decode()
    assert html.unescape(re.fullmatch(r"<meta[^>]*><pre[^>]*>\n([^<>]*)</pre>", page)[1]) == logged_media.text(3)
    assert logged_media.decoded(ours["grey"][1]) == logged_media.image("grey", 3)
    assert_key_is_nowhere(result)

    for file, name in (("page.html", "samples/0"), ("grey.png", "grey")):
        (trainhost.folder / file).write_bytes(ours[name][1])
    with RecordingServer(FakeWandb()).open() as real:
        script = Path(__file__).with_name("wandb_media.py")
        real_client(trainhost, real, "python", script, "page.html", "grey.png", json.dumps(logged_media.table(3)))
    theirs = {name: (entry, data) for _, name, entry, data in real.service.media()}
    assert json.loads(ours["scores"][1]) == json.loads(theirs["scores"][1])

    def form(entry):
        """The client's table differs in its spaces, and is an artifact as well."""
        left_out = ("sha256", "size", "artifact_path", "_latest_artifact_path") if "ncols" in entry else ()
        path = re.sub(r"^(media/\w+/).*_\d+_[0-9a-f]{20}", r"\1", entry["path"])
        return {key: value for key, value in entry.items() if key not in left_out} | {"path": path}

    assert [form(ours[name][0]) for name in theirs] == [form(entry) for entry, _ in theirs.values()]
    assert graphql_words(server.served)["CreateRunFiles"] <= graphql_words(real.served)["CreateRunFiles"]
    for side, media in ((server, ours), (real, theirs)):
        told = {path for each in side.served if "file_stream" in each.path for path in each.json.get("uploaded", [])}
        assert told >= {entry["path"] for entry, _ in media.values()}


@pytest.mark.parametrize("sync", [["sync"], ["beta", "sync"]], ids=" ".join)
def test_wandb_sync_uploads_what_online_sends(trainhost, server, sync):
    # Notes this long span three of the file's blocks.
    env = FakeWandb.env(server) | LABELS | ODD | {"WANDB_NOTES": "n" * 70_000}
    trainhost.run(tracked("wandb"), *PROBE, *MEDIA, env=env, out="online", **EVALUATING)
    sent_online = len(server.served)
    result = trainhost.run(tracked("wandb", mode="offline"), *PROBE, *MEDIA, env=env, **EVALUATING)
    assert len(server.served) == sent_online

    with RecordingServer(FakeWandb()).open() as real:
        real_client(trainhost, real, "wandb", *sync, advised_sync(result)[-1])
    assert_same_run(server.service.run, real.service.run)
    assert real.service.run.config["learning_rate"] == 0.01
    assert real.service.media() == server.service.media() != []
    row = real.service.run.rows[0]
    assert math.isnan(row["odd/nan"])
    assert (row["odd/minus_infinity"], row['odd/top@5 ("é")']) == (-math.inf, 0.5)
    assert row["odd/histogram"] == {"_type": "histogram", "values": [1, 2], "bins": [0, 0.5, 1]}


def test_a_resumed_offline_run_is_one_run_with_its_artifacts(trainhost, server):
    run = tracked("wandb", mode="offline", log_model="checkpoint") | {"save_total_limit": 1}
    killed = trainhost.run(run, *PROBE, env={"PROBE_KILL_AT": 5}, code=KILLED)
    rotated_away = folder_bytes(killed.out / "checkpoint-4")
    failed = trainhost.run(run, *PROBE, env={"PROBE_FAIL_AT": 11}, code=1, resume_from_checkpoint="auto")
    shutil.rmtree(failed.out / "checkpoint-11")  # so that steps are redone
    result = trainhost.run(run, *PROBE, resume_from_checkpoint="auto")
    assert len(list((result.out / "wandb").iterdir())) == 1

    real_client(trainhost, server, *advised_sync(result))
    service = server.service
    assert [step for step, _ in service.losses()] == [*range(1, 12), *range(9, 13)]
    assert [row["_step"] for row in service.run.rows] == list(range(16))
    assert service.run.exit_codes == [0]
    stored = {artifact["aliases"][-2]["alias"]: service.files_of(artifact) for artifact in service.artifacts}
    assert stored["checkpoint_global_step_4"] == rotated_away
    assert stored["final_model"]["model.safetensors"] == result.weights


def test_offline_artifacts_do_not_fill_the_disk(trainhost):
    run = tracked("wandb", mode="offline", log_model="checkpoint")
    size = sum(map(len, folder_bytes(trainhost.run(run, out="measured").out / "checkpoint-12").values()))
    result = trainhost.run(run, "--set", f"wandb.max_backlog_gb={2.5 * size / 1e9}")
    kept = sorted(path.name.rsplit("-", 1)[0] for path in result.out.glob("wandb/*/artifacts/*"))
    assert len(kept) == 3 and kept[-1] == "model"
    assert "skipping checkpoint-" in result.text


def test_going_online_says_how_to_add_the_offline_rows(trainhost, server):
    first = trainhost.run(tracked("wandb", mode="offline"), *PROBE, env={"PROBE_TERMINATE_AT": 6}, code=75)
    second = trainhost.run(tracked("wandb"), *PROBE, env=FakeWandb.env(server), resume_from_checkpoint="auto")
    assert "`wandb beta sync`" in second.text
    real_client(trainhost, server, *advised_sync(first))
    assert sorted(server.service.losses()) == losses(second)
    assert server.service.overwritten == 0


def test_an_offline_run_that_was_synced_is_appended_to(trainhost, server):
    run = tracked("wandb", mode="offline")
    first = trainhost.run(run, *PROBE, env={"PROBE_TERMINATE_AT": 6}, code=75)
    real_client(trainhost, server, *advised_sync(first))
    second = trainhost.run(run, *PROBE, resume_from_checkpoint="auto")
    real_client(trainhost, server, *advised_sync(second))
    assert server.service.losses() == losses(second)
    assert server.service.run.exit_codes == [75, 0]


def test_with_no_key_and_no_run_file_it_goes_offline(trainhost, server):
    result = trainhost.command("--plugin", "libwandb.so", "--max_steps", 5, env={"WANDB_BASE_URL": server.url})
    assert "no API key" in result.text
    assert list(Path(advised_sync(result)[-1]).glob("run-*.wandb"))
    assert not server.served


def test_resume_continues_the_run_and_drops_nothing(trainhost, server):
    env = FakeWandb.env(server) | ODD
    labels = {"WANDB_PROJECT": "kept", "WANDB_TAGS": "old"}
    failed = trainhost.run(tracked("wandb"), *PROBE, env=env | labels | {"PROBE_FAIL_AT": 7}, code=1)
    shutil.rmtree(failed.out / "checkpoint-7")  # so that steps are redone
    resume = {"resume_from_checkpoint": "auto"}
    trainhost.run(tracked("wandb"), *PROBE, env=env | {"PROBE_TERMINATE_AT": 10}, code=75, **resume)
    trainhost.run(tracked("wandb", tags=["new"]), *PROBE, env=env, **resume)
    run = server.service.run
    assert [step for step, _ in server.service.losses()] == [*range(1, 8), *range(5, 13)]
    assert [row["_step"] for row in run.rows] == list(range(len(run.rows)))
    assert [row["_runtime"] for row in run.rows] == sorted(row["_runtime"] for row in run.rows)
    assert (run.exit_codes, run.preempted) == ([1, 75, 0], True)
    assert (run.fields["project"], run.fields["tags"]) == ("kept", ["old", "new"])


def test_resume_must_and_never(trainhost, server):
    env = FakeWandb.env(server) | {"WANDB_RUN_ID": "wanted"}
    assert "has no run wanted" in trainhost.run(tracked("wandb"), env=env | {"WANDB_RESUME": "must"}, out="a").text
    assert not server.service.runs
    trainhost.run(tracked("wandb"), env=env, out="b")
    assert "already has a run wanted" in trainhost.run(tracked("wandb", resume="never"), env=env, out="c").text
    assert len(server.service.losses()) == 12


def test_predictions_are_logged(trainhost, server):
    run = tracked("wandb")
    result = trainhost.run(run, env=FakeWandb.env(server), do_predict=True, test_file=run["train_file"])
    row = server.service.run.rows[-1]
    assert row["test/loss"] == result.json("test_results.json")["test_loss"]
    assert row["train/global_step"] == result.state["global_step"]


@pytest.mark.parametrize("place", ["netrc", "file"])
def test_other_places_for_the_key(trainhost, server, place):
    options = {}
    if place == "netrc":
        entries = f"machine 127.0.0.1 password other\nmachine {server.url[7:]}\n  login user\n  password {KEY}\n"
        (trainhost.folder / "home/.netrc").write_text(entries)
    else:
        (trainhost.folder / "key.txt").write_text(f"\ufeff{KEY}\r\n")
        options["api_key_path"] = "key.txt"
    result = trainhost.run(tracked("wandb", base_url=server.url + "/", **options))
    assert server.service.losses() == losses(result)
    assert_key_is_nowhere(result)


@pytest.mark.parametrize(
    ("machine", "base_url", "is_found"),
    [
        ("api.forge.coreweave.com", None, True),
        ("api.wandb.ai", None, True),
        ("api.wandb.ai", "https://api.forge.coreweave.com", True),
        ("api.forge.coreweave.com", "http://127.0.0.1:9", False),
    ],
)
def test_the_hosted_services_key_is_found_under_each_of_its_names(trainhost, machine, base_url, is_found):
    (trainhost.folder / "home/.netrc").write_text(f"machine {machine}\n  login user\n  password {KEY}\n")
    with RecordingServer(None) as closed:  # as the proxy, it keeps every request on this machine
        env = closed.as_only_proxy() | {"WANDB_BASE_URL": base_url}
        result = trainhost.run(tracked("wandb", flush_timeout=0), env=env, max_steps=1)
    assert ("no API key" not in result.text) == is_found


def test_a_file_of_2_gib_goes_in_parts_and_a_failed_part_goes_again(trainhost, server):
    env = FakeWandb.env(server)
    server.fault = lambda request: Reply(status=503)
    result = trainhost.run(tracked("wandb", log_model="end", flush_timeout=0), env=env, max_steps=1)
    (waiting,) = result.out.glob("unsent/wandb/*/waiting-*")
    with (waiting / "large.bin").open("wb") as sparse:
        sparse.write(b"first")
        sparse.seek(2**31 - 4)
        sparse.write(b"last")

    server.faulted = []
    last_part = "/upload/part/21"
    server.fault = lambda request: Reply(status=500) if request.path == last_part and not server.faulted else None
    trainhost.command(*advised_flush(result), env=env)
    service = server.service
    assert len(server.faulted) == 1
    assert [size for size, _ in service.parts] == [100 * 2**20] * 20 + [48 * 2**20]
    assert (service.parts[0][1], service.parts[-1][1]) == (b"first", b"last")
    assert service.joined == ["large.bin"]
    assert service.artifacts[0]["committed"]


def test_disabled_leaves_nothing(trainhost, server):
    result = trainhost.run(tracked("wandb"), env=FakeWandb.env(server) | {"WANDB_MODE": "disabled"})
    assert not server.served
    assert not (result.out / "wandb").exists()


@pytest.mark.parametrize(("backlog_gb", "steps"), [(20, [4, 8, 12]), (0, [12])])
def test_checkpoints_outlive_rotation_until_they_are_uploaded(trainhost, server, backlog_gb, steps):
    server.fault = lambda request: Reply(status=503)
    run = tracked("wandb", max_backlog_gb=backlog_gb)
    process = trainhost.start(run, env=FakeWandb.env(server) | {"WANDB_LOG_MODEL": "checkpoint"}, save_total_limit=1)
    wait_until((process.out / "train_results.json").exists)
    server.fault = lambda request: None
    result = trainhost.finish(process)

    *checkpoints, model = map(server.service.files_of, server.service.artifacts)
    assert [json.loads(files["manifest.json"])["global_step"] for files in checkpoints] == steps
    assert result.checkpoints == [12]
    assert checkpoints[-1] == folder_bytes(result.out / "checkpoint-12")
    assert model["model.safetensors"] == result.weights
    assert ("skipping checkpoint-4" in result.text) == (backlog_gb == 0)
