"""An env with a native batch: walk along a row of cells to the green one."""

from random import Random
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np

from sketchenv.core import Argument, Outcome, Tool
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.kernels import next_env, row_of, show
from sketchenv.vector.making import batch_of

WALK = Tool("walk", "Walk one cell.", (Argument.choice("way", "Which way", ("left", "right")),))
CELLS, SIDE = 64, 16  # a cell is one column of pixels
WHITE, GREEN, BLUE = np.array([(255, 255, 255), (0, 160, 0), (0, 0, 255)], np.uint8)
MOVED, ARRIVED, BLOCKED = range(3)


class Row(NamedTuple):
    places: np.ndarray  # the walker's cell and the goal's
    terms: np.ndarray
    canvas: np.ndarray

    @property
    def pictures(self):
        return (self.canvas,)


@numba.njit(nogil=True)
def walk(row, action):
    here, goal = row.places
    there = here + 2 * action - 1
    if not 0 <= there < CELLS:
        return BLOCKED
    row.canvas[:, here], row.canvas[:, there] = WHITE, BLUE
    row.places[0], row.terms[0] = there, there == goal
    return ARRIVED if there == goal else MOVED


@numba.njit(nogil=True)
def walk_all(rows, work):
    index = next_env(work)
    while index >= 0:
        row = row_of(rows, work.rows[index])
        work.outcomes[index] = walk(row, work.actions[index])
        show(row.canvas, work, 0, index)
        index = next_env(work)


class Corridor(ArrayEnv):
    tools = (WALK,)
    state_terms = metric_names = ("score",)
    outcomes = (Outcome(), Outcome("You have arrived.", finished=True), Outcome("That is a wall.", invalid=True))

    def __init__(self, **common):
        space, shape = gym.spaces.Discrete(2), (SIDE, CELLS)
        super().__init__(shape=shape, action_space=space, budgets={1: CELLS}, mixture=(1,), test_tasks=20, **common)
        self.state = Row(np.zeros(2, np.int64), np.zeros(1), np.zeros((*shape, 3), np.uint8))

    def generate_at(self, level, task):
        goals = range(self.split == "test", CELLS, 2)  # the two splits share none
        rng = Random(task)
        goal = rng.choice(goals)
        return {"places": [(goal + rng.randrange(1, CELLS)) % CELLS, goal]}

    def _begin(self, problem):
        row, (start, goal) = self.state, problem["places"]
        row.places[:], row.terms[:], row.canvas[:] = (start, goal), 0, WHITE
        row.canvas[:, start], row.canvas[:, goal] = BLUE, GREEN

    def _apply(self, action):
        return self.outcomes[walk(self.state, action)]

    def play_batch(self, states, work):
        walk_all(states, work)

    def instruction(self):
        return "Walk the blue line to the green one."

    def expert(self, seed=0, effort=1.0):
        walker, goal = ((self.state.canvas[0] == colour).all(1).argmax() for colour in (BLUE, GREEN))
        return self.to_call(int(goal > walker))


corridor_batch = batch_of(Corridor)
gym.register("Corridor-v0", entry_point=Corridor, vector_entry_point=corridor_batch)

if __name__ == "__main__":
    native, plain = gym.make_vec("Corridor-v0", 64), gym.make_vec("Corridor-v0", 64, "sync")
    native.reset(seed=0), plain.reset(seed=0)
    arrivals = 0
    for actions in np.random.default_rng(0).integers(2, size=(200, 64)):
        (seen, rewards, *_), (expected, expected_rewards, *_) = native.step(actions), plain.step(actions)
        assert (seen["canvas"] == expected["canvas"]).all()
        assert (rewards == expected_rewards).all()
        arrivals += rewards.sum()
    print(f"{type(native).__name__} equals {type(plain).__name__}, over {arrivals:.0f} arrivals.")
