"""Small tokenizers with the stages of the families that SentencePiece made."""

import functools
import io
import json

from text_samples import SPECIAL, mixed_texts

PIECE_STYLES = ["llama2", "mistral", "gemma", "t5", "albert", "unigram_bytes"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


@functools.cache
def compiled_nfkc():
    """SentencePiece's own rules, as its trainer stores them."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b c"]), model_writer=file, vocab_size=7, minloglevel=2
    )
    return ModelProto.FromString(file.getvalue()).normalizer_spec.precompiled_charsmap


def stages(style):
    from tokenizers import Regex
    from tokenizers import normalizers as n
    from tokenizers import pre_tokenizers as p

    spaces = n.Replace(" ", "▁")
    if style == "t5":
        cleaning = [n.Precompiled(compiled_nfkc()), n.Strip(left=False), n.Replace(Regex(" {2,}"), "▁")]
        return n.Sequence(cleaning), p.Sequence([p.WhitespaceSplit(), p.Metaspace()])
    return {
        "llama2": (n.Sequence([n.Prepend("▁"), spaces]), None),
        "mistral": (None, p.Metaspace(prepend_scheme="first", split=False)),
        "gemma": (spaces, p.Split(" ", "merged_with_previous")),
        "albert": (n.Sequence([n.Nmt(), n.NFKD(), n.StripAccents(), n.Lowercase()]), p.Metaspace()),
        "unigram_bytes": (None, p.Sequence([p.Split("=", "merged_with_previous"), p.Split("\n", "merged_with_next")])),
    }[style]


def train_pieces(style):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    is_bpe = style in ("llama2", "mistral", "gemma")
    tokenizer = Tokenizer(models.BPE(unk_token=SPECIAL[0], fuse_unk=True) if is_bpe else models.Unigram())
    normalizer, pre_tokenizer = stages(style)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizers.Metaspace()
    common = {"vocab_size": 1500, "special_tokens": SPECIAL, "show_progress": False}
    trainer = (
        trainers.BpeTrainer(limit_alphabet=200, **common)
        if is_bpe
        else trainers.UnigramTrainer(unk_token=SPECIAL[0], **common)
    )
    tokenizer.train_from_iterator(mixed_texts(20_000, seed=1)[8:], trainer)
    tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    steps += [decoders.Strip(" ", 1)] * (style != "gemma")
    tokenizer.decoder = decoders.Sequence(steps) if is_bpe else decoders.Metaspace()
    definition = json.loads(tokenizer.to_str())
    model = definition["model"]
    if is_bpe:
        model["vocab"] |= {token: len(model["vocab"]) + byte for byte, token in enumerate(BYTES)}
    elif style == "unigram_bytes":
        model["vocab"] += [[token, -20.0] for token in BYTES]
    model["byte_fallback"] = is_bpe or style == "unigram_bytes"
    return Tokenizer.from_str(json.dumps(definition))
