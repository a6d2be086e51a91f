"""Wrappers as a user would write them, for `--wrapper own_wrappers:Ink`."""

import gymnasium as gym
import numpy as np


class Charge(gym.Wrapper):
    """Charges for the width of each stroke."""

    def __init__(self, env, price=1.0):
        super().__init__(env)
        self.price = price

    def cost(self, strokes):
        return self.price * (strokes[..., 6] + strokes[..., 8])

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - self.cost(action), *rest


class Ink(Charge):
    def preview(self, actions):
        rewards, terms = self.env.preview(actions)
        return rewards - self.cost(actions), terms


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Red(gym.ActionWrapper):
    """The policy gives a stroke's shape, and the colour is always red."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = gym.spaces.Box(0, 1, (10,))

    def action(self, action):
        return np.concatenate([action, [1, 0, 0]])
