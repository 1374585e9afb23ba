"""What holds for every plugin in lib/trainhost."""

import ctypes
import re
import subprocess
import sys

import pytest
from fake_trackers import KEY, FakeComet, FakeMlflow
from harness import BUNDLED, DIGITS, REFERENCE, ROOT, TOOLCHAIN
from recording_server import RecordingServer, Reply
from sharding import fake_gpu_libraries
from test_push_to_hub import TOKEN, FakeHub
from toolchain import call, check_plugin

NAMES = sorted(path.name[3:-3] for path in BUNDLED.glob("lib*.so"))
SEEDS = ROOT / "tests/fuzz/seeds"
READELF = TOOLCHAIN / "x86_64-conda-linux-gnu-readelf"

# What check-plugin needs beyond the defaults. Nothing here leads off this machine.
FLAGS = {
    "checkpoint_schedule": ["--set", "steps=[0, 2]"],
    "comet": ["--set", "base_url={url}", "--set", "api_key_path=key"],
    "mlflow": ["--set", "tracking_uri={url}"],
    "notify": ["--set", "url={url}"],
    "push_to_hub": ["--argument", "hub_model_id=me/x", "--set", "endpoint={url}", "--set", "token_path=token"],
    "samples": ["--set", 'prompts=["a"]'],
    "time_limit": ["--set", "limit=1h"],
    "unfreeze": ["--set", 'at=[[1, "*.bias"]]'],
    "uploader": ["--set", "to=file://{folder}/backup", "--set", "overwrite=true"],
    "csv": ["--data", DIGITS],
    "npy": ["--data", SEEDS / "npy/classes.npy", "--set", f"train_labels={SEEDS}/npy/classes.npy"],
    "safetensors": ["--data", SEEDS / "safetensors/classes"],
    "text": ["--data", REFERENCE / "data/ragged_train.jsonl"],
}


def test_every_plugin_in_the_source_was_built():
    lists = "".join(path.read_text() for path in (ROOT / "plugins").glob("*/*/CMakeLists.txt"))
    assert sorted(re.findall(r"add_bundled_plugin\(\s*(\w+)", lists)) == NAMES != []


@pytest.mark.parametrize("name", NAMES)
def test_it_passes_check_plugin(trainhost, name):
    (trainhost.folder / "key").write_text(KEY)
    (trainhost.folder / "token").write_text(TOKEN)
    env = {"LD_LIBRARY_PATH": fake_gpu_libraries(trainhost.folder)} if name == "nccl" else {}
    services = {"comet": FakeComet(), "mlflow": FakeMlflow(), "push_to_hub": FakeHub()}
    with RecordingServer(services.get(name, lambda request: Reply())).open() as server:
        flags = [str(flag).format(url=server.url, folder=trainhost.folder) for flag in FLAGS.get(name, [])]
        text = check_plugin(trainhost, name, *flags, env=env)
    assert "ok    old_host    it runs on a 1.0 host" in text or "it sets required_host_minor" in text
    assert bool(server.served) == (name in (*services, "notify"))


def test_only_plugins_that_use_arrow_load_it():
    users = [name for name in NAMES if "libarrow" in call(READELF, "--dynamic", BUNDLED / f"lib{name}.so")]
    assert users == ["csv", "idx", "parquet", "text", "uploader"]


@pytest.mark.parametrize("name", NAMES)
def test_it_exports_only_its_entry_and_links_libtorch_only_for_tensors(name):
    library = BUNDLED / f"lib{name}.so"
    symbols = [line.split() for line in call(READELF, "--dyn-syms", "--wide", library).splitlines()]
    exported = [row[7] for row in symbols if len(row) > 7 and row[6].isdigit() and row[4] != "LOCAL"]
    assert exported == ["trainhost_plugin_entry"]
    links_torch = bool(re.search(r"NEEDED.*lib(torch|c10)", call(READELF, "--dynamic", library)))
    with_torch = ("generation", "pretrained", "scoring", "nccl")  # the last for the store of torchrun
    assert links_torch == ((ROOT / "plugins/models" / name).is_dir() or name in with_torch)


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("sizes_and_versions", ctypes.c_uint32 * 4),
        *((name, ctypes.c_char_p) for name in ("id", "version", "description", "options", "provides")),
    )


def test_the_catalog_agrees_with_the_descriptors():
    # In a process of its own, since the models bring another LibTorch than Python's.
    listed = subprocess.check_output([sys.executable, __file__], text=True).splitlines()
    assert sorted(listed) == sorted((BUNDLED / "catalog.txt").read_text().splitlines())


if __name__ == "__main__":
    for name in NAMES:
        entry = ctypes.CDLL(BUNDLED / f"lib{name}.so").trainhost_plugin_entry
        entry.restype = ctypes.POINTER(Descriptor)
        plugin = entry(1, 0).contents
        assert plugin.id.decode() == name
        for provided in (plugin.provides or b"").decode().split():
            print(provided, name)
