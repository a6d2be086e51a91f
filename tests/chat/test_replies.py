import json
from pathlib import Path

import pytest
import trl
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_template_utils import render_jinja_template

from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Reply
from sketchenv.core import Argument, Tool, ToolCall

TOOLS = (Tool("dot", "", (Argument.scaled("at", "", 1000, (0, 1)),)), Tool("undo", ""))
CALL, DRAFT = '{"tool": "dot", "at": [10, 20]}', '{"tool": "dot", "at": [1, 2]}'
EXPECTED = ToolCall("dot", {"at": [10, 20]})


def read(text, **fields):
    return Dialogue().read_call(Reply(text=text, **fields), TOOLS)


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
        f"{DRAFT} would hit a wall, so instead:\n{CALL}",
        f"My last move was {DRAFT}. This time:\n```json\n{CALL}\n```",
        f"[Thought] The sun is missing. [Action] {CALL}",
        f"<|channel>thought {DRAFT}<channel|>{CALL}",
        f"[THINK]{DRAFT}[/THINK]{CALL}",
        f"analysisMaybe {DRAFT}\n\nNo.assistantfinal{CALL}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>{CALL}<|return|>",
        f'analysisTry {DRAFT}assistantcommentary to=functions.dot json{{"at": [10, 20]}}',
        '<|tool_calls_section_begin|><|tool_call_begin|>functions.dot:0<|tool_call_argument_begin|>{"at": [10, 20]}'
        "<|tool_call_end|><|tool_calls_section_end|>",
        "<tool_call><function=dot><parameter=at>[10, 20]</parameter></function></tool_call>",
        "```tool_code\nprint(dot(at=[10, 20]))\n```",
        '{"name": "dot", "arguments": {"at": "[10, 20]"}}',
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
        (f"{DRAFT}\n{CALL} {CALL}", "exactly one"),
        (f"{DRAFT} I go up instead, because the wall cancelled {CALL}.", "exactly one"),
        (f"```json\n{DRAFT}\n```\nNo, that is wrong. Instead:\n```json\n{CALL}\n```", "exactly one"),
        (f"I considered:\n- {DRAFT}\nbut I go with `{CALL}`", "exactly one"),
        (f'Not {DRAFT}, but:\n{{"tool": "dot", "at": [10 20]}}', "not valid JSON"),
        (f"{DRAFT} failed, so:\n{{\u201ctool\u201d: \u201cdot\u201d, \u201cat\u201d: [1, 2]}}", "not valid JSON"),
        (f"1. {DRAFT}\n2. {CALL}", "exactly one"),
        (f"First {DRAFT}, and then {CALL}", "exactly one"),
        (f"<tool_call>{DRAFT}</tool_call> Also <tool_call>{CALL}</tool_call>", "exactly one"),
        (f"Either {DRAFT} or {CALL} could do it.", "exactly one"),
        (f"analysisMaybe {CALL}", "no tool call"),
        (f"<|channel>thought {CALL}", "no tool call"),
        ("<function=dot><parameter=at>[10, 20]", "cut off"),
        ("<function=dot><parameter=at>[1, 2]</parameter><parameter=at>[3, 4]</parameter></function>", "twice"),
        ("<function=dot>" * 30_000, "cut off"),
        ("<parameter=at><tool_call>" * 19_000, "no tool call"),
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
    assert read("", calls=[{"name": "dot", "arguments": {"at": "[10, 20]"}}]) == EXPECTED
    for text in ("Let me see", f"Maybe {CALL} no, that is wrong, let me", f"How about {CALL}"):
        assert "cut off" in read(text, truncated=True).error
    assert "picture" in read("", pictures=1).error
    assert read('{"tool": "erase"}') == ToolCall("erase")


@pytest.mark.parametrize(
    "template",
    [
        "qwen3",
        "qwen3_5_think",
        "glm4moe",
        "glm5_3",
        "gemma4",
        "gptoss",
        "deepseekv3",
        "deepseekv3_v6",
        "deepseekv4_1_flash",
        "mistral_medium_3_5",
        "minicpm5",
        "muse_spark",
        "olmo3_instruct",
        "llama3_2",
    ],
)
def test_a_call_as_each_models_own_chat_template_writes_it(template):
    arguments = {"at": [10, 20], "note": 'if a < b:\n    print("}", [1, 2])', "count": 3}
    tool = Tool("dot", "", (*TOOLS[0].arguments, Argument.text("note", "", 99), Argument.integer("count", "", 0, 9)))
    function = {"name": "dot", "arguments": json.dumps(arguments) if "deepseekv3" in template else arguments}
    answer = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "a" * 9, "type": "function", "function": function}],
    }
    answer |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), f"Maybe {DRAFT}")
    source = (Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja").read_text()
    conversation = [{"role": "user", "content": "QUESTION"}, answer]
    [text], _ = render_jinja_template([conversation], chat_template=source, bos_token="", eos_token="")
    written = text.partition("QUESTION")[2]
    assert Dialogue().read_call(Reply(text=written), [tool]) == ToolCall("dot", arguments), written


def test_a_plan_is_its_closing_list_and_never_a_draft():
    def plan(text):
        return [call.error or call.arguments["at"] for call in Dialogue().read_plan(Reply(text=text), TOOLS)]

    both = [[1, 2], [10, 20]]
    assert plan(f"First {DRAFT}. Then {CALL}.") == both
    assert plan(f"First {DRAFT}. Then {CALL}. So:\n{DRAFT}\n{CALL}") == both
    assert plan(f"{CALL} would hit a wall.\nFinal plan:\n1. {DRAFT}\n2. {CALL}") == both
    assert plan(f"I could try {DRAFT}.\nFinal plan:\n{CALL}") == [[10, 20]]
    assert plan(f"{DRAFT}\nThen {CALL}") == plan(f"Up: {DRAFT}\nThis will hit the corner.\nLeft: {CALL}") == both
    assert plan(f"Final plan:\n{DRAFT}\n{CALL}\nand again:\n{DRAFT}\n{CALL} (the goal)") == both * 2
    assert plan(f"{DRAFT}\n{CALL}\n{DRAFT}\n{CALL}") == both * 2
    assert "not valid JSON" in plan(f'Final plan:\n{DRAFT}\n{{"tool": "dot", "at": [10 20]}}')[0]


prose = st.text(st.characters(exclude_characters="{<[◁"), max_size=30)


@given(prose, prose, st.sampled_from([None, 0, 2]))
def test_prose_and_layout_never_change_the_call(before, after, indent):
    assert read(before + json.dumps(json.loads(CALL), indent=indent) + after) == EXPECTED


words = st.lists(st.sampled_from(["wait,", "no", "instead", "wrong.", "last move", "then", "不"]), min_size=1).map(
    " ".join
)
FRAMES = ["\n{}\n", "\n  **{}**\r\n", " ```json {}``` ", "\n```\n{} // up\n```\n", " <action>{}</action> "]


@given(st.lists(words, min_size=4, max_size=4), st.sampled_from(FRAMES), st.sampled_from([None, 2]), st.booleans())
def test_the_call_that_stands_alone_is_played_whatever_the_words(words, frame, indent, comes_first):
    call, mention = json.dumps(json.loads(CALL), indent=indent), f"{words[0]} {DRAFT} {words[1]}"
    for written, is_played in ((frame.format(call), True), (f" {call} ", False)):
        parts = [f"{words[2]}{written}{words[3]}", mention]
        assert (read("\n".join(parts if comes_first else parts[::-1])) == EXPECTED) == is_played


def test_no_prefix_of_a_call_is_a_call():
    assert all(read(CALL[:length]).error for length in range(len(CALL)))


@given(st.lists(st.sampled_from([*"{}[]()\"':,\\\n1", '"tool":', '"dot"', '"at":', '"arguments":', "/*", "<think>"])))
def test_any_soup_of_tokens_is_read_or_refused(tokens):
    call = read('{"tool":' + "".join(tokens))
    assert bool(call.error) or isinstance(call.arguments, dict)


@pytest.mark.parametrize(
    "text",
    [
        f"1. Go left: {CALL}\n2. Go up: {DRAFT}",
        f"I choose {CALL} rather than {DRAFT}",
        f"First, move left: {CALL}\nSecond, move up: {DRAFT}",
        f"Now: {CALL}\nAfter this: {DRAFT}",
        f"My move: {CALL}\n\n(An alternative would be {DRAFT})",
        f"{CALL}\n\nObservation: You moved.\n\nThought: now up.\n{DRAFT}",
    ],
)
def test_different_calls_of_which_none_or_several_stand_alone_are_refused(text):
    assert read(text).error


@pytest.mark.parametrize(
    "text",
    [
        f"{CALL} This will hit the junction at (8, 3).",
        f"For the last stroke I'll use {CALL}",
        f"{CALL} Sorry about the invalid move earlier.",
        f"{CALL}\nWait, no, that is wrong.",
        f"{CALL}\nI go there instead, because the wall cancelled {DRAFT}.",
        f'The form is {{"tool": "dot", "at": [x, y]}}.\n{CALL}',
        f"{CALL}\nThis will not hit a wall.",
        f"{CALL}\nNo walls are in the way.",
        f"{CALL}\nWait for the next observation.",
        f"{CALL}\nHowever, I will need to check the picture afterwards.",
        f"My previous call {DRAFT} hit a wall. The next move is:\n{CALL}",
        "[dot(at=[10, 20])]",
        "<|python_start|>[dot(at=[10, 20])]<|python_end|>",
    ],
)
def test_words_around_a_clear_call_do_not_spoil_it(text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        f"Draft:\n{DRAFT}\n{DRAFT}\nFinal plan:\n1. Left: {CALL}\n2. Up: {DRAFT}",
        f"I tried {DRAFT} first; it hits a wall.\n\nFinal plan:\n{CALL} (go left)\n{DRAFT} (go up)",
        f"First {CALL} then {DRAFT}.\n**Final plan:**\n{CALL} // left leg\n{DRAFT} // up leg",
        f"Final plan:\n{CALL}\n{DRAFT}\nCheck: after {CALL} I am at (2,3).",
        f"Final plan:\n{CALL}\n{DRAFT}\n\nThis is not the only route.",
    ],
)
def test_a_final_plan_is_played_without_its_drafts_or_its_check(text):
    assert Dialogue().read_plan(Reply(text=text), TOOLS) == [EXPECTED, ToolCall("dot", {"at": [1, 2]})]
