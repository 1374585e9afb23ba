"""A user's own optimizer, data, metric and C++ model."""

import json
import re

import own_models as own
import pytest
import torch
from harness import TINY_LM, TINY_MLP, fixture_plugin
from own_models import eval_loss, export, write_data
from pytest import approx
from safetensors.torch import load_file
from torch import nn


@pytest.fixture
def network(tmp_path):
    """A small module, the settings that train it, and its training and validation data."""
    torch.manual_seed(0)
    train, validation = write_data(tmp_path, own.vectors)
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))
    return model, export(model, tmp_path / "model.pt2", train["inputs"][:2]), train, validation


def gradients(model, train):
    """Leaves each step's gradients in the model, and yields the step's number."""
    for step in range(own.STEPS):
        model.zero_grad()
        own.cross_entropy(model, own.batches(train)[step % 5]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        yield step


def saved(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("kwargs", [{}, {"betas": [0.5, 0.8]}])
def test_lion_follows_the_published_rule(trainhost, network, kwargs):
    model, settings, train, _ = network
    result = trainhost.run(settings, optimizer={"name": "lion", "kwargs": kwargs}, lr_scheduler_type="linear")
    beta1, beta2 = kwargs.get("betas", (0.9, 0.99))
    momenta = {name: torch.zeros_like(weight) for name, weight in model.named_parameters()}
    for step in gradients(model, train):
        rate = settings["learning_rate"] * (1 - step / own.STEPS)
        for name, weight in model.named_parameters():
            decay = 0 if "bias" in name else settings["weight_decay"]
            direction = beta1 * momenta[name] + (1 - beta1) * weight.grad
            weight.data -= rate * (direction.sign() + decay * weight.data)
            momenta[name] = beta2 * momenta[name] + (1 - beta2) * weight.grad
    torch.testing.assert_close(saved(result.out), dict(model.state_dict()), atol=1e-6, rtol=0)


def test_lion_resumes_bit_for_bit(trainhost):
    settings = TINY_LM | {"optimizer": {"name": "lion"}, "max_steps": 14, "save_steps": 5, "logging_steps": 1}
    whole = trainhost.run(settings)
    resumed = trainhost.run(settings, out="resumed", resume_from_checkpoint=str(whole.out / "checkpoint-5"))
    assert resumed.weights == whole.weights
    assert resumed.logged("loss") == whole.logged("loss")


@pytest.mark.parametrize("betas", [[0.9], [0.9, 1], ["a", 0.5]])
def test_lion_refuses_bad_betas(trainhost, betas):
    optimizer = {"name": "lion", "kwargs": {"betas": betas}}
    assert "betas must be two numbers" in trainhost.run(TINY_MLP, optimizer=optimizer, code=2).text


def test_an_optimizer_may_swap_the_weights_for_evaluation_and_saving(trainhost, network):
    model, settings, train, validation = network
    settings |= {"optimizer": {"name": "averaging"}, "learning_rate": 0.5, "weight_decay": 0, "save_steps": 4}
    settings |= {"eval_strategy": "steps", "eval_steps": 2}
    plugin = ("--plugin", fixture_plugin("averaging"))
    whole = trainhost.run(settings, *plugin)
    calls = "".join(re.findall(r"<\w+>", whole.text))
    # The final model's weights stay in place, for the closing evaluation too.
    assert re.fullmatch(r"(<before_(evaluation|save)><after_\2>)+<before_save>", calls)

    history = []
    for _ in gradients(model, train):
        torch.optim.SGD(model.parameters(), lr=0.5).step()
        history.append({name: weight.clone() for name, weight in model.state_dict().items()})
    for folder, steps in ((whole.out / "checkpoint-4", 4), (whole.out, own.STEPS)):
        average = {name: torch.stack([each[name] for each in history[:steps]]).mean(0) for name in history[0]}
        torch.testing.assert_close(saved(folder), average)
    assert eval_loss(whole) == approx(own.evaluate_saved(model, whole, validation), abs=1e-6)

    resumed = trainhost.run(settings, *plugin, out="resumed", resume_from_checkpoint=str(whole.out / "checkpoint-4"))
    assert resumed.weights == whole.weights


def test_a_data_plugin_in_c(trainhost, tmp_path):
    torch.manual_seed(0)
    records = torch.randint(256, (own.ROWS, 3073), dtype=torch.uint8)
    records[:, 0] %= 10
    (tmp_path / "data_batch_1.bin").write_bytes(records.numpy().tobytes())
    data = {"inputs": records[:, 1:].reshape(-1, 3, 32, 32) / 255, "labels": records[:, 0].long()}
    model = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Flatten(), nn.Linear(32, 10))
    settings = export(model, tmp_path / "model.pt2", data["inputs"][:2])
    settings |= {"train_file": "data_batch_1.bin", "validation_file": "data_batch_1.bin"}
    plugin = ("--plugin", fixture_plugin("cifar10"))
    assert trainhost.run(settings, *plugin).logged("loss") == approx(own.train(model, own.batches(data)), abs=1e-4)

    records[6, 0] = 10
    for content, message in ((records.numpy().tobytes(), "record 7 has the label 10"), (b"\0" * 9, "whole number")):
        (tmp_path / "data_batch_1.bin").write_bytes(content)
        assert message in trainhost.run(settings, *plugin, out="bad", code=2).text


def f1(predicted, actual):
    """From precision and recall, of two boolean tensors."""
    hits = (predicted & actual).sum().item()
    return 2 / (predicted.sum().item() / hits + actual.sum().item() / hits) if hits else 0


def test_macro_f1_picks_the_best_model_stops_the_run_and_is_logged(trainhost, network):
    model, settings, _, validation = network
    settings |= {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 200, "learning_rate": 0.03}
    settings |= {"metric_for_best_model": "macro_f1", "load_best_model_at_end": True, "do_eval": False}
    result = trainhost.run(settings, plugins={"early_stopping": {"patience": 6}, "jsonl": {}, "macro_f1": {}})

    expected = []
    for step in result.checkpoints:
        model.load_state_dict(saved(result.out / f"checkpoint-{step}"))
        guesses = model(validation["inputs"]).argmax(1)
        expected.append(sum(f1(guesses == label, validation["labels"] == label) for label in range(3)) / 3)
    assert len(set(expected)) > 1
    assert result.logged("eval_macro_f1") == approx(expected)
    records = [json.loads(line) for line in (result.out / "metrics.jsonl").read_text().splitlines()]
    assert [record["eval_macro_f1"] for record in records if "eval_loss" in record] == approx(expected)
    best_step = 1 + next(index for index, score in enumerate(expected) if score == approx(max(expected)))
    assert (result.state["best_global_step"], result.state["global_step"]) == (best_step, best_step + 6)
    torch.testing.assert_close(saved(result.out), saved(result.out / f"checkpoint-{best_step}"))


@pytest.mark.parametrize("outputs", [1, 3])
def test_macro_f1_of_binary_and_multiple_labels(trainhost, tmp_path, outputs):
    torch.manual_seed(0)
    train, validation = write_data(tmp_path, lambda n: own.vectors(n) | {"labels": torch.rand(n, outputs).round()})
    model = nn.Linear(5, outputs)
    result = trainhost.run(
        export(model, tmp_path / "model.pt2", train["inputs"][:2]), "--plugin", "macro_f1", loss="bce"
    )
    model.load_state_dict(saved(result.out))
    guesses, truth = model(validation["inputs"]) > 0, validation["labels"] == 1
    pairs = [(guesses, truth), (~guesses, ~truth)] if outputs == 1 else list(zip(guesses.T, truth.T, strict=True))
    assert result.json("eval_results.json")["eval_macro_f1"] == approx(sum(f1(*pair) for pair in pairs) / len(pairs))


def test_macro_f1_refuses_a_language_model(trainhost):
    assert "a measure for classifiers" in trainhost.run(TINY_LM, "--plugin", "macro_f1", do_eval=True, code=2).text


def test_a_cpp_module_trains_and_comes_back_from_its_folder(trainhost, tmp_path):
    torch.manual_seed(0)
    _, validation = write_data(tmp_path, own.vectors)
    plugin = ("--plugin", fixture_plugin("two_layers"))
    result = trainhost.run(own.RUN, *plugin, model={"type": "two_layers", "width": 32}, max_steps=200, weight_decay=0)
    losses = result.logged("loss")
    assert sum(losses[-10:]) < 0.7 * sum(losses[:10])
    twin = own.module(lambda self, x: self.head(self.hidden(x).relu()), hidden=nn.Linear(5, 32), head=nn.Linear(32, 3))
    assert eval_loss(result) == approx(own.evaluate_saved(twin, result, validation), abs=1e-5)
    again = trainhost.run(own.RUN, *plugin, out="again", model_name_or_path=str(result.out), do_train=False)
    assert eval_loss(again) == eval_loss(result)


def test_a_model_built_for_another_libtorch_is_refused_with_both_versions(trainhost):
    text = trainhost.run(TINY_MLP, "--plugin", fixture_plugin("old_torch"), model={"type": "old_torch"}, code=2).text
    assert "2.3.1" in text and re.search(r"\b2\.1\d\.\d", text)
