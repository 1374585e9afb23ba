"""What a .pt2 file cannot do is refused before the first step, with the cause."""

import json
import pickle
import re
import zipfile

import own_models as own
import pytest
import torch
from own_models import export, module, write_data
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim

GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"


@pytest.fixture
def example(tmp_path):
    return write_data(tmp_path, own.vectors)[0]["inputs"][:4]


@pytest.fixture(scope="module")
def linear_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("linear") / "model.pt2"
    export(nn.Sequential(nn.Linear(5, 3), nn.Tanh()), path, torch.zeros(2, 5))
    return path


def refusal(trainhost, settings, **more):
    result = trainhost.run(settings, code=2, **more)
    assert not (result.out / "trainer_state.json").exists()
    return result.text


def rewritten(source, target, changes):
    """Copies an archive. A change is new bytes, None to leave a record out, or a function that edits its JSON."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = changes.get(name.split("/", 1)[1], old.read(name))
            if callable(content):
                document = json.loads(old.read(name))
                content(document)
                content = json.dumps(document)
            if content is not None:
                new.writestr(name, content)
    return {**own.RUN, "model_name_or_path": str(target)}


def test_a_fixed_batch_size_must_fit_every_batch(trainhost, tmp_path, example):
    settings = export(nn.Linear(5, 3), tmp_path / "model.pt2", example, dynamic=())
    assert re.search(
        "the last batch of 3 rows.*exactly 4.*Dim.DYNAMIC.*dataloader_drop_last", refusal(trainhost, settings)
    )
    settings["dataloader_drop_last"] = True
    assert "change per_device_eval_batch_size" in refusal(trainhost, settings, per_device_eval_batch_size=2)
    assert len(trainhost.run(settings).logged("loss")) == own.STEPS


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (Dim("rows", max=3), "batches of 4 rows.*at most 3"),
        (Dim("rows", min=3), "last batch of 1 rows.*validation.*at least 3"),
        (3 * Dim("thirds"), "batches of 4 rows.*a multiple of 3"),
    ],
)
def test_the_range_of_a_dynamic_batch_size_must_fit(trainhost, tmp_path, example, size, message):
    rows = 6 if "multiple" in message else 3
    settings = export(nn.Linear(5, 3), tmp_path / "model.pt2", torch.zeros(rows, 5), dynamic={0: size})
    assert re.search(message, refusal(trainhost, settings))


def test_a_branch_on_a_size_holds_only_for_such_sizes(trainhost, tmp_path, example):
    model = module(lambda self, x: self.head(x if x.size(0) % 2 == 0 else -x), head=nn.Linear(5, 3))
    settings = export(model, tmp_path / "model.pt2", example)
    assert re.search(r"last batch of 3 rows.*holds only if.*% 2", refusal(trainhost, settings))


def test_batch_norm_cannot_train_on_a_last_batch_of_one(trainhost, tmp_path, example):
    settings = export(nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3)), tmp_path / "model.pt2", example)
    assert re.search(
        "batch of 1 row.*dataloader_drop_last", refusal(trainhost, settings, per_device_train_batch_size=6)
    )


def test_a_fixed_length_must_fit_every_text(trainhost, tmp_path):
    rows = [{"input_ids": [1] * length, "label": length % 2} for length in (6, 6, 5, 6)]
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = nn.Sequential(nn.Embedding(4, 2), nn.Flatten(), nn.Linear(12, 2))
    settings = export(model, tmp_path / "model.pt2", torch.ones(2, 6, dtype=torch.long))
    text = refusal(trainhost, settings, train_file="train.jsonl", validation_file="train.jsonl")
    assert re.search("example 3 of .*, which has 5 tokens.*exactly 6", text)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"labels": torch.arange(19) // 6}, {}, "example 19 of .* has the label 3.*classes 0 to 2"),
        ({"labels": torch.rand(19)}, {}, r"shape \[2, 3\] and the labels have \[2\]; mse"),
        ({"labels": torch.full((19, 3), 2.0)}, {"loss": "bce"}, "label 2.*from 0 to 1"),
        ({"inputs": torch.zeros(19, 6)}, {}, r"shape \[2, 6\].*axis 1 to be exactly 5"),
        ({"labels": None}, {}, "has no labels"),
    ],
)
def test_data_that_does_not_fit(trainhost, tmp_path, linear_file, change, keys, message):
    data = {name: column for name, column in (own.vectors() | change).items() if column is not None}
    save_file(data, tmp_path / "train.safetensors")
    settings = own.RUN | keys | {"model_name_or_path": str(linear_file), "validation_file": "train.safetensors"}
    assert re.search(message, refusal(trainhost, settings))


def test_custom_operators_are_refused_by_name(trainhost, tmp_path, example):
    @torch.library.custom_op("mine::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    model = module(lambda self, x: twice(self.head(x)), head=nn.Linear(5, 3))
    assert "cannot run: mine.twice.default" in refusal(trainhost, export(model, tmp_path / "model.pt2", example))


def test_weights_that_cannot_be_trained_as_they_are(trainhost, tmp_path, example):
    half = export(nn.Linear(5, 3).bfloat16(), tmp_path / "half.pt2", example.bfloat16())
    assert "model.float()" in refusal(trainhost, half)
    model = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 3))
    model[1].weight = nn.Parameter(model[0].weight.detach()[:3])
    assert "shares part of its memory" in refusal(trainhost, export(model, tmp_path / "shared.pt2", example))


def node(index, **fields):
    return {GRAPH: lambda graph: graph["graph_module"]["graph"]["nodes"][index].update(fields)}


def weight(**fields):
    return {WEIGHTS: lambda index: index["config"]["0.weight"]["tensor_meta"].update(fields)}


def counts(*numbers):
    return [{"as_int": number} for number in numbers]


FAULTS = {
    "file operator": (node(1, target="torch.ops.aten.from_file.default"), "cannot run: aten.from_file.default"),
    "unchecked view": (node(1, target="torch.ops.aten._reshape_alias.default"), "cannot run: aten._reshape_alias"),
    "loop": (node(1, target="torch.ops.higher_order.while_loop"), "cannot run: higher_order.while_loop"),
    "missing argument": (node(1, inputs=[]), "aten.tanh.default in 1: it lacks the argument self"),
    "unset value": (node(1, inputs=[{"name": "self", "arg": {"as_tensor": {"name": "z"}}}]), "reads the unset z"),
    "wrong type": (node(1, inputs=[{"name": "self", "arg": {"as_string": "z"}}]), "aten.tanh.default in 1"),
    "newer format": ({GRAPH: lambda graph: graph["schema_version"].update(major=9)}, "version 9 of the export format"),
    "no graph": ({GRAPH: None}, "holds no exported graph"),
    "empty graph": ({GRAPH: b"{}"}, "is damaged"),
    "too many rows": (weight(sizes=counts(4, 5)), "0.weight reaches beyond"),
    "long stride": (weight(strides=counts(1 << 40, 1)), "0.weight reaches beyond"),
    "late offset": (weight(storage_offset={"as_int": 1}), "0.weight reaches beyond"),
    "negative stride": (weight(strides=counts(-5, 1)), "negative"),
    "overflow": (weight(sizes=counts(1 << 62, 1 << 62)), "overflows"),
    "repeated memory": (weight(sizes=counts(1 << 40, 5), strides=counts(0, 1)), "shares part of its memory"),
    "short record": ({"data/weights/weight_0": b"\0" * 8}, "reaches beyond"),
    "missing record": ({"data/weights/weight_0": None}, "lacks data/weights/weight_0"),
    "pickled weight": ({WEIGHTS: lambda index: index["config"]["0.bias"].update(use_pickle=True)}, "unpickles nothing"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faulty_archives(trainhost, tmp_path, example, linear_file, name):
    changes, message = FAULTS[name]
    text = refusal(trainhost, rewritten(linear_file, tmp_path / "faulty.pt2", changes))
    assert "faulty.pt2" in text and message in text


def test_the_pickle_of_example_inputs_is_never_read(trainhost, tmp_path, example, linear_file):
    trainhost.run(rewritten(linear_file, tmp_path / "model.pt2", {"data/sample_inputs/model.pt": b"not a pickle"}))


def test_the_device_of_the_export_becomes_that_of_the_run(trainhost, tmp_path, example):
    model = module(lambda self, x: self.head(x + torch.arange(5, device=x.device)), head=nn.Linear(5, 3))
    plain = trainhost.run(export(model, tmp_path / "model.pt2", example))
    with zipfile.ZipFile(tmp_path / "model.pt2") as archive:
        on_gpu = {name: archive.read(f"model/{name}").replace(b'"cpu"', b'"cuda"') for name in (GRAPH, WEIGHTS)}
    assert b'"as_device": {"type": "cuda"' in on_gpu[GRAPH]
    assert (
        trainhost.run(rewritten(tmp_path / "model.pt2", tmp_path / "gpu.pt2", on_gpu), out="gpu").weights
        == plain.weights
    )


def test_an_eval_file_must_fit(trainhost, tmp_path, example, linear_file):
    settings = export(nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4)), tmp_path / "model.pt2", example)
    assert "call model.eval()" in refusal(trainhost, settings, model={"eval_file": "model.pt2"})
    assert "from the same module" in refusal(trainhost, settings, model={"eval_file": str(linear_file)})


def test_files_of_other_kinds(trainhost, tmp_path, example, linear_file):
    torch.save(nn.Linear(5, 3).state_dict(), tmp_path / "state.pt")
    files = {
        "cut.pt2": (linear_file.read_bytes()[:-100], "not a whole PyTorch archive"),
        "empty.pt2": (b"", "not a whole PyTorch archive"),
        "exported.pt": (linear_file.read_bytes(), "Rename it to end in .pt2"),
        "state.pt2": ((tmp_path / "state.pt").read_bytes(), "written by torch.save"),
        "state.pth": ((tmp_path / "state.pt").read_bytes(), "torch.export.save(torch.export.export("),
        "old.pt": (pickle.dumps({}), "written by torch.save"),
    }
    for name, (content, message) in files.items():
        (tmp_path / name).write_bytes(content)
        assert message in refusal(trainhost, own.RUN, model_name_or_path=name)
