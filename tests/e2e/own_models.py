"""PyTorch modules as users write them, and the plain PyTorch loop that trainhost must agree with."""

import logging
import warnings

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

# pytest listens to every logger that does not propagate, and export is slow while this one has a listener.
logging.getLogger("torch.__trace").propagate = True
logging.getLogger("torch.__trace").disabled = True

CLASSES = 3
ROWS = 19  # in batches of 4, the last has 3
BATCH = 4
STEPS = 10
RUN = {
    "train_file": "train.safetensors",
    "validation_file": "validation.safetensors",
    "train_sampling_strategy": "sequential",
    "per_device_train_batch_size": BATCH,
    "per_device_eval_batch_size": BATCH,
    "max_steps": STEPS,
    "learning_rate": 0.003,
    "lr_scheduler_type": "constant",
    "weight_decay": 0.5,  # so large that a parameter in the wrong group shows in the losses
    "logging_steps": 1,
    "do_eval": True,
}


def cnn(dropout):
    return nn.Sequential(
        # Before batch norm a bias has a true gradient of 0, and Adam magnifies each processor's rounding.
        nn.Conv2d(1, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Dropout2d(dropout),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(36, CLASSES),
    )


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.body(x)
        out += self.shortcut(x)
        return out.relu_()


def resnet(dropout):
    blocks = nn.Conv2d(1, 4, 3, padding=1), Residual(4, 4, 1), Residual(4, 8, 2)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout), nn.Linear(8, CLASSES))


class Recurrent(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.lstm = nn.LSTM(8, 6, num_layers=2, batch_first=True, dropout=dropout, bidirectional=True)
        self.ln = nn.LayerNorm(12)
        self.head = nn.Linear(12, CLASSES)

    def forward(self, x):
        return self.head(self.ln(self.lstm(x.squeeze(1))[0][:, -1]))


class Vit(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.patches = nn.Conv2d(1, 8, 4, 4)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.positions = nn.Parameter(torch.randn(1, 5, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout, "gelu", batch_first=True, norm_first=True)
        self.head = nn.Linear(8, CLASSES)

    def forward(self, x):
        tokens = torch.cat([self.token.expand(x.size(0), -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.layer(tokens + self.positions)[:, 0])


def bert(dropout):
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    config = BertConfig(
        vocab_size=30, max_position_embeddings=16, num_labels=CLASSES, initializer_range=0.5, **sizes, **dropouts
    )
    return BertForSequenceClassification(config)


def module(forward, **members):
    """A module with these layers, parameters and buffers, whose forward is the given function."""
    made = type("Net", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(made, name, member)
    return made


def images(rows=ROWS):
    return {"inputs": torch.randn(rows, 1, 8, 8), "labels": torch.arange(rows) % CLASSES}


def vectors(rows=ROWS):
    return {"inputs": torch.randn(rows, 5), "labels": torch.arange(rows) % CLASSES}


def take(data, rows):
    return {name: column[rows].clone() for name, column in data.items()}


def batches(data, size=BATCH):
    return [take(data, slice(first, first + size)) for first in range(0, len(next(iter(data.values()))), size)]


def write_data(folder, make):
    """Writes the files that RUN names. The validation set ends with a batch of one row."""
    train, validation = make(ROWS), make(2 * BATCH + 1)
    save_file(train, folder / "train.safetensors")
    save_file(validation, folder / "validation.safetensors")
    return train, validation


def export(model, path, *args, dynamic=(0,), decompose=False, **kwargs):
    """Saves the model with the given axes of every input dynamic, and returns settings that name it."""
    examples = [*args, *kwargs.values()]
    axes = dynamic if isinstance(dynamic, dict) else dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC)
    shapes = [{axis: size for axis, size in axes.items() if axis < example.dim()} for example in examples]
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions() if decompose else program, path)
    return {**RUN, "model_name_or_path": str(path)}


def cross_entropy(model, batch):
    return F.cross_entropy(model(batch["inputs"]), batch["labels"])


def train(model, all_batches, loss_of=cross_entropy):
    """The losses of RUN's steps, with Trainer's own choice of the parameters that decay."""
    from transformers import Trainer

    decaying = Trainer.get_decay_parameter_names(None, model)
    groups = [
        {"params": [p for name, p in model.named_parameters() if (name in decaying) == decays], "weight_decay": decay}
        for decays, decay in ((True, RUN["weight_decay"]), (False, 0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=RUN["learning_rate"])
    losses = []
    for step in range(STEPS):
        loss = loss_of(model.train(), all_batches[step % len(all_batches)])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def evaluate_saved(model, result, batch, loss_of=cross_entropy):
    """The loss of model.eval() with the weights that the run saved."""
    model.load_state_dict(load_file(result.out / "model.safetensors"), strict=True)
    with torch.no_grad():
        return loss_of(model.eval(), batch).item()


def eval_loss(result):
    return result.json("eval_results.json")["eval_loss"]
