"""The readers of tables and arrays, on files that NumPy and safetensors wrote."""

import gzip
import json
import struct

import numpy as np
import pytest
from harness import REFERENCE
from safetensors.numpy import save_file

IMAGES = np.random.default_rng(0).integers(0, 128, (24, 2, 3))
LABELS = np.arange(24) % 3
MATRIX = np.column_stack([IMAGES.reshape(24, -1), LABELS])
TABLE = "\n".join(["a,b,c,d,e,größe,label", *(",".join(map(str, row)) for row in MATRIX)]) + "\n"
RUN = {"model": {"type": "mlp", "hidden": [4]}, "num_train_epochs": 1, "save_strategy": "no"}


def idx(array, code=0x08, dtype="u1"):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.astype(dtype).tobytes()


@pytest.fixture
def write(trainhost):
    def write_file(name, content):
        path = trainhost.folder / name
        if isinstance(content, bytes):
            path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        elif isinstance(content, dict):
            save_file(content, path)
        else:
            np.save(path, content)
        return name

    return write_file


def tensors_in(weights):
    """Without the metadata, which names the columns of the formats that have names."""
    from safetensors import deserialize

    return dict(deserialize(weights))


def test_every_format_trains_to_the_same_weights(trainhost, write):
    expected = trainhost.run(RUN, train_file=write("clean.csv", TABLE.encode())).weights
    write("a-labels-idx1-ubyte", idx(LABELS))
    write("a-labels-idx1-ubyte.gz", idx(LABELS))
    write("Y_train.npy", LABELS.astype("f8").reshape(-1, 1))
    write("fortran_labels.npy", LABELS.astype(">i2"))
    elsewhere = {"train_labels": write("answers.idx", idx(LABELS, 0x0C, ">i4"))}
    cases = [
        (write("marked.csv", TABLE.replace("\n", "\r\n").encode("utf-8-sig")), {}),
        (write("wide.TSV", TABLE.replace(",", "\t").encode("utf-16")), {}),
        (write("bare.csv.gz", TABLE.split("\n", 1)[1].encode()), {"label_column": "-1"}),
        (write("a-images-idx3-ubyte.gz", idx(IMAGES)), {}),
        (write("floats.idx", idx(IMAGES, 0x0E, ">f8")), {"data": elsewhere}),
        (write("X_train.npy", IMAGES.astype("f2")), {}),
        (write("fortran.npy", np.asfortranarray(IMAGES.astype(">f4"))), {}),
        (write("matrix.npy", MATRIX.astype("f8")), {"label_column": "6"}),
        (write("t.safetensors", {"pixels": IMAGES.astype("u1"), "labels": LABELS.astype("i4")}), {}),
    ]
    for name, settings in cases:
        weights = trainhost.run(RUN, out=f"out-{name}", train_file=name, **settings).weights
        assert tensors_in(weights) == tensors_in(expected), name


def test_test_files_of_any_format_need_no_labels(trainhost, write):
    trained = trainhost.run(RUN, train_file=write("matrix.npy", MATRIX), label_column="-1")
    predict = {"model_name_or_path": str(trained.out), "do_train": False, "do_predict": True}
    cases = [
        (write("features.npy", MATRIX[:, :-1]), {"label_column": "-1"}),
        (write("t10k-images-idx3-ubyte", idx(IMAGES)), {}),
        (write("t.safetensors", {"inputs": IMAGES}), {}),
        (write("t.csv", "\n".join(row.rsplit(",", 1)[0] for row in TABLE.splitlines()).encode()), {}),
    ]
    outputs = []
    for name, settings in cases:
        result = trainhost.run(predict, out=f"out-{name}", test_file=name, **settings)
        outputs.append([json.loads(line) for line in (result.out / "predictions.jsonl").read_text().splitlines()])
    assert [row.pop("line") for row in outputs[-1]] == list(range(2, 26))
    assert outputs == [outputs[0]] * len(cases)


def test_faults_are_refused_before_training(trainhost, write):
    write("x.npy", IMAGES), write("y.npy", LABELS)
    write("late_y.npy", LABELS + 1), write("narrow_y.npy", LABELS), write("two_y.npy", LABELS)
    write("two_labels.npy", LABELS)
    (trainhost.folder / "cut.idx.gz").write_bytes(gzip.compress(idx(IMAGES))[:-6])
    cases = [
        (write("late_x.npy", IMAGES), "late_y.npy, row 2 (counting from 0): the label 3 is out of range"),
        (write("narrow_x.npy", IMAGES[:, :1]), "narrow_x.npy has samples of shape [1, 3], and the model takes [2, 3]"),
        (write("lone_x.npy", IMAGES), 'no label file beside it, such as "lone_y.npy"'),
        (write("two_x.npy", IMAGES), "Name one in data.validation_labels"),
        (write("labels-idx1-ubyte", idx(LABELS)), "Name the image file"),
        ("cut.idx.gz", "cut.idx.gz is not a whole gzip file"),
        (write("latin.csv", TABLE.encode("latin-1")), "latin.csv, line 1: the byte 0xF6 is not UTF-8"),
        (write("book.csv", b"PK\x03\x04"), "Save the table as CSV"),
    ]
    for name, words in cases:
        result = trainhost.run(RUN, train_file="x.npy", validation_file=name, do_eval=True, code=2)
        assert words in result.text
    unused = trainhost.run(RUN, train_file="x.npy", data={"test_labels": "y.npy"}, code=2)
    assert "data.test_labels is set, and test_file is not" in unused.text


def test_token_ids_train_a_language_model_and_must_fit_it(trainhost, write):
    run = {"model_name_or_path": str(REFERENCE / "models/tiny-gpt2"), "max_steps": 1, "save_strategy": "no"}
    ids = np.arange(32).reshape(4, 8)
    (trainhost.folder / "ids.jsonl").write_text("\n".join(f'{{"input_ids": {row}}}' for row in ids.tolist()))
    expected = trainhost.run(run, out="lines", train_file="ids.jsonl").weights
    tensors = {"input_ids": ids.astype("i4"), "labels": ids.astype("i4")}
    assert trainhost.run(run, train_file=write("ids.safetensors", tensors)).weights == expected

    ids[2, 5] = 100_000
    refused = trainhost.run(run, out="refused", train_file=write("ids.safetensors", {"input_ids": ids}), code=2)
    assert 'tensor "input_ids", row 2, column 5 (counting from 0): the id 100000 is past' in refused.text
