"""Python callbacks: loading, options, saved state, and what they cannot do."""

import ctypes
import json
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from harness import BUILD, ROOT, SERVICES, TINY_LM, Trainhost
from python_runs import CALLBACKS, PYTHON
from safetensors.numpy import load_file
from scripts import mpirun
from toolchain import CC, call

sys.path.append(str(ROOT / "tools/python"))
from trainhost_callback import abi, errors, options

AWKWARD = CALLBACKS / "awkward.py"


def place_of(text):
    number = next(number for number, line in enumerate(AWKWARD.read_text().splitlines(), 1) if text in line)
    return f"awkward.py:{number}: "


def test_the_ctypes_structs_and_constants_are_those_of_the_headers():
    extensions = ("console", "inference", "media", "run", "state", "tensors", "training")
    lines = ["#include <string.h>", *(f"#include <trainhost/ext/{name}.h>" for name in extensions)]
    claims = [f"TRAINHOST_EVENT_{name.upper()} == {number}" for number, name in enumerate(abi.EVENTS)]
    for name, value in vars(abi).items():
        if isinstance(value, type) and issubclass(value, ctypes.Structure):
            struct = value.__name__
            for field, kind in value._fields_:
                claims.append(f"offsetof({struct}, {field}) == {getattr(value, field).offset}")
                claims.append(f"sizeof((({struct}*)0)->{field}) == {ctypes.sizeof(kind)}")
        elif isinstance(value, int):
            claims.append(f"TRAINHOST_{name} {'>=' if name == 'ABI_MINOR' else '=='} {value}")
        elif isinstance(value, bytes):
            claims.append(f'__builtin_strcmp(TRAINHOST_{name}, "{value.decode()}") == 0')
    assert len(claims) > 300
    lines += [f"static_assert({claim});" for claim in claims]
    call(CC, "-xc++", "-std=c++17", "-fsyntax-only", f"-I{ROOT}/sdk/include", "-", stdin="\n".join(lines))


class Base:
    def __init__(self, depth: int, mode="fast"):
        pass


class Derived(Base):
    def __init__(
        self,
        name: "str",
        rate: float | None = 0.5,
        limit=0,
        loud=False,
        steps=(1, 2),
        side: Literal["left", "right"] = "left",
        folder: Path = Path(),
        best: float = float("inf"),
        thing: "Unknown" = None,  # noqa: F821
        hf_token="default",
        eos_token="</s>",
        max_new_tokens: int = 3,
        **kwargs,
    ):
        pass


def test_a_constructors_keywords_are_the_options():
    keywords = {each.name: each for each in options.keywords_of(Derived)}
    declared = {name: each.declare() for name, each in keywords.items()}
    assert {name: (each.type, each.default_value, each.flags) for name, each in declared.items()} == {
        "name": (abi.TYPE_STRING, None, abi.OPTION_REQUIRED),
        "rate": (abi.TYPE_FLOAT, b"0.5", 0),
        "limit": (abi.TYPE_ANY, b"0", 0),
        "loud": (abi.TYPE_BOOL, b"false", 0),
        "steps": (abi.TYPE_LIST, None, 0),
        "side": (abi.TYPE_STRING, b"left", 0),
        "folder": (abi.TYPE_STRING, None, 0),
        "best": (abi.TYPE_FLOAT, None, 0),
        "thing": (abi.TYPE_ANY, None, 0),
        "hf_token": (abi.TYPE_STRING, None, abi.OPTION_SECRET),
        "eos_token": (abi.TYPE_STRING, b"</s>", 0),
        "max_new_tokens": (abi.TYPE_INT, b"3", 0),
        "depth": (abi.TYPE_INT, None, 0),
        "mode": (abi.TYPE_STRING, None, 0),
    }
    assert declared["side"].choices == b"left|right"
    assert (keywords["steps"].convert([3]), keywords["folder"].convert("a")) == ((3,), Path("a"))


def test_a_constructor_that_needs_the_trainer_is_refused():
    @dataclass
    class Needy:
        trainer: object

    with pytest.raises(errors.Refusal, match="Needy needs trainer, and there is no Trainer here"):
        options.keywords_of(Needy)


HEAD = "from transformers import TrainerCallback as T\n"


@pytest.mark.parametrize(
    ("source", "python", "message"),
    [
        ("x = 1\ndef f(:\n", sys.executable, r"mine\.py:2: SyntaxError"),
        ("import absent_module\n", sys.executable, r"mine\.py:1: .*absent_module.*TRAINHOST_PYTHON"),
        ("x = 1\n", SERVICES / "python", r"transformers is not installed for .*services.*TRAINHOST_PYTHON"),
        (HEAD, sys.executable, "defines no subclass"),
        (HEAD + "class A(T): pass\nclass B(T): pass\n", sys.executable, r"several callbacks: A, B\. .*mine\.py:A"),
        (HEAD + "class A(T): pass\nclass B(A):\n  def __init__(self): 1 / 0\n", sys.executable, r"B.*mine\.py:4: Zero"),
    ],
    ids=["syntax", "import", "no transformers", "no class", "two classes", "constructor"],
)
def test_a_file_that_cannot_be_used_is_refused_before_anything_is_written(trainhost, source, python, message):
    (trainhost.folder / "mine.py").write_text(source)
    result = trainhost.run(TINY_LM, "--plugin", "mine.py", code=2, env={"TRAINHOST_PYTHON": python})
    assert re.search(message, result.text), result.text
    assert not result.out.exists()


@pytest.fixture(scope="module")
def greedy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("greedy")
    shutil.copy(AWKWARD, folder)
    plugins = {"greedy": {"library": "awkward:Greedy", "on_error": "warn"}}
    run = TINY_LM | {"max_steps": 4, "logging_steps": 2, "freeze": ["transformer.wpe", "transformer.wte"]}
    return Trainhost(folder).run(run, plugins=plugins, env=PYTHON)


def test_what_is_missing_raises_an_error_that_names_it(greedy):
    seen = greedy.json("errors.json")
    assert (seen.pop("hasattr"), seen.pop("tokenizer")) == (False, None)
    assert {
        name: message.split(". ")[0].removesuffix(" is not available in trainhost") for name, message in seen.items()
    } == {
        "hook": "model.transformer.h.0.register_forward_hook",
        "modules": "model.named_modules",
        "assignment": "assigning to model.temperature",
        "copy": "copying or pickling model",
        "tensor hook": "a hook on a parameter",
        "shape": "transformer.wte.weight has the shape [48, 32], not [3]",
        "hidden states": "the argument output_hidden_states of the model",
        "beams": "the argument num_beams of generate",
        "optimizer": "optimizer.state",
        "decay": 'assigning to a group\'s "weight_decay"',
        "rate": "-1.0 is no learning rate",
        "scheduler": "lr_scheduler.step",
        "data": "iterating over train_dataloader",
        "thread": "using a parameter works only during one of the callback's events, and on its thread",
    }


def test_a_failure_names_the_users_line_and_the_log_has_the_traceback(greedy):
    assert re.search(f"step_end at step 3: .*{place_of('enough')}SystemExit: enough", greedy.text)
    assert re.search("step_end at step 1: .*penalty_alpha", greedy.text)
    log = (greedy.out / "train.log").read_text()
    assert 'in on_step_end\n    sys.exit("enough")' in log and "trainhost_callback" not in log


def test_no_change_is_dropped_in_silence(greedy):
    for message in (
        "the weights of transformer.ln_f.bias cannot be changed in on_epoch_end",
        "changing args.learning_rate has no effect",
        "changing epoch in a record has no effect",
        "table is not logged",
        "on_evalute is no event, so trainhost never calls it. Did you mean on_evaluate?",
    ):
        assert greedy.text.count(message) == 1, message
    assert load_file(greedy.out / "model.safetensors")["transformer.ln_f.bias"].max() < 10


def test_it_thaws_a_frozen_parameter_and_drops_an_updates_gradients(greedy):
    start, end = (load_file(f"{each}/model.safetensors") for each in (TINY_LM["model_name_or_path"], greedy.out))
    assert (start["transformer.wpe.weight"] != end["transformer.wpe.weight"]).any()
    assert (start["transformer.wte.weight"] == end["transformer.wte.weight"]).all()
    assert greedy.logged("skipped_updates") == [1]
    assert "the kept gradient is whole: True" in greedy.text


def test_what_it_prints_goes_through_the_host(greedy):
    log = (greedy.out / "train.log").read_text()
    for line in ("info greedy: half a line, and the rest\n", "info greedy: 100%\n", "error greedy: a complaint\n"):
        assert line in log
    assert "UserWarning: a warning" in log


def test_it_leaves_no_bytecode(greedy):
    assert not [*greedy.out.parent.rglob("__pycache__"), *(BUILD / "share").rglob("__pycache__")]


def test_a_resume_restores_its_state_and_its_random_numbers_and_keeps_its_secret(trainhost):
    def run(out, **settings):
        noisy = {"library": f"{AWKWARD}:Noisy", "api_key": "hunter2", "label": out}
        every_second = {"eval_strategy": "steps", "eval_steps": 2, "logging_steps": 1, "save_steps": 3, "max_steps": 6}
        plateau = {"lr_scheduler_type": "reduce_lr_on_plateau", "do_eval": False}
        return trainhost.run(
            TINY_LM | every_second | plateau, out=out, env=PYTHON, plugins={"noisy": noisy}, **settings
        )

    whole = run("whole")
    resumed = run("resumed", resume_from_checkpoint="whole/checkpoint-3")
    assert resumed.weights == whole.weights
    assert "resumed made 6 calls with <api_key> of 7 letters" in resumed.text
    assert not [file for file in whole.out.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]

    samples = [dict(re.findall(r"samples at (\d): (.*)", each.text)) for each in (whole, resumed)]
    assert samples[1] == {step: samples[0][step] for step in "46"}
    first, second = json.loads(samples[0]["2"])
    assert first != second
    # As in Trainer, this schedule goes on from the rate that it finds.
    assert whole.logged("learning_rate") == pytest.approx([0.005] * 2 + [0.00125] * 4)


def test_with_several_ranks_it_runs_on_one_and_a_change_fails_the_run(trainhost):
    result = trainhost.run(TINY_LM, "--plugin", f"{AWKWARD}:Slower", code=1, env=PYTHON, launcher=mpirun(2))
    assert result.text.count("step 1 of 2 ranks") == 1
    assert place_of('["lr"] = 0.0') + "the learning rate cannot be changed with several ranks" in result.text
    assert result.checkpoints == [2]


def test_the_example(trainhost):
    example = ROOT / "examples/plugins/python_callback/gradient_report.py"
    flags = ("--plugin", example, "--set", "GradientReport.stop_below=0.5", "--output_dir", "out")
    result = trainhost.command(ROOT / "examples/digits.json", *flags, env=PYTHON)
    assert "GradientReport stopped training" in result.text
    assert result.logged("loss")[-1] < 0.5
    assert all(
        0 < ours <= whole for ours, whole in zip(*map(result.logged, ("largest_grad_norm", "grad_norm")), strict=True)
    )
