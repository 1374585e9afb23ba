"""Callbacks as people write them for Trainer. Nothing here knows of trainhost."""

import csv
import json
import math
import os
from dataclasses import asdict

import torch
from transformers import TrainerCallback

EVENTS = [name for name in vars(TrainerCallback) if name.startswith("on_")]


def note(callback, args, /, **values):
    with open(os.path.join(args.output_dir, f"{type(callback).__name__}.notes"), "a") as file:
        file.write(json.dumps(values) + "\n")


class GradNormLogger(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model=None, **kwargs):
        norms = {name: p.grad.data.norm(2).item() for name, p in model.named_parameters() if p.grad is not None}
        attention = math.sqrt(sum(norm**2 for name, norm in norms.items() if "layers.1.self_attn" in name))
        note(self, args, step=state.global_step, names=sorted(norms), attention=attention)


class GradualUnfreezer(TrainerCallback):
    def __init__(self, epoch=1):
        self.epoch = epoch

    def on_train_begin(self, args, state, control, **kwargs):
        for layer in kwargs["model"].model.layers[:-1]:
            for param in layer.parameters():
                param.requires_grad = False

    def on_epoch_begin(self, args, state, control, model, **kwargs):
        if int(state.epoch) == self.epoch:
            model.model.layers[0].mlp.requires_grad_(True)
        note(self, args, trainable=sum(p.numel() for p in model.parameters() if p.requires_grad))


class SampleGenerator(TrainerCallback):
    def __init__(self, tokenizer, prompts=("abc", "hello"), max_new_tokens=6):
        self.tokenizer = tokenizer
        self.prompts = prompts
        self.max_new_tokens = max_new_tokens

    def on_evaluate(self, args, state, control, model=None, processing_class=None, **kwargs):
        model.eval()
        inputs = self.tokenizer(list(self.prompts), return_tensors="pt", padding=True, padding_side="left")
        with torch.no_grad():
            outputs = model.generate(
                **inputs.to(model.device),
                max_new_tokens=self.max_new_tokens,
                do_sample=False,
                pad_token_id=self.tokenizer.eos_token_id,
            )
        note(self, args, ids=outputs.tolist(), texts=processing_class.batch_decode(outputs, skip_special_tokens=True))
        model.train()


class HeadStartRate(TrainerCallback):
    def __init__(self, until_step: int = 8, factor: float = 0.25):
        self.until_step, self.factor = until_step, factor

    def on_step_begin(self, args, state, control, optimizer=None, lr_scheduler=None, **kwargs):
        if state.global_step < self.until_step:
            for group in optimizer.param_groups:
                group["lr"] *= self.factor
        groups = [[group["lr"], group["weight_decay"], len(group["params"])] for group in optimizer.param_groups]
        note(self, args, groups=groups if state.global_step == 0 else groups[1], last=lr_scheduler.get_last_lr())


class StopOnLoss(TrainerCallback):
    def __init__(self, threshold=3.0):
        self.threshold = threshold

    def on_log(self, args, state, control, logs=None, **kwargs):
        if logs.get("loss", math.inf) < self.threshold:
            note(self, args, step=state.global_step)
            control.should_training_stop = True
        return control


class SaveWhenBetter(TrainerCallback):
    """At the end of an epoch, and at no other step unless the evaluation has gained enough."""

    def on_step_end(self, args, state, control, **kwargs):
        control.should_save = False

    def on_evaluate(self, args, state, control, metrics=None, **kwargs):
        if state.best_metric is not None and metrics["eval_loss"] < state.best_metric - 0.2:
            control.should_save = True

    def on_epoch_end(self, args, state, control, **kwargs):
        control.should_save = True

    def on_save(self, args, state, control, **kwargs):
        folder = os.path.join(args.output_dir, f"checkpoint-{state.global_step}")
        note(self, args, step=state.global_step, whole=os.path.exists(os.path.join(folder, "model.safetensors")))


class CsvLogger(TrainerCallback):
    def on_train_begin(self, args, state, control, **kwargs):
        self.path = os.path.join(args.output_dir, "log.csv")
        with open(self.path, "w", newline="") as file:
            csv.writer(file).writerow(["step", "epoch", "loss", "eval_loss"])

    def on_log(self, args, state, control, logs=None, **kwargs):
        if state.is_local_process_zero:
            with open(self.path, "a", newline="") as file:
                csv.writer(file).writerow([state.global_step, logs["epoch"], logs.get("loss"), logs.get("eval_loss")])

    def on_train_end(self, args, state, control, **kwargs):
        with open(self.path) as file:
            rows = [[float(cell or 0) for cell in row] for row in list(csv.reader(file))[1:]]
        note(self, args, rows=[row for row in rows if any(row[2:])])


class PerplexityAdder(TrainerCallback):
    def on_log(self, args, state, control, logs=None, **kwargs):
        if "eval_loss" in logs:
            logs["eval_ppl"] = math.exp(logs["eval_loss"])
        elif "loss" in logs:
            logs["ppl"] = torch.tensor(logs["loss"]).exp()

    def on_evaluate(self, args, state, control, metrics, **kwargs):
        note(self, args, perplexity=metrics["eval_ppl"])


class MovingAverage(TrainerCallback):
    def __init__(self, decay=0.9):
        self.decay = decay

    def on_train_begin(self, args, state, control, model=None, **kwargs):
        self.params = dict(model.named_parameters())
        self.shadow = {name: p.detach().clone() for name, p in self.params.items()}

    @torch.no_grad()
    def on_step_end(self, args, state, control, model=None, **kwargs):
        for name, p in self.params.items():
            self.shadow[name].mul_(self.decay).add_(p, alpha=1 - self.decay)
        if state.global_step % 5 == 0:
            backup = {}
            for name, p in self.params.items():
                backup[name], p.data = p.data, self.shadow[name].clone()
            ids = torch.tensor([[25, 1, 37, 34, 0, 19]], device=model.device)
            output = model(input_ids=ids, labels=ids)
            note(self, args, loss=output.loss.item(), best=output.logits[0, -1].argmax().item())
            for name, p in self.params.items():
                p.data = backup[name]

    def on_train_end(self, args, state, control, model=None, **kwargs):
        model.save_pretrained(os.path.join(args.output_dir, "last"))
        note(self, args, keys=sorted(model.state_dict()), layers=model.config.num_hidden_layers)


class Pruner(TrainerCallback):
    def on_train_begin(self, args, state, control, model=None, **kwargs):
        self.weight = model.model.layers[1].mlp.up_proj.weight.data
        self.mask = self.weight.abs() > self.weight.abs().median()
        self.weight *= self.mask

    def on_pre_optimizer_step(self, args, state, control, model=None, **kwargs):
        model.get_input_embeddings().weight.grad[:24] = 0
        torch.nn.utils.clip_grad_value_(model.model.layers[1].mlp.parameters(), 1e-3)

    def on_step_end(self, args, state, control, **kwargs):
        regrown = self.weight[~self.mask].abs().mean().item()
        self.weight.mul_(self.mask)
        note(self, args, regrown=regrown)


class Together(TrainerCallback):
    """All of the above in one process, which saves the seconds that each takes to import transformers."""

    def __init__(self, tokenizer):
        self.callbacks = [each(tokenizer) if each is SampleGenerator else each() for each in [*TEN, Witness]]


class Witness(TrainerCallback):
    """Notes the state and the flags at every event."""

    def see(self, event, args, state, control, logs=None, metrics=None, eval_dataloader=None, **kwargs):
        if event == "on_init_end":
            return  # Trainer has yet to plan the run
        seen = asdict(state) | asdict(control)
        for unlike in ("log_history", "stateful_callbacks", "total_flos"):
            del seen[unlike]
        seen["best_model_checkpoint"] = os.path.basename(state.best_model_checkpoint or "")
        seen["history"] = [[row["step"], row.get("loss"), row.get("eval_loss")] for row in state.log_history]
        seen["batches"] = len(eval_dataloader) if event == "on_prediction_step" else None
        seen["args"] = [args.eval_strategy.value, args.eval_steps, args.train_batch_size, args.world_size, args.seed]
        note(self, args, event=event, names=sorted(logs or metrics or {}), **seen)


class EvaluationWitness(TrainerCallback):
    """Hears none of the events at which the flags are raised."""

    def on_log(self, args, state, control, **kwargs):
        best = state.best_model_checkpoint and os.path.basename(state.best_model_checkpoint)
        flags = [control.should_log, control.should_evaluate, control.should_save]
        note(self, args, step=state.global_step, flags=flags, best=[best, state.best_metric, state.best_global_step])

    on_evaluate = on_log


def add_handlers(event):
    def pass_on(self, *args, **kwargs):
        for callback in self.callbacks:
            getattr(callback, event)(*args, **kwargs)

    setattr(Together, event, pass_on)
    setattr(Witness, event, lambda self, *args, **kwargs: self.see(event, *args, **kwargs))


for event in EVENTS:
    add_handlers(event)

TEN = [
    *(GradNormLogger, GradualUnfreezer, SampleGenerator, HeadStartRate, StopOnLoss),
    *(SaveWhenBetter, CsvLogger, PerplexityAdder, MovingAverage, Pruner),
]
