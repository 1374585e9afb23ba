"""trainhost examples/digits.json --plugin examples/plugins/python_callback/gradient_report.py"""

from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments


class GradientReport(TrainerCallback):
    """Logs the largest norm among the parameters' gradients, and stops once the loss is low."""

    def __init__(self, stop_below: float = 0.0) -> None:
        self.stop_below = stop_below
        self.largest = 0.0

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: Any, **kwargs: Any
    ) -> None:
        self.largest = max(p.grad.norm().item() for p in model.parameters() if p.grad is not None)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: Any
    ) -> None:
        if "loss" not in logs:
            return
        logs["largest_grad_norm"] = self.largest
        if logs["loss"] < self.stop_below:
            print(f"The loss is {logs['loss']:.3f} at step {state.global_step}")
            control.should_training_stop = True
