"""ema, unfreeze and spike_guard, against the same training in PyTorch."""

import copy
import json

import pytest
import torch
from callback_runs import assert_survives_kill, logged
from harness import TINY_LM, TINY_MLP
from safetensors.torch import load_file, save_file
from scripts import AUTO, BUSY_LM, SKIP_UPDATE, mpirun, puppet
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

BATCH, STEPS, RATE, DECAY = 8, 40, 0.003, 0.8
EMA = {"ema": {"decay": DECAY}}
RANKS = [1, 2]


class Table:
    """A run of one epoch in the order of the rows, and the same in PyTorch."""

    def __init__(self, trainhost, ranks=1, spikes=()):
        torch.manual_seed(0)
        self.model = nn.ModuleDict({"layers": nn.ModuleList([nn.Linear(4, 6), nn.Linear(6, 6), nn.Linear(6, 3)])})
        self.inputs = torch.randn(STEPS, BATCH, 4)
        self.labels = self.inputs[..., :3].argmax(-1)
        for step in spikes:
            self.inputs[step - 1, BATCH // 2 :] *= -2000  # rows that the second of two ranks gets
        rows = {"inputs": self.inputs.flatten(0, 1), "labels": self.labels.flatten()}
        save_file(rows, trainhost.folder / "rows.safetensors")
        save_file(self.model.state_dict(), trainhost.folder / "first.safetensors")
        self.how = {"launcher": mpirun(ranks)} if ranks > 1 else {}
        self.run = {
            "model": {"type": "mlp", "hidden": [6, 6], "activation": "relu", "input_scaling": "none"},
            "model_weights": "first.safetensors",
            "train_file": "rows.safetensors",
            "validation_file": "rows.safetensors",
            "train_sampling_strategy": "sequential",
            "per_device_train_batch_size": BATCH // ranks,
            "per_device_eval_batch_size": 80,
            "num_train_epochs": 1,
            "learning_rate": RATE,
            "lr_scheduler_type": "constant",
            "weight_decay": 0.1,
            "logging_steps": 1,
            "save_steps": 8,
            "report_to": ["jsonl"],
        }
        groups = [[p for p in self.model.parameters() if p.dim() == dim] for dim in (2, 1)]
        self.optimizer = torch.optim.AdamW([{"params": groups[0]}, {"params": groups[1], "weight_decay": 0}], RATE)
        self.optimizer.param_groups[0]["weight_decay"] = 0.1
        self.average = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(DECAY))
        self.average.update_parameters(self.model)  # its first update is a copy

    def loss(self, model, rows=slice(None)):
        first, second, last = model["layers"]
        logits = last(second(first(self.inputs[rows]).relu()).relu())
        return nn.functional.cross_entropy(logits.reshape(-1, 3), self.labels[rows].flatten())

    def update(self, step):
        self.optimizer.zero_grad()
        self.loss(self.model, step - 1).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()
        self.average.update_parameters(self.model)


def assert_weights(folder, model):
    torch.testing.assert_close(load_file(folder / "model.safetensors"), dict(model.state_dict()), rtol=0, atol=1e-6)


@pytest.mark.parametrize("ranks", RANKS)
def test_ema_equals_pytorch_and_survives_a_kill(trainhost, ranks):
    table = Table(trainhost, ranks)
    skipper = puppet("step_begin", step=4, request=SKIP_UPDATE)
    run = table.run | {"eval_strategy": "steps", "eval_steps": 8, "plugins": EMA | {"skipper": skipper}}
    result = trainhost.run(run, **table.how)
    eval_losses = []
    for step in range(1, STEPS + 1):
        if step != 5:
            table.update(step)
        if step % 8 == 0:
            assert_weights(result.out / f"checkpoint-{step}", table.average.module)
            eval_losses.append(table.loss(table.average.module).item())
    assert_weights(result.out, table.average.module)
    assert result.logged("eval_loss")[:5] == pytest.approx(eval_losses, abs=1e-6)
    assert result.json("eval_results.json")["eval_loss"] == pytest.approx(eval_losses[-1], abs=1e-6)
    assert abs(eval_losses[-1] - table.loss(table.model).item()) > 1e-3
    assert_survives_kill(trainhost, run, result, 19, **table.how)


def test_ema_leaves_the_training_alone_and_gives_the_best_model(trainhost):
    # The largest loss counts as the best, so that it is not the last.
    run = BUSY_LM | {"greater_is_better": True, "logging_steps": 1}
    plain = trainhost.run(run, out="plain", save_steps=1, load_best_model_at_end=False)
    result = trainhost.run(run, plugins=EMA)
    assert result.logged("loss") == plain.logged("loss")
    assert result.logged("eval_loss") != plain.logged("eval_loss")
    best = result.state["best_global_step"]
    assert best < result.state["global_step"]
    average = load_file(f"{TINY_LM['model_name_or_path']}/model.safetensors")
    for step in range(1, best + 1):
        for name, weights in load_file(plain.out / f"checkpoint-{step}/model.safetensors").items():
            average[name] = DECAY * average[name].double() + (1 - DECAY) * weights.double()
    torch.testing.assert_close(
        load_file(result.out / "model.safetensors"), average, rtol=0, atol=1e-6, check_dtype=False
    )
    assert result.json("eval_results.json")["eval_loss"] == result.state["best_metric"]

    scored = trainhost.run(BUSY_LM, out="scored", model_name_or_path="out", do_train=False, plugins=EMA)
    assert scored.json("eval_results.json")["eval_loss"] == result.state["best_metric"]


def test_ema_can_join_and_leave_at_a_resume(trainhost):
    table = Table(trainhost)
    trainhost.run(table.run, max_steps=8)
    joined = trainhost.run(table.run, *AUTO, max_steps=16, plugins=EMA)
    for step in range(1, 17):
        table.update(step)
        if step == 8:
            table.average.module.load_state_dict(table.model.state_dict())
    assert_weights(joined.out, table.average.module)
    left = trainhost.run(table.run, *AUTO, max_steps=17)
    table.update(17)
    assert_weights(left.out, table.model)


def test_ema_under_another_name_starts_afresh_at_a_resume(trainhost):
    run = Table(trainhost).run
    renamed = {"average": {"library": "ema", "decay": DECAY}}
    trainhost.run(run, max_steps=8, plugins=EMA)
    trainhost.run(run, out="joined", max_steps=8)
    result = trainhost.run(run, *AUTO, plugins=renamed)
    assert "ema is not loaded any more" in result.text
    assert result.weights == trainhost.run(run, *AUTO, out="joined", plugins=renamed).weights


@pytest.mark.parametrize("ranks", RANKS)
def test_unfreeze_equals_pytorch_and_survives_a_kill(trainhost, ranks):
    table = Table(trainhost, ranks)
    plugins = {"unfreeze": {"at": [[20, "layers.[01].weight"], [8, "layers.1"]]}}
    if ranks > 1:
        plugins = EMA | plugins  # the average of a parameter that thaws later
    run = table.run | {"freeze": ["layers.0"], "plugins": plugins}
    result = trainhost.run(run, **table.how)
    first, second, _ = table.model["layers"]
    first.bias.requires_grad_(False)
    for step in range(1, STEPS + 1):
        second.requires_grad_(step > 8)
        first.weight.requires_grad_(step > 20)
        table.update(step)
    assert_weights(result.out, table.average.module if ranks > 1 else table.model)
    assert result.text.count('"layers.1" trains after step 8') == 1
    assert_survives_kill(trainhost, run, result, 22, **table.how)


def test_unfreeze_of_a_transformer_equals_transformers(trainhost):
    from transformers import AutoModelForCausalLM

    rows = TINY_LM["train_file"].replace("ragged", "fixed")
    run = TINY_LM | {"train_file": rows, "train_sampling_strategy": "sequential", "max_steps": 5, "max_grad_norm": 0}
    run |= {"optimizer": {"name": "sgd", "kwargs": {"lr": 0.1}}, "lr_scheduler_type": "constant"}
    result = trainhost.run(run, plugins={"unfreeze": {"at": [[0, "*.ln_f"], [2, "transformer.h.1"], [4, "*"]]}})

    model = AutoModelForCausalLM.from_pretrained(run["model_name_or_path"])
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with open(rows) as file:
        batches = torch.tensor([json.loads(line)["input_ids"] for line in file]).split(4)
    for step, ids in enumerate(batches[:5]):
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(step >= (0 if "ln_f" in name else 2 if ".h.1." in name else 4))
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()
    ours = load_file(result.out / "model.safetensors")
    torch.testing.assert_close(ours, dict(model.named_parameters()), rtol=0, atol=1e-6)


def skipped_steps(result):
    return [step for step, _ in logged(result, "skipped_updates")]


def test_spike_guard_skips_bad_batches_until_they_are_the_rule(trainhost):
    table = Table(trainhost, spikes=[15, *range(28, STEPS + 1)])
    result = trainhost.run(table.run, plugins={"spike_guard": {}})
    skipped = skipped_steps(result)
    assert skipped[:3] == [15, 28, 29]
    assert max(skipped) < 33
    assert "step 15: the loss jumped from about 1." in result.text
    for step in range(1, STEPS + 1):
        if step not in skipped:
            table.update(step)
    assert_weights(result.out, table.model)


@pytest.mark.parametrize("ranks", RANKS)
def test_spike_guard_rolls_back_a_bounded_number_of_times_and_survives_a_kill(trainhost, ranks):
    spikes = [21, 22, 37, 38]
    table = Table(trainhost, ranks, spikes)
    plugins = {"spike_guard": {"rollback_after": 2, "max_rollbacks": 1}} | EMA
    run = table.run | {"save_steps": 7, "plugins": plugins}
    result = trainhost.run(run, **table.how)
    assert skipped_steps(result) == spikes
    assert logged(result, "spike_guard/rolled_back_to") == [(22, 21)]
    assert "step 38: max_rollbacks is used up" in result.text
    # The checkpoint of step 21 falls between two spikes in a row.
    assert_survives_kill(trainhost, run, result, 23, **table.how)

    result = trainhost.run(run, out="further", save_steps=8, **table.how)
    assert logged(result, "spike_guard/rolled_back_to") == [(22, 16)]
    parts = (table.model, table.optimizer, table.average)
    for step in range(1, STEPS + 1):
        if step not in spikes:
            table.update(step)
        if step == 16:
            saved = [copy.deepcopy(part.state_dict()) for part in parts]
        if step == 22:
            for part, state in zip(parts, saved, strict=True):
                part.load_state_dict(state)
    assert_weights(result.out, table.average.module)


def test_spike_guard_goes_on_when_there_is_no_checkpoint(trainhost):
    table = Table(trainhost, spikes=[15])
    result = trainhost.run(table.run, save_steps=100, plugins={"spike_guard": {"rollback_after": 1}})
    assert "step 15: there is no checkpoint to go back to" in result.text
    assert skipped_steps(result) == [15]


def test_spike_guard_leaves_a_healthy_run_alone(trainhost):
    result = trainhost.run(TINY_MLP, "--plugin", "spike_guard", num_train_epochs=20, save_strategy="no")
    assert "jumped" not in result.text


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"ema": {"decay": 1}}, "decay must be at least 0 and below 1, not 1"),
        ({"unfreeze": {"at": [["layers.0", 3]]}}, 'at[0] is ["layers.0",3]. Write [[step, pattern], ...]'),
        ({"unfreeze": {"at": [[3, "layer.0"]]}}, '"layer.0", which matches no parameter that can train. The names'),
        ({"unfreeze": {"at": [[3, "*"]]}}, "leaves no parameter to train before step 3"),
        ({"spike_guard": {"rollback_after": 6}}, "rollback_after must be from 1 to 5, not 6"),
        ({"spike_guard": {"max_rollbacks": 2}}, "max_rollbacks needs rollback_after"),
    ],
)
def test_bad_options_are_refused_before_the_first_step(trainhost, plugins, message):
    assert message in trainhost.run(TINY_MLP, plugins=plugins, code=2).text
