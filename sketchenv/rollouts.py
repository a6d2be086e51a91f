"""Episodes for trainers of language models: calls are plain text, and the conversation only grows.

Such a trainer keeps the tokens of every turn, so no earlier message may change or drop out.
"""

from collections.abc import Mapping
from random import Random
from typing import Any, NamedTuple

from sketchenv.chat.dialogue import WHOLE_CONVERSATION
from sketchenv.chat.messages import Message, Reply
from sketchenv.chat.options import ChatOptions
from sketchenv.core import SketchEnv
from sketchenv.core.tasks import ENDLESS
from sketchenv.session import Session
from sketchenv.tools import ToolCall


def appending_chat(chat: Mapping[str, Any]) -> dict[str, Any]:
    """The options under which `ChatWrapper` shows the conversation of a rollout."""
    ChatOptions.check_names(chat)
    if chat.get("history", WHOLE_CONVERSATION) < WHOLE_CONVERSATION or chat.get("images") == "joined":
        raise ValueError("a rollout keeps every turn as it was shown: leave out the chat options history and images")
    if chat.get("native_tools"):
        raise ValueError("a rollout's calls are plain text: leave out the chat option native_tools")
    return {"history": WHOLE_CONVERSATION, **chat}


def training_tasks(env: SketchEnv, count: int, seed: int) -> list[int]:
    """`count` random task numbers of `env`, which the `seed` decides. A greater count only adds to them."""
    rng = Random(f"rollouts/{seed}")
    return [int(rng.random() * (env.num_tasks or ENDLESS)) for _ in range(count)]


def tasks_of_split(env: SketchEnv, count: int, seed: int) -> list[int]:
    """`count` random training tasks, or the first `count` of the test split."""
    if env.split == "train":
        return training_tasks(env, count, seed)
    return list(range(min(count, env.num_tasks or count)))


class RolloutResult(NamedTuple):
    """What a whole rollout earned."""

    reward: float  # the sum over the episode
    score: float
    invalid: float  # the share of the turns that ended in a refusal


class Rollout:
    """One episode of `env`, which is reset to `task`. `chat` holds options for `ChatWrapper`."""

    def __init__(self, env: SketchEnv, task: int, chat: Mapping[str, Any] | None = None) -> None:
        env.reset(options={"task": task})
        self.session = Session(env, chat=appending_chat(chat or {}))
        self.opening: list[Message] = self.session.chat.messages()  # all that comes before the first reply
        self._refusals = 0

    def answer(self, text: str, truncated: bool = False) -> Message | None:
        """Play a reply. Returns the message to append, or None if the episode has ended."""
        self.session.play_out([Reply(text=text, truncated=truncated)])
        self._refusals += self.session.info["invalid"] and not self.session.chat.is_asking_again
        return self.session.chat.latest() if self.session.env.running else None

    def finish(self) -> RolloutResult:
        """End the episode if it still runs, and return its result.

        One that ran out of tokens is paid like any other.
        """
        self.session.play_out([ToolCall(stop=True)])
        return RolloutResult(
            reward=sum(step.reward for step in self.session.episode.steps),
            score=self.session.env.metrics["score"],
            invalid=self._refusals / self.session.chat.turns_taken,
        )
