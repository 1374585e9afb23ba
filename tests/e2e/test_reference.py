"""Every run recorded from the real Trainer, through the real binary."""

import json

import numpy as np
import pytest
from harness import REFERENCE
from pytest import approx
from safetensors.numpy import load_file
from sketch import sketch_changes
from weights import assert_same_changes, changes

CASES = sorted(path.name for path in (REFERENCE / "cases").iterdir())
TOLERANCES = {
    "epoch": 1e-9,
    "learning_rate": 1e-9,
    "loss": 1e-4,
    "eval_loss": 1e-4,
    "train_loss": 1e-4,
    "grad_norm": 1e-3,
}


def weight_tolerance(name):
    # The key third of this bias has a true gradient of zero, and Adam magnifies the rounding noise.
    return 2e-2 if name.endswith("attn.c_attn.bias") else 2e-4


@pytest.mark.parametrize("flags", [["--plugin", "trace"], ["--tuned_kernels", "false"]], ids=["tuned", "plain"])
@pytest.mark.parametrize("case", CASES)
def test_case(trainhost, case, flags):
    folder = REFERENCE / "cases" / case
    expected = json.loads((folder / "expected.json").read_text())
    # The recordings end with Trainer.train, before the script's closing evaluation.
    result = trainhost.command(folder / "run.json", "--output_dir", "out", "--do_eval=false", *flags)

    if "trace" in flags:
        assert result.events == expected["events"]
    assert result.checkpoints == [int(name.split("-")[1]) for name in expected["checkpoints"]]
    assert [sorted(row) for row in result.history] == [sorted(row) for row in expected["log_history"]]
    for ours, theirs in zip(result.history, expected["log_history"], strict=True):
        for key, value in theirs.items():
            assert ours[key] == approx(value, rel=TOLERANCES.get(key, 0), abs=0), (key, theirs["step"])

    state = result.state
    assert (state["global_step"], state["best_global_step"]) == (expected["global_step"], expected["best_global_step"])
    assert state["epoch"] == approx(expected["epoch"], rel=1e-9)
    assert state["best_metric"] == approx(expected["best_metric"], rel=1e-4)
    weights = load_file(result.out / "model.safetensors")
    assert sorted(weights) == sorted(expected["final_weights"])
    for name, norm in expected["final_weights"].items():
        assert np.linalg.norm(weights[name].astype(np.float64)) == approx(norm, rel=weight_tolerance(name)), name
    start = folder / json.loads((folder / "run.json").read_text())["model_name_or_path"]
    assert_same_changes(changes(start, result.out), load_file(folder / "weight_changes.safetensors"))


@pytest.mark.parametrize("fault", ["untrained", "rows swapped", "moved 1% too far"])
def test_wrong_weights_with_a_like_norm_are_noticed(trainhost, fault):
    folder = REFERENCE / "cases/defaults"
    result = trainhost.command(folder / "run.json", "--output_dir", "out")
    start, end = (load_file(each / "model.safetensors") for each in (REFERENCE / "models/tiny-llama", result.out))
    name = "model.layers.0.self_attn.q_proj.weight"
    end[name] = {
        "untrained": start[name],
        "rows swapped": end[name][::-1],
        "moved 1% too far": end[name] + 0.01 * (end[name] - start[name]),
    }[fault]
    with pytest.raises(AssertionError, match=name):
        assert_same_changes(sketch_changes(start, end), load_file(folder / "weight_changes.safetensors"))
