"""The callback samples."""

import pytest
from callback_runs import PROMPTS, assert_survives_kill, logged, text_run
from harness import TINY_LM, TINY_MLP
from scripts import assert_same_run

GREEDY = {"prompts": PROMPTS, "max_new_tokens": 8}
SAMPLING = GREEDY | {"library": "samples", "temperature": 1.5}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return text_run(tmp_path_factory.mktemp("text"))


def test_it_leaves_the_run_alone_and_survives_a_kill(trainhost, run):
    plain = trainhost.run(run, out="plain")
    run = run | {"save_strategy": "steps", "save_steps": 3, "plugins": {"samples": GREEDY, "warm": SAMPLING}}
    result = trainhost.run(run)
    assert_same_run(result, plain)
    for index, prompt in enumerate(PROMPTS):
        greedy, sampled = (logged(result, f"{name}/{index}") for name in ("samples", "warm"))
        assert [step for step, _ in sampled] == [4, 8, 12, 12]
        assert all(record["text"].startswith(prompt) for _, record in sampled)
        assert len({record["text"] for _, record in sampled}) == 3
        assert greedy != sampled
    assert_survives_kill(trainhost, run, result, 8)


def test_it_writes_what_transformers_does_with_the_evaluated_weights(trainhost, run):
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM

    plugins = {"samples": GREEDY, "ema": {"decay": 0.9}}
    result = trainhost.run(run, save_strategy="steps", save_steps=4, plugins=plugins)
    tokenizer = Tokenizer.from_file(str(result.out / "tokenizer.json"))
    for index, prompt in enumerate(PROMPTS):
        step, record = logged(result, f"samples/{index}")[index]
        model = AutoModelForCausalLM.from_pretrained(result.out / f"checkpoint-{step}")
        ids = model.generate(torch.tensor([tokenizer.encode(prompt).ids]), max_new_tokens=8, do_sample=False)
        assert record["text"] == tokenizer.decode(ids[0].tolist()) != prompt


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"eval_strategy": "no", "eval_steps": None}, {}, "this run has none. Set eval_strategy"),
        ({}, {"prompts": ["a", ""]}, "prompts[1] has no tokens"),
        ({}, {"prompts": ["é" * 100]}, "Shorten it"),
        ({}, {"do_sample": False, "top_k": 3}, "top_k is for sampling, and do_sample is false"),
        ({}, {"top_p": 7}, "top_p"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(trainhost, run, settings, options, message):
    assert message in trainhost.run(run | settings, plugins={"samples": GREEDY | options}, code=2).text


def test_it_needs_a_tokenizer_and_a_language_model(trainhost, run):
    settings = {"do_eval": True, "plugins": {"samples": GREEDY}, "code": 2}
    assert "this run has no tokenizer" in trainhost.run(TINY_LM, **settings).text
    table = trainhost.run(TINY_MLP, out="table", tokenizer_name=run["tokenizer_name"], **settings)
    assert "it needs a language model" in table.text
