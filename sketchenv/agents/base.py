"""What a run asks of an agent."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.session import Session


class Agent(ABC):
    """Chooses the moves of a session, and declares what it needs for that."""

    chats = False  # true if it reads the session's conversation
    may_run_code = False  # true if it might call a tool that needs the sandbox
    privileged = False  # true if it reads hidden state or looks ahead, which marks its scores
    fingerprint = ""  # of its weights, if those can change under one name

    def check(self, env: SketchEnv) -> None:  # noqa: B027
        """Raise if this agent cannot play the env. It is called before a run's folder is touched."""

    def trained_on(self, env: SketchEnv, tasks: Sequence[int]) -> list[int]:
        """Those of the env's `tasks` that it is known to have trained on."""
        return []

    def caveats(self, env: SketchEnv) -> list[str]:
        """What a reader of its scores on this env must know, as sentences."""
        return []

    def requests(self, turns: int) -> list[int]:
        """For each call to a model in an episode of so many turns, the turn whose conversation it holds."""
        return []

    def batch_size(self, env: SketchEnv) -> int:
        """How many of this env's episodes a run should give to `moves_together`. With 1, it uses `moves`."""
        return 1

    def moves_together(self, envs: Sequence[SketchEnv], seeds: Sequence[int]) -> list[Any]:
        """The next move in each of several running episodes, which have these `seeds`."""
        raise NotImplementedError

    @abstractmethod
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        """Yield moves for `Session.play`, from the step at which the session stands. Each is played before the next."""


class UserAgent(Agent):
    """A user's class: `reset(env, seed)`, `act(observation)`, and optionally `chat` and `privileged`."""

    def __init__(self, agent: Any) -> None:
        if not (hasattr(agent, "reset") and hasattr(agent, "act")):
            raise TypeError("it needs the methods reset(env, seed) and act(observation)")
        self._agent = agent
        self.chats = self.may_run_code = getattr(agent, "chat", False)
        self.privileged = getattr(agent, "privileged", False)

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        self._agent.reset(session.chat if self.chats else session.env, seed)  # now, so that no step is timed with it
        observe = session.chat.messages if self.chats else session.env.observe
        return (self._agent.act(observe()) for _ in itertools.count())
