"""Levels of difficulty. docs/levels.md describes them for users."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import override

from sketchenv.core.env import Observation, SketchEnv
from sketchenv.core.options import EnvOptions
from sketchenv.core.standing import Snapshot
from sketchenv.core.tasks import NO_TASK, Problem, ProblemSource, TaskSource
from sketchenv.util.options import Served, Whole, check_count

LevelOption = int | Sequence[int] | str | None  # one level, a mixture, "all", or the default
Mixture = tuple[int, ...]
ServedLevel = int | Annotated[list[int], Field(max_length=100)] | Literal["all"]
DEFAULT_LEVEL = 3  # of the built-in envs, but for tiling
MAX_SERVED_SIZE = 1024
SERVED_SIZE = Served(Annotated[int, Field(le=MAX_SERVED_SIZE)])


class LevelOptions(EnvOptions):
    """What `gym.make` takes for any built-in env."""

    level: Annotated[Any, Served(ServedLevel)] = None
    """One level, a list of them, or "all" of them."""
    size: Annotated[Whole | None, SERVED_SIZE] = Field(default=None, ge=1)
    """The picture's side, in pixels. By default it is the level's own."""


class HoldoutOptions(LevelOptions):
    """What `gym.make` takes for an env that can play a user's data. `own_data` names the option that brings it."""

    own_data: ClassVar[str] = "tasks"
    expert_follows_labels: ClassVar[bool] = False  # of that data, where it cannot find the answer by itself

    holdout: float | None = None
    """The share of your own data to keep for `split="test"`, between 0 and 1. Training gets the rest."""

    @model_validator(mode="after")
    def _can_hold_out(self) -> Self:
        if self.holdout is None:
            return self
        if not 0 < self.holdout < 1:
            raise ValueError(f"holdout is the share of your data to test on, between 0 and 1, not {self.holdout!r}")
        data = getattr(self, self.own_data)
        if data is None or (isinstance(data, str) and not data):
            raise ValueError(f"holdout splits data of your own: pass {self.own_data} too")
        return self


def read_levels(level: LevelOption, available: Iterable[int], default: int | None = None) -> Mixture:
    """The levels that the option `level` names, or `default` if it is None.

    `available` are the env's levels, which are consecutive.
    """
    levels = tuple(available)
    if isinstance(level, str) and level == "all":
        return levels
    if isinstance(level, str):
        raise ValueError(f'level must be a number, a list such as [1,2], or "all", not {level!r}')
    named: Any = default if level is None else level
    listed = list(named) if isinstance(named, list | tuple | range) or np.ndim(named) == 1 else [named]
    if not listed:
        raise ValueError("level is an empty list")
    if len(levels) == 1 and listed != [*levels]:
        raise ValueError(f"level chooses among generated tasks: with tasks of your own, leave out level={level!r}")
    return tuple(check_count("level", each, levels[0], levels[-1]) for each in listed)


class LevelledTasks(TaskSource):
    """The tasks of a mixture of levels. Consecutive numbers go to the levels in turn.

    `counts` gives the number of tasks of each level, or is None if they are endless.
    """

    def __init__(self, mixture: Mixture, counts: Mapping[int, int] | None) -> None:
        self.mixture, self._levels = mixture, np.array(mixture)
        self._numbers: np.ndarray | None = None
        if counts:
            levels = np.repeat(list(counts), list(counts.values()))
            numbers = np.concatenate([np.arange(count) for count in counts.values()])
            in_turn = np.argsort(numbers, kind="stable")  # each level's first task, then each one's second
            self._levels, self._numbers = levels[in_turn], numbers[in_turn]
        super().__init__(sum(counts.values()) if counts else None)

    @property
    def level(self) -> int | list[int]:
        """The mixture, as the option names it."""
        return self.mixture[0] if len(self.mixture) == 1 else list(self.mixture)

    def locate(self, tasks: Any) -> tuple[Any, Any]:
        """The level of a task, or of an array of them, and its number within that level."""
        if self._numbers is None:
            return self._levels[tasks % len(self._levels)], tasks
        return self._levels[tasks], self._numbers[tasks]


class LevelledEnv(SketchEnv):
    """A `SketchEnv` whose tasks come from one level of difficulty, or from a mixture that can change between episodes.

    Args:
        options: The env's `Options`, if a subclass has read them.
        budgets: The most steps of an episode at each level, easiest level first.
        mixture: The levels that tasks come from, as `read_levels` returns them. The spaces must suit them all.
        test_tasks: How many test tasks each level has.
        own_tasks: How many tasks the user has brought. They replace the split.
        problem_source: What `generate_at` asks for a problem. If it holds a user's tasks, it counts them too.
        **common: The other arguments of `SketchEnv`. A `budget` holds at every level.

    Attributes:
        levels: The numbers of all its levels.
    """

    Options: ClassVar[type[EnvOptions]] = EnvOptions
    fixed: ClassVar[tuple[str, ...]] = (*SketchEnv.fixed, "levels")
    task_source: LevelledTasks

    def __init__(
        self,
        options: EnvOptions | None = None,
        *,
        budgets: Mapping[int, int],
        mixture: Mixture,
        test_tasks: int,
        own_tasks: int | None = None,
        problem_source: ProblemSource | None = None,
        **common: Any,
    ) -> None:
        budget = options.budget if options else common.pop("budget", None)
        self.levels = tuple(budgets)
        self.budgets = dict(budgets) if budget is None else dict.fromkeys(budgets, check_count("budget", budget))
        self.problem_source = problem_source or ProblemSource()
        self._test_tasks, self._own_tasks = test_tasks, own_tasks or self.problem_source.count
        if isinstance(options, HoldoutOptions):
            self.holdout = options.holdout
        super().__init__(options, budget=self.budgets[max(mixture)], test_tasks=test_tasks, **common)
        self.level = mixture
        self.standing = self.standing._replace(level=max(mixture))

    def generate_at(self, level: int, task: int) -> Problem:
        """Gets a level and a task's number within it, and returns the content, as `_generate` does."""
        return self.problem_source.problem(level, task, self.shape)

    @property
    def plays_its_source(self) -> bool:
        """Whether the problems are those of `problem_source`, and no subclass makes or changes them."""
        return type(self).generate_at is LevelledEnv.generate_at

    def describe_level(self, level: int) -> str:
        """Gets a level, and returns what its tasks are like, in a few words."""
        return ""

    def _needs_for(self, level: int) -> str:
        """Gets a level, and returns the options that it would need, such as "size=512", or "" if it fits."""
        return ""

    def _count_test_tasks(self, level: int) -> int:
        return self._test_tasks

    @property
    def level(self) -> int | list[int]:
        """The level, or the mixture, of the episodes to come. `episode_level` is the present episode's."""
        return self.task_source.level

    @level.setter
    def level(self, level: LevelOption) -> None:
        self.task_source = self.tasks_of(level)

    def tasks_of(self, level: LevelOption) -> LevelledTasks:
        """The tasks that a value of `level` stands for. Raises if one of its levels does not fit the spaces."""
        mixture = read_levels(level, self.levels)
        for each in mixture:
            if needs := self._needs_for(each):
                raise ValueError(
                    f"level {each} does not fit this env's spaces, because it needs {needs}. "
                    "To size them for several levels, list those when you make the env, as in level=[1, 2, 3]"
                )
        if self.split == "train" and not self._own_tasks:
            return LevelledTasks(mixture, None)
        return LevelledTasks(mixture, {each: self._own_tasks or self._count_test_tasks(each) for each in mixture})

    @override
    def level_of(self, task: int) -> int:
        """The level of a `task`. A problem that was passed to `reset` counts as one of the mixture's hardest level."""
        mixture = self.task_source.mixture
        return max(mixture) if task == NO_TASK or len(mixture) == 1 else int(self.task_source.locate(task)[0])

    @property
    def longest_budget(self) -> int:
        """The greatest budget among the levels that this env can be set to."""
        return max(budget for level, budget in self.budgets.items() if not self._needs_for(level))

    @override
    def budget_of(self, task: int) -> int:
        return self.budgets[self.level_of(task)]

    def locate_task(self, task: int) -> tuple[int, int]:
        """The level of a `task`, and its number within that level."""
        level, number = self.task_source.locate(task)
        return int(level), int(number)

    @override
    def _generate(self, task: int) -> Problem:
        return self.generate_at(*self.locate_task(task))

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """As `SketchEnv.reset`. `options["level"]` sets the level of this episode and of those after it."""
        others, before = dict(options or {}), self.task_source
        level = others.pop("level", None)
        if level is not None:
            self.level = level
        try:
            return super().reset(seed=seed, options=others)
        except BaseException:
            self.task_source = before
            raise

    @override
    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        if snapshot.mixture != self.task_source.mixture:
            self.level = snapshot.mixture

    @override
    def settings_at(self, level: Any) -> dict[str, Any]:
        return {**self.settings, "budget": self.budgets.get(level)}
