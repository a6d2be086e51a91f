"""Trained policies as agents: `--agent policy:PATH` and `--agent painter`."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.policy import Policy
from sketchenv.training.provenance import Seen, seen_by
from sketchenv.training.wrapping.rehearsal import copy_to_try, is_at_same_point

LARGEST_BATCH, MOST_PIXELS = 20, 2**20  # of the episodes that an evaluation plays at once


def _batch_size(env: SketchEnv) -> int:
    """It does not depend on the workers, since a network may round otherwise in a batch of another size."""
    return 1 if env.judge.is_paid else min(LARGEST_BATCH, max(1, MOST_PIXELS // math.prod(env.shape)))


@functools.lru_cache(maxsize=4)
def _shared(run: Path | str, *also_in_the_key: Any) -> tuple[Policy, str]:
    """The policy and its fingerprint, for the agents of all an evaluation's episodes."""
    policy = Policy.load(run)
    weights = policy.player.state_dict() if run == "painter" else policy.stored["state"]["policy"]
    return policy, checkpoint.weights_fingerprint(weights)


class Painter(Agent):
    """Paints with the network that ships with the package. Its strokes depend on the episode's seed."""

    def __init__(self) -> None:
        policy, self.fingerprint = _shared("painter")
        self._player = policy.player

    @override
    def check(self, env: SketchEnv) -> None:
        if env.family != "painting":
            raise ValueError(f"painter plays the four painting envs, and {env.spec and env.spec.id} is none of them")

    @override
    def moves(self, session: Session, seed: int) -> Iterator[np.ndarray]:
        while session.env.running:
            yield self._player.play([session.env], [seed])[0]

    @override
    def batch_size(self, env: SketchEnv) -> int:
        return _batch_size(env)

    @override
    def moves_together(self, envs: Sequence[SketchEnv], seeds: Sequence[int]) -> list[Any]:
        return self._player.play(envs, seeds)


class PolicyAgent(Agent):
    """Plays the policy of the checkpoint at `path`."""

    def __init__(self, path: str) -> None:
        file = checkpoint.file_of(Path(path))
        self._policy, self.fingerprint = _shared(Path(path), file.absolute(), file.exists() and file.stat().st_mtime_ns)

    @functools.cached_property
    def _seen(self) -> Seen:
        return seen_by(self._policy.stored)

    @override
    def check(self, env: SketchEnv) -> None:
        self._policy.check(env)
        holdout = self._policy.stored["settings"]["options"].get("holdout")
        is_wider = holdout and (getattr(env, "holdout", None) or 0) > holdout
        if is_wider and self.trained_on(env, range(env.num_tasks or 0)):
            raise ValueError(f"the policy was trained with holdout={holdout}: a larger one takes in tasks that it saw")

    @override
    def trained_on(self, env: SketchEnv, tasks: Sequence[int]) -> list[int]:
        return self._seen.among(env, tasks)

    @override
    def caveats(self, env: SketchEnv) -> list[str]:
        return [*self._policy.caveats(env), *self._seen.caveats(env)]

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        env = session.env
        return self._moves_resumed(env) if self._policy.wrappers and env.steps else self._policy.moves(env)

    @override
    def batch_size(self, env: SketchEnv) -> int:
        return 1 if self._policy.wrappers else _batch_size(env)

    @override
    def moves_together(self, envs: Sequence[SketchEnv], seeds: Sequence[int]) -> list[Any]:
        return self._policy._decider(envs[0])(envs)

    def _moves_resumed(self, env: SketchEnv) -> Iterator[Any]:
        """Wrappers may remember the episode, or be in the middle of an action. So it is played again, in a copy."""
        again = copy_to_try(env)
        again.reset(options={"task": env.task})
        moves = self._policy.moves(again)
        for move in itertools.islice(moves, env.steps):
            again.step(move)
        if is_at_same_point(again, env):  # it is not, if a wrapper has random numbers of its own
            for move in moves:
                yield move
                again.step(move)
        yield from self._policy.moves(env)
