"""What the base class does for an env that a user writes."""

import numpy as np
import pytest
from gymnasium import spaces

from sketchenv.core import Argument, Outcome, SketchEnv, Tool, ToolCall

NUMBER, SIDE = Argument.integer("number", "", 0, 9), Argument.choice("side", "", ("left", "right"))


class Echo(SketchEnv):
    """Keeps the last action as its state."""

    def __init__(self, space, *arguments):
        self.tools = (Tool("say", "", arguments),)
        super().__init__(shape=(16, 16), action_space=space, budget=9, test_tasks=1)
        self.reset()

    def _generate(self, task):
        return {}

    def _begin(self, problem):
        self.state = None

    def _apply(self, action):
        self.state = np.asarray(action).tolist()
        return Outcome()

    def _images(self):
        return (np.zeros((16, 16, 3), np.uint8),)

    def _measure(self):
        return {"score": 0.0}

    def instruction(self):
        return ""

    def expert(self, seed=0, effort=1.0):
        return ToolCall(stop=True)


@pytest.mark.parametrize(
    ("space", "arguments", "values", "action"),
    [
        (spaces.Discrete(10), [NUMBER], {"number": 7}, 7),
        (spaces.Discrete(3, start=7), [NUMBER], {"number": 9}, 9),
        (spaces.Discrete(2), [SIDE], {"side": "right"}, 1),
        (spaces.Box(0, 9, (1,)), [NUMBER], {"number": 7}, [7]),
        (spaces.MultiDiscrete([2, 10]), [SIDE, NUMBER], {"side": "right", "number": 7}, [1, 7]),
        (spaces.Box(0, 9, (2,)), [NUMBER, Argument.scaled("at", "", 10, (0,))], {"number": 7, "at": [5]}, [0.5, 7]),
    ],
)
def test_a_call_and_its_array_reach_the_rules_alike(space, arguments, values, action):
    env = Echo(space, *arguments)
    for move in (ToolCall("say", values), action):
        env.reset(), env.step(move)
        assert env.state == action
    assert env.to_call(action) == ToolCall("say", values)


@pytest.mark.parametrize("arguments", [[Argument.text("number", "", 9)], [SIDE, NUMBER]])
def test_an_argument_with_no_place_in_the_array_is_named(arguments):
    values = {"side": "left", "number": 7}
    with pytest.raises(TypeError, match="number of say has no place"):
        Echo(spaces.Discrete(10), *arguments).step(ToolCall("say", {a.name: values[a.name] for a in arguments}))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_are_clipped_whatever_their_type(dtype):
    env = Echo(spaces.Box(0, 1, (2,)))
    env.step(np.array([5, -3], dtype))
    assert env.state == [1, 0]


@pytest.mark.parametrize(
    ("space", "low", "high"),
    [
        (spaces.Box(-3, 5, (2,)), -3, 5),
        (spaces.Box(-np.inf, np.inf, (2,)), -1, 1),
        (spaces.Discrete(3, start=7), 7, 9),
        (spaces.MultiDiscrete([2, 10]), 0, 9),
    ],
)
def test_the_random_control_spans_the_action_space(space, low, high):
    env = Echo(space)
    moves = [next(env.baselines.controls["random"](env, seed)) for seed in range(300)]
    assert all(move in space for move in moves)
    assert (np.min(moves), np.max(moves)) == pytest.approx((low, high), abs=0.1)
