"""Generated text, tokenizers trained on it, and a way to see the batches that a reader makes."""

import json
import random
import subprocess
from array import array
from itertools import pairwise

from harness import BUILD, BUNDLED, fixture_plugin

TOKENIZE = BUILD / "tests/bin/tokenize"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>"]

SYLLABLES = "the an re in ing er con st ly tion pro ab ex un qu ough ea ch sh al or ment ize ph y".split()  # noqa: SIM905
CODE = [
    "def f(x, *args):\n    return x**2 + 0x1F  # note\n",
    "for (int i = 0; i < n; ++i) {\n\t\tsum += a[i] * 1e-3;\r\n}\n\n",
    '{"key": [1, 22, 333, 4444, 1234567], "url": "https://example.com/a?b=c&d=%20"}',
    "<div class='x'>&amp;</div> \\frac{1}{2} $$ a_b->c::d ... !!! ==>\n",
]
ODDITIES = [
    *("don't", "I'LL", "we'Ve", "it’s", "'s", "''d", "'ſ", "O'Re"),
    *("e\u0301", "\u00e9", "\u212b", "\u1100\u1161\u11a8", "a\u0323\u0307", "a\u0307\u0323", "\ufb01", "Ａ１"),
    *("½", "²", "Ⅻ", "٣٤٥٦", "१२", "3.14159", "1,000,000", "x86_64"),
    *("👩‍👩‍👧‍👦", "👍🏽", "🇯🇵", "❤️", "\x00", "\x7f", "\xad", "\ufeff", "\ufffd", "\U0010fffd"),
    *("<|endoftext", "<|im_", "<mask>", "[word]", "wordy", "<|im_end|>!"),
]
SPACES = " \t\n\r\x0b\x0c\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000"
SCRIPTS = [
    (0x4E00, 0x4F80),
    (0x3041, 0x30FF),
    (0xAC00, 0xAD00),
    (0x410, 0x44F),
    (0x621, 0x652),
    (0x905, 0x94D),
    (0xE01, 0xE3A),
    (0x1F600, 0x1F64F),
]


def prose(rng, words):
    return " ".join("".join(rng.choices(SYLLABLES, k=rng.randint(1, 3))) for _ in range(words))


def mixed_texts(size, seed=0):
    """At least `size` bytes of prose, code, CJK, emoji, white space and special tokens, in rows."""
    rng = random.Random(seed)

    def script():
        first, last = rng.choice(SCRIPTS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 12)))

    makers = [
        lambda: prose(rng, rng.randint(1, 12)) + rng.choice(["", ".", ", ", "?\n"]),
        lambda: prose(rng, 2).title(),
        lambda: rng.choice(CODE),
        lambda: rng.choice(ODDITIES),
        lambda: rng.choice(SPECIAL),
        lambda: str(rng.getrandbits(rng.randint(1, 40))),
        lambda: "".join(rng.choices(SPACES, k=rng.randint(1, 4))),
        lambda: rng.choice(" \n\t=") * rng.randint(1, 20),
        script,
    ]
    texts = ["", " ", "\n", "a" * 5000, " " * 5000 + "x", "\n " * 2000, "1" * 1000, "漢" * 2000]
    while size > 0:
        texts.append("".join(rng.choice(makers)() + rng.choice(["", " "]) for _ in range(rng.randint(1, 24))))
        size -= len(texts[-1].encode())
    return texts


def words_pattern(digits):
    """The pattern of Llama 3 and Qwen2, which differ in how many digits go together."""
    contractions = "(?i:" + "|".join("'" + ending for ending in ("s", "t", "re", "ve", "m", "ll", "d")) + ")"
    spaces = [r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
    return "|".join([contractions, r"[^\r\n\p{L}\p{N}]?\p{L}+", digits, r" ?[^\s\p{L}\p{N}]+[\r\n]*", *spaces])


STYLES = ["gpt2", "llama3", "qwen2", "smollm2", "roberta", "unusual"]


def train_tokenizer(style, vocab_size=1500):
    """A small tokenizer with the stages of a model family's."""
    from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
    from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

    only_bytes = ByteLevel(add_prefix_space=False, use_regex=False)
    unknown = {"unk_token": SPECIAL[0], "fuse_unk": True} if style == "unusual" else {}
    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama3", **unknown))
    tokenizer.pre_tokenizer = {
        "gpt2": ByteLevel(add_prefix_space=False),
        "llama3": Sequence([Split(Regex(words_pattern(r"\p{N}{1,3}")), "isolated"), only_bytes]),
        "qwen2": Sequence([Split(Regex(words_pattern(r"\p{N}")), "isolated"), only_bytes]),
        "smollm2": Sequence([Digits(individual_digits=True), ByteLevel(add_prefix_space=False)]),
        "roberta": ByteLevel(add_prefix_space=True),
        "unusual": Sequence(
            [Split("?", "removed"), Split(Regex(r"[^=]+"), "removed", invert=True), Digits(), ByteLevel()]
        ),
    }[style]
    if style == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if style == "unusual":
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.NFC()])
    # As in SmolLM2, some bytes may be missing from the vocabulary.
    lacks_bytes = style in ("smollm2", "unusual")
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=SPECIAL,
        initial_alphabet=[] if lacks_bytes else ByteLevel.alphabet(),
        show_progress=False,
        **({"limit_alphabet": 150} if lacks_bytes else {}),
    )
    tokenizer.train_from_iterator(mixed_texts(40_000, seed=1)[8:], trainer)
    if style == "llama3":
        template = processors.TemplateProcessing(f"{SPECIAL[3]} $A", special_tokens=[(SPECIAL[3], 3)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
        # A word that no chain of merges reaches, which is what ignore_merges is for.
        definition = json.loads(tokenizer.to_str())
        definition["model"]["vocab"]["Ġwordy"] = len(definition["model"]["vocab"])
        tokenizer = Tokenizer.from_str(json.dumps(definition))
    if style == "roberta":
        tokenizer.post_processor = processors.RobertaProcessing((SPECIAL[2], 2), (SPECIAL[1], 1))
    if style in ("roberta", "unusual"):
        added = [AddedToken("<mask>", lstrip=True, normalized=False), AddedToken("[word]", rstrip=True)]
        tokenizer.add_tokens([*added, AddedToken("word", single_word=True), "\ufb01", "<|im_", "====", "======"])
    return tokenizer


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return str(path)


def run_tokenize(tokenizer_dir, rows_file, out, threads=2):
    command = [TOKENIZE, tokenizer_dir, rows_file, out, str(threads)]
    return subprocess.run(command, capture_output=True, text=True)


def our_ids(tokenizer_dir, texts, folder):
    done = run_tokenize(tokenizer_dir, write_rows(folder / "texts.jsonl", ({"text": text} for text in texts)), folder)
    assert done.returncode == 0, done.stderr
    ids = array("i", (folder / "0.values").read_bytes())
    ends = array("Q", (folder / "0.ends").read_bytes())
    return [ids[start // 4 : end // 4].tolist() for start, end in pairwise([0, *ends])]


def language_model(folder, tokenizer=None, model_max_length=None, **config):
    """Settings for a GPT-2 of almost no size, which start from a config and this tokenizer."""
    folder.mkdir(exist_ok=True)
    sizes = {"vocab_size": 1600, "n_positions": 64, "n_embd": 4, "n_layer": 1, "n_head": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2", **sizes, **config}))
    settings = {"config_name": str(folder), "max_steps": 1, "save_strategy": "no", "per_device_train_batch_size": 2}
    if tokenizer is None:
        return settings
    tokenizer.save(str(folder / "tokenizer.json"))
    limit = {} if model_max_length is None else {"model_max_length": model_max_length}
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": SPECIAL[2], **limit}))
    return settings | {"tokenizer_name": str(folder)}


class Split:
    def __init__(self, path):
        self.schema, *self.batches = map(json.loads, path.read_text().splitlines())

    def column(self, name):
        return [row for batch in self.batches for row in batch[name]]


def spy_on(trainhost, reader, base, rows=64, code=0, **settings):
    """Runs with `reader` behind the spy. The result's `splits` hold what each split's batches were."""
    for old in trainhost.folder.glob("*.spy"):
        old.unlink()
    env = {"SPY_ON": BUNDLED / f"lib{reader}.so", "SPY_ROWS": rows}
    plugin = ("--plugin", fixture_plugin("spy"))
    result = trainhost.run(base, *plugin, env=env, code=code, overwrite_output_dir=True, **settings)
    result.splits = {path.stem: Split(path) for path in trainhost.folder.glob("*.spy")}
    assert result.splits, result.text
    return result
