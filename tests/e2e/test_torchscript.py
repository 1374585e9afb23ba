"""Scripted and traced models train and evaluate as they do in PyTorch."""

import own_models as own
import pytest
import torch
from own_models import eval_loss, evaluate_saved, write_data
from pytest import approx
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture
def data(tmp_path):
    torch.manual_seed(0)
    return write_data(tmp_path, own.images)


def save(model, path, example=None):
    """Traces the model if there is an example, and otherwise scripts it."""
    recorded = torch.jit.script(model) if example is None else torch.jit.trace(model, example, check_trace=False)
    recorded.save(path)
    return {**own.RUN, "model_name_or_path": str(path)}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("make", [own.cnn, own.Recurrent])
def test_ten_steps_match_pytorch(trainhost, tmp_path, data, make, traced):
    train, validation = data
    model = make(0.0)
    result = trainhost.run(save(model, tmp_path / "model.pt", train["inputs"][:2] if traced else None))
    assert result.logged("loss") == approx(own.train(model, own.batches(train)), abs=1e-4)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation), abs=1e-5)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("make", [own.cnn, own.Vit])
def test_evaluation_is_that_of_eval_mode_and_leaves_training_alone(trainhost, tmp_path, data, make, traced):
    train, validation = data
    model = make(0.4)
    settings = save(model, tmp_path / "model.ts", train["inputs"][:2] if traced else None)
    whole = trainhost.run(settings, save_steps=4, eval_strategy="steps", eval_steps=3)
    assert eval_loss(whole) == approx(evaluate_saved(model, whole, validation), abs=1e-5)
    assert ("recorded in training mode" in whole.text) == traced
    assert trainhost.run(settings, out="unevaluated").weights == whole.weights
    checkpoint = str(whole.out / "checkpoint-4")
    assert trainhost.run(settings, out="resumed", resume_from_checkpoint=checkpoint).weights == whole.weights
    assert trainhost.run(settings, out="reseeded", seed=1, max_steps=1).logged("loss")[0] != whole.logged("loss")[0]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 3)
        self.register_buffer("rows", torch.zeros(()))

    def forward(self, x, labels, weight: float = 2.0):
        logits = self.head(x.flatten(1)) * self.rows / 10  # so backward needs the old value
        self.rows = self.rows + x.size(0)
        return {"logits": logits, "loss": weight * F.cross_entropy(logits, labels)}


def test_own_loss_default_arguments_and_a_rebound_buffer(trainhost, tmp_path, data):
    model = Counting()
    result = trainhost.run(save(model, tmp_path / "model.torchscript"), eval_on_start=True)
    expected = own.train(model, own.batches(data[0]), lambda m, batch: m(batch["inputs"], batch["labels"])["loss"])
    assert result.logged("loss") == approx(expected, abs=1e-4)
    assert load_file(result.out / "model.safetensors")["rows"] == 2 * own.ROWS


def test_what_tracing_fixed_is_pointed_out(trainhost, tmp_path, data):
    example = data[0]["inputs"][:2]
    assert "call model.train()" in trainhost.run(save(own.cnn(0.1).eval(), tmp_path / "eval.pt", example)).text
    noisy = own.module(lambda self, x: self.net(x + torch.randn_like(x)), net=own.cnn(0.0))
    assert (
        "(aten::randn_like) in evaluation too"
        in trainhost.run(save(noisy, tmp_path / "noisy.pt", example), out="noisy").text
    )


class Saving(Counting):
    def forward(self, x):
        torch.save(x, "written")
        return self.head(x.flatten(1))


def test_refusals(trainhost, tmp_path, data):
    assert "aten::save" in trainhost.run(save(Saving(), tmp_path / "saving.pt"), code=2).text
    assert not (tmp_path / "written").exists()
    text = trainhost.run(save(nn.Linear(7, 3), tmp_path / "narrow.pt"), code=2).text
    assert "shapes cannot be multiplied" in text and "Traceback" not in text
    torch.jit.freeze(torch.jit.script(own.cnn(0.0).eval())).save(tmp_path / "frozen.pt")
    assert "has no parameters" in trainhost.run(own.RUN, model_name_or_path="frozen.pt", code=2).text


def test_a_resume_takes_the_same_module_saved_again_and_no_other(trainhost, tmp_path, data):
    settings = save(own.cnn(0.4), tmp_path / "model.pt")
    whole = trainhost.run(settings, save_steps=4)
    start = {"resume_from_checkpoint": str(whole.out / "checkpoint-4")}
    save(own.cnn(0.4), tmp_path / "model.pt")
    assert trainhost.run(settings, out="same", **start).weights == whole.weights
    save(own.cnn(0.5), tmp_path / "model.pt")
    assert "has another graph" in trainhost.run(settings, out="other", code=2, **start).text
