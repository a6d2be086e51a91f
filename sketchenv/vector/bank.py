"""The tasks that the tensor batch will play next. They wait on its device, and each is replaced once it is dealt."""

import collections
import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from gymnasium.utils import seeding
from torch import Tensor
from typing_extensions import override

from sketchenv.core.levels import LevelledTasks
from sketchenv.core.standing import Standing
from sketchenv.util.options import check_count
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.devices import upload
from sketchenv.vector.states import rows_of, set_rows

USUAL_SIZE, USUAL_BYTES = 1024, 2**26  # of a small batch's bank, whichever is less


class Delivery(NamedTuple):
    """Some of an order's tasks: their `places` in it, and a call that waits for their tensors and returns them."""

    places: np.ndarray
    take: Callable[[], Any]


class Supplier(Protocol):
    """Makes *starts*: a named tuple of tensors, with a row for each task, from which its episode can be begun."""

    def blank_starts(self, count: int) -> Any:
        """Returns room for the starts of `count` tasks."""

    def order_starts(self, levels: np.ndarray, numbers: np.ndarray) -> list[Delivery]:
        """Gets tasks, as their levels and their numbers within those, and begins to make their starts."""

    def drop_orders(self) -> None:
        """Ends any work in the background."""


class Order(NamedTuple):
    """Tasks whose starts are being made."""

    facts: np.ndarray  # four rows: each one's row in the bank, its number, its level and its budget
    deliveries: list[Delivery]
    ordered: np.ndarray  # how many tasks each env has had ordered, these included


class Bank:
    """At least `size` tasks of `env` on a `device`, for a batch of `count` envs.

    Each env has a ring of `stretch` rows, and its nth task lies in row n of that ring. Its own generator picks them, as
    in a single env. Only the budget may end an episode, so the host knows when each task is dealt without asking the
    device. Each time that half of a ring may have been dealt, it installs its last order and places the next.
    """

    def __init__(self, env: ArrayEnv, count: int, size: int | None, device: torch.device, supplier: Supplier) -> None:
        usual = min(USUAL_SIZE, USUAL_BYTES // (3 * math.prod(env.shape)))
        self.stretch = max(2, math.ceil((usual if size is None else check_count("bank_size", size)) / count))
        self.size, self._env, self._count, self._device = count * self.stretch, env, count, device
        self._supplier, self.starts = supplier, supplier.blank_starts(self.size)
        self.facts = tuple(torch.zeros(self.size, dtype=torch.int64, device=device) for _ in range(3))  # see `Order`
        self.dealt = torch.zeros(count, dtype=torch.int64, device=device)  # how many tasks each env has taken

        self._generators: dict[int, np.random.Generator] = {}
        self._orders: collections.deque[Order] = collections.deque()
        # The host's counts of each env's tasks: `dealt` as it was at the last renewal, and two that run ahead of it.
        self._dealt, self._installed, self._ordered = np.zeros((3, count), np.int64)
        self._budgets = np.zeros(self.size, np.int64)
        self._steps_to_next_task, self._pause = np.full(count, np.inf), 0
        self._steps_taken = self._steps_provided_for = 0  # since the last renewal
        self.use([env.task_source] * count)

    def upcoming(self) -> tuple[Any, Standing]:
        """The start of each env's next task, and the standing that it begins with."""
        rows = torch.arange(0, self.size, self.stretch, device=self._device) + self.dealt % self.stretch
        return rows_of(self.starts, rows), Standing.at_start(*(fact[rows] for fact in self.facts))

    def before_step(self) -> None:
        """Count a step that is about to be taken, and see that any task that it deals is there."""
        if self._steps_taken >= self._steps_provided_for:
            self._count_dealt()
            self._stock(self.stretch // 2)
            self._steps_provided_for = self.stretch // 2 * self._shortest_budget
        self._steps_taken += 1

    def _count_dealt(self) -> None:
        self._steps_to_next_task -= self._steps_taken
        self._steps_taken = self._steps_provided_for = 0
        while len(envs := np.flatnonzero(self._steps_to_next_task <= 0)):
            self._steps_to_next_task[envs] += self._budgets[self._rows(envs, self._dealt[envs])] + self._pause
            self._dealt[envs] += 1

    def catch_up(self, steps_left: Tensor, pause: float) -> None:
        """Ask the device how things stand, after anything but a plain step has changed the episodes.

        An env takes its next task `pause` steps after its episode ends: 0, 1 or never.
        """
        self._dealt, left = torch.stack([self.dealt, steps_left]).cpu().numpy()
        self._steps_to_next_task, self._pause = left + float(pause), pause  # type: ignore[assignment]
        self._steps_taken = self._steps_provided_for = 0
        if (self._dealt > self._installed).any():  # a graph's replays have gone round a ring
            self._install_all()
            self._installed = np.maximum(self._installed, self._dealt)
            self._ordered = self._installed.copy()

    def deal_from(self, sources: Sequence[LevelledTasks], seeds: Mapping[int, int | None]) -> None:
        """Give each env its `sources`, and some of them new `seeds`. What they have not been dealt is replaced."""
        if not self._generators:
            seeds = dict.fromkeys(range(self._count)) | {**seeds}
        if not seeds and list(sources) == self.sources:
            return
        seeded = {index: seeding.np_random(seed)[0] for index, seed in seeds.items()}
        self._install_all()
        for index, (new, old) in enumerate(zip(sources, self.sources, strict=True)):
            if index not in seeded and new.mixture != old.mixture:
                unplayed = self._ordered.item(index) - self._dealt.item(index)
                self._generators[index].bit_generator.advance(-unplayed)  # type: ignore[attr-defined]
            if index in seeded or new.mixture != old.mixture:
                self._ordered[index] = self._installed[index] = self._dealt[index]
        self._generators |= seeded
        self.use(sources)
        self.stock_all()

    def snapshot(self) -> tuple[list[LevelledTasks], dict[int, np.random.Generator]]:
        """Each env's source, and a generator that will pick its next task. Call `catch_up` first."""
        generators = copy.deepcopy(self._generators)
        for index, generator in generators.items():
            generator.bit_generator.advance(self._dealt.item(index) - self._ordered.item(index))  # type: ignore[attr-defined]
        return list(self.sources), generators

    def restore(self, sources: list[LevelledTasks], generators: dict[int, np.random.Generator]) -> None:
        """Deal from what `snapshot` gave, in place of all that has not been dealt. Call `catch_up` first."""
        self._install_all()
        self._ordered, self._installed = self._dealt.copy(), self._dealt.copy()
        self._generators = copy.deepcopy(generators)
        self.use(sources)
        self.stock_all()

    def use(self, sources: Sequence[LevelledTasks]) -> None:
        """Give each env its `sources`, for the tasks that are yet to be ordered."""
        self.sources = list(sources)
        self._distinct_sources = {source.mixture: source for source in sources}
        kinds = {mixture: kind for kind, mixture in enumerate(self._distinct_sources)}
        self._kinds = np.array([kinds[source.mixture] for source in sources])
        self._shortest_budget = min(self._env.budgets[level] for mixture in kinds for level in mixture)

    def stock_next(self) -> None:
        """See that each env's next task is there."""
        self._stock(1)

    def stock_all(self) -> None:
        """See that no row holds a task that has been dealt."""
        if self._generators:
            self._stock(self.stretch)

    def _stock(self, ahead: int) -> None:
        self._order()
        while (self._installed < self._dealt + ahead).any():
            self._install_oldest()

    def _order(self) -> None:
        """Begin a task for each row whose own has been dealt."""
        missing = self._dealt + self.stretch - self._ordered
        if not missing.any():
            return
        envs = np.repeat(np.arange(self._count), missing)
        draws = np.array([self._generators[index].random() for index in envs.tolist()])
        tasks, levels, numbers = np.empty((3, len(envs)), np.int64)
        for kind, source in enumerate(self._distinct_sources.values()):
            own = self._kinds[envs] == kind
            tasks[own] = source.pick(draws[own])
            levels[own], numbers[own] = source.locate(tasks[own])

        place_in_order = np.arange(len(envs)) - (missing.cumsum() - missing)[envs]
        rows = self._rows(envs, self._ordered[envs] + place_in_order)
        self._budgets[rows] = [self._env.budgets[level] for level in levels.tolist()]
        facts = np.stack([rows, tasks, levels, self._budgets[rows]])
        with self._dropping_orders_on_failure():
            self._orders.append(Order(facts, self._supplier.order_starts(levels, numbers), self._ordered + missing))
        self._ordered += missing

    def _rows(self, envs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return envs * self.stretch + counts % self.stretch

    def _install_all(self) -> None:
        while self._orders:
            self._install_oldest()

    def _install_oldest(self) -> None:
        order = self._orders[0]
        with self._dropping_orders_on_failure():
            for places, take in order.deliveries:
                set_rows(self.starts, upload(order.facts[0, places], self._device), take())
        rows, *facts = upload(order.facts, self._device)
        set_rows(self.facts, rows, facts)
        self._installed = self._orders.popleft().ordered

    @contextlib.contextmanager
    def _dropping_orders_on_failure(self) -> Iterator[None]:
        """If a task cannot be made or a worker has died, the next try has other tasks and other workers."""
        try:
            yield
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        """Drop all that is on order, and end the workers."""
        self._orders.clear()
        self._ordered = self._installed.copy()
        self._supplier.drop_orders()

    @override
    def __getstate__(self) -> dict[str, Any]:
        self._install_all()  # work in other processes cannot be copied
        return vars(self)
