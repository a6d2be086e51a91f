"""The tensor batch: envs that live on a torch device. docs/gpu.md describes it for users."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from sketchenv.core.standing import Standing
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.bank import Bank, Delivery
from sketchenv.vector.batch import Batch
from sketchenv.vector.devices import is_being_recorded, runs_on, upload, usable_device
from sketchenv.vector.infos import Infos, final_infos, only_for
from sketchenv.vector.states import each_array, set_rows

Observations = dict[str, Tensor]
Transition = tuple[Observations, Any, Tensor, Tensor, Infos]

# The steps from an episode's end to the next one's start.
PAUSES = {AutoresetMode.SAME_STEP: 0, AutoresetMode.NEXT_STEP: 1, AutoresetMode.DISABLED: math.inf}
PIXELS_AT_ONCE = 2**22  # of the previews that are drawn together, unless one for each env is more


class TensorSnapshot(NamedTuple):
    """All that a tensor batch's future depends on."""

    kind: tuple[Any, ...]  # the batch's class, size and settings
    tensors: list[Tensor]
    tasks: tuple[Any, ...]  # see `Bank.snapshot`


class TensorVectorEnv(Batch, ABC):
    """What `gym.make_vec` returns for a painting env with `device=`. It takes and returns torch tensors on that device.

    Actions are float (N, 13). Observations are as in `NativeVectorEnv`, and rewards are float32 (N,). A step reads no
    tensor's values, so the host never waits for the device.

    [Painting on a GPU](gpu.md) has the options that `make_vec` takes for it.
    """

    # A subclass has one env's rules. Its state is a named tuple of tensors, with `terms` and `pictures` as in
    # `ArrayEnv`. Every env plays and restarts at every step, and masks choose what is kept.
    _pays = False  # whether `_play` gives the rewards

    def __init__(
        self,
        env: ArrayEnv,
        num_envs: int,
        device: torch.device | str,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        bank_size: int | None = None,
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
            self._set_up()
            self.bank = Bank(env, self.num_envs, bank_size, self.device, self)
            self.state, self.standing = self._upcoming()
            self._follow_reset(~self.standing.running)
            self._valuation = Valuation(*torch.zeros(2, self.num_envs, dtype=torch.float64, device=self.device))

    @abstractmethod
    def _set_up(self) -> None:
        """Makes what the hooks below need."""

    @abstractmethod
    def blank_starts(self, count: int) -> Any:
        """As in `bank.Supplier`, like the next two."""

    @abstractmethod
    def order_starts(self, levels: np.ndarray, numbers: np.ndarray) -> list[Delivery]:
        """See `blank_starts`."""

    @abstractmethod
    def drop_orders(self) -> None:
        """See `blank_starts`."""

    @abstractmethod
    def _begin(self, starts: Any) -> Any:
        """Gets a start for each env, and returns their states."""

    @abstractmethod
    def _state_of_env(self) -> Any:
        """Returns the state of the single `env`, as one row of this batch's."""

    @abstractmethod
    def _apply(self, state: Any, actions: Tensor, is_played: Tensor) -> Any:
        """Returns the states after the actions that are played. Changes nothing."""

    def _follow_reset(self, chosen: Tensor) -> None:
        """Gets the mask of the envs that `reset` has just begun."""

    def _upcoming(self) -> tuple[Any, Standing]:
        starts, standing = self.bank.upcoming()
        return self._begin(starts), standing

    def _overwrite(self, state: Any, standing: Standing) -> None:
        set_rows((self.state, self.standing), slice(None), (state, standing))

    def _observe(self, state: Any, standing: Standing) -> Observations:
        """The pictures are the state's own tensors."""
        progress = standing.steps.float() / standing.budget.clamp(min=1)
        return dict(zip(self.env.image_keys, state.pictures, strict=True), progress=progress[..., None])

    def _terms(self, terms: Tensor, standing: Standing) -> dict[str, Tensor]:
        """All that a reward can weigh, in float64. The last axis of `terms` holds the state's own."""
        return self.env.name_terms([*terms.unbind(-1), standing.steps.double(), standing.refusals.double()], standing)

    def _infos(self, state: Any, standing: Standing, invalid: Tensor, chosen: Tensor) -> Infos:
        terms = {name: values.float() for name, values in self._terms(state.terms, standing).items()}
        return only_for(self._columns(terms, standing, invalid), chosen)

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
        state, standing = _where(chosen, named or self._upcoming(), (self.state, self.standing))
        new, old = self._value_of(state, standing), self._present_valuation()
        self._keep(Valuation(new.value.where(chosen, old.value), new.potential.where(chosen, old.potential)))
        self._overwrite(state, standing)
        self._follow_reset(chosen)
        self.bank.dealt.add_(chosen & (named is None))
        self._catch_up()
        self._has_begun |= mask
        self._all_have_begun = bool(self._has_begun.all())
        if self.render_mode == "human":
            self.render()
        return self._observe(state, standing), self._infos(state, standing, torch.zeros_like(chosen), chosen)

    def _named_starts(self, sources: list[LevelledTasks], indices: list[int], options: dict[str, Any]) -> Any:
        """The states and standings of the tasks or the problems that reset options give, for the envs of `indices`."""
        alike: dict[Any, list[int]] = {}
        for index in indices:
            alike.setdefault((sources[index].mixture, self._options_of(index, options).get("task")), []).append(index)
        state, standing = each_array(torch.zeros_like, self.state), each_array(torch.zeros_like, self.standing)
        for (mixture, task), envs in alike.items():
            self.env.reset(options={**options, "task": task, "level": mixture})
            set_rows(state, envs, each_array(lambda field: field.to(self.device), self._state_of_env()))
            set_rows(standing, envs, self.env.standing)
        return state, standing

    def _catch_up(self) -> None:
        self.bank.catch_up(self.standing.budget - self.standing.steps, PAUSES[self.autoreset_mode])

    def skip_steps(self, steps: Tensor) -> None:
        """Count each env's episode as having taken so many `steps`, fewer than its budget."""
        self.standing.steps.copy_(steps)
        self._keep(self._value_of(self.state, self.standing))
        self._catch_up()

    def _read_strokes(self, actions: Any) -> Tensor:
        self._require_begun()
        strokes = actions if isinstance(actions, Tensor) else torch.from_numpy(np.array(actions, np.float32))
        return strokes.detach().to(self.device, torch.float32).contiguous()

    @override
    def step(self, actions: Any) -> Transition:
        strokes = self._read_strokes(actions)
        if strokes.shape != self.action_space.shape:
            raise ValueError(f"the action must have shape {self.action_space.shape}, not {tuple(strokes.shape)}")
        if is_being_recorded(self.device):
            self._was_recorded = True
        else:
            if self._was_recorded:  # the bank has not counted the replays
                self._catch_up()
            self.bank.before_step()
        transition = self._play(strokes) if self._pays else self._play_and_pay(strokes)
        if self.render_mode == "human":
            self.render()
        return transition

    def _play(self, actions: Tensor) -> Transition:
        """Play `actions`, and restart envs from the bank. The results are fresh tensors, without the rewards."""
        playing = self.standing.running
        # To raise at a NaN, the host would have to wait for this check. So the action is refused, and costs a step.
        invalid = playing & ~actions.isfinite().all(1)
        played = self._apply(self.state, actions, playing & ~invalid), self.standing.after_step(invalid, False)
        terminated, restarting = playing & ~played[1].running, self._restarting(playing, played[1].running)
        final: Infos = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            last = {key: each.clone() for key, each in self._observe(*played).items()}
            final = final_infos(last, self._infos(*played, invalid, terminated), terminated)
        state, standing = _where(restarting, self._upcoming(), played)
        infos = self._infos(state, standing, invalid & ~restarting, torch.ones_like(playing)) | final
        self._overwrite(state, standing)
        self.bank.dealt.add_(restarting)
        return self._observe(state, standing), None, terminated, torch.zeros_like(terminated), infos

    def _play_and_pay(self, actions: Tensor) -> Transition:
        before, playing = self._present_valuation(), self.standing.running.clone()
        self._is_valued = False  # in case a function raises
        observations, _, ended, truncated, infos = self._play(actions)
        following = played = self._value_of(self.state, self.standing)
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            terms = {name: infos["final_info"][name].where(ended, infos[name]).double() for name in self._info_terms}
            last = self._value(infos["final_obs"], terms, ~ended)
            played = Valuation(last.value.where(ended, played.value), last.potential.where(ended, played.potential))
        rewards = torch.where(playing, self.env.reward_rule.pay(before, played), 0).float()
        self._keep(following)
        return observations, rewards, ended, truncated, infos

    def _present_valuation(self) -> Valuation:
        if self._pays or not self._is_valued:  # a `_play` that pays keeps none
            self._keep(self._value_of(self.state, self.standing))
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
        at_once = self._previews_at_once()
        rewards, terms = zip(*(self._preview(some, before) for some in strokes.split(at_once, 1)), strict=True)
        if len(rewards) == 1:
            return rewards[0], terms[0]
        return torch.cat(rewards, 1), {name: torch.cat([each[name] for each in terms], 1) for name in terms[0]}

    def _preview(self, strokes: Tensor, before: Valuation) -> tuple[Tensor, dict[str, Tensor]]:
        rule, is_refused = self.env.reward_rule, ~strokes.isfinite().all(2)
        present = each_array(lambda field: field[:, None].expand_as(is_refused), self.standing)
        standing, tried = present.after_step(is_refused, False), self._try(strokes)
        terms = self._terms(tried.terms, standing)
        after = self._value(self._observe(tried, standing) if rule.functions else {}, terms, standing.running)
        rewards = torch.where(present.running, rule.pay(before, after), 0)
        return rewards.float(), {name: values.float() for name, values in terms.items()}

    def _previews_at_once(self) -> int:
        return max(1, PIXELS_AT_ONCE // (self.num_envs * math.prod(self.env.shape)))

    def _try(self, actions: Tensor) -> Any:
        """The (N, K) states that `actions` would leave. Only a reward function reads more than their terms."""
        copies = each_array(lambda field: field.repeat_interleave(actions.shape[1], 0), self.state)
        is_played = self.standing.running[:, None] & actions.isfinite().all(2)
        tried = self._apply(copies, actions.flatten(0, 1), is_played.flatten())
        return each_array(lambda field: field.unflatten(0, actions.shape[:2]), tried)

    def _keep(self, valuation: Valuation) -> None:
        self._valuation.value.copy_(valuation.value)
        self._valuation.potential.copy_(valuation.potential)
        self._is_valued = True

    def _value_of(self, state: Any, standing: Standing) -> Valuation:
        return self._value(self._observe(state, standing), self._terms(state.terms, standing), standing.running)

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

    def snapshot(self) -> TensorSnapshot:
        """Save every env's episode as it stands, and the tasks that will follow it, for `restore`. It waits."""
        self._require_begun()
        self._catch_up()
        return TensorSnapshot(self._kind(), [each.clone() for each in self._changing()], self.bank.snapshot())

    def restore(self, snapshot: TensorSnapshot) -> None:
        """Go back to a `snapshot` of this batch or of one like it."""
        if not (isinstance(snapshot, TensorSnapshot) and snapshot.kind == self._kind()):
            raise ValueError(f"restore takes a snapshot of {self._kind()}")
        for kept, saved in zip(self._changing(), snapshot.tensors, strict=True):
            kept.copy_(saved)
        self._is_valued, self._has_begun[:], self._all_have_begun = False, True, True
        self._catch_up()
        self.bank.restore(*snapshot.tasks)

    def _changing(self) -> list[Tensor]:
        """Every tensor that a step changes, but for the bank's."""
        return [*self.state, *self.standing]

    def _kind(self) -> tuple[Any, ...]:
        return type(self).__name__, self.num_envs, self.env.shape, self.env.budgets

    def _require_begun(self) -> None:
        if not self._all_have_begun:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")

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
        return list(torch.cat([each[:count] for each in self.state.pictures], 2).cpu().numpy())

    @override
    def close_extras(self, **options: Any) -> None:
        self.bank.close()
        super().close_extras(**options)


def _where(chosen: Tensor, these: tuple[Any, ...], others: tuple[Any, ...]) -> list[Any]:
    """Some states of `these` for the envs of the mask `chosen`, and of `others` for the rest."""

    def choose(this: Tensor, other: Tensor) -> Tensor:
        return torch.where(chosen.view(-1, *[1] * (other.ndim - 1)), this, other)

    return [each_array(choose, this, other) for this, other in zip(these, others, strict=True)]


def _on_host(value: Any) -> Any:
    return value.cpu().numpy()[()] if torch.is_tensor(value) else value  # which makes a number of a lone value
