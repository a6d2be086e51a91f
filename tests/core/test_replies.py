import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv.core import Argument, Reply, Tool, ToolCall
from sketchenv.core.replies import only_call, read_calls

TOOLS = (Tool("dot", "", (Argument.scaled("at", "", 1000, (0, 1)),)), Tool("undo", ""))
CALL, DRAFT = '{"tool": "dot", "at": [10, 20]}', '{"tool": "dot", "at": [1, 2]}'
EXPECTED = ToolCall("dot", {"at": [10, 20]})


def read(text, **fields):
    return only_call(Reply(text=text, **fields), lambda reply: read_calls(reply, TOOLS))


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"Here's my {{best}} try, it's good:\n```json\n{CALL}\n```\nThat's all (I hope :-{{).",
        f"<think>Maybe {DRAFT}, or {{'tool': </think>{CALL}",
        f"Maybe {DRAFT}.</think>\n{CALL}",
        f"{CALL}<thinking>next, {DRAFT}",
        f"{CALL} I repeat: {CALL}",
        f'The format is {{"tool": "dot", "at": ...}}, so: {CALL}',
        f'The disc is {{"x": 3, "y": 4}}. [{CALL}]',
        "{'tool': 'dot', 'at': (10, 20,),}",
        '{\n // the sun\'s centre\n tool: "dot", at: [10, 20] /* } */ }',
        '<tool_call>{"name": "dot", "arguments": {"at": [10, 20]}}</tool_call>',
        '{"type": "function", "function": {"name": "dot", "arguments": "{\\"at\\": [10, 20]}"}}',
        f'{{"thought": "a }} and\na (", "action": {CALL}}}',
        '{"action": "dot", "reason": "why not", "at": [10, 20]}',
        '{"dot": {"at": [10, 20]}}',
        'dot({"at": [10, 20]})',
    ],
)
def test_calls_as_models_write_them(text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no tool call"),
        (f"<think>{CALL}</think> Done.", "no tool call"),
        (f"<think>{CALL}", "no tool call"),
        ('{"tool": "dot", "at": [10, 2', "cut off"),
        (f'{DRAFT} No, better: {{"tool": "dot", "at": [10, 20]', "cut off"),
        (f"{DRAFT} {CALL}", "exactly one"),
        ('{"tool": "dot", "at": [10 20]}', "not valid JSON"),
        ('{"tool": "dot", "at": [1, 2], "at": [3, 4]}', "not valid JSON"),
        ('{"tool": "dot", "at": [0x' + "f" * 5000 + ", 1]}", "not valid JSON"),
        ('{"name": "dot", "arguments": [10, 20]}', "one JSON object"),
        ("x" * 10_000_000 + CALL, "characters long"),
        ('{"tool": ' + "[" * 100_000, "deep"),
        ('{"a":' * 90_000, "deep"),
        ("[" * 100_000, "no tool call"),
        ("{ " * 200_000, "no tool call"),
        ('{"' * 200_000, "no tool call"),
        ('{"tool": "' + "x" * 200_000 + '"}', "characters long"),
    ],
    ids=lambda value: value[:20],
)
def test_nothing_is_guessed(text, reason):
    assert reason in read(text).error


def test_native_calls_come_first_and_a_cut_reply_says_so():
    assert read(DRAFT, calls=[{"name": "dot", "arguments": '{"at": [10, 20]}'}]) == EXPECTED
    assert read("", calls=[{"name": "undo", "arguments": ""}]) == ToolCall("undo")
    assert "cut off" in read("", calls=[{"name": "dot", "arguments": '{"at": [10, 2'}]).error
    assert "cut off" in read("Let me see", truncated=True).error
    assert read('{"tool": "erase"}') == ToolCall("erase")


prose = st.text(st.characters(exclude_characters="{<[◁"), max_size=30)


@given(prose, prose, st.sampled_from([None, 0, 2]))
def test_prose_and_layout_never_change_the_call(before, after, indent):
    assert read(before + json.dumps(json.loads(CALL), indent=indent) + after) == EXPECTED


def test_no_prefix_of_a_call_is_a_call():
    assert all(read(CALL[:length]).error for length in range(len(CALL)))


@given(st.lists(st.sampled_from([*"{}[]()\"':,\\\n1", '"tool":', '"dot"', '"at":', '"arguments":', "/*", "<think>"])))
def test_any_soup_of_tokens_is_read_or_refused(tokens):
    call = read('{"tool":' + "".join(tokens))
    assert bool(call.error) or isinstance(call.arguments, dict)
