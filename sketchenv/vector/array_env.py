"""The base of the envs that have a native batch."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike
from typing_extensions import override

from sketchenv.core import Outcome, SketchEnv
from sketchenv.core.levels import LevelledEnv
from sketchenv.core.standing import Standing
from sketchenv.core.tasks import Problem
from sketchenv.vector.kernels import Work
from sketchenv.vector.previews import Present, Preview, Trier, preview, read_trials
from sketchenv.vector.states import as_one_row, each_array, rows_of


class ArrayEnv(LevelledEnv):
    """An env whose rules are kernels, and whose state is a named tuple of arrays.

    The state is made once, in the constructor, and `_begin` and the rules change it in place. So a batch can stack
    many, and run the same kernels on each row. Besides its own arrays, a state has
    - `terms`: float64, with the values that `state_terms` names, and
    - `pictures`: the arrays that `image_keys` names, which may be padded.
    """

    state_terms: ClassVar[tuple[str, ...]]
    metric_names: ClassVar[tuple[str, ...]]  # the first of those, which `info` always shows
    # Terms that run ahead of the score and become it at the end, so that no partial credit can be kept.
    leading_terms: ClassVar[tuple[str, ...]] = ()
    outcomes: ClassVar[tuple[Outcome, ...]] = (Outcome(),)  # the rules return an index into these
    # Fields of the state, at any depth, that no action changes. A preview does not copy them again for each action.
    constant_fields: ClassVar[tuple[str, ...]] = ()
    pixels_per_thread: ClassVar[int] = 4 * 128 * 128  # a batch with fewer steps faster than another thread wakes
    trier = Trier()

    @override
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.term_names = tuple(dict.fromkeys([*SketchEnv.term_names, *getattr(cls, "state_terms", ())]))

    @abstractmethod
    def play_batch(self, states: Any, work: Work) -> None:
        """Gets stacked states and a step's work, and does it in a kernel. Several threads may call it at once."""

    def begin_batch(self, states: Any, rows: np.ndarray, level: int, tasks: np.ndarray) -> list[Problem | None]:
        """Gets stacked states, and starts one of the `tasks` of `level` in each of `rows`. Returns the problems.

        A family whose generator is a kernel can override this, and return None for a problem that it never built.
        """
        dealer = copy.copy(self)
        problems: list[Problem | None] = []
        for row, task in zip(rows.tolist(), tasks.tolist(), strict=True):
            dealer.state = rows_of(states, row)
            problem = self.generate_at(level, task)
            dealer._begin(problem)
            problems.append(problem)
        return problems

    def preview(self, actions: ArrayLike) -> Preview:
        """What each of several array actions would bring if it were played now. Nothing changes, and no judge is asked.

        Args:
            actions: K members of `action_space`, along a first axis.

        Returns:
            The reward that `step` would pay for each, (K,), and the terms after each, as `{name: (K,)}`.
        """
        self.require_running()
        checked, self.has_previewed = read_trials(self, actions, ()), True
        present = Present(as_one_row(self.state), np.zeros(1, np.int64), each_array(np.atleast_1d, self.standing))
        self.valuation = self.valuation or self.reward_rule.valuation_of(self)
        rewards, terms = preview(self, present, self.valuation, checked[None])
        return rewards[0], {name: values[0] for name, values in terms.items()}

    def tensor_batch(self, **options: Any) -> VectorEnv:
        """Gets the arguments of `TensorVectorEnv` after the first, and returns this env's subclass of it."""
        raise ValueError("only the painting envs have a batch on a device: leave out device=")

    def outcome(self, state: Any, index: int) -> Outcome:
        """Gets a state and the index that the rules have just returned for it. Returns that outcome, in detail."""
        return self.outcomes[index]

    @override
    def _images(self) -> Sequence[np.ndarray]:
        height, width = self.shape
        return [picture[:height, :width] for picture in self.state.pictures]

    @override
    def _measure(self) -> dict[str, float]:
        return dict(zip(self.metric_names, self.state.terms.tolist()))  # noqa: B905

    @override
    def terms(self) -> dict[str, float]:
        counts = float(self.standing.steps), float(self.standing.refusals)
        return self.name_terms([*self.state.terms.tolist(), *counts], self.standing)

    def name_terms(self, values: Any, standing: Standing) -> dict[str, Any]:
        """The terms by name, from the `values` of `state_terms`, the steps and the refusals: of one env or a batch."""
        terms = dict(zip((*self.state_terms, "steps", "refusals"), values, strict=True))
        for name in self.leading_terms:
            terms[name] = terms[name] * standing.running + terms["score"] * (standing.running ^ True)
        return terms
