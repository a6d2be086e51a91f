"""The native vector env: a step is one kernel call on each thread, and a few operations on arrays."""

import contextlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import ArrayLike
from typing_extensions import override

from sketchenv.core.actions import read_actions
from sketchenv.core.env import Observation
from sketchenv.core.levels import LevelledTasks
from sketchenv.core.standing import Snapshot
from sketchenv.util.options import check_count
from sketchenv.util.threads import available_cores
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.batch import Batch, check_snapshots
from sketchenv.vector.episodes import Episodes
from sketchenv.vector.infos import Infos, feedback_for, final_infos, for_all, only_for
from sketchenv.vector.previews import Present, Preview, preview, read_trials
from sketchenv.vector.stepper import Stepper, StepResult

Transition = tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Infos]


class NativeVectorEnv(Batch):
    """What `gym.make_vec` returns for a picture env. It equals `SyncVectorEnv` step for step, and is much faster.

    An observation holds pictures, uint8 (N, H, W, 3), and "progress", float32 (N, 1). Rewards are float64 (N,).

    Args:
        env: Gives the rules and the tasks.
        num_envs: N, the number of envs.
        num_threads: How many threads share a step. By default there is one for each core.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", or that member of `gymnasium.vector.AutoresetMode`.
        feedback: Puts each env's "feedback" text into the infos, which otherwise hold only numbers.
        copy: Whether observations are fresh arrays. If not, their pictures are read-only views of the envs, which are
            valid until the next step, reset or restore. A `final_obs` is always fresh.
    """

    def __init__(
        self,
        env: ArrayEnv,
        num_envs: int = 1,
        num_threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        feedback: bool = False,
        copy: bool = True,
    ) -> None:
        self.num_threads = available_cores() if num_threads is None else check_count("num_threads", num_threads)
        super().__init__(env, num_envs, autoreset_mode)
        self.episodes = Episodes(self.env, self.num_envs, in_place=not copy)
        self._stepper, self._shows_feedback = Stepper(self.episodes, self.num_threads), feedback
        self.is_recorded = False  # a recorder sets this, and then reads what the latest step left before any reset
        self.latest_feedback: list[str] = []
        self.latest_finished: list[bool] = []

    @property
    def copy(self) -> bool:
        """Whether observations are fresh arrays, as in `SyncVectorEnv`."""
        return not self.episodes.in_place

    @override
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Infos]:
        self._require_none_lent()
        seeds, mask = self._read_reset(seed, options)
        options_by_env = {index: self._options_of(index, options or {}) for index in np.flatnonzero(mask).tolist()}
        for index, own in options_by_env.items():
            if own.get("task") is not None:  # all are checked first, so that no batch is left half reset
                with self.single(index) as env:
                    env.task_source.checked(own["task"])
        for index, own in options_by_env.items():
            with self.single(index) as env:
                env.reset(seed=seeds[index], options=own)
        columns = self._columns(self.episodes.terms(), self.episodes.standing, invalid=np.zeros(self.num_envs, bool))
        if self.render_mode == "human":
            self.render()
        observations = self.episodes.observe(np.arange(self.num_envs)) if self.copy else self.episodes.views()
        return observations, only_for(columns, mask)

    @override
    def step(self, actions: np.ndarray) -> Transition:
        return self.step_several([actions])

    def step_several(self, sequence: Sequence[np.ndarray]) -> Transition:
        """Play several batches of actions as one step. Rewards add up, and an env stops where its episode ends."""
        self._require_none_lent()
        episodes = self.episodes
        playing = episodes.standing.running  # which stays as it is, since a step makes a new standing
        if np.count_nonzero(~playing):
            self._require_autoreset(~playing)
        checked = [read_actions(self.single_action_space, actions, (self.num_envs,), playing) for actions in sequence]
        result = self._stepper.play(checked, playing, self._shows_feedback or self.is_recorded)
        if self.is_recorded:
            self.latest_feedback, self.latest_finished = result.feedback, episodes.standing.finished.tolist()
        terminated = playing & ~episodes.standing.running
        restarting = self._restarting(playing, episodes.standing.running)
        if np.count_nonzero(restarting):
            images, infos = self._restart(restarting, terminated & restarting, result)
        else:
            columns = self._columns(result.terms, episodes.standing, result.invalid)
            images, infos = result.images, for_all(columns, self.num_envs)
        if self._shows_feedback:
            infos |= feedback_for(result.feedback, ~restarting)
        if self.render_mode == "human":
            self.render()
        observations = episodes.with_progress(images) if self.copy else episodes.views()
        return observations, result.rewards, terminated, np.zeros(self.num_envs, bool), infos

    def preview(self, actions: ArrayLike) -> Preview:
        """As `ArrayEnv.preview`, with K actions for each env. The results are (N, K).

        An env whose episode has ended earns 0, and keeps its terms.
        """
        self._require_none_lent()
        episodes, standing = self.episodes, self.episodes.standing
        if not episodes.begun.all():
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        checked = read_trials(self.env, actions, (self.num_envs,), standing.running)
        before = self._stepper.rewards.prepare(standing.running)
        return preview(self.env, Present(episodes.states, episodes.rows, standing), before, checked, self.num_threads)

    def snapshot(self) -> tuple[Snapshot, ...]:
        """Save every env's episode as it stands, and the tasks that will follow it, for `restore`."""
        return self.call("snapshot")

    def restore(self, snapshot: Sequence[Snapshot]) -> None:
        """Go back to a `snapshot` of this batch or of one like it. A single env's snapshot for each env will do."""
        self._require_none_lent()
        check_snapshots(self.env, snapshot, self.num_envs)
        for index, own in enumerate(snapshot):
            with self.single(index) as env:
                env.restore(own)

    def _require_none_lent(self) -> None:
        if self.episodes.lent:
            raise RuntimeError("the batch cannot step or reset inside `with envs.single(...)`: end that block first")

    def _require_autoreset(self, waiting: np.ndarray) -> None:
        stuck = waiting if self.autoreset_mode == AutoresetMode.DISABLED else waiting & ~self.episodes.begun
        if stuck.any():
            with self.single(int(stuck.argmax())) as env:
                env.require_running()

    def _restart(self, restarting: np.ndarray, ended: np.ndarray, result: StepResult) -> tuple[np.ndarray, Infos]:
        """Reset envs. Those that have just `ended` leave a `final_obs`. Returns the images and the infos."""
        episodes, images, final = self.episodes, result.images, {}
        if self.copy and np.count_nonzero(ended) == self.num_envs:  # the step's own pictures can be those
            final = self._final_infos(ended, episodes.with_progress(images), result)
            images = episodes.new_images(self.num_envs)
        elif np.count_nonzero(ended):
            final = self._final_infos(ended, episodes.observe(ended.nonzero()[0]), result)
        indices = restarting.nonzero()[0]
        episodes.restart(indices)
        if self.copy:
            episodes.show(indices, images, indices)
        columns = self._columns(episodes.terms(), episodes.standing, result.invalid & ~restarting)
        return images, for_all(columns, self.num_envs) | final

    def _final_infos(self, ended: np.ndarray, last: Observation, result: StepResult) -> Infos:
        """`last` holds the observations of just the envs that have `ended`."""
        final_obs = np.empty(self.num_envs, object)  # all None
        for place, index in enumerate(ended.nonzero()[0].tolist()):
            final_obs[index] = {key: array[place] for key, array in last.items()}
        final_info = only_for(self._columns(result.terms, self.episodes.standing, result.invalid), ended)
        if self._shows_feedback:
            final_info |= feedback_for(result.feedback, ended)
        return final_infos(final_obs, final_info, ended)

    def single(self, index: int) -> contextlib.AbstractContextManager[ArrayEnv]:
        """Lend the env of this `index` as an ordinary env, as in `with envs.single(3) as env:`.

        What the block does to it is kept.
        """
        return self.episodes.single(range(self.num_envs)[index])

    @property  # type: ignore[misc]
    @override
    def np_random(self) -> Any:
        return self.get_attr("np_random")

    @property
    @override
    def np_random_seed(self) -> Any:
        return self.get_attr("np_random_seed")

    @override
    def render(self) -> Any:
        """Each env's own `render` refuses until it has been reset."""
        return super().render() if self.render_mode == "human" else self.call("render")

    @override
    def _frames(self, count: int) -> list[np.ndarray]:
        observations = self.episodes.observe(np.arange(count))
        return list(np.concatenate([observations[key] for key in self.env.image_keys], 2))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call the method `name` of each env, or read that attribute. Returns a tuple with each env's result."""
        results = []
        for index in range(self.num_envs):
            with self.single(index) as env:
                found = getattr(env, name)
                results.append(found(*args, **kwargs) if callable(found) else found)
        return tuple(results)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """A tuple with each env's attribute `name`."""
        return self.call(name)

    @override
    def _set_levels(self, sources: list[LevelledTasks]) -> None:
        for index, source in enumerate(sources):
            with self.single(index) as env:
                env.level = source.mixture


def single_env(envs: VectorEnv, index: int) -> contextlib.AbstractContextManager[Any]:
    """Lends one env of a native batch or of a `SyncVectorEnv`, through any vector wrappers."""
    batch: Any = envs.unwrapped
    if isinstance(batch, NativeVectorEnv):
        return batch.single(index)
    if isinstance(batch, Batch):
        raise ValueError("a batch on a device has no single envs to record or to lend: leave out device=")
    return contextlib.nullcontext(batch.envs[index])
