"""Our Jinja against transformers', on the templates that TRL ships and on the corners of the language."""

import importlib.util
import json
import subprocess
from pathlib import Path

import pytest
from chat_models import turn
from harness import BUILD

TRL = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "tools": None, "documents": None}
PLACE = {"type": "string", "description": 'A "city" <é>', "enum": ["Zürich", "x"]}
DAYS = {"type": "array", "items": {"type": "integer"}, "description": "d"}
PARAMETERS = {"type": "object", "properties": {"place": PLACE, "days": DAYS}, "required": ["place"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "It's", "parameters": PARAMETERS}}]
ARGUMENTS = {"place": "Zürich & <b>", "days": [1, 2.5], "exact": True, "more": {"b": None, "a": 1e-7}}
CALL = {"id": "abc123def", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
ASKED = [turn("user", " Hello,\nwörld \u2003"), turn("assistant", "Hi 日本\n")]
CHATS = {
    "one turn": {"messages": ASKED},
    "a prompt": {
        "messages": [turn("system", "Be brief."), *ASKED, turn("user", "More")],
        "add_generation_prompt": True,
    },
    "thinking": {
        "messages": [*ASKED, ASKED[0], turn("assistant", "<think>\nhm\n</think>\n\nSo", reasoning_content="hm")],
        "enable_thinking": False,
    },
    "parts": {"messages": [turn(each["role"], [{"type": "text", "text": each["content"]}]) for each in ASKED]},
    "tools": {
        "messages": [
            ASKED[0],
            turn("assistant", "", tool_calls=[CALL]),
            turn("tool", '{"c": 3}', name="weather", tool_call_id=CALL["id"]),
            ASKED[1],
        ],
        "tools": TOOLS,
    },
}


def ours(cases):
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    done = subprocess.run([BUILD / "tests/bin/render_chat"], input=lines.encode(), capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def theirs(template, variables):
    """None if it raises."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    try:
        compiled, blocks, spans = _compile_jinja_template(template), [], []
        with compiled.environment.activate_tracker(blocks, spans):
            blocks.extend(compiled.generate(**variables))  # the tracker reads the list as it grows
    except Exception:
        return None
    return {"text": "".join(blocks), "spans": ["".join(blocks)[start:end] for start, end in spans]}


def test_the_templates_of_trl_render_the_same_or_are_refused_by_name():
    files, refused = sorted(TRL.glob("*.jinja")), {}
    assert len(files) > 150
    labels = [(file.name, name) for file in files for name in CHATS]
    cases = [
        {"template": (TRL / file).read_text(), "variables": TOKENS | {"add_generation_prompt": False} | CHATS[name]}
        for file, name in labels
    ]
    rendered = set()
    for label, case, answer in zip(labels, cases, ours(cases), strict=True):
        expected = theirs(**case)
        if "error" not in answer:
            assert answer == expected, label
            rendered.add(label[0])
        elif expected is not None:
            assert "does not support" in answer["error"], (label, answer)
            refused[label[0]] = answer["error"]
    print(f"{len(rendered - refused.keys())} of {len(files)} render; refused: {refused}")
    assert len(rendered - refused.keys()) >= 0.98 * len(files), refused


# ruff: noqa: E501
SAME = [
    "a \n  {% if 1 %}\n b {#- c -#}  {%+ endif +%}\n  {# d #}\ne{{- ' f' -}}\n\n",
    "a\r\n\t{% set x = {'a': {'b': 1}} %}\r\n{{ x }}{{ '}}' }}{ {{ x.a.b }}\n\n",
    r"""{{ 'a\n\x41\u00e9\101\q' "b" }}{{ ["it's", '"\'', '\u200b\x00é\t', none, true, 1.0, 1e16, 1e-5, (1,)] }}""",
    "{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 1 + 2 * 3 ~ 4 == 7 if false else 1 < 2 <= 2 }} {{ true + 1 }}",
    "{{ 'é日本x'[1:] }} {{ 'abc'[::-1] }} {{ [1, 2, 3][-2:] }} {{ [1][5] }} {{ 'é日'[-1] }} {{ [[4]].0.0 }}",
    "{{ 0 or '' or 'x' }} {{ 1 and [] }} {{ not nothing }} {{ 'a' if 0 }} {{ 1 not in [2] }} {{ 2 * 'ab' }}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}",
    "{% set n = namespace(a=[]) %}{% for k, v in {'b': 1, 'a': 2}.items() %}{% set n.a = n.a + [k] %}{% endfor %}{{ n.a }}",
    "{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}"
    "{{ loop.index }}/{{ loop.length }}{{ loop.previtem }}{{ loop.last }}{% else %}no{% endfor %}",
    "{% for i in [1] %}{% continue %}{% else %}a{% endfor %}{% for i in nothing %}{% else %}b{% endfor %}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a }}{{ b }}{{ y }}{{ m(a - 1, c=2) if a }}{% endmacro %}{% set y = 7 %}{{ m(1) }}",
    "{% set s %} a{{ 1 }} {% endset %}{{ s | trim | upper }}{{ s.split() }}{{ 'a,b,c'.split(',', 1) }}",
    "{{ '<' + ('&' | safe) + '\"' }} {{ '<' ~ ('&' | safe) }} {{ '<' | e }}",
    "{% set d = {'items': 1, 'pop': 2} %}{{ d['items'] }}{{ d.items is mapping }}{{ d.pop is defined }}{{ {}['keys'] is defined }}",
    "{{ {'b': [1, {}], 'a': 'é\\n'} | tojson(indent=2) }}{{ {'b': 1, 'a': 'é😀'} | tojson(true, sort_keys=true, separators=(',', ':')) }}",
    "{{ [{'k': 'B'}, {'k': 'a'}, {}] | selectattr('k') | sort(attribute='k') | map(attribute='k') | join('-') }}",
    "{{ 'yes' if [] | select else 'no' }} {{ ['a', 'A', 'b'] | unique | list }} {{ {'b': 1, 'A': 2} | dictsort }}",
    "{{ '3.7' | int }} {{ 'x' | int(5) }} {{ ' 2 ' | float }} {{ none | default(1) }} {{ '' | d('e', true) }}",
    "{{ 'ab cD-e' | title }} {{ 'éA'.capitalize() }} {{ 'aXa'.strip('a') }} {{ 'é日é'.rfind('é') }} {{ none.x }}",
    "{{ nothing is iterable }}{{ 'a' is sequence }}{{ true is integer }}{{ 1 is sameas true }}{{ nothing | length }}",
    "a{% generation %}b{% set x = 1 %}{% endgeneration %}{{ x }}{{ strftime_now('%Y %b') }}",
]


def test_the_corners_of_the_language():
    for template, answer in zip(SAME, ours({"template": each, "variables": {}} for each in SAME), strict=True):
        assert answer == theirs(template, {}), template


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("\n{{ nothing.x }}", "line 2: nothing is undefined"),
        ("{{ 'a' + none }}", "None is used as text"),
        ("{% if 1 %}", "where endif should be"),
        ("{% include 'x' %}", "does not support the tag include"),
        ("{{ 'a'.zfill(3) }}", "does not support the method zfill"),
        ("{{ 'ß' | upper }}", "does not support changing the case of ß"),
        ("{{ ''.__class__.x }}", "__class__ is undefined"),
        ("{{ " + "(" * 500 + "1" + ")" * 500 + " }}", "nested more than"),
        ("{{ 1" + " + 1" * 500 + " }}", "nested more than"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
        ("{{ 'ab' * 99999999999 }}", "passes the limit of 64 MiB"),
        ("{% set s = 'a' * 9999999 %}{% for i in range(99) %}{{ s }}{% endfor %}", "passes the limit of 64 MiB"),
        ("{% set s = 'a' * 9999999 %}{% for i in range(9999) %}{{ 'b' in s }}{% endfor %}", "limit on the steps"),
        ("{% set n = namespace(a=1) %}{% for i in range(999) %}{% set n.a = [n.a] %}{% endfor %}", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_and_limits_are_named(template, words):
    assert words in ours([{"template": template, "variables": {}}])[0]["error"]


@pytest.mark.parametrize("family", ["smollm2", "llama3", "llama3_2", "qwen2_5", "gemma3", "mistral", "phi4"])
def test_a_template_without_marks_gets_the_spans_of_the_one_that_trl_marked(tmp_path, family):
    from chat_models import trained_tokenizer

    definition = json.loads(trained_tokenizer().to_str())
    ends = ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "</s>"]
    definition["added_tokens"] += [{"id": 400 + i, "content": end, "special": True} for i, end in enumerate(ends)]
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    messages = [turn("system", "Be brief."), *ASKED, turn("user", "More"), turn("assistant", "Hi")]
    case = {"tokenizer": str(tmp_path), "messages": messages}
    plain, marked = ours(case | {"template": (TRL / f"{family}{end}.jinja").read_text()} for end in ("", "_training"))
    assert plain == marked
    assert len(plain["spans"]) == 2
