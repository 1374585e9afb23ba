"""output_dir belongs to one run, and a run never writes over what it reads."""

import json
import shutil
import subprocess

import pytest
from harness import BINARY, REFERENCE, TINY_LM, fixture_plugin
from scripts import AUTO, ROWS, assert_same_run, puppet
from text_samples import language_model, train_tokenizer, write_rows

RUN = TINY_LM | {"max_steps": 2, "save_strategy": "no", "do_eval": True}
DIVERGING = {"learning_rate": 1e30, "max_steps": 50, "max_nonfinite_steps": 2}
LLAMA = str(REFERENCE / "models/tiny-llama")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


@pytest.mark.parametrize("how", ["fresh", "dry", "longer", "another's checkpoint"])
def test_a_finished_model_without_checkpoints_is_left_alone(trainhost, how):
    before = contents(trainhost.run(RUN).out)
    trainhost.run(RUN, out="other", save_strategy="steps")
    flags = {
        "fresh": [],
        "dry": ["--dry_run"],
        "longer": [*AUTO, "--max_steps", 4],
        "another's checkpoint": ["--resume_from_checkpoint", "other/checkpoint-2"],
    }
    refused = trainhost.run(RUN, *flags[how], code=2)
    assert "holds the model of another run" in refused.text
    assert contents(refused.out) == before


def test_a_replaced_model_is_kept_until_its_successor_has_finished(trainhost):
    before = contents(trainhost.run(RUN).out)
    del before["train.log"]  # it stays, and each run appends to it
    for _ in range(2):
        failed = trainhost.run(RUN, code=1, overwrite_output_dir=True, **DIVERGING)
        assert contents(failed.out / "set-aside/replaced") == before
        assert not (failed.out / "eval_results.json").exists()
    assert not (trainhost.run(RUN, overwrite_output_dir=True).out / "set-aside").exists()


def test_a_run_that_is_extended_and_diverges_keeps_its_finished_model(trainhost):
    finished = trainhost.run(RUN, save_strategy="steps").weights
    failed = trainhost.run(RUN, *AUTO, code=1, **DIVERGING)
    assert (failed.out / "set-aside/replaced/model.safetensors").read_bytes() == finished


def test_nothing_of_the_old_model_stays_beside_the_new(trainhost):
    rows = write_rows(trainhost.folder / "rows.jsonl", [{"prompt": "a b", "completion": " c"}] * 8)
    old = language_model(trainhost.folder / "model", train_tokenizer("gpt2"))
    out = trainhost.run(old, train_file=rows, validation_file=rows, test_file=rows, do_eval=True, do_predict=True).out
    (out / "notes.txt").write_text("mine")
    trainhost.run(ROWS, overwrite_output_dir=True)
    assert sorted(contents(out)) == [
        "config.json",
        "model.safetensors",
        "notes.txt",
        "run_ending.json",
        "train.log",
        "train_results.json",
        "trainer_state.json",
    ]


@pytest.mark.parametrize("kind", ["lasting", "kill"])
def test_no_failed_write_mixes_two_models_or_loses_both(trainhost, kind):
    old = trainhost.run(RUN, out="old", do_eval=False)
    run = RUN | {"model_name_or_path": LLAMA, "overwrite_output_dir": True, "do_eval": False}
    new = trainhost.run(run, out="new")
    pairs = [(each.weights, each.json("config.json")) for each in (old, new)]
    out = "checkpoint_folder"  # the fixture breaks only paths with that word
    for number in range(1, 200):
        shutil.rmtree(trainhost.folder / out, ignore_errors=True)
        shutil.copytree(old.out, trainhost.folder / out)
        fault = {"LD_PRELOAD": fixture_plugin("file_faults"), "FAULT_AT": number, "FAULT_KIND": kind}
        hit = trainhost.run(run, out=out, env=fault, code=None)
        if "FAULT INJECTED" not in hit.text:
            break
        if (hit.out / "model.safetensors").exists():
            assert (hit.weights, hit.json("config.json")) in pairs
        else:
            assert (hit.out / "set-aside/replaced/model.safetensors").read_bytes() == old.weights
    assert number > 10 and hit.weights == new.weights


def test_auto_starts_again_over_what_its_own_failed_attempt_left(trainhost):
    left = trainhost.run(RUN, *AUTO, code=1, **DIVERGING).weights
    assert "Weights  from out\n" in trainhost.run(RUN, *AUTO, do_train=False).text
    again = trainhost.run(RUN, *AUTO)
    assert again.weights == trainhost.run(RUN, out="whole").weights
    assert (again.out / "set-aside/model-1/model.safetensors").read_bytes() == left


def test_going_back_behind_a_finished_model_keeps_it(trainhost):
    trainhost.run(ROWS, code=1, plugins={"p": puppet("step_end", step=3, action="fail")})
    finished = trainhost.run(ROWS, *AUTO).weights
    shorter = trainhost.run(ROWS, *AUTO, max_steps=5)
    assert (shorter.out / "set-aside/model-1/model.safetensors").read_bytes() == finished


def test_only_a_run_that_was_asked_to_deletes_a_replaced_model(trainhost):
    finished = trainhost.run(ROWS).weights
    trainhost.run(ROWS, code=1, overwrite_output_dir=True, plugins={"p": puppet("init_end", action="fail")})
    assert (trainhost.run(ROWS, max_steps=1).out / "set-aside/model-1/model.safetensors").read_bytes() == finished


def test_an_unfinished_run_can_be_scored(trainhost):
    run = ROWS | {"eval_strategy": "epoch", "load_best_model_at_end": True}
    trainhost.run(run, code=1, plugins={"p": puppet("step_end", step=13, action="fail")})
    assert "Weights  from out/checkpoint-13" in trainhost.run(run, *AUTO, do_train=False).text


@pytest.mark.parametrize("key", ["model_name_or_path", "model_weights", "config_name", "a link"])
def test_the_base_model_is_never_replaced(trainhost, key):
    before = contents(shutil.copytree(TINY_LM["model_name_or_path"], trainhost.folder / "out"))
    (trainhost.folder / "links").mkdir()
    for name in before:
        (trainhost.folder / "links" / name).symlink_to(trainhost.folder / "out" / name)
    settings = {"model_name_or_path": "links"} if key == "a link" else {key: "out"}
    refused = trainhost.run(RUN, code=2, overwrite_output_dir=True, **settings)
    assert f"{next(iter(settings))} reads out/" in refused.text and contents(refused.out) == before


def test_nor_is_the_run_file_or_a_data_file(trainhost):
    out = trainhost.folder / "out"
    out.mkdir()
    shutil.copy(TINY_LM["validation_file"], out / "predictions.jsonl")
    for trains in (True, False):
        run = RUN | {"do_train": trains, "do_predict": True, "test_file": "out/predictions.jsonl"}
        assert "test_file reads out/predictions.jsonl" in trainhost.run(run, code=2, overwrite_output_dir=True).text
    (out / "config.json").write_text(json.dumps(RUN | {"output_dir": "out", "overwrite_output_dir": True}))
    assert "the run file is out/config.json" in trainhost.command("out/config.json", code=2).text
    assert sorted(contents(out)) == ["config.json", "predictions.jsonl"]


def test_a_tokenizer_in_the_folder_is_used_where_it_lies_and_otherwise_left_alone(trainhost):
    rows = write_rows(trainhost.folder / "rows.jsonl", [{"prompt": "a b", "completion": " c"}] * 8)
    run = language_model(trainhost.folder / "model", train_tokenizer("gpt2")) | {"train_file": rows}
    out = shutil.copytree(trainhost.folder / "model", trainhost.folder / "out")
    (out / "config.json").unlink()
    before = contents(out)
    assert "would be replaced by the model's own" in trainhost.run(run, code=2).text
    for _ in range(2):
        trainhost.run(run, tokenizer_name="out", overwrite_output_dir=True)
    assert before.items() < contents(out).items()


def test_results_go_only_beside_the_model_that_they_come_from(trainhost):
    trained = trainhost.run(RUN, save_strategy="steps", save_steps=1)
    before = contents(trained.out)
    for other in ({}, {"overwrite_output_dir": True}, {"resume_from_checkpoint": "out/checkpoint-1"}):
        assert "belongs to a trained model" in trainhost.run(RUN, code=2, do_train=False, **other).text
    assert contents(trained.out) == before
    assert "Weights  from out\n" in trainhost.run(RUN, *AUTO, do_train=False).text


def test_a_run_says_where_its_weights_come_from_and_which_it_kept(trainhost):
    last = trainhost.run(RUN).text
    assert f"Weights  from {RUN['model_name_or_path']}" in last
    assert last.splitlines()[-2] == "Kept the last weights, of step 2"
    best = trainhost.run(ROWS, out="best", eval_strategy="epoch", load_best_model_at_end=True)
    assert "Weights  new, from seed 42" in best.text
    state = best.state
    assert (
        best.text.splitlines()[-2]
        == f"Kept the best weights: eval_loss {state['best_metric']:.4g} at step {state['best_global_step']}"
    )


@pytest.mark.parametrize("closed", ["<&- >&-", "<&- >&- 2>&-", "2>&-"])
def test_closed_standard_streams_put_no_line_into_a_file(trainhost, closed):
    run = ROWS | {"save_strategy": "steps", "save_steps": 100, "max_steps": 3000, "logging_steps": 1}
    whole = trainhost.run(run, out="whole")
    assert "  grad_norm " in whole.text
    command = ["sh", "-c", f'exec "$@" {closed}', "sh", BINARY, "whole.json", "--output_dir", "out"]
    subprocess.run(command, cwd=trainhost.folder, env=trainhost.env, capture_output=True, check=True)
    files = [path for path in (trainhost.folder / "out").rglob("*") if path.is_file()]
    assert [path.name for path in files if b"  grad_norm " in path.read_bytes()] == ["train.log"]
    logged = (trainhost.folder / "out/train.log").read_text().splitlines()
    assert (
        sum("  grad_norm " in line for line in logged) == sum(" progress: step " in line for line in logged) - 1 == 3000
    )
    assert (trainhost.folder / "out/.lock").read_bytes() == b""
    assert_same_run(trainhost.run(run, *AUTO), whole)


def test_auto_passes_over_a_checkpoint_that_was_wrong_when_it_was_written(trainhost):
    run = ROWS | {"save_strategy": "steps", "save_steps": 5}
    whole = trainhost.run(run, out="whole")
    for step in (5, 10):
        shutil.copytree(whole.out / f"checkpoint-{step}", trainhost.folder / f"out/checkpoint-{step}")
    folder = trainhost.folder / "out/checkpoint-10"
    (folder / "trainer_state.json").write_bytes(b"loss 1")
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    manifest["files"]["trainer_state.json"] = {"size": 6, "crc32c": crc32c(b"loss 1")}
    manifest["checksum"] = crc32c(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode())
    (folder / "manifest.json").write_text(json.dumps(manifest))
    resumed = trainhost.run(run, *AUTO)
    assert "not valid JSON" in resumed.text and "from out/checkpoint-5" in resumed.text
    assert_same_run(resumed, whole)


def crc32c(data):
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value ^ 0xFFFFFFFF


def test_a_hold_with_a_final_slash_holds(trainhost):
    hold = puppet("save", step=5, action="hold_with_slash")
    result = trainhost.run(ROWS, save_strategy="steps", save_steps=5, save_total_limit=1, plugins={"p": hold})
    assert result.checkpoints == [5, 20]


def test_a_tilde_is_the_home_folder(trainhost):
    home = trainhost.folder / "home"
    shutil.copy(TINY_LM["train_file"], home / "rows.jsonl")
    (home / "plugins").mkdir()
    run = RUN | {"train_file": "~/rows.jsonl", "logging_dir": "~/logs", "report_to": "tensorboard"}
    trainhost.run(run, "--cache_dir=~/cache", "--plugin_dir=~/plugins", output_dir="~/runs/a")
    assert (home / "runs/a/model.safetensors").exists() and list((home / "logs").iterdir())
    assert not (trainhost.folder / "~").exists()


def test_a_url_is_no_output_folder(trainhost):
    assert "must be a local folder" in trainhost.run(RUN, output_dir="s3://bucket/run", code=2).text
    assert not (trainhost.folder / "s3:").exists()
