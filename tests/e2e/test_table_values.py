"""A table's result follows from its values and names, and not from their offset, unit or order."""

import json
import shutil

import numpy as np
import pytest
import torch
from harness import ROOT
from safetensors.numpy import load_file, save_file
from test_columns import write_parquet
from test_tables import idx
from text_samples import write_rows

RUN = {
    "model": {"type": "mlp", "hidden": [8]},
    "learning_rate": 0.01,
    "max_steps": 24,
    "logging_steps": 8,
    "save_strategy": "no",
}
EPOCH = 1_700_000_000
INPUTS = np.random.default_rng(0).integers(0, 60, (48, 4))
TARGETS = np.column_stack([INPUTS[:, 0] * 0.5 + 0.25, INPUTS[:, 1] - INPUTS[:, 2] + 0.5])
CLASSES = (INPUTS[:, 0] >= 30).astype("i8")


def write_table(path, inputs, labels):
    """In the format of the path's name. Returns the settings that read it."""
    names = ["label"] if labels.ndim == 1 else ["x", "y"]
    pairs = list(zip(inputs.tolist(), labels.tolist(), strict=True))
    rows = [dict(zip([*"abcd", *names], row + np.ravel(label).tolist(), strict=True)) for row, label in pairs]
    match "".join(path.suffixes):
        case ".csv":
            path.write_text("\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)]))
        case ".jsonl":
            write_rows(path, rows)
        case ".parquet":
            write_parquet(path, rows)
        case ".lists.jsonl":
            return {"train_file": write_rows(path, [{"values": row, "label": label} for row, label in pairs])}
        case ".safetensors":
            save_file({"values": inputs, "labels": labels}, path)
            return {"train_file": str(path)}
        case ".npy":
            np.save(path, inputs), np.save(path.with_stem(f"{path.stem}_labels"), labels)
            return {"train_file": str(path)}
        case ".idx":
            path.write_bytes(idx(inputs, 0x0C, ">i4"))
            path.with_stem(f"{path.stem}_labels").write_bytes(idx(labels, 0x0E, ">f8"))
            return {"train_file": str(path)}
    return {"train_file": str(path), "label_column": ",".join(names)}


def predictions(result, key="prediction"):
    return np.array([json.loads(line)[key] for line in (result.out / "predictions.jsonl").read_text().splitlines()])


def predict(trainhost, model, file, out="again", **settings):
    return trainhost.run(
        out=out, model_name_or_path=str(model), do_train=False, do_predict=True, test_file=file, **settings
    )


def expect_same_layers(*runs):
    first, second = (load_file(run.out / "model.safetensors") for run in runs)
    for name in ("layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.1.bias"):
        np.testing.assert_allclose(first[name], second[name], atol=1e-5)


@pytest.mark.parametrize(
    ("ending", "labels", "tuned"),
    [
        *(
            (ending, TARGETS, True)
            for ending in ("csv", "jsonl", "parquet", "lists.jsonl", "safetensors", "npy", "idx")
        ),
        ("lists.jsonl", TARGETS[:, 0], False),
        ("csv", TARGETS[:, 0], False),
    ],
)
def test_an_offset_changes_nothing_in_any_format(trainhost, tmp_path, ending, labels, tuned):
    near = trainhost.run(RUN, out="near", **write_table(tmp_path / "near.csv", INPUTS, labels))
    data = write_table(tmp_path / f"far.{ending}", INPUTS + EPOCH * np.array([1, 0, -1, 0]), labels + EPOCH)
    far = trainhost.run(RUN, out="far", tuned_kernels=tuned, **data)
    assert far.logged("loss") == pytest.approx(near.logged("loss"), rel=1e-4)
    expect_same_layers(near, far)


@pytest.mark.parametrize("model", [RUN["model"], {"type": "cnn", "shape": [2, 2], "channels": [2], "hidden": []}])
def test_a_saved_model_keeps_the_digits_of_later_files(trainhost, tmp_path, model):
    logits = []
    for offset in (0, EPOCH):
        data = write_table(tmp_path / "rows.csv", INPUTS + offset, CLASSES)
        saved = trainhost.run(RUN, out=f"saved{offset}", model=model, **data)
        row = write_rows(tmp_path / "one.jsonl", [dict(zip("abcd", (INPUTS[0] + offset).tolist(), strict=True))])
        logits.append(predictions(predict(trainhost, saved.out, row, out=f"again{offset}"), "logits"))
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_predictions_of_large_targets_keep_their_digits(trainhost, tmp_path):
    runs = []
    for offset in (0, EPOCH):
        data = write_table(tmp_path / "rows.csv", INPUTS, TARGETS + offset)
        runs.append(trainhost.run(RUN | data, out=f"at{offset}", do_predict=True, test_file=data["train_file"]))
    np.testing.assert_allclose(predictions(runs[1]) - EPOCH, predictions(runs[0]), atol=1e-3)


class FirstInput(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, x):
        assert x.dtype == torch.float32
        return x[:, :1] * self.weight


def test_your_own_model_gets_large_values_as_they_are(trainhost, tmp_path):
    torch.jit.script(FirstInput()).save(tmp_path / "own.pt")
    inputs = INPUTS * 128 + EPOCH  # which float32 holds exactly
    file = write_table(tmp_path / "rows.csv", inputs, TARGETS[:, 0] + EPOCH)["train_file"]
    result = predict(trainhost, "own.pt", file)
    assert predictions(result).astype("f4").tolist() == inputs[:, 0].tolist()
    assert "float64" not in result.text


@pytest.mark.parametrize("tuned", [True, False])
def test_a_regression_learns_the_same_in_any_units(trainhost, tmp_path, tuned):
    runs = []
    for units in ([1, 1], [1e5, 1e-4]):
        data = write_table(tmp_path / "rows.csv", INPUTS, TARGETS * units)
        files = dict.fromkeys(["validation_file", "test_file"], data["train_file"])
        run = trainhost.run(RUN | data | files, out=f"in{units[0]}", tuned_kernels=tuned, do_eval=True, do_predict=True)
        error = np.mean((predictions(run) - TARGETS * units) ** 2)
        assert run.json("eval_results.json")["eval_loss"] == pytest.approx(error, rel=1e-4)
        runs.append(run)
    expect_same_layers(*runs)
    np.testing.assert_allclose(predictions(runs[1]) / [1e5, 1e-4], predictions(runs[0]), atol=1e-3)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_training_from_saved_weights_matches_columns_and_classes_by_name(trainhost, tmp_path, form):
    def write(name, columns, classes=("cat", "dog")):
        rows = [{"a": a, "b": b, "label": classes[a >= 30]} for a, b in INPUTS[:, :2].tolist()]
        if form == "jsonl":
            return write_rows(tmp_path / f"{name}.jsonl", [{key: row[key] for key in columns} for row in rows])
        lines = [columns, *([str(row[key]) for key in columns] for row in rows)]
        (tmp_path / f"{name}.csv").write_text("\n".join(map(",".join, lines)))
        return f"{name}.csv"

    first = write("first", ["a", "b", "label"])
    saved = trainhost.run(RUN, out="saved", train_file=first)
    tuning = RUN | {"model_weights": str(saved.out)}
    same = trainhost.run(tuning, out="same", train_file=first)
    reordered = trainhost.run(tuning, out="reordered", train_file=write("second", ["label", "b", "a"]))
    assert reordered.weights == same.weights
    assert reordered.json("config.json")["data_schema"]["feature_names"] == ["a", "b"]
    renamed = write("renamed", ["a", "b", "label"], ("zebra", "dog"))
    assert '"zebra" is not one of the classes' in trainhost.run(tuning, train_file=renamed, code=2).text
    assert 'lacks the column "b"' in trainhost.run(tuning, train_file=write("narrow", ["a", "label"]), code=2).text


def test_a_prediction_carries_its_line_in_the_file(trainhost, tmp_path):
    saved = trainhost.run(RUN, **write_table(tmp_path / "rows.csv", INPUTS, CLASSES))
    flat, lists = '{"a": 1, "b": 2, "c": 3, "d": 4}', '{"inputs": [1, 2, 3, 4]}'
    files = {
        "test.csv": ('Title\r\na,b,c,d,note\r\n1,2,3,4,"two\r\nlines"\r\n\r\n,,,,\r\n1,2,3,4,\r\n', [3, 7]),
        "flat.jsonl": (f"\n{flat}\n \n\n{flat}", [2, 5]),
        "lists.jsonl": (f"{lists}\n" + "\n" * 300_000 + lists, [1, 300_002]),  # large enough to be cached
    }
    for name, (text, lines) in files.items():
        (tmp_path / name).write_bytes(text.encode())
        assert predictions(predict(trainhost, saved.out, name, out=f"out-{name}"), "line").tolist() == lines


def test_a_table_format_1_checkpoint_goes_on_and_predicts_as_it_did(trainhost, tmp_path):
    """Its table has a column "id", timestamps, and two targets in different units."""
    folder = ROOT / "tests/formats/table_1"
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder / "checkpoint-4", tmp_path / "out/checkpoint-4")
    result = trainhost.command(folder / "run.json", "--output_dir", "out", "--resume_from_checkpoint", "auto")
    assert "starts afresh" not in result.text
    assert result.json("config.json")["data_schema"]["table_format"] == 1
    for key in ("loss", "grad_norm"):
        assert result.logged(key) == pytest.approx(expected[key], rel=1e-4)
    again = predict(trainhost, folder / "checkpoint-4", str(folder / "rows.csv"))
    np.testing.assert_allclose(predictions(again), expected["predictions"], rtol=1e-5)
