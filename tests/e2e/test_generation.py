"""trainhost generate and the calls of ext/inference.h that concern text, against transformers and tokenizers."""

import json
import random
import string
import subprocess
import warnings

import pytest
from harness import BINARY, REFERENCE, TINY_LM, TINY_MLP, fixture_plugin
from text_samples import STYLES, mixed_texts, train_tokenizer

# A token for each letter, so that equal texts are equal tokens.
LETTERS = string.ascii_letters[:48]
PROMPT = "generate"
TRAIN_BEGIN, SUBSTEP_END, GRADIENTS_READY, STEP_END = 1, 4, 5, 8
INVALID_INPUT, NOT_FOUND = 2, 3


def ids_of(text):
    return [LETTERS.index(letter) for letter in text]


def save_letters(folder):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(LETTERS)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def make_model(folder, like="tiny-llama", **changes):
    """Saves a model whose weights are so large that each token depends on all before it."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = json.loads((REFERENCE / "models" / like / "config.json").read_text())
    config |= {"initializer_range": 0.4, "tie_word_embeddings": False, "eos_token_id": None} | changes
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config)).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.2)
    model.save_pretrained(folder)
    save_letters(folder)
    return model


def load(folder):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder)


def theirs(model, prompt=PROMPT, seed=0, **options):
    import torch

    ids = torch.tensor([ids_of(prompt)])
    torch.manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        made = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return "".join(LETTERS[index] for index in made[0, len(prompt) :])


def generate(trainhost, *args, prompt=PROMPT, model="model", **flags):
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    command = [BINARY, "generate", model, "--prompt", prompt, *args, *words]
    done = subprocess.run(
        list(map(str, command)), cwd=trainhost.folder, env=trainhost.env, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done


def call(trainhost, calls, base=TINY_LM, event=TRAIN_BEGIN, fails=False, **settings):
    """A run whose callback makes these calls. Its `answers` are lists of ids, texts, or statuses of failures."""
    plugins = {"generating": {"library": fixture_plugin("generating"), "calls": calls, "event": event, "fails": fails}}
    file = trainhost.folder / "answers.txt"
    file.write_text("")
    result = trainhost.run(base | {"max_steps": 1, "overwrite_output_dir": True}, plugins=plugins, **settings)
    readers = {
        "ids": lambda words: list(map(int, words)),
        "text": lambda words: bytes(int(word, 16) for word in words).decode(),
        "status": lambda words: int(words[0]),
    }
    result.answers = [readers[kind](words) for kind, *words in map(str.split, file.read_text().splitlines())]
    return result


def continuing(**options):
    return {"ids": ids_of(PROMPT), "options": options}


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 50.0, **settings}}


LONGROPE = {"short_factor": [1, 1.5, 2, 3], "long_factor": [2, 3, 5, 8], "original_max_position_embeddings": 16}
GPT2 = {"n_positions": 64, "initializer_range": 0.8}
# With its RoPE and its windows in the older spelling.
GEMMA = {"model_type": "gemma3_text", "rope_parameters": None, "rope_theta": 90.0, "rope_local_base_freq": 20.0}
GEMMA |= {"sliding_window": 5, "sliding_window_pattern": 2, "query_pre_attn_scalar": 7}
FAMILIES = {
    "gpt2": ("tiny-gpt2", GPT2 | {"attn_pdrop": 0.5, "scale_attn_by_inverse_layer_idx": True}),
    "gpt2_tied": ("tiny-gpt2", GPT2 | {"tie_word_embeddings": True}),
    "llama": ("tiny-llama", {"attention_bias": True}),
    "llama3": ("tiny-llama3", {}),
    "dynamic_rope": ("tiny-llama", rope("dynamic", factor=4.0) | {"max_position_embeddings": 16}),
    "longrope": ("tiny-llama", rope("longrope", **LONGROPE)),
    "mistral_window": ("tiny-mistral", {}),
    "qwen2_yarn_window": ("tiny-qwen2", {}),
    "qwen3": ("tiny-llama", {"model_type": "qwen3"}),
    "gemma3": ("tiny-llama", GEMMA),
}


@pytest.mark.parametrize(("like", "changes"), FAMILIES.values(), ids=FAMILIES)
def test_greedy_output_equals_transformers(trainhost, like, changes):
    expected = theirs(make_model(trainhost.folder / "model", like, **changes), max_new_tokens=50)
    assert len(set(expected)) > 10, expected
    for tuned in (True, False):
        assert generate(trainhost, max_new_tokens=50, tuned_kernels=tuned).stdout == expected


def test_each_option_gives_the_tokens_of_transformers(trainhost):
    """Both draw with torch.multinomial, so with equal seeds any difference in a filter shows in the tokens."""
    model = make_model(trainhost.folder / "model")
    greedy = {"max_new_tokens": 100}
    ends = greedy | {"eos_token_id": ids_of(theirs(model, **greedy)[5:7])}
    sampled = greedy | {"do_sample": True, "seed": 7}
    hot = sampled | {"temperature": 2.5}
    cases = [
        {},
        {"max_length": 13},
        greedy,
        greedy | {"repetition_penalty": 1.7},
        greedy | {"no_repeat_ngram_size": 2},
        ends,
        ends | {"min_new_tokens": 9},
        ends | {"min_length": 60},
        sampled,
        sampled | {"seed": 8},
        hot,
        hot | {"top_k": 5},
        hot | {"top_p": 0.6},
        hot | {"min_p": 0.2},
        hot | {"top_k": 9, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 1.3},
    ]
    expected = [ids_of(theirs(model, **options)) for options in cases]
    assert len(set(map(tuple, expected))) == len(cases), "an option changed nothing, so it was not tested"
    result = call(trainhost, [continuing(**options) for options in cases], model_name_or_path="model")
    assert result.answers == expected


def test_the_models_own_settings_count_under_the_callers(trainhost):
    folder = trainhost.folder / "model"
    make_model(folder)
    own = {"do_sample": True, "temperature": 3.0, "top_k": 4, "repetition_penalty": 1.5, "max_new_tokens": 15}
    (folder / "generation_config.json").write_text(json.dumps(own | {"some_key_of_a_server": 1}))
    model = load(folder)
    harmless = {"pad_token_id": 0, "use_cache": True, "num_beams": 1, "early_stopping": False}
    cases = [{"seed": 1}, {"seed": 1, "top_k": None}, {"do_sample": False, "max_new_tokens": 4, **harmless}]
    expected = [ids_of(theirs(model, **options)) for options in cases]
    calls = [continuing(**options) for options in cases]
    first = call(trainhost, calls, model_name_or_path="model", learning_rate=0, save_steps=1)
    assert first.answers == expected
    assert call(trainhost, calls, model_name_or_path="out/checkpoint-1", out="next").answers == expected

    for trained in ("out", "out/checkpoint-1"):
        done = generate(trainhost, model=trained)
        assert done.stdout == theirs(model, do_sample=False)
        assert "--do_sample" in done.stderr
    assert generate(trainhost, "--do_sample", seed=3).stdout == theirs(model, seed=3)
    assert generate(trainhost, "--top-p=0.5", seed=3).stdout == theirs(model, seed=3, top_p=0.5)


def test_the_command_tells_its_seed_and_writes_nothing(trainhost):
    model = make_model(trainhost.folder / "model", bos_token_id=5)
    (trainhost.folder / "trainhost.json").write_text("not for this command")
    before = set(trainhost.folder.rglob("*"))
    first, second = (generate(trainhost, temperature=5) for _ in range(2))
    assert first.stdout != second.stdout
    assert generate(trainhost, temperature=5, seed=first.stderr.split()[-1]).stdout == first.stdout
    cold = generate(trainhost, temperature=0)
    assert (cold.stdout, cold.stderr) == (theirs(model), "")
    assert generate(trainhost, prompt="").stdout == theirs(model, LETTERS[5])
    assert set(trainhost.folder.rglob("*")) == before


def test_the_command_prints_each_character_whole_as_it_comes(trainhost):
    """A socket of packets keeps the writes apart."""
    import socket

    import torch

    tokenizer = with_decoder(train_tokenizer("gpt2", 260))  # a token for each byte
    model = make_model(trainhost.folder / "model", vocab_size=260)
    tokenizer.save(str(trainhost.folder / "model/tokenizer.json"))
    prompt = tokenizer.encode("-é").ids
    made = model.generate(torch.tensor([prompt]), max_new_tokens=200)[0, len(prompt) :].tolist()
    expected = tokenizer.decode(made)
    assert any(0x7F < ord(character) < 0xFFFD for character in expected)

    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, its:
        command = [BINARY, "generate", "model", "--prompt", "-é", "--max_new_tokens", "200"]
        with subprocess.Popen(command, cwd=trainhost.folder, env=trainhost.env, stdout=its):
            its.close()
            pieces = [piece.decode() for piece in iter(lambda: ours.recv(1000), b"")]
    assert "".join(pieces) == expected
    assert len(pieces) > 100


def test_the_text_ends_where_the_positions_do(trainhost):
    model = make_model(trainhost.folder / "model", "tiny-gpt2")
    done = generate(trainhost, max_new_tokens=10**15)
    assert done.stdout == theirs(model, max_new_tokens=33 - len(PROMPT))
    assert "fills the model's 32 positions" in done.stderr
    assert generate(trainhost, prompt=PROMPT * 3).stdout == theirs(model, PROMPT * 3)
    text = trainhost.command("generate", "model", "--prompt", "a" * 33, code=2).text
    assert "the prompt has 33 tokens, and the model's n_positions is 32" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("GPT2", "a model and a prompt are needed"),
        ("GPT2 --prompt two words", "in quotes"),
        ("GPT2 --prompt", "--prompt needs a value"),
        ("GPT2 --prompt a --temprature 1", 'Did you mean "temperature"?'),
        ("GPT2 --prompt a --learning_rate 1", "unknown flag --learning_rate"),
        ("GPT2 --prompt a", "has no tokenizer.json"),
        ("GPT2 --prompt a --tokenizer_name . --top_p 2", "top_p is 2, but it must be from 0 to 1"),
        ("GPT2 --prompt a --tokenizer_name . --max_new_tokens many", "must be a whole number"),
        ("./nowhere --prompt a", "does not exist"),
    ],
)
def test_bad_usage_is_refused(trainhost, words, message):
    save_letters(trainhost.folder)
    args = [TINY_LM["model_name_or_path"] if word == "GPT2" else word for word in words.split()]
    assert message in trainhost.command("generate", *args, code=2).text


def test_what_cannot_be_honoured_is_refused_by_name(trainhost):
    bad = [{"num_beams": 4}, {"max_new_token": 3}, {"top_k": -1}, {"eos_token_id": "a"}, {"bad_words_ids": [[1]]}]
    calls = [*(continuing(**options) for options in bad), {"ids": [48], "options": {}}, {"text": "a", "add": True}]
    assert call(trainhost, calls).answers == [INVALID_INPUT] * 6 + [NOT_FOUND]
    assert "num_beams is 4" in call(trainhost, calls, fails=True, code=1).text
    assert call(trainhost, [continuing(temperature=2)] * 2).text.count("temperature has no effect") == 1
    assert call(trainhost, [continuing()], TINY_MLP, out="mlp").answers == [NOT_FOUND]
    assert "no causal language model" in trainhost.command("generate", "mlp", "--prompt", "a", code=2).text


@pytest.mark.parametrize(
    ("event", "settings"),
    [
        (SUBSTEP_END, {}),
        (GRADIENTS_READY, {"tuned_kernels": False, "gradient_checkpointing": True}),
        (SUBSTEP_END, {"bf16": True, "tuned_kernels": False}),
    ],
)
def test_generating_within_an_update_changes_no_weight(trainhost, event, settings):
    make_model(trainhost.folder / "model", "tiny-qwen2", attention_dropout=0.2)
    settings |= {"model_name_or_path": "model", "max_steps": 3, "gradient_accumulation_steps": 2}
    with_calls = call(trainhost, [continuing(do_sample=True)], event=event, **settings)
    assert [len(ids) for ids in with_calls.answers] == [20] * 3
    assert with_calls.weights == trainhost.run(TINY_LM, out="without", **settings).weights


def test_a_call_sees_the_weights_of_its_step(trainhost):
    make_model(trainhost.folder / "model")
    settings = {"model_name_or_path": "model", "max_steps": 2, "save_steps": 1, "learning_rate": 0.05}
    result = call(trainhost, [continuing()], event=STEP_END, **settings)
    assert result.answers == [ids_of(theirs(load(result.out / f"checkpoint-{step}"))) for step in (1, 2)]
    assert result.answers[0] != result.answers[1]


@pytest.mark.parametrize("has_fixed_length", [False, True])
def test_a_users_own_model_generates_by_whole_passes(trainhost, has_fixed_length):
    import own_models
    import torch

    torch.manual_seed(0)
    model = own_models.module(
        lambda self, input_ids: self.head(self.tokens(input_ids).cumsum(1).sin()),
        tokens=torch.nn.Embedding(48, 16),
        head=torch.nn.Linear(16, 48),
    )
    example = torch.zeros(2, 12, dtype=torch.long)
    own_models.export(model, trainhost.folder / "lm.pt2", example, dynamic=(0,) if has_fixed_length else (0, 1))
    save_letters(trainhost.folder)
    (trainhost.folder / "letters.txt").write_text(LETTERS * 4)
    ids = ids_of(PROMPT)
    for _ in range(10):
        ids.append(model(torch.tensor([ids[-12:] if has_fixed_length else ids]))[0, -1].argmax().item())
    base = {"model_name_or_path": "lm.pt2", "train_file": "letters.txt", "tokenizer_name": ".", "block_size": 12}
    assert call(trainhost, [continuing(max_new_tokens=10)], base).answers == [ids[len(PROMPT) :]]
    assert "samples callback" in trainhost.command("generate", "out", "--prompt", "a", code=2).text


def with_decoder(tokenizer):
    from tokenizers import decoders

    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


@pytest.mark.parametrize("style", [*STYLES, "no_decoder"])
def test_encoding_and_decoding_equal_the_librarys(trainhost, style):
    tokenizer = train_tokenizer("gpt2", 500) if style == "no_decoder" else with_decoder(train_tokenizer(style, 500))
    tokenizer.add_tokens(["café", "漢 字"])
    (trainhost.folder / "words").mkdir()
    tokenizer.save(str(trainhost.folder / "words/tokenizer.json"))
    texts = [text.replace("\0", "") for text in mixed_texts(3000)[8:]]
    rng = random.Random(0)
    # Random ids give every kind of broken UTF-8, and some have no token.
    rows = [rng.choices(range(tokenizer.get_vocab_size() + 3), k=40) for _ in range(300)]
    rows += [tokenizer.encode(text).ids for text in texts]
    calls = [{"ids": row, "skip": skip} for row in rows for skip in (True, False)]
    expected = [tokenizer.decode(each["ids"], each["skip"]).replace("\0", "\ufffd") for each in calls]
    calls += [{"text": text, "add": add} for text in texts for add in (True, False)]
    expected += [tokenizer.encode(text, add_special_tokens=add).ids for text in texts for add in (True, False)]
    assert call(trainhost, calls, tokenizer_name="words").answers == expected
