"""What the benchmark trains."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    title: str
    config: dict[str, Any] | None  # for transformers; None is the MLP
    batch: int
    length: int
    steps: int
    warm_up: int  # how many of the steps are not timed


GPT2 = {"model_type": "gpt2", "embd_pdrop": 0.0, "attn_pdrop": 0.0, "resid_pdrop": 0.0}
DISTILGPT2 = GPT2 | {"n_layer": 6}
SMALL = {"vocab_size": 256, "hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4}
SMALL_GPT2 = GPT2 | SMALL | {"n_positions": 64, "bos_token_id": 0, "eos_token_id": 0}
SMALL_LLAMA = SMALL | {"model_type": "llama", "intermediate_size": 352, "num_key_value_heads": 2}

WORKLOADS = {
    "mlp": Workload("MLP 784-128-10, batch 32", None, 32, 0, steps=700, warm_up=100),
    "gpt2": Workload("GPT-2, 4 layers, width 128, batch 12 x 64", SMALL_GPT2, 12, 64, steps=25, warm_up=5),
    "llama": Workload("Llama, 4 layers, width 128, batch 12 x 64", SMALL_LLAMA, 12, 64, steps=25, warm_up=5),
    "distilgpt2": Workload("distilgpt2, batch 4 x 128", DISTILGPT2, 4, 128, steps=3, warm_up=1),
}
