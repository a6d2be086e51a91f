"""Every env's present episode, as arrays, with its next one standing ready."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.core.env import Observation
from sketchenv.core.levels import LevelledEnv
from sketchenv.core.standing import Standing
from sketchenv.core.tasks import NO_TASK
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.kernels import copy_pictures
from sketchenv.vector.states import rows_of, set_rows, stacked

QUEUE_LENGTH = 64


class TaskQueues:
    """Each env's own generator picks its tasks, as in a single env. It picks many at a time, ahead of their use."""

    def __init__(self, envs: Sequence[LevelledEnv]) -> None:
        self._envs = envs
        self._tasks = np.zeros((3, len(envs), QUEUE_LENGTH), np.int64)
        self._used = np.full(len(envs), QUEUE_LENGTH)
        self._random_states: dict[int, Any] = {}  # from before each queue was filled

    def peek(self, indices: np.ndarray) -> np.ndarray:
        """Three rows: the next task of each of these envs, its level, and its number within that level."""
        for index in indices[self._used[indices] == QUEUE_LENGTH].tolist():
            env = self._envs[index]
            self._random_states[index] = env.np_random.bit_generator.state
            tasks = env.task_source.draw(env.np_random, QUEUE_LENGTH)
            self._tasks[:, index], self._used[index] = (tasks, *env.task_source.locate(tasks)), 0
        return self._tasks[:, indices, self._used[indices]]

    def pop(self, indices: np.ndarray | int) -> None:
        """Go on to the task after the one that `peek` gave."""
        self._used[indices] += 1

    def give_back(self, index: int) -> None:
        """Empty an env's queue, and rewind its generator to where a single env's would be."""
        if self._used[index] < QUEUE_LENGTH:
            env = self._envs[index]
            env.np_random.bit_generator.state = self._random_states[index]
            env.task_source.draw(env.np_random, self._used.item(index))
            self._used[index] = QUEUE_LENGTH


class Episodes:
    """The episodes of `count` envs that have the rules of `env`.

    `states` has two rows for each env: the one in play, and a spare in which its next task is begun ahead of time. A
    reset then only swaps the two. `states` and `problems` are indexed by row, and the other arrays by env.

    If they stay `in_place`, so that one view can show every env, a reset copies the spare over the row in play.
    """

    def __init__(self, env: ArrayEnv, count: int, in_place: bool = False) -> None:
        self.env, self.count, self.in_place = env, count, in_place
        self.states = stacked(env.state, 2 * count)
        self.problems = np.full(2 * count, None)
        self.rows, self._spares = np.arange(count), count + np.arange(count)
        self.standing = Standing(*(np.full(count, field) for field in env.standing))
        self._spare_tasks, self._spare_levels = np.full(count, NO_TASK), np.full(count, env.episode_level)
        self._budget_of_level = np.array([env.budgets.get(level, 0) for level in range(env.levels[-1] + 1)])
        self.begun = np.zeros(count, bool)  # from an env's first reset on
        self.is_valued = np.zeros(count, bool)  # false where the state has changed other than by a step
        # A spare is ready if its task is the next in its env's queue. This only spares a reset that comparison.
        self._is_ready = np.zeros(count, bool)
        self.recordings: dict[int, list[Any]] = {}  # the `recording` of each env that has one
        self.lent: set[int] = set()  # the envs that `single` has handed out
        self._singles = [copy.copy(env) for _ in range(count)]
        self._queues = TaskQueues(self._singles)
        self._preparing_step = np.arange(count) % env.budget

    def terms(self) -> dict[str, np.ndarray]:
        """Each term's value in every env, in fresh float64 arrays."""
        standing = self.standing
        return self.env.name_terms(
            _gather_terms(self.states.terms, self.rows, standing.steps, standing.refusals), standing
        )

    def new_images(self, count: int) -> np.ndarray:
        """Room for the pictures of `count` envs: uint8 (image key, env, H, W, 3).

        It is one block, which the allocator then reuses: separate ones would go back to the system on every step.
        """
        return np.empty((len(self.env.image_keys), count, *self.env.shape, 3), np.uint8)

    def show(self, indices: np.ndarray, images: np.ndarray, places: np.ndarray) -> None:
        """Copy these envs' pictures to their `places` in `images`."""
        for pictures, block in zip(self.states.pictures, images, strict=True):
            copy_pictures(pictures, self.rows[indices], block, places)

    def observe(self, indices: np.ndarray) -> Observation:
        """These envs' observations, in fresh arrays."""
        images = self.new_images(len(indices))
        self.show(indices, images, np.arange(len(indices)))
        return self.with_progress(images, indices)

    def views(self) -> Observation:
        """Every env's observation, whose pictures are read-only views of states that stay `in_place`."""
        height, width = self.env.shape
        images = [pictures[: self.count, :height, :width] for pictures in self.states.pictures]
        for image in images:
            image.flags.writeable = False
        return self.with_progress(images)

    def with_progress(self, images: Any, indices: np.ndarray | slice = slice(None)) -> Observation:
        """The observations of these envs, whose pictures are in `images`."""
        observations = {key: images[index] for index, key in enumerate(self.env.image_keys)}
        progress = self.standing.steps[indices] / self.standing.budget[indices]
        observations["progress"] = progress.astype(np.float32)[:, None]
        return observations

    def prepare_ahead(self, playing: np.ndarray) -> None:
        """Begin the next task of the envs whose turn it is."""
        due = (playing & (self.standing.steps == self._preparing_step)).nonzero()[0]
        with contextlib.suppress(Exception):  # it is raised again when that task is needed
            self._prepare(due)

    def restart(self, indices: np.ndarray) -> None:
        """Move these envs to their next tasks. If one cannot be begun, it is skipped, and no env has moved."""
        unready = indices[~self._is_ready[indices]]
        try:
            self._prepare(unready)
        except Exception:
            self._skip_the_failing_task(unready)
        self._queues.pop(indices)
        levels = self._spare_levels[indices]
        tasks, budgets = self._spare_tasks[indices], self._budget_of_level[levels]
        self._stand(indices, Standing(tasks, levels, budgets, steps=0, refusals=0, finished=False, running=True))
        rows, spares = self.rows[indices], self._spares[indices]
        if self.in_place:
            set_rows(self.states, rows, rows_of(self.states, spares))
            self.problems[rows] = self.problems[spares]
        else:
            self.rows[indices], self._spares[indices] = spares, rows
        self._spare_tasks[indices] = NO_TASK  # the spares now hold no fresh task
        self._is_ready[indices] = False
        if self.recordings:
            for index in indices.tolist():
                self.recordings.pop(index, None)

    def _stand(self, indices: np.ndarray | int, standing: Standing) -> None:
        """Give these envs a `standing` that no step of the batch has led to."""
        set_rows(self.standing, indices, standing)
        self.is_valued[indices] = False
        # Each env prepares at another step of its episode, which spreads the work evenly.
        self._preparing_step[indices] = indices % standing.budget

    def _prepare(self, indices: np.ndarray) -> None:
        if not len(indices):
            return
        tasks, levels, numbers = self._queues.peek(indices)
        is_missing = self._spare_tasks[indices] != tasks
        for level in sorted(set(levels[is_missing].tolist())):
            chosen = is_missing & (levels == level)
            envs = indices[chosen]
            spares = self._spares[envs]
            self._spare_tasks[envs] = NO_TASK  # in case the next line raises half way
            self.problems[spares] = self.env.begin_batch(self.states, spares, level, numbers[chosen])
            self._spare_tasks[envs], self._spare_levels[envs] = tasks[chosen], level
        self._is_ready[indices] = True

    def _skip_the_failing_task(self, indices: np.ndarray) -> None:
        for index in indices.tolist():
            try:
                self._prepare(np.array([index]))
            except Exception:
                self._queues.pop(index)
                raise

    @contextlib.contextmanager
    def single(self, index: int) -> Iterator[ArrayEnv]:
        """One env of the batch as an ordinary env, for the length of the block. What it does there is kept."""
        env, row = self._singles[index], self.rows.item(index)
        if index in self.lent:  # to an outer block, which will store it
            yield env
            return
        self._queues.give_back(index)
        self._is_ready[index] = False  # the block may use or seed the generator
        env.state, env.spec = rows_of(self.states, row), self.env.spec
        if self.begun[index]:
            self._load(env, index, row)
        view, standing, task_source = env.state, env.standing, env.task_source
        self.lent.add(index)
        try:
            yield env
        finally:
            self.lent.discard(index)
            if env.recording:
                self.recordings[index] = env.recording
            if env.task_source is not task_source:  # the spare may be of another level
                self._spare_tasks[index] = NO_TASK
            if env.state is not view:  # a snapshot has been restored
                set_rows(self.states, row, env.state)
            if env.state is not view or env.standing is not standing:
                self._stand(index, env.standing)
                self.problems[row], self.begun[index] = env.problem, True

    def _load(self, env: ArrayEnv, index: int, row: int) -> None:
        env.standing = Standing(*[field.item(index) for field in self.standing])
        env.metrics, env.valuation = env._measure(), None
        if self.problems[row] is None:  # only in endless training, where a task's number is the same within its level
            self.problems[row] = env.generate_at(env.episode_level, env.task)
        env.problem, env.recording = self.problems[row], self.recordings.pop(index, [])


@kernel
def _gather_terms(terms: np.ndarray, rows: np.ndarray, steps: np.ndarray, refusals: np.ndarray) -> np.ndarray:
    """(term, env): the state's terms, and then the two counts."""
    columns = np.empty((terms.shape[1] + 2, len(rows)))
    for index, row in enumerate(rows):
        for term in range(terms.shape[1]):
            columns[term, index] = terms[row, term]
        columns[-2, index], columns[-1, index] = steps[index], refusals[index]
    return columns
