import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv.chat.answers.formulas import calculate
from sketchenv.chat.answers.readers import Letter, Number
from sketchenv.chat.messages import Reply
from sketchenv.core import InvalidCall, ToolCall
from sketchenv.envs.sketchpad.chess_winner import RESULT, STATE
from sketchenv.envs.sketchpad.dialogue import ANSWER, NO_ANSWER, PYTHON, SketchpadDialogue
from sketchenv.envs.sketchpad.functions import CONVEXITY, PARITY, PUBLIC_CONVEXITY
from sketchenv.envs.sketchpad.graphs import CONNECTED, ISOMORPHIC

read_number = Number().read
ANSWERS = {
    "Parity": {
        "even": [
            "Even.",
            "**even**",
            r"\boxed{\text{even}}",
            r"$\textbf{Even}$",
            "<answer>even</answer>",
            r"f(-x) = f(x), so f is $\boxed{even}$.",
        ],
        "neither": ["neither", "`neither`"],
        None: [
            "Even so, it has no symmetry",
            "Even then, f(-x) differs",
            "Odd, that: it is symmetric",
            "Neither term breaks the symmetry",
            "not even",
            "even or odd",
            "even, odd, neither",
            "",
            "even?",
            "even (or odd)",
            "Even: false",
            "odd. Wait, that is wrong.",
            r"\boxed{even} or \boxed{odd}",
            r"\boxed{even} is wrong",
        ],
    },
    "Convexity": {"convex": ["Convex"], None: ["concave up", "concave (up)", "not convex", "neither"]},
    "Connectivity": {
        "yes": ["Yes!", "True"],
        "no": ["No.", "'no'", "[no]", "false"],
        None: ["Yes, there is no path", "yes no", "No doubt they are connected", "No, wait, they are"],
    },
    "Isomorphism": {"true": ["True", "yes"], "false": ["false", "No"], None: ["true false", "true, false"]},
    "Chess": {
        "white": ["White"],
        "draw": ["draw."],
        None: ["white, black, draw", "White: checkmated", "Black (to move) is stalemated", "White is losing"],
    },
    "Generated convexity": {
        "neither": ["Neither."],
        None: ["Based on the plot, the function is convex.", "convex or neither"],
    },
    "Generated chess": {
        "checkmate": ["Checkmate"],
        None: ["not checkmate", "Checkmate, were it not for Kh2", "draw", "check"],
    },
}
READERS = {
    "Parity": PARITY,
    "Convexity": PUBLIC_CONVEXITY,
    "Connectivity": CONNECTED,
    "Isomorphism": ISOMORPHIC,
    "Chess": RESULT,
    "Generated convexity": CONVEXITY,
    "Generated chess": STATE,
}


@pytest.mark.parametrize(
    ("name", "answer", "text"), [(n, a, text) for n in ANSWERS for a, texts in ANSWERS[n].items() for text in texts]
)
def test_only_a_bare_word_is_an_answer(name, answer, text):
    if answer is None:
        with pytest.raises(InvalidCall, match="not understood"):
            READERS[name].read(text)
    else:
        assert READERS[name].read(text) == answer


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("**12.5**.", 12.5),
        ("\u22123", -3),
        ("7.5(1+√9)", 30),
        (r"\frac{15}{2}(1+\sqrt{9})", 30),
        (r"$\boxed{\frac { 8 } { \sqrt 3 } \pi}$", 14.510395),
        (r"52 + 4 \sqrt { 3 } + 4 \sqrt { 6 }", 68.726162),
        ("8π/√3", 14.510395),
        ("45°", 45),
        (r"45^\circ", 45),
        (r"\frac12", 0.5),
        (r"\dfrac{1+2}{4}", 0.75),
        (r"\sqrt[3]{8}", 2),
        ("2**3", 8),
        ("<|begin_of_box|>12<|end_of_box|>", 12),
        ("1,200", 1200),
        (r"The flow is 12 + 10 = \boxed{22}.", 22),
        *[
            (text, None)
            for text in (
                "7 or 8",
                "The maximum flow from the source node (8) to the sink node (11) is 25.",
                "OP = 52",
                "<= 22",
                "12 (3+4+5)",
                "12 # or 13",
                "0,125",
                "2 (1 + sqrt(3))",
                "3 million",
                "3 halves",
                "3x",
                "2k",
                "3 squared",
                "50%",
                "1.2 radians",
                "3:4",
                "12,5",
                "1/2π",
                "at most 9",
                "22, or 21",
                "h = 6.93, so AB = 13.86",
                "The wrong value is 7",
                r"\boxed{7}\pi",
                r"\binom{5}{2}",
                r"0.\overline{3}",
                "{" * 900,
                "The flow is 12 and the bottleneck is 3",
                r"2\frac{1}{2}",
                "8*cos(60°)",
                "1 2 3",
                "1, 2",
                "5-7",
                "it is not 7",
                "x = 3, y = 4",
                "9**9**9",
                "nan",
                "",
            )
        ],
    ],
)
def test_numbers(text, number):
    if number is None:
        with pytest.raises(InvalidCall):
            read_number(text)
    else:
        assert read_number(text) == pytest.approx(number)


def test_letters():
    read = Letter(["Open", "Half open", "Shut, and locked", "image_5", "3"]).read
    texts = {
        "A": ["(A) Open", "a", "A: open", "**(A)** Open"],
        "B": ["(b)", "B.", "half open", "B)", "**B.** Half open"],
        "C": ["Shut, and locked.", "(C) Shut, and locked"],
        "D": ["D (image_5)", r"\boxed{D}", r"\boxed{\text{(D)}}"],
        "E": ["3"],
    }
    assert {letter: {read(text) for text in texts[letter]} for letter in texts} == {
        letter: {letter} for letter in texts
    }
    refused = ("(A) (B)", "A and B", "A, B", "(B) open", "not (A)", "(F)", "Option A is incorrect", "A 3", "")
    for text in (*refused, "(A) looks tempting", "The window is open", "The door is not open", "A (image_5)"):
        with pytest.raises(InvalidCall):
            read(text)


def said(text, **fields):
    return SketchpadDialogue().read_call(Reply(text=text, **fields), (PYTHON, ANSWER))


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: B TERMINATE",
        "**Answer:** B\n\nAs you can see.",
        "analysisMaybe ANSWER: A\n\nNo.assistantfinalANSWER: B TERMINATE",
        "Maybe ANSWER: A\n\nNo, it is mirrored.\nANSWER: B TERMINATE",
        "B",
        "For the last time: ANSWER: B TERMINATE Sorry about the invalid move earlier.",
        "ANSWER: B\n\nI do not say ANSWER: A\n\nfor it is mirrored.",
        "```\nANSWER: B TERMINATE\n```",
        "I must write ANSWER: your answer TERMINATE, so: ANSWER: B TERMINATE",
        "<function=answer><parameter=answer>\nB\n</parameter></function>",
        '```json\n{"tool": "answer", "answer": "B"}\n```',
    ],
)
def test_the_answer_that_is_meant_in_a_turn_and_in_a_plan(text):
    expected = ToolCall("answer", {"answer": "B"})
    assert [said(text)] == SketchpadDialogue().read_plan(Reply(text=text), (PYTHON, ANSWER)) == [expected]


def test_drafted_answers_are_refused_and_other_marks_are_read():
    assert "cut off" in said("It could be\nANSWER: 7\n\nbut let me", truncated=True).error
    for text in ("ANSWER: 7\n\n\\boxed{8}", "ANSWER: 7 TERMINATE\nANSWER: 8 TERMINATE", "I count the edges:\n\n14", ""):
        assert said(text).error == NO_ANSWER
    for text in ("Hmm.\n\n<answer>12</answer>", "The cut is small.\n\nThe flow is $\\boxed{12}$."):
        assert read_number(said(text).arguments["answer"]) == 12


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```python\nprint(1)\n```\nExpected:\n```\n1 node(s)\n```", "print(1)"),
        ("```python\nrow = {'name': 'answer'}\n```", "row = {'name': 'answer'}"),
        ("Let me see what the answer is:\n```\nprint(1)\n```", "print(1)"),
        ("```python\na = 1\n```\nAnd draw:\n```py\nb = 2\n```\nWould that do?", "a = 1\nb = 2"),
        ("```python\na = 1\n```\nWait, better:\n```python\nb = 2\n```", "a = 1\nb = 2"),
        ("```python\nprint(1)\n```\nIf it prints 1, I will write ANSWER: yes TERMINATE", "print(1)"),
        ("<|channel|>analysis to=python code<|message|>print({1: 2})<|call|>", "print({1: 2})"),
    ],
)
def test_code_is_the_python_alone(text, code):
    assert said(text) == ToolCall("python", {"code": code})


WORDS = "yes no not even odd the answer is 7 , . ( ) so but because or ? \\boxed{ \\frac } $ = cm <answer> ** ^ %"
WORDS += " nan inf kcelsius"


@given(st.lists(st.sampled_from(WORDS.split())), st.sampled_from(["", " "]))
def test_any_soup_of_words_is_read_or_refused(words, space):
    for reader in (Number(), CONNECTED, PARITY, Letter(["7", "no"])):
        try:
            assert reader.read(space.join(words)) is not None
        except InvalidCall as mistake:
            assert reader.usage in str(mistake)


@pytest.mark.parametrize(
    "formula", ["__import__('os')", "x.real", "[1]", "exp(x, x)", "(" * 500, "-" * 1999 + "1", "'a'"]
)
def test_only_arithmetic_is_evaluated(formula):
    with pytest.raises(ValueError, match=r"formula|arithmetic"):
        calculate(formula, x=1)


@given(st.integers(1, 99), st.integers(1, 99), st.integers(1, 99))
def test_latex_and_python_give_the_same_number(a, b, c):
    expected = pytest.approx(a * b**0.5 / c + 2)
    assert read_number(rf"\frac{{{a}\sqrt{{{b}}}}}{{{c}}} + 2") == read_number(f"{a}*sqrt({b})/{c} + 2") == expected


@pytest.mark.parametrize(
    "text",
    [
        "Answer: No.\n\nANSWER: no TERMINATE",
        "### Answer:\nThere's no path.\n\nANSWER: no TERMINATE",
        "```\nANSWER: no TERMINATE\n```",
        "If it were joined there would be a path, so ANSWER: no\n\nTERMINATE",
    ],
)
def test_one_answer_however_it_is_framed(text):
    assert said(text) == ToolCall("answer", {"answer": "no"})


def test_a_second_block_that_goes_on_keeps_the_first():
    text = "```python\nx = 1\n```\nBut we also need to plot it:\n```python\nprint(x)\n```"
    assert said(text).arguments["code"] == "x = 1\nprint(x)"
