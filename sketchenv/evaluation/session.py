"""One episode of a run: continued from its record, and written as it goes."""

from typing import Any

from sketchenv.core import Episode, SketchEnv
from sketchenv.core.episode import Step, same_problem, to_line
from sketchenv.core.messages import Reply
from sketchenv.evaluation.folder import RunError, RunFolder, log_name
from sketchenv.evaluation.settings import RunSettings
from sketchenv.wrappers import ChatWrapper


class Session:
    def __init__(self, folder: RunFolder, settings: RunSettings, env: SketchEnv, env_id: str, task: int) -> None:
        """`env` has just been reset to the task."""
        self.folder, self.env, self.chat = folder, env, ChatWrapper(env, **settings.chat)
        self._name = log_name("episodes", env_id, task)
        self.chat.begin()
        stored = folder.episode(env_id, task)
        self.episode = stored or Episode.begin(env, settings.agent)
        self._unwritten = b"" if stored else to_line(self.episode.header)
        if stored and not same_problem(stored.problem(), env.problem):
            raise RunError(f"task {task} of {env_id} has changed since {folder.path} recorded it. Use another --out")

    def catch_up(self) -> None:
        """Play the recorded steps again, which also rebuilds the conversation."""
        for step in self.episode.steps:
            self.env.recall(step)
            self.chat.play(step.playable(), step.reply)
            step.check(self.env)

    def play(self, answer: Any, seconds: float = 0, notes: dict[str, Any] | None = None) -> Step:
        """Take and record a step, from whatever an agent's `act` may return.

        An agent's `notes` may hold the "search" behind its move, or the "reply" that its move was taken from.
        """
        action, said = self.chat.read(answer)
        reward, _, _, info = self.chat.play(action, said)
        step = self.episode.add(action, reward, not self.env.running, info)
        step.reply, step.seconds = said, round(seconds, 4)
        step.search, answer = (notes or {}).get("search", {}), (notes or {}).get("reply", answer)
        if isinstance(answer, Reply):
            step.reply = said or answer.text
            step.reasoning, step.truncated = answer.reasoning, answer.truncated
            step.input_tokens, step.output_tokens = answer.input_tokens, answer.output_tokens
        self.folder.append(self._name, self._unwritten + to_line(step))
        self._unwritten = b""
        return step
