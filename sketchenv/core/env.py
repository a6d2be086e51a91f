"""The base of every env: budget, tasks, tool calls and snapshots."""

import copy
import inspect
import warnings
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Part
from sketchenv.core.actions import ActionReader
from sketchenv.core.baselines import Baselines
from sketchenv.core.code_runner import NO_CODE_RUNNER, CodeRunner, Evidence
from sketchenv.core.fixed import FixedOptions
from sketchenv.core.judge import NO_JUDGE, Judge
from sketchenv.core.rewards import Reward, Standing, StateFunction
from sketchenv.tools import InvalidCall, Tool, ToolCall
from sketchenv.util.checks import check_choice, check_count

Observation = dict[str, np.ndarray]
Problem = dict[str, Any]
ENDLESS = 2**53  # training tasks are numbered below this, which JSON holds exactly


class Outcome(NamedTuple):
    """What became of an action."""

    feedback: str = ""
    invalid: bool = False
    finished: bool = False
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Snapshot:
    """All that an episode's future depends on. It can be pickled, and restored any number of times."""

    rules: tuple[str, dict[str, Any]]
    episode: dict[str, Any]
    state: Any
    random_state: Mapping[str, Any]
    recording: Any = None  # the episode as played up to here, if it is being recorded


class SketchEnv(gym.Env[Observation, Any], metaclass=FixedOptions):
    """An env that takes arrays and tool calls through one `step`.

    A task defines how a numbered task becomes a *problem* (`_generate`), how a problem becomes a state
    (`_begin`), its rules (`_apply`), its pictures (`_images`) and its score (`_measure`).
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    tools: tuple[Tool, ...]
    dialogue = Dialogue()
    baselines = Baselines()
    judge: Judge = NO_JUDGE
    code_runner: CodeRunner = NO_CODE_RUNNER
    term_names: ClassVar[tuple[str, ...]] = ("score", "steps", "refusals")  # what `terms` returns
    image_keys: ClassVar[tuple[str, ...]] = ("canvas",)
    fixed: ClassVar[tuple[str, ...]] = ("num_tasks",)  # with the options, see `FixedOptions`
    _EPISODE_FIELDS: ClassVar[tuple[str, ...]] = (
        "task",
        "problem",
        "steps",
        "refusals",
        "running",
        "finished",
        "metrics",
    )

    def __init__(
        self,
        *,
        shape: tuple[int, int],
        action_space: spaces.Space[Any],
        budget: int,
        test_tasks: int,
        own_tasks: int | None = None,
        settings: Mapping[str, Any] | None = None,
        split: str = "train",
        render_mode: str | None = None,
        reward: Mapping[str, float] | StateFunction | str | None = None,
        reward_at: str = "step",
        shaping: Mapping[str, float] | StateFunction | str | None = None,
        gamma: float | None = None,
    ) -> None:
        """`own_tasks` counts a user's tasks, which replace the split. `settings` are the options, as JSON
        values, that change the rules: with a problem and the actions, they determine an episode.
        """
        check_choice("split", split, ("train", "test"))
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        if gamma is not None and shaping is None:
            warnings.warn("gamma has no effect without shaping", stacklevel=2)
        self.split, self.render_mode, self.shape = split, render_mode, shape
        self.budget = check_count("budget", budget)
        self.num_tasks = own_tasks or (test_tasks if split == "test" else None)
        self.settings = {"budget": self.budget, **(settings or {})}
        self.action_space, self._read_action = action_space, ActionReader(action_space)
        images = {key: spaces.Box(0, 255, (*shape, 3), np.uint8) for key in self.image_keys}
        self.observation_space: Any = spaces.Dict({**images, "progress": spaces.Box(0, 1, (1,), np.float32)})

        self.task: int | None = None  # None for a problem that was passed to reset
        self.problem: Problem = {}  # may hold the answer: agents must not read it
        self.state: Any = None
        self.steps, self.refusals, self.running = 0, 0, False
        self.recording: Any = None  # an `Episode`, kept here by RecordEpisodes so that it follows snapshots
        self.finished = False  # true once a move, and not just the budget, has ended the episode
        is_default = reward is None and shaping is None and reward_at == "step"
        self._reward = None if is_default else Reward(self.term_names, reward, reward_at, shaping, gamma)
        self._standing = Standing(0, 0, {})
        self.metrics: dict[str, float] = {}

    @abstractmethod
    def _generate(self, task: int) -> Problem:
        """The content of a task, as arrays and JSON values. Changes nothing."""

    def _read_problem(self, **fields: Any) -> Problem:
        """Check a problem that was passed as reset options. Changes nothing."""
        return fields

    @abstractmethod
    def _begin(self, problem: Problem) -> None:
        """Set `state` for a new episode."""

    @abstractmethod
    def _apply(self, action: Any) -> Outcome:
        """Play a checked member of `action_space`."""

    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        """Play a checked call. A task overrides this for tools that have no array form."""
        return self._apply(self._encode(tool, values))

    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        if not tool.arguments:
            raise InvalidCall(f"{tool.name} has no array form.")
        if isinstance(self.action_space, spaces.Discrete):
            return int(tool.to_array(values, 1)[0])
        array = tool.to_array(values, int(np.prod(self.action_space.shape or ()))).reshape(self.action_space.shape)
        return array if isinstance(self.action_space, spaces.Box) else array.astype(np.int64)

    def _finish(self, outcome: Outcome) -> Outcome:
        """Do what only the last step may, such as asking the judge. Gets and returns that step's outcome."""
        return outcome

    @abstractmethod
    def _images(self) -> tuple[np.ndarray, ...]:
        """The pictures named by `image_keys`. Views will do: the base copies them."""

    @abstractmethod
    def _measure(self) -> dict[str, float]:
        """The "score" so far, and any terms of it."""

    @abstractmethod
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        """A strong next move, found by solving the task. It depends only on the state and the arguments."""

    @abstractmethod
    def instruction(self) -> str:
        """The task, in words for a model."""

    def briefing(self) -> list[Part]:
        """Text and pictures that hold for the whole episode."""
        return []

    def situation(self) -> list[Part]:
        """Text and pictures of the present state."""
        return ["Canvas:", self.observe()["canvas"]]

    def to_call(self, action: Any) -> ToolCall:
        """The tool call nearest to an array action."""
        return self.tools[0].from_array(self._read_action(action))

    def to_action(self, call: ToolCall) -> Any:
        """The array action that equals a call, or `InvalidCall`."""
        return self._encode(*self._validate(call))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a task: the one that the seed picks, `options["task"]`, or a problem given field by field."""
        fields = {key: value for key, value in (options or {}).items() if key != "reset_mask" and value is not None}
        task = fields.pop("task", None)
        if task is not None:
            task = check_count("task", task, 0, (self.num_tasks or ENDLESS) - 1)
        if fields:
            self._check_fields(fields, task)
        super().reset(seed=seed)
        if task is None and not fields:
            task = int(self.np_random.random() * (self.num_tasks or ENDLESS))
        problem = self._read_problem(**fields) if task is None else self._generate(task)

        self._begin(problem)
        self.task, self.problem, self.steps, self.refusals, self.running = task, problem, 0, 0, True
        self.metrics, self.recording, self.finished = self._measure(), None, False
        self._take_stock()
        info = {**self._standing.terms, **self.metrics, "invalid": False, "task": -1 if task is None else task}
        return self.observe(), info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play a member of `action_space` or a `ToolCall`. A bad call costs a step; a bad array raises."""
        if not self.running:
            self.require_running()
        if isinstance(action, ToolCall):
            try:
                outcome = Outcome(finished=True) if action.stop else self._call(*self._validate(action))
            except InvalidCall as mistake:
                outcome = Outcome(str(mistake), invalid=True)
        else:
            outcome = self._apply(self._read_action(action))
        reward, info = self.settle(outcome)
        return self.observe(), reward, not self.running, False, info

    def settle(self, outcome: Outcome) -> tuple[float, dict[str, Any]]:
        """Count a step whose action has been applied, alone or in a batch. Returns its reward and info."""
        if outcome.finished or self.steps + 1 == self.budget:
            outcome = self._finish(outcome)
        self.steps += 1
        self.refusals += outcome.invalid
        self.finished = outcome.finished
        self.running = not outcome.finished and self.steps < self.budget
        before, self.metrics = self.metrics, self._measure()
        info = {**self.metrics, "invalid": outcome.invalid}
        if outcome.feedback:
            info["feedback"] = outcome.feedback  # type: ignore[assignment]
        if outcome.evidence:
            info["evidence"] = outcome.evidence  # type: ignore[assignment]
        if self._reward is None:
            return self.metrics["score"] - before["score"], info
        standing, self._standing = self._standing, self._reward.standing(self)
        return self._reward.pay(standing, self._standing, not self.running), self._standing.terms | info

    def _take_stock(self) -> None:
        if self._reward:
            self._standing = self._reward.standing(self)

    def terms(self) -> dict[str, float]:
        """Every quantity that a reward or a potential can weigh."""
        return {**self.metrics, "steps": float(self.steps), "refusals": float(self.refusals)}

    def observe(self) -> Observation:
        """The current observation, in fresh arrays."""
        observation = dict(zip(self.image_keys, map(np.ndarray.copy, self._images())))  # noqa: B905
        observation["progress"] = progress = np.empty(1, np.float32)
        progress[0] = self.steps / self.budget
        return observation

    def render(self) -> Any:
        """The observation's pictures, side by side."""
        self._require_reset()
        return np.hstack(self._images()) if self.render_mode else None

    def close(self) -> None:
        self.code_runner.close()

    def snapshot(self) -> Snapshot:
        self._require_reset()
        episode = {name: getattr(self, name) for name in self._EPISODE_FIELDS}
        state, recording = copy.deepcopy(self.state), self.recording and self.recording.branch()
        return Snapshot(self._rules(), episode, state, self.np_random.bit_generator.state, recording)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this env, or of another with the same settings."""
        if snapshot.rules != self._rules():
            raise ValueError(f"the snapshot is of {snapshot.rules}, but this env is {self._rules()}")
        self._adopt(snapshot.state)
        vars(self).update(snapshot.episode)
        self.recording = snapshot.recording and snapshot.recording.branch()
        self.np_random.bit_generator.state = snapshot.random_state
        self._take_stock()

    def _adopt(self, state: Any) -> None:
        self.state = copy.deepcopy(state)

    def _rules(self) -> tuple[str, dict[str, Any]]:
        return type(self).__name__, self.settings

    def require_running(self) -> None:
        if not self.running:
            self._require_reset()
            raise gym.error.ResetNeeded("the episode has ended: call reset() or restore() before step()")

    def _require_reset(self) -> None:
        if not self.metrics:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")

    def _check_fields(self, fields: dict[str, Any], task: int | None) -> None:
        signature = inspect.signature(self._read_problem)
        usage = f'reset takes the option "task", or else a problem with the fields {list(signature.parameters)}'
        try:
            signature.bind(**fields)
        except TypeError as error:
            raise ValueError(f"{usage}, but got {list(fields)}") from error
        if task is not None:
            raise ValueError(f"{usage}, but got both")

    def _validate(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        if call.error:
            raise InvalidCall(call.error)
        for tool in self.tools:
            if tool.name == call.tool:
                return tool, tool.validate(call.arguments)
        names = ", ".join(tool.name for tool in self.tools)
        raise InvalidCall(f"There is no tool named {str(call.tool)[:40]!r}. Use one of: {names}.")
