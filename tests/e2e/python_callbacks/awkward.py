"""Callbacks that ask for what trainhost lacks, or that keep things."""

import copy
import json
import logging
import random
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import torch
from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState


def in_thread(function):
    errors = []

    def run():
        try:
            function()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    raise errors[0]


class Greedy(TrainerCallback):
    """Notes the errors that it can catch, and fails in three ways that it cannot."""

    def on_train_begin(self, args, state, control, model, optimizer, lr_scheduler, train_dataloader, **kwargs):
        weight = next(model.parameters())
        ids = torch.tensor([[1, 2]])
        attempts = {
            "hook": lambda: model.transformer.h[0].register_forward_hook(print),
            "modules": lambda: model.named_modules(),
            "assignment": lambda: setattr(model, "temperature", 2),
            "copy": lambda: copy.deepcopy(model),
            "tensor hook": lambda: weight.register_hook(print),
            "shape": lambda: setattr(weight, "data", torch.zeros(3)),
            "hidden states": lambda: model(ids, output_hidden_states=True),
            "beams": lambda: model.generate(ids, num_beams=4),
            "optimizer": lambda: optimizer.state,
            "decay": lambda: optimizer.param_groups[0].update(weight_decay=0.5),
            "rate": lambda: optimizer.param_groups[0].update(lr=-1),
            "scheduler": lambda: lr_scheduler.step(),
            "data": lambda: next(iter(train_dataloader)),
            "thread": lambda: in_thread(weight.sum),
        }
        errors = {"hasattr": hasattr(model, "peft_config"), "tokenizer": kwargs["processing_class"]}
        for name, attempt in attempts.items():
            try:
                attempt()
            except Exception as error:
                errors[name] = str(error)
        Path(args.output_dir, "errors.json").write_text(json.dumps(errors))

        model.transformer.wpe.requires_grad_()
        args.learning_rate = 1
        print("half a line,", end=" ")
        print("and the rest")
        print("10%\r100%", file=sys.stderr)
        warnings.warn("a warning", stacklevel=1)
        logging.getLogger(__name__).error("a complaint")

    def on_pre_optimizer_step(self, args, state, control, model, optimizer, **kwargs):
        if state.global_step == 0:
            self.gradient = model.transformer.wpe.weight.grad
            self.norm = self.gradient.norm().item()
        if state.global_step == 1:
            optimizer.zero_grad()

    def on_step_end(self, args, state, control, model, **kwargs):
        if state.global_step == 1:
            model.generate(torch.tensor([[1, 2]]), penalty_alpha=0.5)
        if state.global_step == 3:
            sys.exit("enough")

    def on_log(self, args, state, control, logs, **kwargs):
        logs.update(remark="some text", table=[1, 2], epoch=-1, step=state.global_step)

    def on_epoch_end(self, args, state, control, model, **kwargs):
        model.transformer.ln_f.bias.data.numpy()[:] = 1000

    def on_train_end(self, args, state, control, **kwargs):
        print("the kept gradient is whole:", self.gradient.norm().item() == self.norm > 0)

    def on_evalute(self, args, state, control, **kwargs):
        pass


class Noisy(TrainerCallback, ExportableState):
    def __init__(self, api_key: str, scale: float = 0.01, label="first"):
        self.api_key, self.scale, self.label = api_key, scale, label
        self.calls = 0

    def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
        self.calls += 1
        for p in model.parameters():
            p.grad += torch.randn_like(p) * self.scale * self.calls * random.random() * np.random.rand()

    def on_evaluate(self, args, state, control, optimizer, model, **kwargs):
        if state.global_step == 2:
            optimizer.param_groups[0]["lr"] /= 4
        prompt = torch.tensor([[1, 2]])
        samples = model.generate(prompt, do_sample=True, top_k=0, max_new_tokens=8, num_return_sequences=2)
        print(f"samples at {state.global_step}: {json.dumps(samples.tolist())}")

    def on_train_end(self, args, state, control, **kwargs):
        print(f"{self.label} made {self.calls} calls with {self.api_key} of {len(self.api_key)} letters")

    def state(self):
        args = {"api_key": self.api_key, "scale": self.scale, "label": self.label}
        return {"args": args, "attributes": {"calls": self.calls, "header": f"Bearer {self.api_key}"}}


class Slower(TrainerCallback):
    def on_step_end(self, args, state, control, optimizer, **kwargs):
        print(f"step {state.global_step} of {args.world_size} ranks")
        if state.global_step == 2:
            optimizer.param_groups[0]["lr"] = 0.0
