"""Write the variants of models/tiny-llama. Record their cases again afterwards.

Usage: python make_models.py
"""

from pathlib import Path
from typing import Any

import torch
import transformers as hf

SIZES = {
    "vocab_size": 48,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
}
STRETCHED = {"rope_theta": 100.0, "factor": 2.0, "original_max_position_embeddings": 16}
VARIANTS: dict[str, dict[str, Any]] = {
    "tiny-llama-untied": {"model_type": "llama", "head_dim": 6, "mlp_bias": True, "pad_token_id": 5},
    "tiny-llama3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_parameters": STRETCHED | {"rope_type": "llama3", "low_freq_factor": 0.5, "high_freq_factor": 2.0},
    },
    "tiny-mistral": {"model_type": "mistral", "num_key_value_heads": 1, "sliding_window": 4},
    "tiny-qwen2": {
        "model_type": "qwen2",
        "tie_word_embeddings": True,
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
        "rope_parameters": STRETCHED | {"rope_type": "yarn"},
    },
}


def main() -> None:
    for name, settings in VARIANTS.items():
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model(**SIZES | settings, initializer_range=0.1)
        model = hf.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            if parameter.dim() == 1:  # biases of 0 and gains of 1 would hide mistakes
                parameter.data += 0.1 * torch.randn_like(parameter)
        folder = Path(__file__).parent / "models" / name
        model.save_pretrained(folder)
        (folder / "generation_config.json").unlink()


if __name__ == "__main__":
    main()
