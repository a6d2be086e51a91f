import gymnasium as gym
import numpy as np
import torch

from sketchenv.core import Outcome, SketchEnv, ToolCall
from sketchenv.envs.easel.brush import BRUSH, stroke_space
from sketchenv.training import checkpoint
from sketchenv.training.loop import train
from sketchenv.training.networks.stroke_head import StrokeHead
from sketchenv.training.policy import Policy

START_X, LAST = 0, 12  # the first is decided by picking a cell, and the other by a Gaussian
ACTIONS = StrokeHead.actions


class PaidLater(SketchEnv):
    """The second step pays for two values of the first stroke, which the canvas shows in between."""

    tools = (BRUSH,)

    def __init__(self, budget=2, **options):
        super().__init__(shape=(8, 8), action_space=stroke_space(), budget=budget, test_tasks=40, **options)

    def _generate(self, task):
        return {}

    def _begin(self, problem):
        self.state = 0.0

    def _apply(self, action):
        if self.steps == 0:
            self.state = float(action[START_X] + action[LAST]) / 2
        return Outcome()

    def _images(self):
        canvas = np.full((8, 8, 3), 255 * self.state, np.uint8)
        canvas[..., 0] = 32 * np.arange(8)  # so that the columns can be told apart
        return (canvas,)

    def _measure(self):
        return {"score": self.state * (self.steps == 2)}

    def instruction(self):
        return ""

    def expert(self, seed=0, effort=1.0):
        return ToolCall(stop=True)


def test_sac_learns_a_pick_and_a_value_from_a_later_reward(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "PaidLater-v0", gym.envs.registration.EnvSpec("PaidLater-v0", PaidLater))
    but_offset = torch.arange(15) != 2  # which could make up for a wrong cell
    monkeypatch.setattr(StrokeHead, "actions", lambda head, choices: ACTIONS(head, choices * but_offset))
    hyper = {"num_envs": 8, "batch_size": 32, "learning_starts": 64, "width": 8, "buffer_megabytes": 1}
    hyper |= {"learning_rate": 5e-3, "tau": 0.2, "reward_scale": 5.0}
    train("PaidLater-v0", "sac", tmp_path, steps=1000, hyper=hyper)
    env, policy, strokes = PaidLater(), Policy(checkpoint.load(tmp_path)), []
    for task in range(40):
        env.reset(options={"task": task})
        strokes.append(next(policy.moves(env)))
    assert np.mean(strokes, axis=0)[[START_X, LAST]].min() > 0.7  # an untrained policy has 0.5
