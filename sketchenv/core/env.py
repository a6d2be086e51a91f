"""The base of every env. docs/new-env.md shows how to write one."""

import copy
import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from typing_extensions import override

from sketchenv.canvas.view import View
from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Part
from sketchenv.core.actions import ActionReader, action_of_call
from sketchenv.core.baselines import Baselines
from sketchenv.core.code_runner import NO_CODE_RUNNER, CodeRunner, Evidence
from sketchenv.core.drawn import Drawn
from sketchenv.core.judge import NO_JUDGE, Judge
from sketchenv.core.options import EnvOptions, Fixed, FixedOption, require_unmade
from sketchenv.core.review import Review
from sketchenv.core.rewards import RewardRule, Valuation
from sketchenv.core.standing import Snapshot, Standing
from sketchenv.core.surface import Surface
from sketchenv.core.tasks import NO_TASK, Problem, TaskSource
from sketchenv.core.window import WINDOW
from sketchenv.tools import InvalidCall, Tool, ToolCall, check_call
from sketchenv.util.options import check_count

Observation = dict[str, np.ndarray]


class Outcome(NamedTuple):
    """What became of an action.

    Attributes:
        feedback: A sentence for the agent.
        invalid: Whether the action was refused.
        finished: Whether it ends the episode.
        evidence: What its code printed and drew, if it ran any.
    """

    feedback: str = ""
    invalid: bool = False
    finished: bool = False
    evidence: Evidence | None = None


def _of_standing(field: str, doc: str, is_fixed: bool = False) -> Any:
    """A property for one `field` of an env's standing."""

    def assign(env: "SketchEnv", value: Any) -> None:
        if is_fixed:
            require_unmade(env, field)
        env.standing = env.standing._replace(**{field: value})

    return property(operator.attrgetter(f"standing.{field}"), assign, doc=doc)


class SketchEnv(gym.Env[Observation, Any], ABC):
    """The base of every env: a `gymnasium.Env` that takes arrays and tool calls through one `step`.

    A *task* is a number, and its *problem* is the content that the number stands for. A subclass turns a task into a
    problem (`_generate`), that into a state (`_begin`), and a state and an action into the next state (`_apply`).

    Args:
        options: The env's `Options`, if a subclass has read them.
        shape: The pictures' height and width, in pixels.
        action_space: A `Box`, `Discrete` or `MultiDiscrete`.
        budget: The most steps of an episode, unless `options` give that.
        test_tasks: How many tasks the test split has.
        own_tasks: How many tasks the user has brought. They replace the split.
        settings: The options that change the rules, as JSON values. With a problem and the actions, they determine an
            episode.
        **given: In place of `options`, [those of every env](gallery.md#options-of-every-env) as keywords.

    Attributes:
        tools: What a call can name.
        Options: The model that declares its options.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}  # noqa: RUF012
    tools: tuple[Tool, ...]
    image_keys: ClassVar[tuple[str, ...]] = ("canvas",)
    term_names: ClassVar[tuple[str, ...]] = ("score", "steps", "refusals")  # what a reward can weigh
    family: ClassVar[str] = ""  # the kind of task, by which a learner chooses its defaults
    used_values: ClassVar[int | None] = None  # how many of an array action's first values count, if not all
    Options: ClassVar[type[EnvOptions]] = EnvOptions
    fixed: ClassVar[tuple[str, ...]] = ("shape", "action_space", "split")  # attributes that, like options, are `Fixed`

    standing = Standing.before_reset(0)
    previous_standing = standing  # how the episode before this one was left
    has_previewed = False  # since a session last looked, which then marks the step

    # Parts that an env may replace.
    dialogue = Dialogue()
    baselines = Baselines()
    review = Review()
    judge: Judge = NO_JUDGE
    code_runner: CodeRunner = NO_CODE_RUNNER

    @override
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for guard, names in ((Fixed, cls.fixed), (FixedOption, cls.Options.model_fields)):
            for name in names:
                if not hasattr(cls, name):
                    setattr(cls, name, guard(name))

    @classmethod
    def option_names(cls) -> set[str]:
        """The fields of `Options`, and the plain keywords of subclasses that declare none."""
        names = set(cls.Options.model_fields)
        for subclass in cls.__mro__:
            if "Options" in vars(subclass):
                break
            if "__init__" in vars(subclass):
                signature = inspect.getfullargspec(vars(subclass)["__init__"])
                names |= {*signature.args[1:], *signature.kwonlyargs}
        return names

    @classmethod
    def read_options(cls, given: Mapping[str, Any]) -> Any:
        """The `Options` that these keywords give, checked."""
        return cls.Options.read(given, cls.option_names())

    def __init__(
        self,
        options: EnvOptions | None = None,
        *,
        shape: tuple[int, int],
        action_space: spaces.Space[Any],
        budget: int,
        test_tasks: int,
        own_tasks: int | None = None,
        settings: Mapping[str, Any] | None = None,
        **given: Any,
    ) -> None:
        options = options or self.read_options(given)
        budget = check_count("budget", options.budget or budget)
        self.split, self.render_mode, self.shape = options.split, options.render_mode, shape
        self.standing = Standing.before_reset(budget)
        self._settings = {"budget": budget, **(settings or {}), **options.settings}
        self.task_source = TaskSource(own_tasks or (test_tasks if self.split == "test" else None))
        self.reward_rule = RewardRule(self.term_names, options)
        self.action_space, self._read_action = action_space, ActionReader(action_space)
        images = {key: spaces.Box(0, 255, (*shape, 3), np.uint8) for key in self.image_keys}
        self.observation_space: Any = spaces.Dict({**images, "progress": spaces.Box(0, 1, (1,), np.float32)})

        self.problem: Problem = {}  # may hold the answer: agents must not read it
        self.state: Any = None
        self.metrics: dict[str, float] = {}  # what `_measure` last returned
        self.valuation: Valuation | None = None  # of the present state, once a step has needed it
        self.recording: list[Any] = []  # kept here by RecordEpisodes, so that it follows snapshots

    task = _of_standing("task", "The present task's number, or -1 for a problem that was passed to `reset`.")
    episode_level = _of_standing("level", "The present episode's level, or None in an env without levels.")
    budget = _of_standing("budget", "The most steps that this episode may take.", is_fixed=True)
    steps = _of_standing("steps", "The steps taken in this episode.")
    refusals = _of_standing("refusals", "How many of those steps were refused.")
    running = _of_standing("running", "Whether an episode has begun and not ended.")

    @property
    def num_tasks(self) -> int | None:
        """How many tasks there are, or None if they are endless."""
        return self.task_source.count

    @num_tasks.setter
    def num_tasks(self, count: int | None) -> None:
        require_unmade(self, "num_tasks")
        self.task_source = TaskSource(count)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that change this episode's rules."""
        if self._settings.get("budget") != self.budget:  # in a new dict, since snapshots share the old
            self._settings = {**self._settings, "budget": self.budget}
        return self._settings

    @settings.setter
    def settings(self, settings: dict[str, Any]) -> None:
        require_unmade(self, "settings")
        self._settings = settings

    # Hooks that every env fills in.

    @abstractmethod
    def _generate(self, task: int) -> Problem:
        """Gets a task's number, and returns its content as uint8 images and JSON values. Changes nothing."""

    @abstractmethod
    def _begin(self, problem: Problem) -> None:
        """Gets a problem, and sets `self.state`, which must hold all that a step can change."""

    @abstractmethod
    def _apply(self, action: Any) -> Outcome:
        """Gets a checked member of `action_space`, changes `self.state` by the rules, and returns what happened."""

    @abstractmethod
    def _images(self) -> Sequence[np.ndarray]:
        """Returns the uint8 (H, W, 3) pictures that `image_keys` names. Views will do: the base copies them."""

    @abstractmethod
    def _measure(self) -> dict[str, float]:
        """Returns the "score" so far and any other terms that `info` always shows, with the same keys each time."""

    @abstractmethod
    def instruction(self) -> str:
        """Returns the task, in words for a model."""

    @abstractmethod
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        """Returns a strong next move, found by solving the task. `effort` scales the search, if there is one."""

    # Hooks that an env may override.

    def _read_problem(self, **fields: Any) -> Problem:
        """Gets a problem that was passed as reset options, and returns it checked. Changes nothing."""
        return fields

    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        """As `_apply`, for a tool and its checked arguments. Raise `InvalidCall` to refuse it."""
        return self._apply(self._encode(tool, values))

    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        """Gets a tool and its checked arguments, and returns the array action that equals them."""
        return action_of_call(self.action_space, tool, values)

    def _finish(self, outcome: Outcome) -> Outcome:
        """Gets the last step's outcome and returns it, after what only the end may do, such as asking the judge."""
        return outcome

    def revert_rules(self) -> None:
        """Scores later episodes as the id's earlier versions did, so that their records replay."""

    def ask_again(self, call: ToolCall) -> str:
        """Gets a call, and returns the words that ask for it once more if it is an answer that cannot be understood.

        Otherwise returns "". Changes nothing. `ChatWrapper` says these words in place of a step, once in a turn.
        """
        return ""

    def to_call(self, action: Any) -> ToolCall:
        """Gets an array action, and returns the nearest tool call."""
        return self.tools[0].from_array(self._read_action(action))

    def demonstration(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        """Returns the expert's next move as examples and datasets show it, if a model has better tools than arrays."""
        return self.expert(seed, effort)

    def expert_actions(self, seed: int = 0, effort: float = 1.0) -> list[Any]:
        """Returns the array actions that the expert finds equally good now, or none if it would end the episode.

        Imitation learns from them, in whatever state the learner's own actions have led to.
        """
        return [self.to_action(self.expert(seed, effort))]

    def terms(self) -> dict[str, float]:
        """Returns the present value of each of `term_names`."""
        return {**self.metrics, "steps": float(self.standing.steps), "refusals": float(self.standing.refusals)}

    def briefing(self) -> list[Part]:
        """Returns the text and pictures that a model is shown for the whole episode."""
        return []

    def situation(self) -> list[Part]:
        """Returns the text and pictures that show a model the present state."""
        return ["Canvas:", self.observe()["canvas"]]

    def surface(self) -> Surface:
        """Returns where the latest picture has cells that a person can click, or which part of a whole it shows."""
        return Surface()

    def draw_view(self, view: View) -> None:
        """Gets the white `view` of a zoom, and draws the last picture of `situation` on it. Changes nothing else.

        By default that picture is enlarged smoothly. To draw it sharp, use only the problem and the state.
        """
        view.enlarge([part for part in self.situation() if isinstance(part, np.ndarray)][-1])

    @property
    def has_ink(self) -> bool:
        """Whether the agent draws strokes that can be told from the task, so that there is an `uninked_picture`."""
        return isinstance(self, Drawn)

    def uninked_picture(self) -> np.ndarray:
        """Returns the last picture of `situation` as it would be without the agent's strokes, if the env `has_ink`."""
        if not isinstance(self, Drawn):
            raise ValueError(f"{type(self).__name__} has no strokes to hide")
        return self.background().copy()

    # What the base does with them.

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Picks the task. The same seed gives the same one.
            options: `{"task": n}` names the task, and `{"level": n}` sets the level in an env that has levels. Any
                other keys give a problem of your own, field by field.

        Returns:
            The observation, as `observe` gives it, and an `info` with the same numeric keys as after a step.
        """
        task, fields = self.task_source.requested(options, self._read_problem)
        super().reset(seed=seed)
        if task is None:
            task = NO_TASK if fields else self.task_source.draw_one(self.np_random)
        problem = self._read_problem(**fields) if fields else self._generate(task)
        self._begin(problem)
        self.previous_standing = self.standing
        self.standing = Standing.at_start(task, self.level_of(task), self.budget_of(task))
        self.problem, self.valuation, self.recording = problem, None, []
        self.metrics = self._measure()
        if self.render_mode == "human":
            self.render()
        return self.observe(), self._info(Outcome())

    @override
    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one move.

        Args:
            action: A member of `action_space`, or a `ToolCall`. A bad call costs a step. A bad array raises an error,
                and changes nothing.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`. A spent budget is `terminated`, so
            `truncated` is always false. `info` holds "score", "task", "invalid", the env's other terms, and any
            "feedback".
        """
        if not self.standing.running:
            self.require_running()
        rule, score = self.reward_rule, self.metrics["score"]
        before = None if rule.is_default else self.valuation or rule.valuation_of(self)
        if isinstance(action, ToolCall):
            try:
                outcome = Outcome(finished=True) if action.stop else self._call(*check_call(action, self.tools))
            except InvalidCall as mistake:
                outcome = Outcome(str(mistake), invalid=True)
        else:
            outcome = self._apply(self._read_action(action))
        standing = self.standing.after_step(bool(outcome.invalid), bool(outcome.finished))
        ended = not standing.running
        if ended and (last := self._finish(outcome)) is not outcome:
            outcome = last
            standing = self.standing.after_step(bool(outcome.invalid), bool(outcome.finished))._replace(running=False)
        self.standing = standing
        self.metrics, self.valuation = self._measure(), None  # first, in case a reward function raises
        if before is None:  # the same result, half a microsecond sooner
            reward = float(self.metrics["score"] - score)
        else:
            self.valuation = rule.valuation_of(self)
            reward = rule.pay(before, self.valuation)
        if self.render_mode == "human":
            self.render()
        return self.observe(), reward, ended, False, self._info(outcome)

    def observe(self) -> Observation:
        """The present observation, in fresh arrays: each picture as uint8 (H, W, 3), and "progress", float32 (1,),
        which is `steps / budget`.
        """
        observation, images, standing = {}, self._images(), self.standing
        for index, key in enumerate(self.image_keys):
            observation[key] = images[index].copy()
        observation["progress"] = progress = np.empty(1, np.float32)
        progress[0] = standing.steps / standing.budget
        return observation

    @override
    def render(self) -> Any:
        """The observation's n pictures side by side, uint8 (H, n * W, 3), under "rgb_array".

        Under "human" they are shown in a window.
        """
        self._require_reset()
        if self.render_mode == "human":
            title = f"{self.spec.id if self.spec else type(self).__name__}: score {self.metrics['score']:.3f}"
            return WINDOW.show([np.hstack(self._images())], title, self.metadata["render_fps"])
        return np.hstack(self._images()) if self.render_mode else None

    @override
    def close(self) -> None:
        """End the sandbox's worker and close the window, if there are any."""
        self.code_runner.close()
        if self.render_mode == "human":
            WINDOW.close()

    @override
    def __enter__(self) -> Self:
        return self  # as in Gymnasium, whose method has no type

    def to_action(self, call: ToolCall) -> Any:
        """The array action that equals a `call`. Raises `InvalidCall` if the call is bad, or has no array form."""
        return self._encode(*check_call(call, self.tools))

    def snapshot(self) -> Snapshot:
        """Save the episode as it stands, for `restore`. The snapshot can be pickled."""
        self._require_reset()
        return Snapshot(
            env_class=type(self).__name__,
            settings=self.settings,
            mixture=self.task_source.mixture,
            standing=self.standing,
            problem=self.problem,
            state=copy.deepcopy(self.state),
            metrics=self.metrics,
            random_state=self.np_random.bit_generator.state,
            recording=[*self.recording],
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a `snapshot` of this env, or of another with the same settings."""
        self.check_snapshot(snapshot)
        self.standing, self.problem, self.metrics = snapshot.standing, snapshot.problem, snapshot.metrics
        self.state, self.recording, self.valuation = copy.deepcopy(snapshot.state), [*snapshot.recording], None
        self.np_random.bit_generator.state = snapshot.random_state

    def check_snapshot(self, snapshot: Snapshot) -> None:
        """Raise ValueError if a `snapshot` is of another class, or of an env with other settings."""
        then = snapshot.env_class, snapshot.settings
        now = type(self).__name__, self.settings_at(snapshot.standing.level)
        if then != now:
            raise ValueError(f"the snapshot is of {then}, but this env is {now}")

    def idle_info(self, refusal: str = "") -> dict[str, Any]:
        """The `info` of a turn that takes no step. With a `refusal`, its move is turned back with that feedback."""
        return self._info(Outcome(refusal, invalid=bool(refusal)))

    def level_of(self, task: int) -> Any:
        """The level of a `task`, or None in an env without levels."""
        return None

    def budget_of(self, task: int) -> int:
        """The most steps that an episode of `task` may take."""
        return self.budget

    def settings_at(self, level: int | None) -> dict[str, Any]:
        """The `settings` of an episode at this level."""
        return self.settings

    def require_running(self) -> None:
        """Raise Gymnasium's `ResetNeeded` unless an episode is running."""
        if not self.running:
            self._require_reset()
            raise gym.error.ResetNeeded("the episode has ended: call reset() or restore() before step()")

    def _require_reset(self) -> None:
        if not self.metrics:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")

    def _info(self, outcome: Outcome) -> dict[str, Any]:
        standing = self.standing
        info: dict[str, Any] = {**self.metrics, "invalid": outcome.invalid, "task": standing.task}
        if standing.level is not None:
            info["level"] = standing.level
        if self.reward_rule.extra_terms:
            terms = self.terms()
            for name in self.reward_rule.extra_terms:
                info[name] = terms[name]
        if outcome.feedback:
            info["feedback"] = outcome.feedback
        if outcome.evidence:
            info["evidence"] = outcome.evidence
        return info
