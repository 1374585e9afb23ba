"""Tiny chat models, rows in each form, and the same run under TRL."""

import functools
import json
import random

from text_samples import prose, write_rows

SPECIAL = ["<eos>", "<turn>", "<end>", "<bos>"]
BODY = """{{ message.content or '' }}
{%- for call in message.tool_calls %} {{ call.function | tojson }}{% endfor %}<end>
"""
HEAD = """{{ bos_token }}
{%- if tools %}<turn>tools
{{ tools | tojson }}<end>
{% endif %}
{% for message in messages %}<turn>{{ message.role }}
"""
TAIL = """{% endfor %}
{% if add_generation_prompt %}<turn>assistant
{% endif %}"""
TEMPLATE = HEAD + BODY + TAIL
# The same text, with the marks that TRL needs for assistant_only_loss.
MARKED = (
    HEAD
    + ("{% if message.role == 'assistant' %}{% generation %}" + BODY + "{% endgeneration %}")
    + ("{% else %}" + BODY + "{% endif %}" + TAIL)
)

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
GATED = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 16}
FAMILIES = {
    "llama": GATED | {"tie_word_embeddings": True},
    "gpt2": {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0},
    "qwen3": GATED,
    "gemma3_text": GATED
    | {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 9},
}
RUN = {
    "use_peft": True,
    "lora_r": 4,
    "lora_dropout": 0,
    "lora_target_modules": "all-linear",
    "learning_rate": 0.002,
    "per_device_train_batch_size": 2,
    "max_steps": 20,
    "logging_steps": 1,
    "save_strategy": "no",
    "bf16": False,
}


@functools.cache
def trained_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([prose(random.Random(0), 2000)], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 3)])
    return tokenizer


def chat_model(folder, family="llama", template=MARKED, dtype="float32", **changes):
    """Its pad token is its end token, and its turns end with another."""
    import torch
    import transformers as hf

    ids = {"vocab_size": 400, "bos_token_id": 3, "eos_token_id": 0, "pad_token_id": 0}
    config = hf.AutoConfig.for_model(family, **SIZES | FAMILIES[family] | ids | changes, initializer_range=0.1)
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    tokens = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<eos>", "chat_template": template}
    hf.PreTrainedTokenizerFast(tokenizer_object=trained_tokenizer(), **tokens).save_pretrained(folder)
    return str(folder)


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def make_row(form, rng):
    """The row for trainhost, and the one that means the same to TRL."""

    def words():
        return prose(rng, rng.randint(1, 7))

    question, answer = turn("user", words()), turn("assistant", words())
    messages = [turn("system", words()), turn("user", words()), turn("assistant", words())][: rng.choice([0, 1, 3])]
    messages += [question, answer]
    if form == "sharegpt":
        speakers = {"system": "system", "user": "human", "assistant": "gpt"}
        spoken = [{"from": speakers[each["role"]], "value": each["content"]} for each in messages]
        return {"conversations": spoken}, {"messages": messages}
    if form == "alpaca":
        given = rng.choice(["", words()])
        asked = turn("user", "\n\n".join(filter(None, [question["content"], given])))
        row = {"instruction": question["content"], "input": given, "output": answer["content"]}
        return row, {"prompt": [asked], "completion": [answer]}
    # The members are not in the alphabet's order, which a template must keep.
    call = {"type": "function", "function": {"name": "look", "arguments": {"word": words(), "at": 1}}}
    tool = {"type": "function", "function": {"name": "look", "description": "é"}}
    row = {
        "text": {"text": words() + "\n" + words()},
        "completion": {"prompt": words() + rng.choice(["", " "]), "completion": words()},
        "messages": {"messages": messages},
        "chat_completion": {"prompt": messages[:-1], "completion": [answer]},
        "tools": {
            "messages": [question, turn("assistant", "", tool_calls=[call]), turn("tool", words()), answer],
            "tools": [tool],
        },
    }[form]
    return row, row


def make_rows(form, count=48):
    rng = random.Random(1)
    return zip(*(make_row(form, rng) for _ in range(count)), strict=True)


def sft(trainhost, settings, *args, rows=None, out="out", **how):
    """Runs `trainhost sft` on a YAML file of these settings."""
    import yaml

    if rows is not None:
        settings = settings | {"train_file": write_rows(trainhost.folder / "rows.jsonl", rows)}
    path = trainhost.folder / f"{out}.yaml"
    path.write_text(yaml.safe_dump({"output_dir": out} | settings))
    return trainhost.command("sft", "--config", path, *args, out=out, **how)


def train_with_trl(settings, rows, out, evaluation_rows=None):
    """As trl sft does it, with the rows in place of a data set's name."""
    import datasets
    import trl

    datasets.disable_progress_bars()
    settings = settings | {"output_dir": str(out), "use_cpu": True, "report_to": "none", "disable_tqdm": True}
    config, model = trl.TrlParser((trl.SFTConfig, trl.ModelConfig)).parse_dict(json.loads(json.dumps(settings)))

    def dataset(some):
        return some and datasets.Dataset.from_list(list(some), on_mixed_types="use_json")

    trainer = trl.SFTTrainer(
        model=model.model_name_or_path,
        args=config,
        train_dataset=dataset(rows),
        eval_dataset=dataset(evaluation_rows),
        peft_config=trl.get_peft_config(model),
    )
    collate = trainer.data_collator

    def without_first_labels(examples):
        """Nothing predicts them. Trainer 5.9 counts them all the same, and 5.27 does not."""
        batch = collate(examples)
        batch["labels"][:, 0] = -100
        return batch

    trainer.data_collator = without_first_labels
    trainer.train()
    return trainer
