"""The tensor batch: painting envs that live on a torch device. docs/gpu.md describes it for users."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor
from typing_extensions import override

from sketchenv.core.levels import LevelledTasks
from sketchenv.core.reward_functions import Batched, RewardFunction, check_one_value_each
from sketchenv.core.rewards import Valuation
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.bank import Bank
from sketchenv.vector.batch import Batch
from sketchenv.vector.infos import Infos
from sketchenv.vector.tensor_step import Paintings, begun, compiled_step, step, where

Observations = dict[str, Tensor]


class TensorVectorEnv(Batch):
    """What `gym.make_vec` returns for a painting env with `device=`. It takes and returns torch tensors on that device.

    Actions are float (N, 13). Observations are as in `NativeVectorEnv`, and rewards are float32 (N,). A step reads no
    tensor's values, so the host never waits.

    Args:
        env: Gives the rules and the tasks.
        num_envs: N, the number of envs.
        device: A torch device, such as "cuda" or "cpu".
        autoreset_mode: "NextStep", "SameStep" or "Disabled", or that member of `gymnasium.vector.AutoresetMode`.
        bank_size: How many tasks are kept on the device. Episodes go round these until `refresh_bank` is called.
        compile: Whether a step goes through `torch.compile`. By default it does on a GPU.
    """

    def __init__(
        self,
        env: ArrayEnv,
        num_envs: int,
        device: torch.device | str,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        bank_size: int | None = None,
        compile: bool | None = None,
    ) -> None:
        super().__init__(env, num_envs, autoreset_mode)
        self.device = usable_device(device)
        if unfit := [each for each in env.reward_rule.functions if not runs_on(each, self.device)]:
            raise ValueError(
                f"a batch on {self.device} cannot wait for the reward function {unfit[0]!r}: "
                f'write it for tensors, and mark it with batched(device="{self.device}")'
            )
        self._is_compiled = self.device.type == "cuda" if compile is None else compile
        self._has_begun = np.zeros(self.num_envs, bool)
        self._all_have_begun = False  # to ask the array in a step would break a compiled graph
        # These tensors are changed in place, which lets a CUDA graph record a step.
        with torch.inference_mode(False):
            self.bank = Bank(env, self.num_envs, bank_size, self.device)
            self.paintings = begun(self.bank.starts, self.bank.upcoming)
            self._valuation = Valuation(*torch.zeros(2, self.num_envs, dtype=torch.float32, device=self.device))

    @override
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        options = {name: _on_host(value) for name, value in (options or {}).items()}
        seeds, mask = self._read_reset(seed, options)
        indices, level = np.flatnonzero(mask).tolist(), options.pop("level", None)
        sources = list(self.bank.sources)
        if level is not None:
            source = self.env.tasks_of(level)
            sources = [source if is_reset else own for is_reset, own in zip(mask, sources, strict=True)]
        is_named = any(value is not None for name, value in options.items() if name != "reset_mask")
        named = self._named_starts(sources, mask, options) if is_named else None

        self.bank.fill({index: seeds[index] for index in indices if seeds[index] is not None}, sources)
        chosen = torch.tensor(mask, device=self.device)
        paintings = where(chosen, named or begun(self.bank.starts, self.bank.upcoming), self.paintings)
        if named is None:
            self.bank.advance(chosen)
        new, old = self._value(paintings), self._valuation
        self._keep(paintings, Valuation(new.value.where(chosen, old.value), new.potential.where(chosen, old.potential)))
        self._has_begun |= mask
        self._all_have_begun = bool(self._has_begun.all())
        if self.render_mode == "human":
            self.render()
        return _observations(paintings), self._infos(paintings, torch.zeros_like(chosen), chosen)

    def _named_starts(self, sources: list[LevelledTasks], mask: np.ndarray, options: dict[str, Any]) -> Paintings:
        """The task or the pictures that reset options give, for the envs of `mask`."""
        paintings, env = self.paintings, self.env
        for mixture in {sources[index].mixture for index in np.flatnonzero(mask)}:
            observation, _ = env.reset(options={**options, "level": mixture})
            fields = {
                "reference": observation["reference"],
                "canvas": observation["canvas"],
                "terms": env.state.terms,
                "task": env.task,
                "level": env.episode_level,
                "budget": env.budget,
                "steps": 0,
                "refusals": 0,
            }
            one = Paintings(**{name: getattr(paintings, name).new_tensor(value) for name, value in fields.items()})
            has_mixture = torch.tensor([source.mixture == mixture for source in sources], device=self.device)
            paintings = where(has_mixture, one, paintings)
        return paintings

    @torch.no_grad()
    @override
    def step(self, actions: Any) -> tuple[Observations, Tensor, Tensor, Tensor, Infos]:
        if not self._all_have_begun:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        strokes = actions if torch.is_tensor(actions) else torch.from_numpy(np.array(actions, np.float32))
        strokes = strokes.detach().to(self.device, torch.float32).contiguous()
        if strokes.shape != self.action_space.shape:
            raise ValueError(f"the action must have shape {self.action_space.shape}, not {tuple(strokes.shape)}")
        playing = self.paintings.running
        take_step = compiled_step() if self._is_compiled else step
        played, following, restarted, invalid = take_step(
            self.paintings, strokes, self.bank.starts, self.bank.upcoming, self.autoreset_mode
        )
        valuation = self._value(played)
        rewards = torch.where(playing, self.env.reward_rule.pay(self._valuation, valuation), 0)
        terminated = playing & ~played.running
        infos = self._infos(following, invalid & ~restarted, torch.ones_like(playing))
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            valuation = self._value(following)
            infos |= {"final_obs": _observations(played), "final_info": self._infos(played, invalid, terminated)}
            infos |= {"_final_obs": terminated.clone(), "_final_info": terminated.clone()}
        self._keep(following, valuation)
        self.bank.advance(restarted)
        if self.render_mode == "human":
            self.render()
        return _observations(following), rewards, terminated, torch.zeros_like(terminated), infos

    def _keep(self, paintings: Paintings, valuation: Valuation) -> None:
        """Copies, so that what the caller was given is the caller's own."""
        for kept, new in zip(self.paintings, paintings, strict=True):
            kept.copy_(new)
        self._valuation.value.copy_(valuation.value)
        self._valuation.potential.copy_(valuation.potential)

    def _terms(self, paintings: Paintings) -> dict[str, Tensor]:
        terms = dict(zip(self.env.state_terms, paintings.terms.T.clone().unbind(), strict=True))
        return terms | {"steps": paintings.steps.float(), "refusals": paintings.refusals.float()}

    @torch.no_grad()
    def _value(self, paintings: Paintings) -> Valuation:
        def evaluate(function: Any, wanted: Tensor) -> Tensor:
            copies = {key: value.clone() for key, value in _observations(paintings).items()}
            values = torch.as_tensor(function.function(copies, self._terms(paintings)), device=self.device)
            check_one_value_each(function, tuple(values.shape), self.num_envs)
            return torch.where(wanted, values.reshape(-1).float(), 0)

        found = self.env.reward_rule.valuation(self._terms(paintings), evaluate, paintings.running, ~paintings.running)
        potential = found.potential + torch.zeros_like(found.value)  # without shaping, it is a plain 0.0
        return Valuation(found.value, potential)

    def _infos(self, paintings: Paintings, invalid: Tensor, chosen: Tensor) -> Infos:
        """As in Gymnasium, each key has a `_key` mask, and its values are zero outside that."""
        terms = self._terms(paintings)
        columns = {name: terms[name] for name in self._info_terms}
        columns |= {"invalid": invalid, "task": paintings.task, "level": paintings.level}
        masks = chosen.repeat(len(columns), 1).unbind()
        infos = {name: column * chosen for name, column in columns.items()}
        return infos | {f"_{name}": mask for name, mask in zip(columns, masks, strict=True)}

    def refresh_bank(self) -> None:
        """Generate new tasks for the episodes to come. The host does that, so the device waits."""
        self.bank.fill(dict.fromkeys(range(self.num_envs)), self.bank.sources)

    @override
    def _set_levels(self, sources: list[LevelledTasks]) -> None:
        if self.bank.is_filled:
            self.bank.fill({}, sources)
        else:
            self.bank.sources = sources

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """A tuple with each env's "level" or "levels". No other `name` can be asked for."""
        if name not in ("level", "levels"):
            raise AttributeError(f"a batch on a device has no single envs to ask for {name}, but only level and levels")
        return tuple(self.env.levels if name == "levels" else source.level for source in self.bank.sources)

    @override
    def _frames(self, count: int) -> list[np.ndarray]:
        return list(torch.cat([self.paintings.reference[:count], self.paintings.canvas[:count]], 2).cpu().numpy())


def _observations(paintings: Paintings) -> Observations:
    progress = paintings.steps.float() / paintings.budget.clamp(min=1)
    return {"reference": paintings.reference, "canvas": paintings.canvas, "progress": progress[:, None]}


def _on_host(value: Any) -> Any:
    return value.cpu().numpy()[()] if torch.is_tensor(value) else value  # which makes a number of a lone value


def usable_device(name: torch.device | str) -> torch.device:
    """The device of this `name`, with its index, so that "cuda" equals "cuda:0".

    Raises ValueError if it is not here.
    """
    if str(name).startswith("cuda") and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, TypeError, AssertionError) as error:
        raise ValueError(
            f'device must be a torch device that is here, such as "cuda" or "cpu", not {name!r}'
        ) from error


def runs_on(function: RewardFunction, device: torch.device) -> bool:
    """Whether a reward function takes a whole batch of tensors on this device."""
    return isinstance(function, Batched) and function.device is not None and usable_device(function.device) == device
