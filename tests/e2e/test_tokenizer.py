"""Token ids against the tokenizers library's."""

import json

import pytest
from text_samples import STYLES, mixed_texts, our_ids, run_tokenize, train_tokenizer, write_rows


@pytest.fixture(scope="module")
def texts():
    return mixed_texts(1_000_000)


@pytest.fixture(scope="module")
def plain():
    return train_tokenizer("gpt2", 400).to_str()


@pytest.mark.parametrize("style", STYLES)
def test_ids_equal_the_librarys_on_a_megabyte_of_mixed_text(style, texts, tmp_path):
    tokenizer = train_tokenizer(style)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    ours = our_ids(tmp_path, texts, tmp_path)
    for text, ids, theirs in zip(texts, ours, tokenizer.encode_batch_fast(texts), strict=True):
        assert ids == theirs.ids, repr(text)


def test_the_oldest_spelling_of_the_file_gives_the_same_ids(plain, texts, tmp_path):
    from tokenizers import Tokenizer

    definition = json.loads(plain)
    model = definition["model"]
    definition["model"] = {"vocab": model["vocab"], "merges": [" ".join(pair) for pair in model["merges"]]}
    del definition["pre_tokenizer"]["use_regex"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    expected = [row.ids for row in Tokenizer.from_str(plain).encode_batch(texts[:100])]
    assert our_ids(tmp_path, texts[:100], tmp_path) == expected


def test_a_token_that_only_the_config_lists_is_used(plain, tmp_path):
    (tmp_path / "tokenizer.json").write_text(plain)
    added = {"added_tokens_decoder": {"777": {"content": "<tool>", "special": True}}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(added))
    assert our_ids(tmp_path, ["<tool><|endoftext|>"], tmp_path) == [[777, 0]]


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}


@pytest.mark.parametrize(
    ("stage", "change", "named"),
    [
        ("model", {"type": "WordPiece"}, "the model WordPiece is not supported"),
        ("model", {"type": "Unigram"}, "the model Unigram is not supported"),
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"dropout": 0.1}, "BPE with dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"merges": [["a", "nowhere"]]}, '"nowhere", which its vocabulary lacks'),
        ("model", {"vocab": {"a": -1}}, "-1 is not a token id"),
        ("model", {"vocab": 3}, "does not describe a tokenizer"),
        ("normalizer", {"type": "Lowercase"}, "the normalizer Lowercase"),
        ("pre_tokenizer", {"type": "Metaspace"}, "the pre-tokenizer Metaspace"),
        ("pre_tokenizer", {"type": "Digits"}, "without the ByteLevel pre-tokenizer"),
        ("pre_tokenizer", split("a", "MergedWithNext"), "MergedWithNext"),
        ("pre_tokenizer", split("("), "is not valid"),
        ("pre_tokenizer", split(r"\p{N}{1,3}+"), '"}+" in the pattern'),
        ("post_processor", {"type": "Novel"}, "the post-processor Novel"),
    ],
)
def test_other_kinds_are_refused_by_name(plain, stage, change, named, tmp_path):
    definition = json.loads(plain)
    definition[stage] = (definition[stage] or {}) | change
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    done = run_tokenize(tmp_path, write_rows(tmp_path / "rows.jsonl", [{"text": "a"}]), tmp_path)
    assert done.returncode == 2
    assert "tokenizer.json" in done.stderr
    assert named in done.stderr
