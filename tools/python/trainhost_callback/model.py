"""The `model` that a callback gets. It imports torch and asks the host only when the callback looks."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import transformers

from trainhost_callback.errors import Missing, Refusal, StandIn
from trainhost_callback.host import Host

if TYPE_CHECKING:
    from trainhost_callback.parameters import Parameters

OF_LAYERS = "parameters, named_parameters, requires_grad_, state_dict, load_state_dict, zero_grad, and layers by name"
TOKEN_EMBEDDINGS = (".wte.weight", ".embed_tokens.weight", ".word_embeddings.weight")


class Layer(StandIn):
    """The parameters whose names begin with a prefix."""

    def __init__(self, model: "Model", prefix: str) -> None:
        super().__init__(f"model.{prefix}".rstrip("."), f"A layer offers {OF_LAYERS}")
        self._model, self._prefix = model, prefix

    def _members(self) -> dict[str, Any]:
        named = self._model._named
        return {name.removeprefix(self._prefix): each for name, each in named.items() if name.startswith(self._prefix)}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not transformers.is_torch_available():
            return super().__getattr__(name)
        members = self._members()
        if name in members:
            return members[name]
        if any(each.startswith(f"{name}.") for each in members):
            return Layer(self._model, f"{self._prefix}{name}.")
        return super().__getattr__(name)

    def _items(self) -> list["Layer"]:
        numbers = sorted({int(first) for name in self._members() if (first := name.partition(".")[0]).isdigit()})
        if not numbers or numbers != list(range(len(numbers))):
            raise Missing(f"{self._name} as a list", self._offered)
        return [Layer(self._model, f"{self._prefix}{number}.") for number in numbers]

    def __getitem__(self, index: int | slice) -> Any:
        return Layers(self._name, self._items()[index]) if isinstance(index, slice) else self._items()[index]

    def __iter__(self) -> Iterator["Layer"]:
        return iter(self._items())

    def __len__(self) -> int:
        return len(self._items())

    def get_submodule(self, target: str) -> Any:
        return getattr(self, target) if target else self

    get_parameter = get_submodule

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for name, parameter in self._members().items():
            if (recurse or "." not in name) and not (remove_duplicate and id(parameter) in seen):
                seen.add(id(parameter))
                yield f"{prefix}.{name}" if prefix else name, parameter

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def requires_grad_(self, requires_grad: bool = True) -> "Layer":
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {name: parameter.detach() for name, parameter in self._members().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> tuple[list[str], list[str]]:
        members = self._members()
        missing, unexpected = sorted(members.keys() - state_dict.keys()), sorted(state_dict.keys() - members.keys())
        if strict and (missing or unexpected):
            raise Refusal(f"load_state_dict: missing keys {missing}, unexpected keys {unexpected}")
        for name in members.keys() & state_dict.keys():
            members[name].check_shape(state_dict[name])
            members[name].copy_(state_dict[name])
        return missing, unexpected


class Layers(Layer):
    """A slice of a list of layers."""

    def __init__(self, name: str, layers: list[Layer]) -> None:
        StandIn.__init__(self, f"{name}[:]", f"A list of layers offers {OF_LAYERS}")
        self._layers = layers

    def _members(self) -> dict[str, Any]:
        return {
            f"{at}.{name}": each for at, layer in enumerate(self._layers) for name, each in layer._members().items()
        }

    def _items(self) -> list[Layer]:
        return self._layers


class Model(Layer):
    def __init__(self, host: Host) -> None:
        super().__init__(self, "")
        self._offered = f"The model offers config, generate, a forward call, save_pretrained, {OF_LAYERS}"
        self._host = host
        self._is_training = True

    @cached_property
    def _parameters(self) -> "Parameters":
        if not transformers.is_torch_available():
            raise Refusal("the model's tensors need PyTorch. Install it beside transformers")
        from trainhost_callback.parameters import Parameters

        return Parameters(self._host)

    @cached_property
    def _named(self) -> dict[str, Any]:
        """With the name of a tied head, which the host does not list."""
        named = dict(self._parameters.by_name)
        config = self._host.model_config()
        has_head = any(each.endswith(("LMHeadModel", "ForCausalLM")) for each in config.get("architectures") or [])
        for name in list(named):
            if has_head and name.endswith(TOKEN_EMBEDDINGS):
                named.setdefault("lm_head.weight", named[name])
        return named

    @contextlib.contextmanager
    def _lending(self) -> Iterator[None]:
        try:
            if "_parameters" in vars(self):
                self._parameters.refresh_kept()
            yield
            if "_parameters" in vars(self):
                self._parameters.push_weights()
                self._parameters.push_gradients()
        finally:
            if "_parameters" in vars(self):
                self._parameters.release()

    def _has_dropped_gradients(self) -> bool:
        return "_parameters" in vars(self) and self._parameters.skips_update

    @cached_property
    def config(self) -> Any:
        values = self._host.model_config()
        kind = transformers.PretrainedConfig
        if values.get("model_type") in transformers.CONFIG_MAPPING:
            kind = transformers.CONFIG_MAPPING[values["model_type"]]
        return kind.from_dict(values | {"_name_or_path": self.name_or_path})

    @property
    def name_or_path(self) -> str:
        return self._host.arguments()["model_name_or_path"] or ""

    @property
    def device(self) -> Any:
        import torch

        return torch.device("cpu")

    @property
    def dtype(self) -> Any:
        import torch

        return torch.float32

    @property
    def base_model(self) -> Any:
        return next((getattr(self, name) for name in ("transformer", "model") if hasattr(self, name)), self)

    # The host chooses the mode, as Trainer does before each batch. These are only remembered.
    @property
    def training(self) -> bool:
        return self._is_training

    def train(self, mode: bool = True) -> "Model":
        self._is_training = mode
        return self

    def eval(self) -> "Model":
        return self.train(False)

    def to(self, device: Any) -> "Model":
        if str(device) != "cpu":
            raise Missing(f"model.to({device})", "A callback's tensors are on the CPU: use model.device")
        return self

    def num_parameters(self, only_trainable: bool = False) -> int:
        return sum(each.numel() for each in self.parameters() if not only_trainable or each.requires_grad)

    def get_input_embeddings(self) -> Any:
        for name in self._named:
            if name.endswith(TOKEN_EMBEDDINGS):
                return self.get_submodule(name.removesuffix(".weight"))
        raise Missing("model.get_input_embeddings", "This model has none for tokens")

    def get_output_embeddings(self) -> Any:
        return getattr(self, "lm_head", None)

    def save_pretrained(self, save_directory: str | os.PathLike[str], safe_serialization: bool = True) -> None:
        # Other models may have buffers, which the host does not lend.
        if type(self.config) is transformers.PretrainedConfig or not safe_serialization:
            raise Missing("this save_pretrained", "It writes safetensors, for transformers' models. Set should_save")
        weights = {name: parameter.detach() for name, parameter in self.named_parameters()}
        from safetensors.torch import save_file

        self.config.save_pretrained(save_directory)
        save_file(weights, os.path.join(save_directory, "model.safetensors"), {"format": "pt"})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self._parameters.push_weights()
        from trainhost_callback.inference import forward

        return forward(self._host, *args, **kwargs)

    __call__ = forward

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        self._parameters.push_weights()
        from trainhost_callback.inference import generate

        return generate(self._host, *args, **kwargs)
