"""Learns from the expert on the states that the policy itself reaches (DAgger; Ross et al., 2011).

Each update takes the present states of a few envs, in turn, so that one update's states are unlike the next one's and
none has to be stored. The same forward pass gives the loss and the policy's next move.
"""

import dataclasses
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.tools import ToolCall
from sketchenv.training.algorithms.hyper import Amount, Count, NetworkHyper, Share
from sketchenv.training.algorithms.learner import AveragingLearner, Round, descend
from sketchenv.training.batches import sample_env
from sketchenv.training.networks.network import Network
from sketchenv.vector.native import single_env

LABELS, ANNOTATION_LABELS = 8, 24  # of a state's expert actions that the loss looks at
LEADING_EFFORT = 0.25  # the share of the effort for the expert's own moves, which are played and not learned


class ImitationHyper(NetworkHyper):
    """The hyperparameters of `imitate`."""

    learning_rate: Amount = 5e-3
    patch: Count = 4
    batch_size: Count
    """The states in an update."""
    solo_share: Share = 0.75
    """The share of episodes that the policy begins alone. See [imitation](training.md#imitation)."""
    patience: Count
    """The moves in a row that may change nothing before the expert joins in. By default, mostly a tenth of the
    budget."""
    expert_run: Share = 0.1
    """The share of the budget that the expert may play after each of the policy's moves."""
    effort: Amount = 0.1
    """Scales the expert's search for a label. In annotation, a lower one teaches fewer strokes that only touch up a
    mark."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        sizes: dict[str, Any]
        if isinstance(env.action_space, spaces.Box):
            side = 64 if env.family == "painting" else 128  # a pen's strokes must meet, and so need a finer grid
            sizes = {"resolution": min(side, *env.shape), "width": 24, "num_envs": 256, "batch_size": 32}
        else:
            sizes = {"resolution": min(32, *env.shape), "width": 48, "num_envs": 512, "batch_size": 128}
        sizes["patience"] = max(2, env.budget // 10)
        if env.family == "tracing":  # whose budget is far over what the expert needs
            sizes |= {"depth": 2, "patience": 3, "expert_run": round(min(4 / env.budget, 0.1), 4)}
        if env.family == "annotation":  # whose objects may be a few pixels wide
            sizes |= {"resolution": min(256, *env.shape), "depth": 2, "batch_size": 8, "learning_rate": 3e-3}
            # A network that stays with a picture for all of its objects learns that picture by heart.
            sizes |= {"num_envs": 128, "solo_share": 0.01, "patience": 3, "effort": 0.01}
        return sizes


@dataclasses.dataclass
class Lesson:
    """Where one env's episode stands."""

    labels: list[Any]  # the expert's actions now
    is_alone: bool  # whether the policy plays without the expert
    stalls: int = 0  # the moves in a row that have left the labels as they were
    earned: float = 0.0  # the sum of its rewards


class Imitation(AveragingLearner):
    """The algorithm `imitate`."""

    Hyper = ImitationHyper
    hyper: ImitationHyper
    network: Network
    curve_spacing = 8192
    takes_tensors = False  # the expert runs on the host

    def __init__(self, envs: VectorEnv, hyper: ImitationHyper, seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self._rng = np.random.default_rng(seed)
        self._lessons: dict[int, Lesson] = {}
        self._annotates = sample_env(envs).family == "annotation"

    @override
    def learn(self, learning_rate: float) -> Round:
        count = min(self.hyper.batch_size, self.envs.num_envs)
        indices = ((self.updates * count + np.arange(count)) % self.envs.num_envs).tolist()
        cells = self.network.look_at(np.stack([self._observe(index) for index in indices]))
        with torch.no_grad():
            choices, _, entropy = self.network.head.decide(cells, self.network.head.playing_noise)
        self.report(entropy=entropy.mean())
        actions = self.network.head.actions(choices).cpu().numpy()
        stops = list(map(self._should_stop, indices, actions))
        self._update(cells, [self._lessons[index].labels for index in indices], stops, learning_rate)

        episodes = []
        for index, action in zip(indices, actions, strict=True):
            with single_env(self.envs, index) as wrapped:
                env, lesson = wrapped.unwrapped, self._lessons[index]
                was_alone = lesson.is_alone
                self._play(env, lesson, action)
                is_still_alone = lesson.is_alone and env.running
                if was_alone and not is_still_alone:  # the score is the policy's own only up to here
                    episodes.append((env.episode_level or 0, env.metrics["score"]))
                if not env.running:
                    terms = {name: torch.tensor(value) for name, value in env.terms().items()}
                    self.means.add_episodes(torch.tensor(lesson.earned), terms)
                    del self._lessons[index]
        return Round(count, episodes)

    def _observe(self, index: int) -> np.ndarray:
        with single_env(self.envs, index) as wrapped:
            env = wrapped.unwrapped
            if index not in self._lessons:
                env.reset(seed=int(self._rng.integers(2**62)))
                self._lessons[index] = Lesson(self._ask_expert(env), self._rng.random() < self.hyper.solo_share)
            return self.network.stack(env.observe())

    def _ask_expert(self, env: SketchEnv, share_of_effort: float = 1) -> list[Any]:
        return env.expert_actions(effort=share_of_effort * self.hyper.effort) if env.running else []

    def _should_stop(self, index: int, action: Any) -> bool:
        """An annotator never finds every object, and its guesses cost. So it also stops where its own move is no
        gain."""
        if not (self._annotates and self._lessons[index].labels):
            return not self._lessons[index].labels
        with single_env(self.envs, index) as wrapped:
            env: Any = wrapped.unwrapped
            return bool(env.preview([action])[1]["score"][0] <= env.metrics["score"])

    def _update(self, cells: torch.Tensor, labels: list[list[Any]], stops: list[bool], learning_rate: float) -> None:
        is_done = torch.tensor([not each for each in labels], device=self.device)
        loss = functional.binary_cross_entropy_with_logits(self.network.stop(cells)[:, 0], cells.new_tensor(stops))
        self.report(stop=loss)
        if longest := max(labels, key=len):
            count = (ANNOTATION_LABELS if self._annotates else LABELS) if len(longest) > 1 else 1
            # A state with no labels borrows some, and its loss is dropped. To leave it out would copy all the others.
            wanted = torch.from_numpy(np.array([self._sample(each or longest, count) for each in labels]))
            move_loss = (self.network.head.imitation_loss(cells, wanted.to(self.device)) * ~is_done).mean()
            self.report(move=move_loss)
            loss = loss + move_loss
        descend(self.optimiser, loss, learning_rate)
        self.average()

    def _sample(self, labels: list[Any], count: int) -> list[Any]:
        """`count` of them, as evenly as can be."""
        return [labels[index] for index in np.resize(self._rng.permutation(len(labels)), count)]

    def _play(self, env: SketchEnv, lesson: Lesson, action: Any) -> None:
        """The policy's move. Unless it plays alone, the expert follows with a few, which lead on to later states."""
        if not lesson.labels:
            lesson.earned += env.step(ToolCall(stop=True))[1]
            return
        lesson.earned += env.step(action)[1]
        if lesson.is_alone:
            before, lesson.labels = lesson.labels, self._ask_expert(env)
            lesson.stalls = lesson.stalls + 1 if np.array_equal(lesson.labels, before) else 0
            lesson.is_alone = lesson.stalls < self.hyper.patience
        if not lesson.is_alone:
            most_moves = max(1, int(self.hyper.expert_run * env.budget))
            for _ in range(1 + self._rng.integers(most_moves)):
                if not (moves := self._ask_expert(env, LEADING_EFFORT)):
                    break
                lesson.earned += env.step(moves[self._rng.integers(len(moves))])[1]
            lesson.labels = self._ask_expert(env)
