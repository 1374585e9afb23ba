"""Token files as nanoGPT and llm.c write them."""

from array import array

import pytest
from text_samples import language_model, spy_on

IDS = list(range(1000, 1037))


def llmc(magic, version, typecode, ids=IDS, count=None):
    header = array("i", [magic, version, len(ids) if count is None else count] + [0] * 253)
    return header.tobytes() + array(typecode, ids).tobytes()


@pytest.fixture
def settings(tmp_path):
    files = dict.fromkeys(["train_file", "validation_file"], str(tmp_path / "train.bin"))
    return language_model(tmp_path / "model") | files | {"block_size": 8}


@pytest.mark.parametrize(
    ("content", "dtype"),
    [
        (array("H", IDS).tobytes(), "auto"),
        (array("I", IDS).tobytes(), "uint32"),
        (array("Q", IDS).tobytes(), "uint64"),
        (llmc(20240520, 1, "H"), "auto"),
        (llmc(20240801, 7, "I"), "auto"),
    ],
    ids=["nanogpt", "uint32", "uint64", "llmc-gpt2", "llmc-llama3"],
)
def test_the_stream_is_cut_into_blocks(trainhost, tmp_path, settings, content, dtype):
    (tmp_path / "train.bin").write_bytes(content)
    train = spy_on(trainhost, "tokens", settings, data={"dtype": dtype}).splits["train"]
    assert train.column("input_ids") == train.column("labels") == [IDS[at : at + 8] for at in range(0, 32, 8)]


REFUSALS = {
    "token 38 (read as uint16): the token id 1600 is past": array("H", [*IDS, 1600]).tobytes(),
    "looks wider than nanoGPT's uint16": array("I", IDS).tobytes(),
    "no whole number of uint16 tokens": array("H", IDS).tobytes() + b"\1",
    "fill no block of 8": b"",
    "for the 2000000000 tokens of its header": llmc(20240520, 1, "H", count=2_000_000_000),
    "ends inside its llm.c header": llmc(20240520, 1, "H")[:100],
    "version 2 of llm.c's format": llmc(20240520, 2, "H"),
    "multiple-choice file": llmc(20240522, 1, "H"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_file_is_refused(trainhost, tmp_path, settings, message):
    (tmp_path / "train.bin").write_bytes(REFUSALS[message])
    text = trainhost.run(settings, code=2).text
    assert "train.bin" in text
    assert message in text
