"""model(...) and model.generate(...), with transformers' arguments and results."""

import ctypes
import json
from typing import Any

import torch
from transformers.modeling_outputs import CausalLMOutput

from trainhost_callback import abi
from trainhost_callback.errors import Missing, Refusal
from trainhost_callback.host import Host, check
from trainhost_callback.tensors import copy_of, view_of

# Arguments that change nothing in the result; for those with a value, only at that value.
ALWAYS_HARMLESS = ("use_cache", "transformers_version", "_from_model_config", "bos_token_id", "cache_implementation")
HARMLESS = {
    "return_dict": True,
    "return_dict_in_generate": False,
    "output_attentions": False,
    "output_hidden_states": False,
    "output_scores": False,
    "output_logits": False,
    "synced_gpus": False,
    "num_beams": 1,
}


def meaningful(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if value is not None and name not in ALWAYS_HARMLESS and not (name in HARMLESS and value == HARMLESS[name])
    }


def forward(host: Host, first: Any = None, /, **arguments: Any) -> Any:
    if first is not None:
        arguments["inputs" if first.is_floating_point() else "input_ids"] = first
    tensors = {}
    for name, value in meaningful(arguments).items():
        if not isinstance(value, torch.Tensor):
            raise Missing(f"the argument {name} of the model", "It takes tensors, and gives loss and logits")
        tensors[name] = value.detach().cpu().contiguous()
    columns = [
        ctypes.pointer(abi.new(abi.Column, name=name.encode(), tensor=ctypes.pointer(view_of(tensor))))
        for name, tensor in tensors.items()
    ]
    result = abi.new(abi.ForwardResult)
    array = (ctypes.POINTER(abi.Column) * len(columns))(*columns)
    check(host.inference.forward(array, len(columns), result), "calling the model")
    return CausalLMOutput(
        loss=torch.tensor(result.loss) if "labels" in tensors else None,
        logits=copy_of(result.predictions.contents)[0] if result.predictions else None,
    )


def continuation(host: Host, prompt: list[int], options: dict[str, Any]) -> list[int]:
    # From torch's generator, so that samples differ and torch.manual_seed repeats them.
    if options.get("do_sample") is not False:
        options = {"seed": int(torch.randint(2**31, ()))} | options
    ids, count = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64()
    array = (ctypes.c_int64 * len(prompt))(*prompt)
    check(host.inference.generate(array, len(prompt), json.dumps(options).encode(), ids, count), "generate")
    return ids[: count.value]


def generate(host: Host, inputs: Any = None, generation_config: Any = None, **arguments: Any) -> torch.Tensor:
    options = meaningful((generation_config.to_diff_dict() if generation_config else {}) | arguments)
    inputs = options.pop("input_ids", inputs)
    if not isinstance(inputs, torch.Tensor) or inputs.ndim != 2:
        raise Refusal('generate needs input_ids as a tensor of rows. Call the tokenizer with return_tensors="pt"')
    mask = options.pop("attention_mask", torch.ones_like(inputs)).bool()
    copies, pad = options.pop("num_return_sequences", 1), options.pop("pad_token_id", None)
    if "max_length" in options:
        options.setdefault("max_new_tokens", options.pop("max_length") - inputs.shape[1])
    for name, value in options.items():
        if not isinstance(value, int | float | str | list | tuple) or name in HARMLESS:
            raise Missing(f"the argument {name} of generate", "It samples or decodes greedily, and gives the tokens")

    rows = [
        row.tolist() + continuation(host, row[is_token].tolist(), options)
        for row, is_token in zip(inputs, mask, strict=True)
        for _ in range(copies)
    ]
    if pad is None:
        pad = host.model_config().get("pad_token_id")
    # A shorter row has ended, and without a pad token transformers repeats the end token.
    length = max(map(len, rows))
    return torch.tensor([row + [row[-1] if pad is None else pad] * (length - len(row)) for row in rows])
