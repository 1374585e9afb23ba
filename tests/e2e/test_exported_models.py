"""Models from torch.export.save train and evaluate as they do in PyTorch."""

import json
import re
import subprocess
import sys

import own_models as own
import pytest
import torch
from harness import BINARY, DIGITS, ROOT
from own_models import eval_loss, evaluate_saved, export, module, write_data
from pytest import approx
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

VISION = {"cnn": own.cnn, "resnet": own.resnet, "lstm": own.Recurrent, "vit": own.Vit}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check_against_pytorch(trainhost, model, settings, train, validation, loss_of=own.cross_entropy):
    result = trainhost.run(settings)
    assert result.logged("loss") == approx(own.train(model, train, loss_of), abs=1e-4)
    with torch.no_grad():
        assert eval_loss(result) == approx(loss_of(model.eval(), validation).item(), abs=1e-4)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation, loss_of), abs=1e-5)
    return result


def predicted(result, key="prediction"):
    return [json.loads(line)[key] for line in (result.out / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", VISION)
def test_ten_steps_match_pytorch(trainhost, tmp_path, name):
    train, validation = write_data(tmp_path, own.images)
    model = VISION[name](0.0)
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    result = check_against_pytorch(trainhost, model, settings, own.batches(train), validation)
    right = model(validation["inputs"]).argmax(1) == validation["labels"]
    assert result.json("eval_results.json")["eval_accuracy"] == approx(right.float().mean().item())


@pytest.mark.parametrize("name", VISION)
def test_dropout_is_on_in_training_and_off_in_evaluation(trainhost, tmp_path, name):
    train, validation = write_data(tmp_path, own.images)
    model = VISION[name](0.4)
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    result = trainhost.run(settings, eval_strategy="steps", eval_steps=3)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation), abs=1e-5)
    saved = load_file(result.out / "model.safetensors")
    counters = [count.item() for key, count in saved.items() if key.endswith("num_batches_tracked")]
    assert counters == [own.STEPS] * {"cnn": 1, "resnet": 4, "lstm": 0, "vit": 0}[name]
    # Dropout that stayed off after an evaluation would part this run from one that evaluates only at its end.
    assert trainhost.run(settings, out="unevaluated").weights == result.weights
    reseeded = trainhost.run(settings, out="reseeded", seed=1, max_steps=1)
    assert reseeded.logged("loss")[0] != result.logged("loss")[0]


def write_sentences(path, lengths, **more):
    """Rows of unequal length as JSON Lines, and a function that pads some of them into a batch."""
    rows = [{"input_ids": torch.randint(1, 30, (n,)).tolist()} for n in lengths]
    for key, make in more.items():
        rows = [{**row, key: make(index, row)} for index, row in enumerate(rows)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def padded(rows):
    ids = nn.utils.rnn.pad_sequence([torch.tensor(row["input_ids"]) for row in rows], batch_first=True)
    labels = torch.tensor([row["label"] for row in rows]) if "label" in rows[0] else ids.masked_fill(ids == 0, -100)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": labels}


def sentences(folder, **more):
    # The first batch has no padding, and so no attention_mask.
    train = write_sentences(folder / "train.jsonl", [6] * 4 + [3 + index % 7 for index in range(15)], **more)
    validation = write_sentences(folder / "validation.jsonl", range(3, 12), **more)
    files = {"train_file": "train.jsonl", "validation_file": "validation.jsonl"}
    return [padded(train[first : first + 4]) for first in range(0, 19, 4)], padded(validation), files


def own_loss(model, batch):
    return model(**batch).loss


def test_bert_classifier_matches_pytorch(trainhost, tmp_path):
    train, validation, files = sentences(tmp_path, label=lambda index, _: index % 3)
    model = own.bert(0.0)
    settings = export(model, tmp_path / "model.pt2", dynamic=(0, 1), **train[1]) | files
    result = check_against_pytorch(trainhost, model, settings, train, validation, own_loss)
    assert "eval_accuracy" in result.json("eval_results.json")

    write_sentences(tmp_path / "long.jsonl", [4, 17, 5], label=lambda *_: 0)
    refused = trainhost.run(settings, out="long", validation_file="long.jsonl", code=2)
    assert re.search(r"validation example 2 of \S*long.jsonl, which has 17 tokens.*at most 16", refused.text)


def test_bert_classifier_evaluates_without_dropout_and_predicts_without_labels(trainhost, tmp_path):
    train, validation, files = sentences(tmp_path, label=lambda index, _: index % 3)
    unlabelled = padded(write_sentences(tmp_path / "test.jsonl", range(3, 8)))
    model = own.bert(0.4)
    settings = export(model, tmp_path / "model.pt2", dynamic=(0, 1), **train[1]) | files
    result = trainhost.run(settings, test_file="test.jsonl", do_predict=True)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation, own_loss), abs=1e-5)
    assert "test_loss" not in result.text
    expected = model(unlabelled["input_ids"], unlabelled["attention_mask"]).logits
    torch.testing.assert_close(torch.tensor(predicted(result, "logits")), expected, atol=1e-5, rtol=0)


def test_language_model_with_tied_weights_and_a_no_grad_region(trainhost, tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    train, validation, files = sentences(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=30, tie_word_embeddings=True, use_cache=False, initializer_range=0.3, **sizes)
    model = LlamaForCausalLM(config)
    settings = export(model, tmp_path / "model.pt2", dynamic=(0, 1), **train[1]) | files
    settings["per_device_eval_batch_size"] = 16
    result = check_against_pytorch(trainhost, model, settings, train, validation, own_loss)
    assert "teaches copying" not in result.text
    # Scored from the logits, each position must be held against the next token.
    from_logits = trainhost.run(settings, out="logits", loss="cross_entropy")
    assert from_logits.logged("loss") == approx(result.logged("loss"), abs=1e-5)
    half = trainhost.run(settings, out="half", bf16=True, tuned_kernels=False)
    assert half.logged("loss") == approx(result.logged("loss"), rel=0.05)
    assert half.logged("loss") != approx(result.logged("loss"), rel=1e-5)


def odds_and_ends(stops_gradient):
    def forward(self, x):
        with torch.no_grad():
            if self.training:
                self.average.mul_(0.5).add_(x.mean(0), alpha=0.5)
            scale = (self.first.weight if stops_gradient else self.frozen).abs().mean()
        with torch.autocast("cpu", enabled=False):
            h = self.norm(self.first(x - self.shift)) * scale * self.constant
        h = torch.cond(h.sum() > 0, lambda v: v.sin(), lambda v: v.cos(), (h,))
        h = h + torch.arange(x.size(0), device=x.device)[:, None] * 0 + (x.size(0) * 2 - x.size(0)) / x.size(0)
        left, right = self.second(h).masked_fill(h > 9, float("-inf")).split([3, 2], 1)
        return {"extra": right, "logits": left * self.frozen + right.max(1, keepdim=True).values + self.average[:3] * 0}

    first, second = nn.Linear(5, 5), nn.Linear(5, 5)
    second.weight = first.weight
    return module(
        forward,
        first=first,
        second=second,
        norm=nn.BatchNorm1d(5),
        unused=nn.Linear(2, 2),
        frozen=nn.Parameter(torch.rand(3), requires_grad=False),
        average=nn.Buffer(torch.zeros(5)),
        shift=nn.Buffer(torch.rand(5), persistent=False),
        constant=torch.rand(5),
    )


@pytest.mark.parametrize("decompose", [False, True])
def test_buffers_constants_ties_branches_and_arithmetic_on_sizes(trainhost, tmp_path, decompose):
    def loss_of(model, batch):
        return F.cross_entropy(model(batch["inputs"])["logits"], batch["labels"])

    train, validation = write_data(tmp_path, own.vectors)
    model = odds_and_ends(stops_gradient=not decompose)
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2], decompose=decompose)
    result = trainhost.run(settings, per_device_eval_batch_size=16, eval_strategy="steps", eval_steps=2)
    assert ("forgets where no_grad" in result.text) == decompose
    assert result.logged("loss") == approx(own.train(model, own.batches(train), loss_of), abs=1e-4)
    torch.testing.assert_close(load_file(result.out / "model.safetensors"), dict(model.state_dict()), atol=5e-3, rtol=0)
    torch.testing.assert_close(load_file(result.out / "model.safetensors")["average"], model.average)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation, loss_of), abs=1e-5)


def test_every_kind_of_dropout_and_norm_is_switched_for_evaluation(trainhost, tmp_path):
    def forward(self, x):
        h = self.layers(x).flatten(2)
        h = self.attention(h, h, h)[0] + self.gru(h)[0]
        if self.training:  # stochastic depth, in both of its spellings
            h = h * h.new_empty(h.size(0), 1, 1).bernoulli_(0.7).div_(0.7)
            h = h.div(0.8) * (0.8 + torch.rand(h.size(0), 1, 1)).floor_()
        return self.head(h.flatten(1))

    layers = nn.Sequential(
        nn.Conv2d(1, 2, 4, 4),
        nn.InstanceNorm2d(2, track_running_stats=True),
        nn.BatchNorm2d(2, track_running_stats=False),
        nn.AlphaDropout(0.3),
        nn.FeatureAlphaDropout(0.3),
        nn.Dropout(0.3, inplace=True),
        nn.RReLU(),
        nn.InstanceNorm2d(2),
    )
    attention = nn.MultiheadAttention(4, 2, dropout=0.3, batch_first=True)
    gru = nn.GRU(4, 4, 2, dropout=0.3, batch_first=True)
    model = module(forward, layers=layers, attention=attention, gru=gru, head=nn.Linear(8, 3))
    train, validation = write_data(tmp_path, own.images)
    result = trainhost.run(export(model, tmp_path / "model.pt2", train["inputs"][:2]), per_device_eval_batch_size=16)
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation), abs=1e-5)


def test_noise_that_may_depend_on_the_mode_needs_an_export_for_evaluation(trainhost, tmp_path):
    model = module(lambda self, x: self.head(x + torch.randn_like(x) if self.training else x), head=nn.Linear(5, 3))
    train, validation = write_data(tmp_path, own.vectors)
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    assert re.search(r"aten.randn_like.*eval_file", trainhost.run(settings, code=2).text)

    export(model.eval(), tmp_path / "eval.pt2", train["inputs"][:2])
    result = trainhost.run(settings, model={"eval_file": "eval.pt2"})
    assert eval_loss(result) == approx(evaluate_saved(model, result, validation), abs=1e-5)


def test_an_export_in_evaluation_mode_is_pointed_out(trainhost, tmp_path):
    train, _ = write_data(tmp_path, own.images)
    settings = export(own.cnn(0.1).eval(), tmp_path / "model.pt2", train["inputs"][:2])
    assert "call model.train()" in trainhost.run(settings, max_steps=1).text


LOSSES = {
    "smoothing": (3, lambda n: torch.arange(n) % 3, {"label_smoothing_factor": 0.2}),
    "probabilities": (3, lambda n: torch.rand(n, 3).softmax(1), {"loss": "cross_entropy"}),
    "mse": (1, torch.randn, {}),
    "bce": (1, lambda n: torch.arange(n) % 2, {"loss": "bce"}),
    "multi_label": (3, lambda n: torch.rand(n, 3).round(), {"loss": "bce"}),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses_on_logits(trainhost, tmp_path, name):
    outputs, make_labels, keys = LOSSES[name]

    def loss_of(model, batch):
        logits, labels = model(batch["inputs"]), batch["labels"]
        if name in ("smoothing", "probabilities"):
            return F.cross_entropy(logits, labels, label_smoothing=keys.get("label_smoothing_factor", 0))
        return (F.mse_loss if name == "mse" else F.binary_cross_entropy_with_logits)(logits, labels.float())

    train, validation = write_data(tmp_path, lambda n: own.vectors(n) | {"labels": make_labels(n)})
    model = module(lambda self, x: self.head(x).squeeze(), head=nn.Linear(5, outputs))
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2]) | keys
    check_against_pytorch(trainhost, model, settings, own.batches(train), validation, loss_of)


def test_segmentation_logits_have_their_classes_on_the_second_axis(trainhost, tmp_path):
    train, validation = write_data(tmp_path, lambda n: own.images(n) | {"labels": torch.randint(3, (n, 8, 8))})
    model = nn.Sequential(nn.Conv2d(1, 3, 3, padding=1))
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    check_against_pytorch(trainhost, model, settings, own.batches(train), validation)

    save_file({"inputs": validation["inputs"]}, tmp_path / "new.safetensors")
    only_predict = {"do_train": False, "do_eval": False, "do_predict": True, "test_file": "new.safetensors"}
    result = trainhost.run(settings, out="predicted", model_weights="out", **only_predict)
    assert predicted(result) == model(validation["inputs"]).argmax(1).tolist()


def test_a_segmentation_loss_of_the_models_own_leaves_the_classes_second(trainhost, tmp_path):
    def forward(self, x, labels):
        logits = self.head(x)
        return logits, F.cross_entropy(logits, labels)

    train, _ = write_data(tmp_path, lambda n: own.images(n) | {"labels": torch.randint(3, (n, 8, 8))})
    model = module(forward, head=nn.Conv2d(1, 3, 3, padding=1))
    result = trainhost.run(export(model, tmp_path / "model.pt2", train["inputs"][:2], train["labels"][:2]))
    assert result.json("config.json")["class_axis"] == 1
    assert "eval_accuracy" in result.json("eval_results.json")


def test_rows_as_long_as_there_are_classes_do_not_swap_the_axes(trainhost, tmp_path):
    def loss_of(model, batch):
        return F.cross_entropy(model(batch["input_ids"]), batch["labels"])

    def tagged(name, lengths):
        rows = write_sentences(tmp_path / name, lengths, labels=lambda _, row: [id % 3 for id in row["input_ids"]])
        return [{key: torch.tensor([row[key] for row in rows[at : at + 4]]) for key in rows[0]} for at in (0, 4)]

    train, (validation, _) = tagged("train.jsonl", [3] * 4 + [5] * 4), tagged("validation.jsonl", [3] * 4)
    model = module(lambda self, input_ids: self.table(input_ids).transpose(1, 2), table=nn.Embedding(30, 3))
    settings = export(model, tmp_path / "model.pt2", train[1]["input_ids"], dynamic=(0, 1))
    settings |= {"train_file": "train.jsonl", "validation_file": "validation.jsonl"}
    check_against_pytorch(trainhost, model, settings, train, validation, loss_of)


@pytest.mark.parametrize("letters", [2, 4], ids=["fit_neither_axis", "as_many_as_classes"])
def test_ctc_labels_leave_the_classes_last(trainhost, tmp_path, letters):
    frames, classes = 12, 4

    def forward(self, x, labels):
        logits = self.head(x)
        # The labels are fewer than the frames, as in CTC, and each is scored against a span of them.
        spans = logits.unflatten(1, (letters, -1)).mean(2)
        return logits, F.cross_entropy(spans.flatten(0, 1), labels.flatten())

    def loss_of(model, batch):
        return model(batch["inputs"], batch["labels"])[1]

    train, validation = write_data(
        tmp_path, lambda n: {"inputs": torch.randn(n, frames, 5), "labels": torch.randint(1, classes, (n, letters))}
    )
    model = module(forward, head=nn.Linear(5, classes))
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2], train["labels"][:2])
    settings |= {"do_predict": True, "test_file": "validation.safetensors"}
    result = check_against_pytorch(trainhost, model, settings, own.batches(train), validation, loss_of)
    assert "class_axis" not in result.json("config.json")
    assert "eval_accuracy" not in result.json("eval_results.json")
    torch.testing.assert_close(torch.tensor(predicted(result)), model.head(validation["inputs"]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("loss", ["mse", "bce"])
def test_the_padding_of_float_labels_is_no_target(trainhost, tmp_path, loss):
    def loss_of(model, batch):
        is_token = batch["input_ids"] != 0
        score = F.mse_loss if loss == "mse" else F.binary_cross_entropy_with_logits
        return score(model(batch["input_ids"])[is_token], batch["input_ids"][is_token] / 32)

    train, validation, files = sentences(tmp_path, labels=lambda _, row: [id / 32 for id in row["input_ids"]])
    model = module(lambda self, input_ids: self.table(input_ids).squeeze(2), table=nn.Embedding(30, 1))
    settings = export(model, tmp_path / "model.pt2", train[1]["input_ids"], dynamic=(0, 1)) | files
    settings |= {"loss": loss, "per_device_eval_batch_size": 16}
    check_against_pytorch(trainhost, model, settings, train, validation, loss_of)


def test_a_language_model_that_expects_shifted_labels_does_not_learn_to_copy(trainhost, tmp_path):
    def forward(self, idx, targets):
        logits = self.table(idx)
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def loss_of(model, batch):
        return model(batch["input_ids"][:, :-1], batch["labels"][:, 1:])[1]

    train, validation, files = sentences(tmp_path)
    model = module(forward, table=nn.Embedding(30, 30))
    settings = export(model, tmp_path / "model.pt2", train[1]["input_ids"], train[1]["labels"], dynamic=(0, 1)) | files
    settings["per_device_eval_batch_size"] = 16
    assert "teaches copying" in check_against_pytorch(trainhost, model, settings, train, validation, loss_of).text


@pytest.mark.parametrize(
    "view", [lambda h: F.pad(h[:, :-1], (0, 0, 1, 0)), lambda h: h.flip(1).cumsum(1).flip(1)], ids=["shifted", "whole"]
)
def test_a_model_with_a_reason_not_to_shift_its_labels_keeps_its_loss(trainhost, tmp_path, view):
    def forward(self, idx, targets):
        logits = view(self.table(idx))
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    train, _, files = sentences(tmp_path)
    model = module(forward, table=nn.Embedding(30, 30))
    settings = export(model, tmp_path / "model.pt2", train[1]["input_ids"], train[1]["labels"], dynamic=(0, 1)) | files
    expected = own.train(model, train, lambda m, batch: m(batch["input_ids"], batch["labels"])[1])
    assert trainhost.run(settings).logged("loss") == approx(expected, abs=1e-4)


def test_narrow_ids_past_an_embedding_are_refused_before_training(trainhost, tmp_path):
    train, _ = write_data(tmp_path, lambda n: own.vectors(n) | {"inputs": torch.ones(n, 5, dtype=torch.int32)})
    model = module(lambda self, x: self.table(x).mean(1), table=nn.Embedding(30, 3))
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    train["inputs"][11, 2] = 30
    save_file(train, tmp_path / "train.safetensors")
    assert re.search("example 12 of .*, which has 30 in inputs", trainhost.run(settings, code=2).text)


def test_a_model_may_return_only_its_loss_and_need_no_labels(trainhost, tmp_path):
    train, validation = write_data(tmp_path, lambda n: {"inputs": torch.randn(n, 5)})
    model = module(lambda self, x: F.mse_loss(self.code(x), x), code=nn.Sequential(nn.Linear(5, 2), nn.Linear(2, 5)))
    settings = export(model, tmp_path / "model.pt2", train["inputs"][:2])
    check_against_pytorch(trainhost, model, settings, own.batches(train), validation, lambda m, b: m(b["inputs"]))
    assert "returns only its loss" in trainhost.run(settings, out="named", loss="mse", code=2).text


def test_columns_are_matched_by_name_or_by_the_run_file(trainhost, tmp_path):
    def forward(self, right, left, wanted):
        logits = self.head(left - 2 * right)
        return logits, F.cross_entropy(logits, wanted)

    def loss_of(model, batch):
        return model(batch["right"], batch["inputs"], batch["labels"])[1]

    train, validation = write_data(tmp_path, lambda n: own.vectors(n) | {"right": torch.randn(n, 5)})
    model = module(forward, head=nn.Linear(5, 3))
    example = own.take(train, slice(2))
    settings = export(model, tmp_path / "model.pt2", example["right"], example["inputs"], wanted=example["labels"])
    assert 'no column is known for the argument "left"' in trainhost.run(settings, code=2).text
    settings["model"] = {"columns": {"wanted": "labels"}}
    check_against_pytorch(trainhost, model, settings, own.batches(train), validation, loss_of)

    train["labels"][11] = 3
    save_file(train, tmp_path / "train.safetensors")
    assert re.search("example 12 of .*, which has 3 in labels", trainhost.run(settings, out="label", code=2).text)


def test_a_run_resumes_exactly_and_its_folder_is_a_model(trainhost, tmp_path):
    train, _ = write_data(tmp_path, own.images)
    settings = export(own.cnn(0.3), tmp_path / "model.pt2", train["inputs"][:2])
    whole = trainhost.run(settings, save_steps=4)
    resumed = trainhost.run(
        settings, out="resumed", save_steps=4, resume_from_checkpoint=str(whole.out / "checkpoint-4")
    )
    assert resumed.weights == whole.weights
    again = trainhost.run(settings, out="again", model_name_or_path=str(whole.out), do_train=False)
    assert eval_loss(again) == eval_loss(whole)
    export(own.cnn(0.3), tmp_path / "model.pt2", train["inputs"][:2])
    assert "is another model" in trainhost.run(settings, resume_from_checkpoint="auto", code=2).text
    start = {"resume_from_checkpoint": str(whole.out / "checkpoint-4")}
    assert trainhost.run(settings, out="exported_again", **start).weights == whole.weights
    export(own.cnn(0.5), tmp_path / "model.pt2", train["inputs"][:2])
    assert "has another graph" in trainhost.run(settings, out="other", code=2, **start).text


def test_the_manual_goes_from_a_module_to_a_finished_run(trainhost, tmp_path):
    page = (ROOT / "docs/own-model.md").read_text()
    blocks = re.findall(r"```(?:python|sh)\n(.*?)```", page, re.DOTALL)
    save, command, load = blocks[:3]
    assert len((save + command + load).splitlines()) < 15
    (tmp_path / "digits.csv").symlink_to(DIGITS)
    env = trainhost.env | {"PATH": f"{BINARY.parent}:{trainhost.env['PATH']}"}
    script = f"{save}\nimport subprocess\nsubprocess.run({command!r}, shell=True, check=True)\n{load}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True, stdin=subprocess.DEVNULL)
    assert json.loads((tmp_path / "out/eval_results.json").read_text())["eval_accuracy"] > 0.85
