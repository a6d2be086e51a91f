import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv.chat.answers.formulas import evaluate
from sketchenv.chat.answers.quantities import Number
from sketchenv.chat.answers.readers import Letter
from sketchenv.chat.messages import Reply
from sketchenv.core import InvalidCall, ToolCall
from sketchenv.envs.sketchpad.chess_winner import RESULT, STATE
from sketchenv.envs.sketchpad.dialogue import ANSWER, PYTHON, SketchpadDialogue
from sketchenv.envs.sketchpad.functions import CONVEXITY, PARITY, PUBLIC_CONVEXITY
from sketchenv.envs.sketchpad.graph_answers import CONNECTED, ISOMORPHIC

read_number = Number().read
PROSE = {
    "Parity": {
        "odd": ["Not even\u2014it is odd"],
        "even": [
            "Even.",
            "The function is **even**, not odd.",
            r"\boxed{\text{even}}",
            "even (the tanh terms cancel because tanh is odd)",
            "f(-x) = f(x), so f is even",
            "Even, since x times an odd function is even",
            "<answer>even</answer>",
        ],
        "neither": ["neither", "It is neither even nor odd.", "not even and not odd"],
        None: [
            "not even",
            "even or odd",
            "even, odd, neither",
            "maybe odd",
            "odd, not odd",
            "",
            "Even though it looks symmetric, it is lopsided",
            "The result is odd-looking",
            "even?",
            "even (or odd)",
            "Even: false",
            "odd. Wait, that is wrong.",
            "If it were symmetric, the answer is even",
            "even, I think not",
            "tanh is odd",
            "Even. It is odd.",
        ],
    },
    "Convexity": {
        "convex": ["It's convex, not concave", "concave up"],
        None: ["It fails to be convex", "not convex", "convex and concave"],
    },
    "Connectivity": {
        "yes": [
            "Yes, they are connected.",
            "There is a path: 1, 4, 2",
            "True",
            "They lie in the same component",
            "Yes, there is a path with no breaks",
            "Nodes 3 and 5 are connected.",
            "yes - no edge is missing",
        ],
        "no": [
            "No.",
            "No \u2014 they are not connected.",
            "No there is no path",
            "no (not one edge leaves its tree)",
            "A path between nodes 3 and 5 does not exist.",
            "A path cannot be found",
            "There is no path between them",
            "They aren't connected",
            "disconnected",
            "A path does not exist",
        ],
        None: [
            "Yes, there is no path",
            "I cannot tell if they are connected",
            "yes no",
            "A path is absent",
            "The path is blocked",
            "There is a path, but it is blocked",
            "There is a path if we add an edge",
            "No doubt they are connected",
            "Connected: not really",
            "They are connected to different trees",
            "Connected is wrong",
            "I do not think they are connected",
        ],
    },
    "Isomorphism": {
        "true": ["The two graphs are isomorphic.", "yes"],
        "false": [
            "The two graphs are not isomorphic",
            "non-isomorphic",
            "An isomorphism does not exist",
            "isomorphic = False",
            "False, there is no isomorphism",
        ],
        None: ["true false", "true, false"],
    },
    "Chess": {
        "white": [
            "White",
            "White wins by checkmate",
            "Black is checkmated",
            "White checkmated Black",
            "The winner is white",
            "1-0",
            "White (Black has no legal move)",
        ],
        "draw": ["It is a draw", "Black is stalemated, so there is no winner"],
        None: [
            "white, black, draw",
            "White did not win",
            "Checkmated: White",
            "White has a rook",
            "White: checkmated",
            "White resigned?",
            "White is losing",
            "1-0 or 0-1",
        ],
    },
    "Generated convexity": {
        "neither": ["Neither.", "f is neither convex nor concave on the interval", "It is not convex or concave"],
        "convex": ["convex", "The function is convex on its domain."],
        None: ["not convex", "convex or neither"],
    },
    "Generated chess": {
        "checkmate": ["Checkmate", "Black is checkmated.", "It is mate"],
        "stalemate": ["stalemate (no legal move, and no check)", "White is in stalemate"],
        "neither": ["Neither: Kh2 is legal", "It is neither checkmate nor stalemate.", "The game goes on"],
        None: ["not checkmate", "checkmate or stalemate", "draw", "check"],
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
    ("name", "answer", "text"), [(n, a, text) for n in PROSE for a, texts in PROSE[n].items() for text in texts]
)
def test_prose_is_read_with_care_for_negation(name, answer, text):
    if answer is None:
        with pytest.raises(InvalidCall, match="ambiguous"):
            READERS[name].read(text)
    else:
        assert READERS[name].read(text) == answer


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("**12.5** cm.", 12.5),
        ("The maximum flow from node 0 to node 4 is 9.", 9),
        ("AB = 8*sqrt(3) ≈ 13.86", 13.86),
        (r"$\boxed{\frac { 8 } { \sqrt 3 } \pi}$", 14.510395),
        (r"52 + 4 \sqrt { 3 } + 4 \sqrt { 6 }", 68.726162),
        ("8π/√3", 14.510395),
        ("45°", 45),
        (r"45^\circ", 45),
        ("22 (min cut: 12 + 3 + 7)", 22),
        ("12 (3+4+5)", 12),
        ("12.31 (to 2 d.p.)", 12.31),
        ("3 objects.", 3),
        (r"\boxed{12\text{ cm}}", 12),
        ("12cm", 12),
        (r"12 \text{ cm}^2", 12),
        (r"\frac12", 0.5),
        (r"\dfrac{1+2}{4}", 0.75),
        (r"\sqrt[3]{8}", 2),
        ("2**3", 8),
        ("12</answer>", 12),
        ("<|begin_of_box|>12<|end_of_box|>", 12),
        ("1,200", 1200),
        ("13.86, because h = 6.93", 13.86),
        ("22 - the cut is 12, 3 and 7", 22),
        ("h = 6.93, so the answer is 13.86", 13.86),
        (r"The flow is 12 + 10 = \boxed{22}.", 22),
        *[
            (text, None)
            for text in (
                "7 or 8",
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
                r"not \boxed{7}",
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
    read = Letter("How is the door?", ["Open", "Half open", "Shut, and locked", "image_5", "3"], Number()).read
    texts = {
        "A": ["(A) Open", "The door is open", "a", "A: open"],
        "B": ["(b)", "B.", "The answer is B", "half open", "The cup is not on the shelf. So the answer is (B).", "B)"],
        "C": ["Shut, and locked.", "(C) Shut, and locked", "Option C is correct"],
        "D": ["D (image_5)", "**D**, because A is mirrored", r"\boxed{D}"],
        "E": ["3 objects."],
    }
    assert {letter: {read(text) for text in texts[letter]} for letter in texts} == {
        letter: {letter} for letter in texts
    }
    refused = ("(A) (B)", "A and B", "A, B", "(B) open", "not (A)", "(F)", "Option A is incorrect", "A butterfly")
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
    for text in ("ANSWER: 7\n\nNo, that is wrong.", "ANSWER: 7 TERMINATE\nANSWER: 8 TERMINATE", "Yes, I will draw it."):
        assert said(text).error
    for text in ("Hmm.\n\n<answer>12</answer>", r"The flow is $\boxed{12}$.", "It is not 7. So the answer is 12."):
        assert read_number(said(text).arguments["answer"]) == 12


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```python\nprint(1)\n```\nExpected:\n```\n1 node(s)\n```", "print(1)"),
        ("```python\nrow = {'name': 'answer'}\n```", "row = {'name': 'answer'}"),
        ("Let me see what the answer is:\n```\nprint(1)\n```", "print(1)"),
        ("```python\na = 1\n```\nAnd draw:\n```py\nb = 2\n```\nWould that do?", "a = 1\nb = 2"),
        ("```python\na = 1\n```\nWait, better:\n```python\nb = 2\n```", "b = 2"),
        ("<|channel|>analysis to=python code<|message|>print({1: 2})<|call|>", "print({1: 2})"),
    ],
)
def test_code_is_the_python_alone(text, code):
    assert said(text) == ToolCall("python", {"code": code})


WORDS = "yes no not even odd the answer is 7 , . ( ) so but because or ? \\boxed{ \\frac } $ = cm <answer> ** ^ %"
WORDS += " nan inf kcelsius"


@given(st.lists(st.sampled_from(WORDS.split())), st.sampled_from(["", " "]))
def test_any_soup_of_words_is_read_or_refused(words, space):
    for reader in (Number(), CONNECTED, PARITY, Letter("?", ["7", "no"], Number())):
        try:
            assert reader.read(space.join(words)) is not None
        except InvalidCall as mistake:
            assert reader.usage in str(mistake)


@pytest.mark.parametrize(
    "formula", ["__import__('os')", "x.real", "[1]", "exp(x, x)", "(" * 500, "-" * 1999 + "1", "'a'"]
)
def test_only_arithmetic_is_evaluated(formula):
    with pytest.raises(ValueError, match=r"formula|arithmetic"):
        evaluate(formula, x=1)


@given(st.integers(1, 99), st.integers(1, 99), st.integers(1, 99))
def test_latex_and_python_give_the_same_number(a, b, c):
    expected = pytest.approx(a * b**0.5 / c + 2)
    assert read_number(rf"\frac{{{a}\sqrt{{{b}}}}}{{{c}}} + 2") == read_number(f"x = {a}*sqrt({b})/{c} + 2") == expected


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: yes\n\nLet me double check. 13 reaches 0 and 7 only. The answer is no.",
        "ANSWER: yes\n\n13 reaches 0 and 7 only, so the answer is no.",
        "My first guess was ANSWER: yes\n\nThe nodes lie in different components, so there's no path.",
        "Once I see the graph, I will write ANSWER: yes TERMINATE if they are connected.",
        "```\nprint(True)\n```\nIf it prints True, ANSWER: yes",
        "ANSWER: yes TERMINATE\n\nSorry, I meant no.",
    ],
)
def test_a_guessed_promised_or_withdrawn_answer_is_not_recorded(text):
    assert said(text).tool != "answer"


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


FIND_AB, FLOW = Number("OP = 52 and the radius is 15. Find AB."), Number("What is the maximum flow?", whole=True)


@pytest.mark.parametrize(
    ("reader", "text", "meant"),
    [
        (RESULT, "Black (to move) is stalemated", None),
        (RESULT, "White, who is to move, is in checkmate", None),
        (RESULT, "Checkmate, White wins", "white"),
        (RESULT, "Winner: White", "white"),
        (CONVEXITY, "concave (up)", "convex"),
        (CONVEXITY, "The function is convex on (1.5, 4.1).", "convex"),
        (PARITY, "Even so, the function is lopsided", None),
        (CONNECTED, "'no'", "no"),
        *((FIND_AB, text, None) for text in ("AB² = 2479", "AB/2 = 24.9", "OP = 52", r"0.\overline{3}")),
        (FIND_AB, "h = 15, so AB = 49.79", 49.79),
        (FIND_AB, "BA = 12", 12),
        (FIND_AB, r"\overline{AB} = 12.31", 12.31),
        (FIND_AB, "7.5(1+√9)", 30),
        (FIND_AB, r"\frac{15}{2}(1+\sqrt{9})", 30),
        (FIND_AB, "12 sq. units", 12),
        (FLOW, "The sink capacity is 29, which is only an upper bound", None),
        (FLOW, "<= 22", None),
        (FLOW, "The maximum flow is 22. The paths carry 12, 3 and 7.", 22),
        (FLOW, "The maximum possible flow is 22", 22),
    ],
)
def test_a_statement_counts_only_if_it_is_about_what_was_asked(reader, text, meant):
    try:
        assert reader.read(text) == meant
    except InvalidCall:
        assert meant is None
