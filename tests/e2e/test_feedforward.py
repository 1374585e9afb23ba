"""mlp and cnn, against the same networks in PyTorch."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from harness import DIGITS, ROOT, TINY_MLP
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

torch.set_num_threads(1)
ROWS, BATCH, RATE = 45, 19, 0.05  # the last batch is short
ACTIVATIONS = {"relu": functional.relu, "gelu": functional.gelu, "silu": functional.silu, "tanh": torch.tanh}
SGD = {
    "train_file": "data.safetensors",
    "train_sampling_strategy": "sequential",
    "per_device_train_batch_size": BATCH,
    "num_train_epochs": 2,
    "optimizer": {"name": "sgd", "kwargs": {"lr": RATE}},
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "logging_steps": 1,
    "save_strategy": "no",
}


class Reference(nn.Module):
    def __init__(self, widths, activation, channels=(), kernel_size=3, batch_norm=True):
        super().__init__()
        blocks = list(pairwise(channels))
        self.convs = nn.ModuleList(
            nn.Conv2d(*pair, kernel_size, padding="same", bias=not batch_norm) for pair in blocks
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(out) if batch_norm else nn.Identity() for _, out in blocks)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.activate = ACTIVATIONS[activation]

    def forward(self, values):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            values = functional.max_pool2d(self.activate(norm(conv(values))), 2)
        values = values.flatten(1)
        for layer in self.layers[:-1]:
            values = self.activate(layer(values))
        return self.layers[-1](values)

    def tensors(self):
        return {name: tensor for name, tensor in self.state_dict().items() if "num_batches" not in name}


def make_data(trainhost, shape, labels):
    inputs = torch.randn(ROWS, *shape) * 3 + 10
    save_file({"inputs": inputs, "labels": labels}, trainhost.folder / "data.safetensors")
    return inputs


def starting_weights(trainhost, model, **settings):
    """The run's first weights and its fitted scaling, which a learning rate of 0 leaves alone."""
    still = {"name": "sgd", "kwargs": {"lr": 0.0}}
    result = trainhost.run(SGD, out="start", model=model, max_steps=1, optimizer=still, **settings)
    return load_file(result.out / "model.safetensors")


def expect_same_training(result, network, inputs, labels, loss):
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE)
    losses = []
    for batch, targets in 2 * list(zip(inputs.split(BATCH), labels.split(BATCH), strict=True)):
        optimizer.zero_grad()
        losses.append(loss(network(batch), targets))
        losses[-1].backward()
        optimizer.step()
    assert result.logged("loss") == pytest.approx([each.item() for each in losses], abs=1e-4)
    trained = load_file(result.out / "model.safetensors")
    for name, expected in network.tensors().items():
        torch.testing.assert_close(trained[name], expected, atol=1e-5, rtol=1e-4, msg=name)


def predictions(result):
    return [json.loads(line) for line in (result.out / "predictions.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("loss", "activation", "scaling"),
    [
        ("cross_entropy", "relu", "standard"),
        ("cross_entropy", "gelu", "min_max"),
        ("mse", "tanh", "global"),
        ("bce", "silu", "standard"),
    ],
)
def test_mlp_trains_as_pytorch_does_on_both_paths(trainhost, loss, activation, scaling):
    settings = {"loss": loss}
    if loss == "cross_entropy":
        labels = torch.arange(ROWS) % 3
        labels[::7] = -100
        settings["label_smoothing_factor"] = 0.1
        criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    elif loss == "mse":
        labels = torch.randn(ROWS, 3) * 2 + 5

        def criterion(outputs, targets):
            deviation, mean = torch.std_mean(labels, 0, correction=0)
            scaled = functional.mse_loss(outputs, (targets - mean) / deviation)
            logged = functional.mse_loss(outputs * deviation + mean, targets)
            return logged.detach() + (scaled - scaled.detach())
    else:
        labels = torch.rand(ROWS, 3)
        criterion = nn.BCEWithLogitsLoss()
    inputs = make_data(trainhost, [21], labels)
    scaled = {
        "standard": (inputs - inputs.mean(0)) / inputs.std(0, correction=0),
        "global": (inputs - inputs.mean()) / inputs.std(correction=0),
        "min_max": (inputs - inputs.amin(0)) / (inputs.amax(0) - inputs.amin(0)),
    }[scaling]
    model = {"type": "mlp", "hidden": [50, 17], "activation": activation, "input_scaling": scaling}
    start = starting_weights(trainhost, model, **settings)

    for tuned in (True, False):
        network = Reference([21, 50, 17, 3], activation)
        network.load_state_dict({name: start[name] for name in network.tensors()})
        result = trainhost.run(SGD, out=f"tuned-{tuned}", model=model, tuned_kernels=tuned, **settings)
        expect_same_training(result, network, scaled, labels, criterion)


@pytest.mark.parametrize(("capability", "freeze"), [(None, []), ("avx2", ["layers.0", "layers.2.weight"])])
def test_the_tuned_path_matches_the_plain_one(trainhost, capability, freeze):
    make_data(trainhost, [400], torch.arange(ROWS) % 5)
    settings = {
        "model": {"type": "mlp", "hidden": [70, 33], "dropout": 0.3},
        "per_device_train_batch_size": 7,
        "gradient_accumulation_steps": 2,
        "freeze": freeze,
        "env": {"ATEN_CPU_CAPABILITY": capability},
    }
    tuned = trainhost.run(SGD, out="tuned", **settings)
    plain = trainhost.run(SGD, out="plain", tuned_kernels=False, **settings)
    assert tuned.logged("loss") == pytest.approx(plain.logged("loss"), abs=1e-4)
    torch.testing.assert_close(*(load_file(run.out / "model.safetensors") for run in (tuned, plain)))
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        assert tuned.weights != plain.weights, "sums in another order should differ in their last bits"


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ([2, 9, 8], {}),
        ([9, 8], {"activation": "gelu", "batch_norm": False, "kernel_size": 5}),
        ([144], {"shape": [9, 8, 2], "channels_last": True}),
    ],
)
def test_cnn_trains_and_evaluates_as_pytorch_does(trainhost, stored, options):
    labels = torch.arange(ROWS) % 3
    inputs = make_data(trainhost, stored, labels)
    images = inputs.view(ROWS, 9, 8, 2).permute(0, 3, 1, 2) if "shape" in options else inputs.view(ROWS, -1, 9, 8)
    deviation, mean = torch.std_mean(images, (0, 2, 3), correction=0, keepdim=True)
    scaled = (images - mean) / deviation

    layers = {key: options[key] for key in ("kernel_size", "batch_norm") if key in options}
    network = Reference([6 * 2 * 2, 10, 3], options.get("activation", "relu"), [images.size(1), 4, 6], **layers)
    weights = network.tensors() | {"input_scaling.center": mean.flatten(), "input_scaling.spread": deviation.flatten()}
    save_file(weights, trainhost.folder / "start.safetensors")
    model = {"type": "cnn", "channels": [4, 6], "hidden": [10], **options}
    fitted = starting_weights(trainhost, model)
    assert fitted.keys() == weights.keys()
    for name in ("input_scaling.center", "input_scaling.spread"):
        torch.testing.assert_close(fitted[name], weights[name])

    result = trainhost.run(SGD, model=model, model_weights="start.safetensors")
    expect_same_training(result, network, scaled, labels, functional.cross_entropy)
    reloaded = trainhost.run(
        out="again",
        model_name_or_path=str(result.out),
        validation_file="data.safetensors",
        do_train=False,
        do_eval=True,
    )
    expected = functional.cross_entropy(network.eval()(scaled), labels).item()
    assert reloaded.json("eval_results.json")["eval_loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse", "bce"])
def test_a_saved_folder_predicts_the_same_with_no_other_setting(trainhost, loss):
    features = np.random.default_rng(0).normal(1000, 50, (200, 2))
    above = features[:, 0] > features[:, 1]
    labels = features @ [300, -100] if loss == "mse" else np.where(above, "high", "low")
    rows = [f"{a},{b},{label}" for (a, b), label in zip(features, labels, strict=True)]
    (trainhost.folder / "train.csv").write_text("\n".join(["a,b,kind", *rows]))
    (trainhost.folder / "new.csv").write_text("\n".join(["B,A", *(f"{b},{a}" for a, b in features)]))
    model = {"type": "mlp", "hidden": [16], "dropout": 0.1}
    predict = {"test_file": "new.csv", "do_predict": True}

    first = trainhost.run(
        predict, model=model, train_file="train.csv", label_column="kind", loss=loss, learning_rate=0.02
    )
    again = trainhost.run(predict, out="again", model_name_or_path=str(first.out), do_train=False)
    assert predictions(again) == predictions(first)
    predicted = np.array([row.get("label", row["prediction"]) for row in predictions(again)])
    if loss == "mse":
        assert np.abs(predicted.ravel() - labels).mean() < 0.2 * labels.std()
    else:
        assert (predicted == labels).mean() > 0.9


def test_a_saved_model_keeps_its_shape_and_its_scaling(trainhost):
    first = trainhost.run(TINY_MLP, max_steps=1)
    tuning = TINY_MLP | {"model_name_or_path": str(first.out), "max_steps": 1, "max_train_samples": 40}
    second = trainhost.run(tuning, out="second", model={"dropout": 0.2})
    assert second.json("config.json") == first.json("config.json") | {"dropout": 0.2}
    centers = [load_file(run.out / "model.safetensors")["input_scaling.center"] for run in (first, second)]
    assert torch.equal(*centers)
    refused = trainhost.run(tuning, out="third", model={"activation": "tanh"}, code=2)
    assert 'model.activation is "tanh", but the weights' in refused.text


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"type": "mlp", "hidden": [16, 0]}, "model.hidden must be a list of"),
        ({"type": "mlp", "hidden": [100000000]}, "Make it narrower"),
        ({"type": "mlp", "dropout": 1}, "model.dropout must be at least 0 and below 1"),
        ({"type": "mlp", "target_scaling": "standard"}, "unless the loss is mse"),
        ({"type": "cnn"}, "Set model.shape"),
        ({"type": "cnn", "shape": [8, 9]}, "which are [64]"),
        ({"type": "cnn", "shape": [8, 8, 1]}, "model.channels_last"),
        ({"type": "cnn", "shape": [8, 8], "channels": [4, 4, 4, 4]}, "at most 3 blocks"),
    ],
)
def test_impossible_models_are_refused(trainhost, model, words):
    assert words in trainhost.run(model=model, train_file=str(DIGITS), code=2).text


def test_the_bundled_example_learns_and_stops_early(trainhost):
    example = ROOT / "examples/digits.json"
    result = trainhost.command(example, "--output_dir", "out")
    assert result.json("eval_results.json")["eval_accuracy"] >= 0.96
    assert result.state["epoch"] < json.loads(example.read_text())["num_train_epochs"]
    assert "early_stopping stopped training" in result.text
