"""The batches that learners play in: arrays on the host, or tensors on a GPU."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from sketchenv.core import SketchEnv
from sketchenv.runs.tasks import make_env
from sketchenv.training.means import Means
from sketchenv.training.networks.player import require_finite
from sketchenv.training.wrapping.batch import BatchOfSingles, have_vector_forms, in_vector_forms
from sketchenv.training.wrapping.names import Named
from sketchenv.training.wrapping.rehearsal import showing_every_term
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.batch import Batch
from sketchenv.vector.devices import Download, runs_on, usable_device
from sketchenv.vector.making import batched_class
from sketchenv.vector.native import single_env
from sketchenv.vector.tensor import TensorVectorEnv
from sketchenv.wrappers.curriculum import ended_episodes


def make_batch(
    env_id: str,
    count: int,
    options: dict[str, Any],
    threads: int = 1,
    device: str = "cpu",
    wrappers: Sequence[Named] = (),
) -> VectorEnv:
    """The id's own batch in the `wrappers`, or one of single envs. It lives on `device` if it can, without wrappers.

    Its infos hold every term. On a CPU the array batch is by far the faster. To try the tensor batch there, name the
    device "cpu:0".
    """
    if has_tensor_batch(env_id, device) and not wrappers:
        env = showing_every_term(make_env(env_id, {"split": "train", **options}))
        if all(runs_on(function, usable_device(device)) for function in env.reward_rule.functions):
            return env.tensor_batch(num_envs=count, device=device, autoreset_mode="SameStep")
        env.close()
    if issubclass(batched_class(env_id), ArrayEnv) and have_vector_forms(wrappers):
        envs: Any = gym.make_vec(env_id, count, autoreset_mode="SameStep", num_threads=threads, **options)
        envs._info_terms = list(envs.env.term_names)
        return in_vector_forms(envs, wrappers)
    return BatchOfSingles(env_id, count, options, wrappers)


def has_tensor_batch(env_id: str, device: str) -> bool:
    """Whether training on this `device` plays the env there."""
    env_class = batched_class(env_id)
    return device != "cpu" and issubclass(env_class, ArrayEnv) and env_class.tensor_batch is not ArrayEnv.tensor_batch


def sample_env(envs: VectorEnv) -> SketchEnv:
    """An env with the batch's options, and the spaces of its wrappers, to read those from."""
    batch: Any = envs.unwrapped
    env = batch.env if isinstance(batch, Batch) else batch.envs[0].unwrapped
    return with_spaces(env, envs.single_observation_space, envs.single_action_space)


def with_spaces(env: SketchEnv, observations: gym.Space[Any], actions: gym.Space[Any]) -> SketchEnv:
    """The `env` as a network must take it to be, whose `observations` and `actions` are wrappers'. It cannot play."""
    outside = copy.copy(env)
    vars(outside).update(observation_space=observations, action_space=actions)
    return outside


def stagger(envs: VectorEnv, rng: np.random.Generator) -> None:
    """Cut each env's first episode short at random, or the whole batch would always be at one stage of its episodes."""
    if isinstance(envs.unwrapped, TensorVectorEnv):
        budgets = envs.unwrapped.standing.budget.tolist()
        envs.unwrapped.skip_steps(torch.tensor([rng.integers(budget) for budget in budgets]))
        return
    for index in range(envs.num_envs):
        with single_env(envs, index) as env:
            standing = env.unwrapped.standing
            env.unwrapped.standing = standing._replace(steps=int(rng.integers(standing.budget)))


class Collector:
    """Steps a batch of either kind with tensors. It resets the batch when it is first looked at.

    It multiplies rewards by `reward_scale`. `means` gets each episode's last terms, and its return before that scale.
    """

    def __init__(self, envs: VectorEnv, seed: int, means: Means, reward_scale: float = 1) -> None:
        self._envs, self._seed, self._device = envs, seed, means.device
        self._means, self._reward_scale, self._term_names = means, reward_scale, sample_env(envs).term_names
        self.is_on_device = isinstance(envs.unwrapped, TensorVectorEnv)
        self._returns = torch.zeros(envs.num_envs, device=self._device)
        self._is_whole = torch.zeros_like(self._returns, dtype=torch.bool)  # `stagger` cuts the first episodes short
        self._observations: Any = None
        self._unread: list[tuple[Tensor, Any, dict[str, Any]]] = []  # each step's actions, ends and scores
        self._on_its_way: Download | None = None

    @property
    def observations(self) -> Any:
        """The batch's present observations, as tensors on the device."""
        if self._observations is None:
            observations, infos = self._envs.reset(seed=self._seed)
            stagger(self._envs, np.random.default_rng(infos["task"].clip(0).tolist()))
            self._observations = self._tensors(observations)
        return self._observations

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, dict[int, Tensor]]:
        """Play `actions`.

        Returns the rewards, whether each episode has ended, and the last observation of each that a time limit cut off.
        """
        results = self._envs.step(actions if self.is_on_device else actions.cpu().numpy())
        observations, rewards, terminated, truncated, infos = results
        self._observations, last = self._tensors(observations), infos.get("final_info", infos)
        scores = {key: last[key] for key in last.keys() & {"level", "score"}}
        self._unread.append((actions, terminated | truncated, scores))
        indices = [] if self.is_on_device else np.flatnonzero(truncated & ~terminated).tolist()
        cut_off = {index: self._tensors(infos["final_obs"][index]) for index in indices}
        ended = self._tensors(terminated | truncated)
        self._returns += self._tensors(rewards)
        if self.is_on_device or "final_info" in infos:
            self._count_episodes(ended, last)
        return self._scaled(rewards), ended, cut_off

    def end_with_next_step(self, chosen: Tensor) -> None:
        """Make the next step the last of the `chosen` envs' episodes. The batch must not live on a device."""
        for index in chosen.nonzero()[:, 0].tolist():
            with single_env(self._envs, index) as env:
                standing = env.unwrapped.standing
                env.unwrapped.standing = standing._replace(budget=standing.steps + 1)

    def abandon(self, chosen: Tensor) -> None:
        """Begin new episodes in the `chosen` envs. The old ones never end, so they are neither judged nor counted."""
        if chosen.any():
            observations, _ = self._envs.reset(options={"reset_mask": chosen.cpu().numpy()})
            self._observations = self._tensors(observations)
            self._returns.masked_fill_(chosen, 0)
            self._is_whole |= chosen

    def _count_episodes(self, ended: Tensor, infos: dict[str, Any]) -> None:
        terms = {name: self._tensors(infos[name]) for name in self._term_names if name in infos}
        self._means.add_episodes(self._returns, terms, ended & self._is_whole)
        self._returns.masked_fill_(ended, 0)
        self._is_whole |= ended

    def preview(self, actions: Tensor) -> Tensor:
        """The rewards of (N, K, ...) `actions`, (N, K), through any wrappers that change the reward."""
        batch: Any = self._envs.unwrapped
        rewards, _ = batch.preview(actions if self.is_on_device else actions.cpu().numpy())
        return self._scaled(rewards)

    def _scaled(self, rewards: Any) -> Tensor:
        return self._tensors(rewards * self._reward_scale).float()

    def _tensors(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: self._tensors(each) for key, each in values.items()}
        return torch.as_tensor(values, device=self._device)

    def take_episodes(self) -> list[tuple[int, float]]:
        """The level and the score of each episode that has ended since the last call.

        A GPU's come one call late, so that it has the next round to work on while they are read.
        """
        unread, self._unread = self._unread, []
        if not self.is_on_device:
            require_finite(*(actions for actions, _, _ in unread))
            return [episode for _, ended, scores in unread for episode in ended_episodes(ended, scores)]
        actions, ended, scores = zip(*unread, strict=True)
        levels, values = (torch.cat([each[key] for each in scores]).float() for key in ("level", "score"))
        columns = torch.cat(ended).float(), levels, values, torch.cat(actions).sum(1)
        report = torch.stack(columns)
        if report.is_cuda:
            earlier, self._on_its_way = self._on_its_way, Download(report)
            if not earlier:
                return []
            report = earlier.result()
        has_ended, levels, values, sums = report
        require_finite(sums)  # the tensor batch only refuses such actions
        return ended_episodes(has_ended.bool().numpy(), {"level": levels.long().numpy(), "score": values.numpy()})
