"""Data files that change under a run, that lie elsewhere, or that unpack to too much."""

import gzip
import json
import os
import signal
import sys

import numpy as np
import pytest
from harness import wait_until
from safetensors.numpy import save_file
from test_tables import idx
from text_samples import language_model, write_rows

MLP = {"model": {"type": "mlp", "hidden": [4]}, "max_steps": 1, "save_strategy": "no"}
INPUTS = np.random.default_rng(0).integers(0, 200, (4096, 8))
LABELS = np.arange(4096) % 2


def write_mapped(folder, kind):
    """A run, and the file that it keeps mapped."""
    file = folder / f"train.{kind}"
    if kind == "npy":
        np.save(file, INPUTS.astype("f4")), np.save(folder / "train_labels.npy", LABELS)
    elif kind == "idx":
        file.write_bytes(idx(INPUTS)), (folder / "train_labels.idx").write_bytes(idx(LABELS))
    elif kind == "safetensors":
        save_file({"inputs": INPUTS.astype("f4"), "labels": LABELS}, file)
    elif kind == "bin":
        file.write_bytes(INPUTS.astype("u2").tobytes())
    else:
        write_rows(file, [{"input_ids": row} for row in INPUTS.tolist()])
    model = language_model(folder / "model") | {"block_size": 8} if kind in ("bin", "jsonl") else MLP
    return model | {"train_file": str(file)}, file


@pytest.mark.parametrize(
    ("kind", "change"),
    [("bin", "cut"), ("bin", "edit"), ("npy", "cut"), ("idx", "edit"), ("safetensors", "edit"), ("jsonl", "cut")],
)
def test_a_rewritten_file_ends_the_run_by_name(trainhost, tmp_path, kind, change):
    settings, file = write_mapped(tmp_path, kind)
    process = trainhost.start(settings, max_steps=10**9, logging_steps=100)
    wait_until(lambda: "grad_norm" in process.log.read_text() or process.poll() is not None)
    if kind == "jsonl":
        (file,) = tmp_path.glob("home/.cache/trainhost/rows/*/0.values")
    if change == "cut":
        file.write_bytes(b"")
    else:
        with file.open("r+b") as opened:
            opened.seek(-4, os.SEEK_END)
            opened.write(b"\1\0\1\0")
    errors = [line for line in trainhost.finish(process, code=1).text.splitlines() if line.startswith("error")]
    assert f"{file.name} was rewritten or cut short" in errors[-1]


def test_a_file_that_is_replaced_or_deleted_is_harmless(trainhost, tmp_path):
    settings, file = write_mapped(tmp_path, "npy")
    process = trainhost.start(settings, max_steps=10**9, logging_steps=100)

    def wait_for_more_steps():
        wanted = process.log.read_text().count("grad_norm") + 2
        wait_until(lambda: process.log.read_text().count("grad_norm") >= wanted or process.poll() is not None)

    wait_for_more_steps()
    (tmp_path / "train_labels.npy").rename(file)
    wait_for_more_steps()
    file.unlink()
    wait_for_more_steps()
    process.send_signal(signal.SIGTERM)
    assert "rewritten" not in trainhost.finish(process, code=75).text


@pytest.mark.parametrize("kind", ["npy", "idx"])
def test_a_resume_refuses_changed_labels_wherever_they_lie(trainhost, tmp_path, kind):
    settings, _ = write_mapped(tmp_path, kind)
    labels = tmp_path / f"train_labels.{kind}"
    if kind == "idx":
        labels = labels.rename(tmp_path / "home/answers.idx")
        settings["data"] = {"train_labels": "~/answers.idx"}
    settings |= {"save_strategy": "steps", "save_steps": 1, "resume_from_checkpoint": "auto"}
    assert "also_reads" not in trainhost.run(settings).json("config.json")["data_schema"]
    assert trainhost.run(settings, max_steps=2).state["global_step"] == 2
    np.save(labels, 1 - LABELS) if kind == "npy" else labels.write_bytes(idx(1 - LABELS))
    assert labels.name in trainhost.run(settings, max_steps=3, code=2).text


def test_the_cache_is_keyed_by_all_of_a_file(trainhost, tmp_path):
    """On a disk whose times are coarse or cached, the key's checksum alone tells two files apart."""
    settings, file = write_mapped(tmp_path, "jsonl")
    marks = set()
    for last in (1, 2):
        file.write_text((" " * 2**20 + "\n") * 37 + f'{{"input_ids": [5, {last}]}}\n')
        trainhost.run(settings, out=f"out{last}")
        (manifest,) = tmp_path.glob("home/.cache/trainhost/rows/*/manifest.json")
        marks.add(tuple(json.loads(manifest.read_text())["key"]["content"]))
    assert len(marks) == 2


# A fresh parent, since a child's peak starts at the size of the process that forked it.
MEASURE = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


@pytest.mark.parametrize(
    ("name", "start", "piece", "words"),
    [
        ("line.txt.gz", b"", b"a" * 2**22, "line 1: a line may have 1 GiB"),
        ("wide.txt.gz", b"\xff\xfe", b"a\0" * 2**21, "line 1: a line may have 1 GiB"),
        ("line.csv.gz", b"a,label\n", b"a" * 2**22, "line 2: a line may have 1 GiB"),
        ("list.json.gz", b"[\n", b" " * (2**22 - 1) + b"\n", "one JSON list of more than 1 GiB"),
    ],
    ids=["line", "utf16", "csv", "list"],
)
def test_text_that_unpacks_to_too_much_is_refused_before_it_fills_memory(trainhost, name, start, piece, words):
    (trainhost.folder / name).write_bytes(gzip.compress(start) + gzip.compress(piece) * 258)
    text = trainhost.run(MLP, train_file=name, launcher=(sys.executable, "-c", MEASURE), code=2).text
    assert words in text
    assert int(text.splitlines()[-1]) < 768 << 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_csv_is_not_held_in_memory(trainhost, encoding):
    note = '"' + 'a ""line"" of a note\r\n' * 200 + '"'

    def peak(rows):
        with (trainhost.folder / f"{rows}.csv").open("w", encoding=encoding, newline="") as file:
            file.write("x,note,label\r\n")
            file.writelines(f"{row},{note},{row % 2}\r\n" for row in range(rows))
        run = MLP | {"train_file": f"{rows}.csv", "data": {"ignore_columns": ["note"]}, "max_steps": 1}
        text = trainhost.run(run, out=f"out{rows}", launcher=(sys.executable, "-c", MEASURE)).text
        assert f"{rows} rows, 1 features" in text
        return int(text.splitlines()[-1])

    assert peak(20_000) - peak(2000) < 20 << 10  # of 80 MB more text


def test_rows_to_skip_and_a_zero_byte_in_a_long_csv(trainhost):
    rows = "".join(f"{row};\0;{row % 2}\n" for row in range(9))
    (trainhost.folder / "t.csv").write_text("a remark\n" * 100_000 + "sep=;\nx;note;label\n" + rows + "many;;1\n")
    run = MLP | {"train_file": "t.csv", "data": {"skip_rows": 100_000, "ignore_columns": ["note"]}}
    assert 't.csv, row 100012, column 1 ("x"): "many" is not a number' in trainhost.run(run, code=2).text


def test_an_array_has_no_use_for_cache_dir(trainhost):
    np.save(trainhost.folder / "train.npy", INPUTS.astype("f4")), np.save(trainhost.folder / "train_labels.npy", LABELS)
    assert "cache_dir has no effect" in trainhost.run(MLP, train_file="train.npy", cache_dir="cache").text
