"""The tensor batch: painting envs that live on a torch device. docs/gpu.md describes it for users."""

import math
import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor
from typing_extensions import override

from sketchenv.core.actions import count_previews
from sketchenv.core.levels import LevelledTasks
from sketchenv.core.reward_functions import check_one_value_each
from sketchenv.core.rewards import Valuation
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.bank import Bank
from sketchenv.vector.batch import Batch
from sketchenv.vector.devices import is_being_recorded, runs_on, upload, usable_device
from sketchenv.vector.infos import Infos
from sketchenv.vector.supply import Supply
from sketchenv.vector.tensor_step import Observations, Paintings, Stepped, TorchRules, begun, where

# The steps from an episode's end to the next one's start.
PAUSES = {AutoresetMode.SAME_STEP: 0, AutoresetMode.NEXT_STEP: 1, AutoresetMode.DISABLED: math.inf}
PIXELS_AT_ONCE = 2**24  # of the previews that a reward function gets in one call, unless one for each env is more


class TensorVectorEnv(Batch):
    """What `gym.make_vec` returns for a painting env with `device=`. It takes and returns torch tensors on that device.

    Actions are float (N, 13). Observations are as in `NativeVectorEnv`, and rewards are float32 (N,). A step reads no
    tensor's values, so the host never waits for the device.

    Args:
        env: Gives the rules and the tasks.
        num_envs: N, the number of envs.
        device: A torch device, such as "cuda" or "cpu".
        autoreset_mode: "NextStep", "SameStep" or "Disabled", or that member of `gymnasium.vector.AutoresetMode`.
        bank_size: How many future tasks wait on the device: at least two for each env.
        compile: Whether a CUDA device runs the fused Triton kernels, or plain torch. By default it runs them if the
            environment variable SKETCHENV_FUSED is 1.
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
        self._has_begun = np.zeros(self.num_envs, bool)
        self._all_have_begun = False  # to ask the array in a step would break a compiled graph
        self._is_valued, self._was_recorded = True, False
        # These tensors are changed in place, which lets a CUDA graph record a step.
        with torch.inference_mode(False):
            self.rules = self._choose_rules(compile)
            supply = Supply(env.pictures, self.num_envs, self.device, self.rules.crop)  # type: ignore[attr-defined]
            self.bank = Bank(env, self.num_envs, bank_size, self.device, supply, self.rules.score_blank)
            self.paintings = begun(self.bank)
            self.rules.follow_reset(self.paintings, ~self.paintings.running)
            self._valuation = Valuation(*torch.zeros(2, self.num_envs, dtype=torch.float64, device=self.device))

    def _choose_rules(self, compile: bool | None) -> TorchRules:
        if compile is None:
            compile = self.device.type == "cuda" and os.environ.get("SKETCHENV_FUSED") == "1"
        if not (compile and (self.device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1")):
            return TorchRules(self.env, self._info_terms, self.autoreset_mode)
        try:
            from sketchenv.vector.fused_step import FusedRules

            rules = FusedRules(self.env, self._info_terms, self.autoreset_mode, self.num_envs, self.device)
            rules.score_blank(torch.zeros(1, *self.env.shape, 3, dtype=torch.uint8, device=self.device))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton has no one class for a missing compiler, header, driver or feature
            raise ValueError(
                f"the fused kernels cannot be compiled here ({type(error).__name__}: {str(error).strip()[-200:]}). "
                "They need Triton 3.6 or newer, a C compiler and Python's headers. To use plain torch, which is far "
                "slower, pass compile=False or unset SKETCHENV_FUSED"
            ) from error
        return rules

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
        named = self._named_starts(sources, indices, options) if is_named else None

        self._catch_up()
        self.bank.deal_from(sources, {index: own for index in indices if (own := seeds[index]) is not None})
        chosen = upload(mask.copy(), self.device)
        if named is None:
            self.bank.stock_next()
        paintings = where(chosen, named or begun(self.bank), self.paintings)
        new, old = self._value_of(paintings), self._present_valuation()
        self._keep(Valuation(new.value.where(chosen, old.value), new.potential.where(chosen, old.potential)))
        self.paintings.overwrite(paintings)
        self.rules.follow_reset(self.paintings, chosen)
        self.bank.dealt.add_(chosen & (named is None))
        self._catch_up()
        self._has_begun |= mask
        self._all_have_begun = bool(self._has_begun.all())
        if self.render_mode == "human":
            self.render()
        return paintings.observe(), self.rules.infos(paintings, torch.zeros_like(chosen), chosen)

    def _named_starts(self, sources: list[LevelledTasks], indices: list[int], options: dict[str, Any]) -> Paintings:
        """The tasks or the pictures that reset options give, for the envs of `indices`."""
        alike: dict[Any, list[int]] = {}
        for index in indices:
            alike.setdefault((sources[index].mixture, self._options_of(index, options).get("task")), []).append(index)
        paintings, env = Paintings(*map(torch.zeros_like, self.paintings)), self.env
        for (mixture, task), envs in alike.items():
            observation, _ = env.reset(options={**options, "task": task, "level": mixture})
            start = observation["reference"], env.state.terms, env.task, env.episode_level, env.budget
            for field, value in zip(paintings, (*start, observation["canvas"]), strict=False):  # the counts stay 0
                field[envs] = field.new_tensor(value)
        return paintings

    def _catch_up(self) -> None:
        self.bank.catch_up(self.paintings.budget - self.paintings.steps, PAUSES[self.autoreset_mode])

    def skip_steps(self, steps: Tensor) -> None:
        """Count each env's episode as having taken so many `steps`, fewer than its budget."""
        self.paintings.steps.copy_(steps)
        self._keep(self._value_of(self.paintings))
        self._catch_up()

    def _read_strokes(self, actions: Any) -> Tensor:
        if not self._all_have_begun:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        strokes = actions if isinstance(actions, Tensor) else torch.from_numpy(np.array(actions, np.float32))
        return strokes.detach().to(self.device, torch.float32).contiguous()

    @override
    def step(self, actions: Any) -> tuple[Observations, Tensor, Tensor, Tensor, Infos]:
        strokes = self._read_strokes(actions)
        if strokes.shape != self.action_space.shape:
            raise ValueError(f"the action must have shape {self.action_space.shape}, not {tuple(strokes.shape)}")
        if is_being_recorded(self.device):
            self._was_recorded = True
        else:
            if self._was_recorded:  # the bank has not counted the replays
                self._catch_up()
            self.bank.before_step()
        stepped = (
            self.rules.step(self.paintings, strokes, self.bank) if self.rules.pays else self._step_and_pay(strokes)
        )
        if self.render_mode == "human":
            self.render()
        return tuple(stepped)  # type: ignore[return-value]

    def _step_and_pay(self, strokes: Tensor) -> Stepped:
        before, playing = self._present_valuation(), self.paintings.running
        self._is_valued = False  # in case a function raises
        stepped = self.rules.step(self.paintings, strokes, self.bank)
        following = played = self._value_of(self.paintings)
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            ended, final = stepped.terminated, stepped.infos["final_info"]
            terms = {name: final[name].where(ended, stepped.infos[name]).double() for name in self._info_terms}
            last = self._value(stepped.infos["final_obs"], terms, ~ended)
            played = Valuation(last.value.where(ended, played.value), last.potential.where(ended, played.potential))
        rewards = torch.where(playing, self.env.reward_rule.pay(before, played), 0).float()
        self._keep(following)
        return stepped._replace(rewards=rewards)

    def _present_valuation(self) -> Valuation:
        if self.rules.pays or not self._is_valued:  # the kernel keeps none
            self._keep(self._value_of(self.paintings))
        return self._valuation

    def preview(self, actions: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """What each of several strokes would bring in each env, if it were played now. Nothing changes.

        Args:
            actions: K strokes for each env, (N, K, 13).

        Returns:
            The rewards that `step` would pay, float32 (N, K), and the terms after each, as `{name: (N, K)}`. An env
            whose episode has ended earns 0, and keeps its terms.
        """
        strokes = self._read_strokes(actions)
        count = count_previews(self.single_action_space, tuple(strokes.shape), (self.num_envs,))
        if not count:
            return strokes[..., 0].clone(), {name: strokes[..., 0].clone() for name in self.env.term_names}
        present = self._present_valuation()
        before = Valuation(present.value[:, None], present.potential[:, None])
        if not self.env.reward_rule.functions:
            return self._preview(strokes, before)
        at_once = max(1, PIXELS_AT_ONCE // (self.num_envs * math.prod(self.env.shape)))
        rewards, terms = zip(*(self._preview(some, before) for some in strokes.split(at_once, 1)), strict=True)
        return torch.cat(rewards, 1), {name: torch.cat([each[name] for each in terms], 1) for name in terms[0]}

    def _preview(self, strokes: Tensor, before: Valuation) -> tuple[Tensor, dict[str, Tensor]]:
        paintings, rule, shape = self.paintings, self.env.reward_rule, strokes.shape[:2]
        found, canvases = self.rules.try_strokes(paintings, strokes, shows=bool(rule.functions))
        playing, budgets = paintings.running[:, None], paintings.budget[:, None]
        steps = (paintings.steps[:, None] + playing).expand(shape)
        refusals = paintings.refusals[:, None] + (playing & ~strokes.isfinite().all(2))
        terms, observations = self.rules.named_terms(found, steps, refusals), {}
        if canvases is not None:
            references = paintings.reference[:, None].expand_as(canvases)
            progress = (steps.float() / budgets)[..., None]
            observations = {"reference": references, "canvas": canvases, "progress": progress}
        after = self._value(observations, terms, steps < budgets)
        rewards = torch.where(playing, rule.pay(before, after), 0)
        return rewards.float(), {name: values.float() for name, values in terms.items()}

    def _keep(self, valuation: Valuation) -> None:
        self._valuation.value.copy_(valuation.value)
        self._valuation.potential.copy_(valuation.potential)
        self._is_valued = True

    def _value_of(self, paintings: Paintings) -> Valuation:
        terms = self.rules.named_terms(paintings.terms, paintings.steps, paintings.refusals)
        return self._value(paintings.observe(), terms, paintings.running)

    @torch.no_grad()
    def _value(self, observations: Observations, terms: dict[str, Tensor], running: Tensor) -> Valuation:
        """The valuation of states, whose axes are those of `running`. A function gets copies, along one axis."""

        def evaluate(function: Any, wanted: Tensor) -> Tensor:
            copies = {key: each.flatten(0, running.ndim - 1).clone() for key, each in observations.items()}
            numbers = {name: each.flatten().float() for name, each in terms.items()}
            values = torch.as_tensor(function.function(copies, numbers), device=self.device)
            check_one_value_each(function, tuple(values.shape), running.numel())
            return torch.where(wanted, values.reshape(running.shape).double(), 0)

        found = self.env.reward_rule.valuation(terms, evaluate, running, ~running)
        potential = found.potential + torch.zeros_like(found.value)  # without shaping, it is a plain 0.0
        return Valuation(found.value, potential)

    def refresh_bank(self) -> None:
        """Replace the tasks that have been dealt, and wait for that. Only the replays of a graph need it."""
        self._catch_up()
        self.bank.stock_all()

    @override
    def set_attr(self, name: str, values: Any) -> None:
        super().set_attr(name, values.tolist() if torch.is_tensor(values) else values)

    @override
    def _set_levels(self, sources: list[LevelledTasks]) -> None:
        if self._has_begun.any():
            self._catch_up()
            self.bank.deal_from(sources, {})
        else:  # the first reset will fill the bank
            self.bank.use(sources)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """A tuple with each env's "level" or "levels". No other `name` can be asked for."""
        if name not in ("level", "levels"):
            raise AttributeError(f"a batch on a device has no single envs to ask for {name}, but only level and levels")
        return tuple(self.env.levels if name == "levels" else source.level for source in self.bank.sources)

    @override
    def _frames(self, count: int) -> list[np.ndarray]:
        return list(torch.cat([self.paintings.reference[:count], self.paintings.canvas[:count]], 2).cpu().numpy())

    @override
    def close_extras(self, **options: Any) -> None:
        self.bank.close()
        super().close_extras(**options)


def _on_host(value: Any) -> Any:
    return value.cpu().numpy()[()] if torch.is_tensor(value) else value  # which makes a number of a lone value
