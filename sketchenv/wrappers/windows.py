"""Painting through a *window*: a small square where the canvas is wrong, in which a plain network can place a stroke.

A window is a function of the observation alone. It is turned to lie along the reference's edges, so a policy need not
learn each direction anew, and it shrinks as the episode goes on.
"""

import copy
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.raster import LEAST_RADIUS, RED, START_RADIUS, STROKE_SIZE, radius_span
from sketchenv.canvas.rng import uniform
from sketchenv.core.actions import read_actions
from sketchenv.core.env import Observation

CELLS, CHANNELS = 8, 3  # along a side of the view, and the values of each cell
VIEW_SIZE, VIEW_LIMIT = CELLS * CELLS * CHANNELS + 2, 8
X, Y, REACH, ANGLE = range(4)  # of a window: its centre and half of its side in pixels, and its direction
ALONG, ACROSS, TURN, LENGTH, WIDTH, BEND, OPACITY = range(7)  # of an action
FIRST_REACH, LAST_REACH = 0.3, 0.035  # of the canvas's shorter side
CANDIDATES = 16
CONTRAST = 48  # levels of a byte that make one unit of the view
REWARD_UNIT = 0.03  # of the reward in a window as large as the canvas


class Windows:
    """The present window of each of `count` painting envs, whose spaces are given."""

    def __init__(self, observation_space: Any, action_space: Any, count: int) -> None:
        has_pictures = isinstance(observation_space, gym.spaces.Dict) and "reference" in observation_space.spaces
        if not (has_pictures and action_space.shape == (STROKE_SIZE,)):
            raise ValueError("a stroke window goes around a painting env, inside any wrapper that changes its spaces")
        self.view_space = gym.spaces.Box(-VIEW_LIMIT, VIEW_LIMIT, (VIEW_SIZE,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (OPACITY + 1,), np.float32)
        self._count, self._side = count, min(observation_space["canvas"].shape[:2])
        self._seen: tuple[np.ndarray, ...] = ()  # the canvases, the references and the windows

    def look(self, observations: Observation) -> np.ndarray:
        """Move the windows for a batch of `observations`, and return the views through them."""
        views, self._seen = _look(observations)
        return views

    def strokes(self, actions: Any) -> np.ndarray:
        """The strokes that `actions` stand for, in the present windows."""
        if not self._seen:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        canvases, references, windows = self._seen
        return _strokes(canvases, references, windows, read_actions(self.action_space, actions, (self._count,)))

    def scaled(self, rewards: Any) -> np.ndarray:
        """The `rewards` of strokes in the present windows, at a scale near 1 whatever a window's size."""
        shares = 2 * self._seen[2][:, REACH] / self._side
        return np.arcsinh(rewards / (REWARD_UNIT * shares**1.5))


class Rewinding:
    """Gives a wrapper snapshots that hold its windows. The env's own would leave those as they are."""

    unwrapped: Any
    _windows: Windows

    def snapshot(self) -> Any:
        """Save the episode and its window, for `restore`."""
        return self.unwrapped.snapshot(), copy.deepcopy(self._windows)

    def restore(self, snapshot: Any) -> None:
        """Go back to a `snapshot` of this wrapper."""
        self.unwrapped.restore(snapshot[0])
        self._windows = copy.deepcopy(snapshot[1])


class StrokeWindow(Rewinding, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """A painting env as a small problem, which stock algorithms learn with a plain network.

    The wrapper picks a *window*: a square where the canvas is wrong, turned along the reference's edges.

    - The observation is float32 (194,): the window as 8 by 8 cells, each with the reference's brightness, the canvas's
      and their difference in colour; then the window's size and the progress.
    - The action is 7 values from -1 to 1, for a stroke in the window: its place along and across, its turn, length,
      width, bend and opacity. Its colour is solved by least squares.
    - The reward is `asinh` of the env's, scaled by the window's size. `info["score"]` is unchanged.
    - To rewind, use the wrapper's own `snapshot` and `restore`, which hold the window too.

    Args:
        env: A painting env.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._windows = Windows(env.observation_space, env.action_space, 1)
        self.observation_space, self.action_space = self._windows.view_space, self._windows.action_space
        _refuse_pens(getattr(env.unwrapped, "used_values", None))

    @override
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._windows.look(_as_batch(observation))[0], info

    @override
    def step(self, action: np.ndarray) -> Any:
        observation, reward, *rest = self.env.step(self._windows.strokes(np.asarray(action)[None])[0])
        scaled = self._windows.scaled(reward).item()
        return self._windows.look(_as_batch(observation))[0], scaled, *rest


class VectorStrokeWindow(Rewinding, VectorWrapper):
    """`StrokeWindow` for a vector env on the CPU, in any autoreset mode. `final_obs` is a view too."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self._windows = Windows(env.single_observation_space, env.single_action_space, env.num_envs)
        self.single_observation_space, self.single_action_space = self._windows.view_space, self._windows.action_space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        if hasattr(env.unwrapped, "device"):
            raise ValueError("a stroke window works on arrays: leave out device=")
        _refuse_pens(env.unwrapped.get_attr("used_values")[0])  # type: ignore[attr-defined]

    @override
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        return self._windows.look(observations), infos

    @override
    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self.env.step(self._windows.strokes(actions))
        scaled = self._windows.scaled(rewards)
        for index in np.flatnonzero(infos.get("_final_obs", ())):
            infos["final_obs"][index] = _look(_as_batch(infos["final_obs"][index]))[0][0]
        return self._windows.look(observations), scaled, terminated, truncated, infos


def _refuse_pens(used_values: int | None) -> None:
    if used_values:
        raise ValueError("a stroke window chooses widths and colours, which a pen lacks: use a painting env")


def _as_batch(observation: Observation) -> Observation:
    return {key: array[None] for key, array in observation.items()}


def _look(observations: Observation) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    canvases, references = observations["canvas"], observations["reference"]
    windows, views = np.empty((len(canvases), 4)), np.empty((len(canvases), VIEW_SIZE), np.float32)
    _place_and_view(canvases, references, observations["progress"], windows, views)
    return views.clip(-VIEW_LIMIT, VIEW_LIMIT), (canvases, references, windows)


@inlined
def _pixel(picture: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """The nearest pixel to a point, which may lie outside."""
    row, column = min(max(int(y), 0), picture.shape[0] - 1), min(max(int(x), 0), picture.shape[1] - 1)
    return float(picture[row, column, 0]), float(picture[row, column, 1]), float(picture[row, column, 2])


@inlined
def _sample(canvas: np.ndarray, reference: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """At a point: the reference's brightness, the canvas's, and their mean difference in colour."""
    wanted, drawn = _pixel(reference, x, y), _pixel(canvas, x, y)
    error = abs(wanted[0] - drawn[0]) + abs(wanted[1] - drawn[1]) + abs(wanted[2] - drawn[2])
    return (wanted[0] + wanted[1] + wanted[2]) / 3, (drawn[0] + drawn[1] + drawn[2]) / 3, error / 3


@kernel
def _place_and_view(
    canvases: np.ndarray, references: np.ndarray, progress: np.ndarray, windows: np.ndarray, views: np.ndarray
) -> None:
    for index in range(len(canvases)):
        canvas, reference, window = canvases[index], references[index], windows[index]
        _place(canvas, reference, progress[index, 0], window)
        _view(canvas, reference, window, views[index])
        views[index, -2] = math.log2(window[REACH] / min(canvas.shape[0], canvas.shape[1])) + 3
        views[index, -1] = 2 * progress[index, 0] - 1


@kernel
def _place(canvas: np.ndarray, reference: np.ndarray, progress: float, window: np.ndarray) -> None:
    """Of some random places, the one with the most error about it."""
    height, width, _ = canvas.shape
    seed = int(progress * 2**20) * 2**20 + int(reference[height // 2].sum()) % 2**20
    rng = np.full(1, seed, np.uint64)
    share = FIRST_REACH * (LAST_REACH / FIRST_REACH) ** math.sqrt(progress)
    reach, worst = max(share * min(height, width) * 2 ** (uniform(rng) - 0.5), CELLS / 4), -1.0
    for _ in range(CANDIDATES):
        x, y, error = width * uniform(rng), height * uniform(rng), 0.0
        for down in (-0.4, 0.0, 0.4):
            for across in (-0.4, 0.0, 0.4):
                error += _sample(canvas, reference, x + across * reach, y + down * reach)[2]
        if error > worst:
            worst, window[X], window[Y] = error, x, y
    window[REACH], window[ANGLE] = reach, _edge_direction(canvas, reference, window[X], window[Y], reach)


@inlined
def _edge_direction(canvas: np.ndarray, reference: np.ndarray, x: float, y: float, reach: float) -> float:
    """The direction in which the reference changes least about a point, by its structure tensor."""
    step, squares, products, slope_x, slope_y = max(reach / 4, 1.0), 0.0, 0.0, 0.0, 0.0
    for down in range(-2, 3):
        for across in range(-2, 3):
            at_x, at_y = x + across * step, y + down * step
            dx = _sample(canvas, reference, at_x + step, at_y)[0] - _sample(canvas, reference, at_x - step, at_y)[0]
            dy = _sample(canvas, reference, at_x, at_y + step)[0] - _sample(canvas, reference, at_x, at_y - step)[0]
            squares, products = squares + dx * dx - dy * dy, products + 2 * dx * dy
            slope_x, slope_y = slope_x + dx, slope_y + dy
    angle = math.atan2(products, squares) / 2 + math.pi / 2
    is_brighter_across = slope_y * math.cos(angle) - slope_x * math.sin(angle) > 0
    return angle if is_brighter_across else angle + math.pi  # so the brighter side is always the same one


@kernel
def _view(canvas: np.ndarray, reference: np.ndarray, window: np.ndarray, view: np.ndarray) -> None:
    """Each cell is the mean of four samples. Brightness is relative to the reference's mean in the window."""
    cells = view[: CELLS * CELLS * CHANNELS].reshape(CHANNELS, CELLS, CELLS)
    cos, sin = window[REACH] * math.cos(window[ANGLE]), window[REACH] * math.sin(window[ANGLE])
    cells[:] = 0
    for row in range(2 * CELLS):
        for column in range(2 * CELLS):
            along, across = (column + 0.5) / CELLS - 1, (row + 0.5) / CELLS - 1
            x, y = window[X] + along * cos - across * sin, window[Y] + along * sin + across * cos
            values = _sample(canvas, reference, x, y)
            for channel in range(CHANNELS):
                cells[channel, row // 2, column // 2] += values[channel] / (4 * CONTRAST)
    cells[:2] -= cells[0].mean()


@kernel
def _strokes(canvases: np.ndarray, references: np.ndarray, windows: np.ndarray, actions: np.ndarray) -> np.ndarray:
    strokes = np.empty((len(actions), STROKE_SIZE), np.float32)
    for index in range(len(actions)):
        _stroke(canvases[index], references[index], windows[index], actions[index], strokes[index])
    return strokes


@kernel
def _stroke(
    canvas: np.ndarray, reference: np.ndarray, window: np.ndarray, action: np.ndarray, stroke: np.ndarray
) -> None:
    height, width, _ = canvas.shape
    reach, cos, sin = window[REACH], math.cos(window[ANGLE]), math.sin(window[ANGLE])
    x = window[X] + reach * (action[ALONG] * cos - action[ACROSS] * sin)
    y = window[Y] + reach * (action[ALONG] * sin + action[ACROSS] * cos)
    angle, half = window[ANGLE] + action[TURN] * math.pi / 2, 0.8 * reach * 4 ** action[LENGTH]
    cos, sin, bend = math.cos(angle), math.sin(angle), action[BEND] * half / 2
    radius = max(reach / 4 * 6 ** action[WIDTH], LEAST_RADIUS)
    opacity = min(max(0.9 + action[OPACITY], 0.0), 1.0)

    for point in range(3):
        along, across = (point - 1) * half, bend if point == 1 else -bend
        stroke[2 * point] = (x + along * cos - across * sin) / width
        stroke[2 * point + 1] = (y + along * sin + across * cos) / height
    stroke[START_RADIUS:RED:2] = (radius - LEAST_RADIUS) / radius_span(height, width)
    stroke[START_RADIUS + 1 : RED : 2] = opacity

    stroke[RED:] = 0  # the least-squares colour, over 27 points of the stroke
    for step in range(-4, 5):
        for side in range(-1, 2):
            along, across = step / 4 * half, side * 0.6 * radius - bend * (step / 4) ** 2
            at_x, at_y = x + along * cos - across * sin, y + along * sin + across * cos
            wanted, drawn = _pixel(reference, at_x, at_y), _pixel(canvas, at_x, at_y)
            for channel in range(3):
                stroke[RED + channel] += (wanted[channel] - (1 - opacity) * drawn[channel]) / (27 * 255)
    stroke[RED:] /= max(opacity, 0.01)
