"""The callback confusion_matrix, against the run's own predictions."""

import json
from collections import Counter

import numpy as np
import pytest
from callback_runs import assert_survives_kill, logged
from harness import TINY_LM

NAMES = ["cat", "dog", "hen", "öx, wild"]
RUN = {
    "model": {"type": "mlp", "hidden": [8]},
    "train_file": "rows.csv",
    "validation_file": "rows.csv",
    "test_file": "rows.csv",
    "do_eval": True,
    "do_predict": True,
    "max_steps": 12,
    "learning_rate": 0.05,
    "report_to": ["jsonl"],
    "plugins": {"confusion_matrix": {}},
}


def write_table(trainhost, header, label_cells):
    """Writes 90 rows whose labels follow from their features, with noise. Returns each row's labels."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, 4))
    labels = [label_cells(row + rng.normal(size=4)) for row in features]
    lines = [",".join(f'"{cell}"' for cell in (*row, *cells)) for row, cells in zip(features, labels, strict=True)]
    (trainhost.folder / "rows.csv").write_text("\n".join([f"a,b,c,d,{header}", *lines]) + "\n")
    return labels


def predictions(result, key):
    return [json.loads(line)[key] for line in (result.out / "predictions.jsonl").read_text().splitlines()]


def final_table(result):
    table = logged(result, "test/confusion_matrix")[0][1]
    assert logged(result, "eval/confusion_matrix")[-1][1] == table
    image = logged(result, "test/confusion_matrix_image")[0][1]
    assert (result.out / image["image"]).read_bytes().startswith(b"\x89PNG")
    return table


def pairs(labels, result):
    return Counter(zip((cells[0] for cells in labels), predictions(result, "label"), strict=True))


@pytest.mark.parametrize(("classes", "loss"), [(4, "cross_entropy"), (2, "bce")])
def test_it_counts_each_pair_of_classes(trainhost, classes, loss):
    names = NAMES[:classes]
    labels = write_table(trainhost, "label", lambda row: [names[row[:classes].argmax()]])
    result = trainhost.run(RUN, loss=loss)
    counts = pairs(labels, result)
    assert len(counts) > classes
    assert final_table(result) == {
        "columns": ["actual / predicted", *names],
        "data": [[actual, *(counts[actual, guess] for guess in names)] for actual in names],
    }


def test_of_many_classes_it_shows_those_with_most_mistakes_and_survives_a_kill(trainhost):
    labels = write_table(trainhost, "label", lambda row: [NAMES[row.argmax()]])
    run = RUN | {"eval_strategy": "steps", "eval_steps": 4, "save_steps": 3}
    run["plugins"] = {"confusion_matrix": {"max_classes": 2}}
    result = trainhost.run(run)
    counts = pairs(labels, result)
    mistakes = {name: sum(n for pair, n in counts.items() if pair.count(name) == 1) for name in NAMES}
    shown = sorted(sorted(NAMES, key=lambda name: -mistakes[name])[:2])
    others = {actual: sum(counts[actual, guess] for guess in NAMES if guess not in shown) for actual in shown}
    assert final_table(result) == {
        "columns": ["actual / predicted", *shown, "(others)"],
        "data": [[actual, *(counts[actual, guess] for guess in shown), others[actual]] for actual in shown],
    }
    assert_survives_kill(trainhost, run, result, 8)


def test_each_of_several_labels_gets_a_row(trainhost):
    labels = write_table(trainhost, "red,round", lambda row: [int(row[0] > 0), int(row[1] > 0)])
    result = trainhost.run(RUN, loss="bce", label_column="red,round")
    outcomes = 2 * np.array(labels) + np.array(predictions(result, "prediction"))
    assert final_table(result) == {
        "columns": ["label / outcome", "true no", "false yes", "false no", "true yes"],
        "data": [[name, *np.bincount(outcomes[:, i], minlength=4)] for i, name in enumerate(["red", "round"])],
    }


def test_runs_without_classes(trainhost):
    write_table(trainhost, "label", lambda row: [row[0]])
    assert "labels are not classes" in trainhost.run(RUN, code=2).text
    lm = TINY_LM | {"plugins": RUN["plugins"]}
    assert "labels are not classes" in trainhost.run(lm, out="lm", do_eval=True, code=2).text
    assert "this run has none. Set eval_strategy" in trainhost.run(lm, out="lm", code=2).text

    write_table(trainhost, "p,q", lambda row: [0.25, 0.75] if row[0] > 0 else [0.75, 0.25])
    result = trainhost.run(RUN, out="soft", loss="cross_entropy", label_column="p,q", code=2)
    assert "labels are not classes" in result.text
