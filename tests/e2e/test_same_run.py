"""A run goes on only with what it began with, and is scored only on rows that it never saw."""

import json
import shutil
import signal

import pytest
from harness import DIGITS, REFERENCE, ROOT, TINY_LM, TINY_MLP
from scripts import AUTO, ROWS, signal_at
from text_samples import language_model, train_tokenizer, write_rows

RUN = TINY_LM | {"max_steps": 2}
RANKED = RUN | {"eval_strategy": "steps", "eval_steps": 2, "metric_for_best_model": "loss"}
TABLE = TINY_MLP | {"max_steps": 20, "do_eval": True}


def edit_json(path, **changes):
    edited = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in edited.items() if value is not None}))


def eval_loss(result):
    return result.json("eval_results.json")["eval_loss"]


@pytest.mark.parametrize("steps", [2, 4], ids=["ended", "extended"])
@pytest.mark.parametrize(
    "change",
    [{"rope_scaling": {"rope_type": "linear", "factor": 4.0}}, {"rms_norm_eps": None}],
    ids=["added", "removed"],
)
def test_a_config_key_that_came_or_went_is_refused(trainhost, change, steps):
    model = shutil.copytree(REFERENCE / "models/tiny-llama", trainhost.folder / "model")
    trainhost.run(RUN, model_name_or_path="model")
    edit_json(model / "config.json", **change)
    assert (
        f"config.{next(iter(change))} is"
        in trainhost.run(RUN, *AUTO, model_name_or_path="model", max_steps=steps, code=2).text
    )


@pytest.mark.parametrize("steps", [2, 4], ids=["ended", "extended"])
def test_other_base_weights_of_the_same_shape_are_refused(trainhost, steps):
    trainhost.run(RUN)
    other = shutil.copytree(RUN["model_name_or_path"], trainhost.folder / "other")
    weights = bytearray((other / "model.safetensors").read_bytes())
    trainhost.run(RUN, *AUTO, "--dry_run", model_name_or_path="other", max_steps=steps)
    weights[-4] ^= 1
    (other / "model.safetensors").write_bytes(weights)
    assert "has other weights" in trainhost.run(RUN, *AUTO, model_name_or_path="other", max_steps=steps, code=2).text


def test_the_checkpoint_may_be_named_as_the_model_too(trainhost):
    whole = trainhost.run(RUN, out="whole", max_steps=4, save_steps=2)
    place = "whole/checkpoint-2"
    assert (
        trainhost.run(RUN, max_steps=4, model_name_or_path=place, resume_from_checkpoint=place).weights == whole.weights
    )


def test_one_changed_byte_of_a_large_file_is_refused(trainhost):
    path = trainhost.folder / "large"
    with path.open("wb") as file:
        file.truncate(130 << 20)
    run = ROWS | {"train_file": "large", "save_strategy": "epoch"}
    trainhost.run(run)
    with path.open("r+b") as file:
        file.seek(3 << 19)
        file.write(b"1")
    assert "train_file has other content" in trainhost.run(run, *AUTO, num_train_epochs=3, code=2).text


def test_a_folder_of_data_is_compared_too(trainhost):
    (trainhost.folder / "rows/part").mkdir(parents=True)
    (trainhost.folder / "rows/part/a").write_text("1")
    run = ROWS | {"train_file": "rows", "save_strategy": "epoch", "output_dir": "rows/out"}
    trainhost.run(None, **run)
    trainhost.run(None, *AUTO, **run, max_steps=25)
    (trainhost.folder / "rows/part/a").write_text("2")
    assert "train_file has other content" in trainhost.run(None, *AUTO, **run, max_steps=30, code=2).text


def test_another_end_token_is_refused(trainhost):
    rows = write_rows(trainhost.folder / "rows.jsonl", [{"prompt": "a b", "completion": " c"}] * 8)
    run = language_model(trainhost.folder / "model", train_tokenizer("gpt2")) | {"train_file": rows}
    trainhost.run(run, save_strategy="steps")
    edit_json(trainhost.folder / "model/tokenizer_config.json", eos_token="a")
    assert "another tokenizer_config.json" in trainhost.run(run, *AUTO, max_steps=2, code=2).text


@pytest.mark.parametrize(
    "change",
    [
        {"validation_file": str(REFERENCE / "data/noisy_val.jsonl")},
        {"max_eval_samples": 3},
        {"label_smoothing_factor": 0.1},
    ],
)
def test_scores_measured_in_two_ways_are_never_ranked_together(trainhost, change):
    trainhost.run(RANKED)
    refused = trainhost.run(RANKED, *AUTO, max_steps=4, code=2, **change)
    assert next(iter(change)) in refused.text and "cannot be ranked" in refused.text
    trainhost.run(RANKED, out="unranked", metric_for_best_model=None)
    trainhost.run(RANKED, *AUTO, out="unranked", metric_for_best_model=None, max_steps=4, **change)


@pytest.mark.parametrize("start", ["auto", "out/checkpoint-2"])
def test_a_new_rate_without_steps_left_is_refused(trainhost, start):
    finished = trainhost.run(RUN).weights
    refused = trainhost.run(RUN, resume_from_checkpoint=start, learning_rate=0.1, code=2)
    assert "learning_rate is 0.1, and was 0.005" in refused.text and "no steps left" in refused.text
    assert refused.weights == finished


def test_a_run_cannot_end_before_its_checkpoint(trainhost):
    trainhost.run(RUN)
    assert "checkpoint-2 is past that" in trainhost.run(RUN, *AUTO, max_steps=1, code=2).text


def test_held_out_rows_follow_data_seed_alone(trainhost):
    def scaling(out, **settings):
        from safetensors.numpy import load_file

        return load_file(trainhost.run(TABLE, out=out, **settings).out / "model.safetensors")[
            "input_scaling.center"
        ].tolist()

    assert scaling("a", seed=1) == scaling("b", seed=2) != scaling("c", data_seed=1)


def test_a_saved_model_is_scored_on_the_rows_that_were_held_out_from_it(trainhost):
    saved = trainhost.run(TABLE, out="saved", data_seed=7)
    scoring = {
        "model_name_or_path": "saved",
        "train_file": str(DIGITS),
        "do_train": False,
        "do_eval": True,
        "per_device_eval_batch_size": 64,
    }
    assert eval_loss(trainhost.run(scoring, seed=2, data_seed=3)) == eval_loss(saved)
    assert "all but 10% of train_file" in trainhost.run(scoring, validation_split_percentage=20, code=2).text
    trainhost.run(TABLE, out="on_all", do_eval=False)
    assert "trained on all of it" in trainhost.run(scoring, model_name_or_path="on_all", code=2).text
    assert "trained on all of it" in trainhost.run(TABLE, *AUTO, out="on_all", code=2).text


def test_a_resumed_run_keeps_its_rows_when_it_stops_evaluating(trainhost):
    trainhost.run(TABLE, code=75, plugins={"p": signal_at("step_end", 5, signal.SIGTERM)})
    assert trainhost.run(TABLE, *AUTO, do_eval=False).weights == trainhost.run(TABLE, out="whole").weights


def test_text_is_held_out_only_by_a_run_that_evaluates(trainhost):
    folder = ROOT / "tests/formats/text_run_1"
    (trainhost.folder / "train.txt").write_text("the lamp is lit\n" * 200)
    run = {"config_name": str(folder / "model"), "train_file": "train.txt", "block_size": 16, "max_steps": 1}
    assert trainhost.run(run).json("train_results.json")["train_samples"] == 200
    assert trainhost.run(run, out="evaluated", do_eval=True).json("train_results.json")["train_samples"] == 190
