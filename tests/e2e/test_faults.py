"""Kills, damaged files, failing disks and non-finite numbers."""

import itertools
import json
import shutil

import pytest
from harness import TINY_LM, fixture_plugin
from killing import RUN as KILLED_RUN
from killing import kill_and_resume, run_unbroken, start_training
from scripts import AUTO, FAILED, ROWS, SAVE, assert_same_run, exits, puppet

SAVING = ROWS | {"save_strategy": "steps", "save_steps": 5, "logging_steps": 3}


def test_killed_at_random_moments(trainhost):
    unbroken, seconds = run_unbroken(trainhost)
    assert sum(kill_and_resume(trainhost, unbroken, seconds, seed) for seed in range(6)) > 0


@pytest.mark.parametrize("kind", ["once", "lasting", "kill"])
def test_every_file_operation_of_a_save_can_fail(trainhost, kind):
    # From checkpoint-9, step 10 is saved twice: a rotation, a replacement and a link to the best weights.
    run = ROWS | {"max_steps": 10, "eval_strategy": "steps", "eval_steps": 9, "eval_delay": 0, "save_total_limit": 2}
    run |= {"load_best_model_at_end": True, "greater_is_better": True, "save_strategy": "epoch"}
    run["plugins"] = {"p": puppet("step_end", request=SAVE)}
    unbroken = trainhost.run(run, out="unbroken")
    trainhost.run(run, out="start", code=1, plugins=run["plugins"] | {"f": puppet("step_begin", step=9, action="fail")})

    operations = set()
    for number in itertools.count(1):
        shutil.rmtree(trainhost.folder / "out", ignore_errors=True)
        shutil.copytree(trainhost.folder / "start", trainhost.folder / "out")
        fault = {"LD_PRELOAD": fixture_plugin("file_faults"), "FAULT_AT": number, "FAULT_KIND": kind}
        hit = trainhost.run(run, *AUTO, env=fault, code=None)
        if "FAULT INJECTED" not in hit.text:
            assert hit.code == 0, hit.text
            break
        operations.add(hit.text.split("FAULT INJECTED into ")[1].split()[0])
        assert hit.code in ((-9,) if kind == "kill" else (0, 1)), hit.text
        assert hit.code != 1 or "No space left on device" in hit.text, hit.text
        resumed = trainhost.run(run, *AUTO)
        assert "afresh" not in resumed.text and "does not verify" not in resumed.text, (number, resumed.text)
        assert_same_run(resumed, unbroken)
    assert operations == {"mkdir", "open", "write", "fsync", "link", "rename", "remove"}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-3])


def alter(path):
    data = bytearray(path.read_bytes())
    data[max(index for index, byte in enumerate(data) if byte not in b" \n{}")] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage", [truncate, alter, lambda path: path.unlink()], ids=["truncated", "altered", "missing"]
)
@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "resume.json", "manifest.json"])
def test_auto_passes_over_a_damaged_checkpoint(trainhost, damage, name):
    stopped = trainhost.run(SAVING, code=1, plugins={"p": puppet("save", step=15, action="fail")})
    damage(stopped.out / "checkpoint-15" / name)
    assert name in trainhost.run(SAVING, resume_from_checkpoint="out/checkpoint-15", code=2).text
    resumed = trainhost.run(SAVING, *AUTO)
    assert "checkpoint-15 does not verify" in resumed.text and "from out/checkpoint-10" in resumed.text
    assert (resumed.out / "set-aside/checkpoint-15").is_dir()
    assert_same_run(resumed, trainhost.run(SAVING, out="whole"))


def test_if_none_verifies_nothing_is_deleted(trainhost):
    stopped = trainhost.run(SAVING, code=1, plugins={"p": puppet("step_end", step=12, action="fail")})
    for step in stopped.checkpoints:
        alter(stopped.out / f"checkpoint-{step}/model.safetensors")
    before = sorted(stopped.out.rglob("*"))
    assert "none of them verifies" in trainhost.run(SAVING, *AUTO, overwrite_output_dir=True, code=2).text
    assert sorted(stopped.out.rglob("*")) == before


def test_a_shard_index_cannot_lead_out_of_its_folder(trainhost):
    model = shutil.copytree(TINY_LM["model_name_or_path"], trainhost.folder / "model")
    (model / "model.safetensors").rename(trainhost.folder / "outside.safetensors")
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "../outside.safetensors"}}))
    assert "no file inside its folder" in trainhost.run(TINY_LM, model_name_or_path="model", code=2).text


def with_nan_rows(first, until):
    return ROWS | {"data": ROWS["data"] | {"nan_from": first, "nan_until": until}, "lr_scheduler_type": "constant"}


def test_a_nan_loss_is_shown_and_skipped(trainhost):
    result = trainhost.run(with_nan_rows(8, 9), max_steps=3, logging_steps=1)
    assert "step 3: the loss is nan" in result.text
    assert (result.logged("loss")[2], result.logged("skipped_updates")) == ("NaN", [1])
    assert result.weights == trainhost.run(with_nan_rows(0, 0), out="two", max_steps=2).weights


@pytest.mark.parametrize("event", ["gradients_ready", "pre_optimizer_step"])
def test_a_nan_gradient_is_shown_and_skipped(trainhost, event):
    result = trainhost.run(
        with_nan_rows(0, 0), max_steps=3, logging_steps=1, plugins={"p": puppet(event, step=2, action="nan_gradient")}
    )
    assert result.logged("grad_norm")[2] == "NaN"
    assert result.weights == trainhost.run(with_nan_rows(0, 0), out="two", max_steps=2).weights


def test_a_row_of_nan_updates_stops_the_run(trainhost):
    assert trainhost.run(with_nan_rows(8, 16), out="brief", max_nonfinite_steps=3).state["global_step"] == 20
    result = trainhost.run(with_nan_rows(8, 40), code=1, max_nonfinite_steps=3, plugins={"p": puppet()})
    assert "stopped at step 5 after 3 updates in a row" in result.text
    assert result.logged("loss") == ["NaN"] and exits(result, "p") == [(FAILED, 1)]
    assert result.weights == trainhost.run(with_nan_rows(0, 0), out="two", max_steps=2).weights


def test_a_kill_before_a_rotation_keeps_the_checkpoints_of_an_unbroken_run(trainhost):
    unbroken, _ = run_unbroken(trainhost)
    assert unbroken.checkpoints == [35, 40] and unbroken.state["best_global_step"] == 40
    process = start_training(trainhost, "killed")
    while process.poll() is None and not (process.out / "checkpoint-40").exists():
        pass  # checkpoint-39 is deleted within milliseconds
    process.kill()
    process.wait()
    assert trainhost.run(KILLED_RUN, *AUTO, out="killed").checkpoints == [35, 40]
