"""What `auto` does with a run whose training is over."""

import json

import pytest
from scripts import AUTO

RUN = {
    "model": {"type": "mlp", "hidden": [8]},
    "train_file": "train.csv",
    "validation_file": "train.csv",
    "learning_rate": 0.05,
    "max_steps": 40,
    "save_strategy": "no",
    "do_eval": True,
}


@pytest.fixture
def ended(trainhost):
    rows = "".join(f"{int(n % 3 == 1)},{int(n % 3 == 2)},{['ant', 'bee', 'cat'][n % 3]}\n" for n in range(30))
    (trainhost.folder / "train.csv").write_text("x,y,label\n" + rows)
    return trainhost.run(RUN)


def predicted(result):
    return [json.loads(line)["label"] for line in (result.out / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "settings",
    [
        {"resume_from_checkpoint": "auto"},
        {"resume_from_checkpoint": "auto", "do_train": False},
        {"model_weights": "out", "do_train": False},
        {"model_weights": "out/model.safetensors", "do_train": False},
    ],
    ids=["ended", "not training", "a folder", "a file"],
)
def test_new_rows_are_read_as_the_training_rows_were(trainhost, ended, settings):
    (trainhost.folder / "new.csv").write_text("y,x\n1,0\n0,1\n")
    result = trainhost.run(RUN, do_eval=False, do_predict=True, test_file="new.csv", **settings)
    assert predicted(result) == ["cat", "bee"]


def test_a_weights_file_that_was_copied_away_still_knows_its_columns(trainhost, ended):
    (trainhost.folder / "copy.safetensors").write_bytes(ended.weights)
    (trainhost.folder / "new.csv").write_text("label,y,x\ncat,1,0\nbee,0,1\nant,0,0\n")
    scored = trainhost.run(
        RUN, out="scored", model_weights="copy.safetensors", do_train=False, validation_file="new.csv"
    )
    assert scored.json("eval_results.json")["eval_accuracy"] == 1


def test_a_closing_pass_is_repeated_only_for_other_data(trainhost, ended):
    run = RUN | {"do_predict": True, "test_file": "new.csv", "report_to": ["trace"]}
    (trainhost.folder / "new.csv").write_text("x,y\n0,0\n")
    assert predicted(trainhost.run(run, *AUTO)) == ["ant"]
    (ended.out / "trace.txt").unlink()
    trainhost.run(run, *AUTO)
    assert not (ended.out / "trace.txt").exists()
    (trainhost.folder / "new.csv").write_text("x,y\n1,0\n")
    assert predicted(trainhost.run(run, *AUTO)) == ["bee"]
    trainhost.run(run, *AUTO, do_train=False, test_file="train.csv")
    assert predicted(trainhost.run(run, *AUTO)) == ["bee"]
    assert trainhost.run(run, *AUTO, max_eval_samples=4).json("eval_results.json")["eval_samples"] == 4


def test_changes_that_come_too_late_are_refused(trainhost, ended):
    assert "Changed" not in trainhost.run(RUN, *AUTO).text
    assert (
        "no steps left to take: eval_steps (500 to 5), logging_steps (500 to 5)"
        in trainhost.run(RUN, *AUTO, logging_steps=5).text
    )
    assert "learning_rate is 0.01, and was 0.05" in trainhost.run(RUN, *AUTO, learning_rate=0.01, code=2).text
    assert "model.hidden is [9]" in trainhost.run(RUN, *AUTO, "--set", "model.hidden=[9]", code=2).text
    with (trainhost.folder / "train.csv").open("a") as file:
        file.write("0,0,ant\n")
    assert "train_file has other content" in trainhost.run(RUN, *AUTO, code=2).text


def test_without_its_training_file_the_model_can_still_be_used(trainhost, ended):
    (trainhost.folder / "train.csv").rename(trainhost.folder / "new.csv")
    run = RUN | {"do_eval": False, "do_predict": True, "test_file": "new.csv"}
    assert "add --do_train false" in trainhost.run(run, *AUTO, code=2).text
    assert predicted(trainhost.run(run, *AUTO, do_train=False))[:3] == ["ant", "bee", "cat"]


def test_evaluating_takes_the_final_weights_or_says_that_there_are_none(trainhost, ended):
    expected = ended.json("eval_results.json")["eval_loss"]
    (ended.out / "eval_results.json").unlink()
    assert trainhost.run(RUN, *AUTO, do_train=False).json("eval_results.json")["eval_loss"] == expected
    assert "has no trained weights" in trainhost.run(RUN, *AUTO, out="empty", do_train=False, code=2).text
