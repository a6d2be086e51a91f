import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv.core import InvalidCall
from sketchenv.envs.sketchpad.answers import read_letter, read_number
from sketchenv.envs.sketchpad.formulas import evaluate

PROSE = {
    "Parity": {
        "odd": ["Not even\u2014it is odd"],
        "even": ["Even.", "The function is **even**, not odd.", r"\boxed{\text{even}}"],
        "neither": ["neither", "It is neither even nor odd.", "not even and not odd"],
        None: ["not even", "even or odd", "even, odd, neither", "maybe odd", ""],
    },
    "Convexity": {
        "convex": ["It's convex, not concave", "concave up"],
        None: ["It fails to be convex", "not convex", "convex and concave"],
    },
    "Connectivity": {
        "yes": ["Yes, they are connected.", "There is a path: 1, 4, 2", "True", "They lie in the same component"],
        "no": [
            "No.",
            "No \u2014 they are not connected.",
            "No there is no path",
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
        ],
        "draw": ["It is a draw", "Black is stalemated, so there is no winner"],
        None: ["white, black, draw", "White did not win", "Checkmated: White", "White has a rook"],
    },
}


@pytest.mark.parametrize(
    ("name", "answer", "text"), [(n, a, text) for n in PROSE for a, texts in PROSE[n].items() for text in texts]
)
def test_prose_is_read_with_care_for_negation(name, answer, text):
    env = gym.make(f"Sketchpad-{name}-v0")
    if answer is None:
        with pytest.raises(InvalidCall, match="ambiguous"):
            env._read_answer(text)
    else:
        assert env._read_answer(text) == answer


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
        *[
            (text, None)
            for text in (
                "7 or 8",
                "12 (3+4+5)",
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
    options = ["Open", "Half open"]
    assert [read_letter(text, options) for text in ("(b)", "B.", "The answer is B", "half open", "(A) Open")] == [
        *"BBBBA"
    ]
    for text in ("(A) (B)", "A and B", "A, B", "(B) open", "not (A)", "(C)", "Option A is incorrect", "A butterfly"):
        with pytest.raises(InvalidCall):
            read_letter(text, options)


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
