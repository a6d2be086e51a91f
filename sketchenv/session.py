"""Plays one episode, and keeps its record. It knows no storage."""

from collections.abc import Callable, Mapping
from typing import Any

from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.models import Unanswerable
from sketchenv.records.episode import Episode, Step
from sketchenv.tools import ToolCall
from sketchenv.wrappers import ChatWrapper


class Session:
    """Args:
    env: just reset to its task.
    agent: who plays, for the record.
    chat: options for `ChatWrapper`.
    on_step: called with the episode after each new step, to store it.
    """

    def __init__(
        self,
        env: SketchEnv,
        agent: str = "",
        chat: Mapping[str, Any] | None = None,
        on_step: Callable[[Episode], None] = lambda episode: None,
    ) -> None:
        self.env, self.chat, self._on_step = env, ChatWrapper(env, **(chat or {})), on_step
        self.chat.begin()
        self.episode = Episode.begin(env, agent)

    def resume(self, stored: Episode) -> None:
        """Play a record's steps again, which also rebuilds the conversation, and go on with that record."""
        for step in stored.steps:
            with step.repeated_in(self.env):
                self.chat.play(step.playable(), step.reply)
            step.check(self.env)
        self.episode = stored

    def play(self, answer: Any, seconds: float = 0, notes: dict[str, Any] | None = None) -> Step:
        """Take and record a step, from whatever an agent's `act` may return.

        An agent's `notes` may hold the "search" behind its move, or the "reply" that its move was taken from.
        """
        action, said = self.env.dialogue.read(answer, self.env.tools)
        reward, _, _, info = self.chat.play(action, said)
        step = self.episode.add(action, reward, not self.env.running, info)
        step.reply, step.seconds = said, round(seconds, 4)
        step.search, answer = (notes or {}).get("search", {}), (notes or {}).get("reply", answer)
        if self.env.outcome.finished and self.episode.ending == "budget":
            step.ending = "done"
        if isinstance(answer, Reply):
            step.reply = said or answer.text
            step.reasoning, step.truncated = answer.reasoning, answer.truncated
            step.input_tokens, step.output_tokens = answer.input_tokens, answer.output_tokens
        self._on_step(self.episode)
        return step

    def interrupt(self, cause: Unanswerable) -> None:
        """End the episode with the score that it has."""
        stop = ToolCall(stop=True)
        try:
            _, reward, _, _, info = self.env.step(stop)
        except Unanswerable:  # from the judge, whose silence leaves the score as it stands
            self.env.judge = NO_JUDGE
            _, reward, _, _, info = self.env.step(stop)
        step = self.episode.add(stop, reward, True, info)
        step.ending, step.feedback = cause.ending, f"{cause} {step.feedback}".strip()
        self._on_step(self.episode)
