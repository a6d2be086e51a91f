"""A whole env: point at the larger of two discs."""

from random import Random

import gymnasium as gym
import numpy as np

from sketchenv.canvas.shapes import Drawing
from sketchenv.core import Argument, Outcome, SketchEnv, Tool

POINT = Tool("point", "Point at one place.", (Argument.scaled("at", "[x, y] from the top left", 1000, (0, 1)),))
SIZE, RED = 96, (220, 40, 40)


class LargerDisc(SketchEnv):
    tools = (POINT,)

    def __init__(self, budget=3, **common):
        space = gym.spaces.Box(0, 1, (2,), np.float32)
        super().__init__(shape=(SIZE, SIZE), action_space=space, budget=budget, test_tasks=20, **common)

    def _generate(self, task):
        rng = Random(f"{self.split}/{task}")
        xs = rng.sample([0.25, 0.75], 2)
        return {"discs": [[x, rng.uniform(0.25, 0.75), radius] for x, radius in zip(xs, (0.2, 0.1), strict=True)]}

    def _begin(self, problem):
        drawing = Drawing(SIZE, SIZE)
        for disc in problem["discs"]:
            drawing.circle(*disc, RED)
        self.state = {"canvas": drawing.pixels, "hit": False}

    def _apply(self, action):
        x, y, radius = self.problem["discs"][0]
        self.state["hit"] = bool(np.hypot(action[0] - x, action[1] - y) <= radius)
        return Outcome("Yes." if self.state["hit"] else "Not there.", finished=self.state["hit"])

    def _images(self):
        return (self.state["canvas"],)

    def _measure(self):
        return {"score": float(self.state["hit"])}

    def instruction(self):
        return "Point at the larger disc."

    def expert(self, seed=0, effort=1.0):
        rows, columns = np.nonzero((self.state["canvas"] == RED).all(2))
        on_larger = (columns < SIZE / 2) == (np.median(columns) < SIZE / 2)
        return self.to_call(np.array([columns[on_larger].mean(), rows[on_larger].mean()]) / SIZE)


gym.register("LargerDisc-v0", entry_point="new_env:LargerDisc")
