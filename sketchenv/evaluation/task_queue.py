"""A run that a player from outside works through, one episode after another."""

import functools
import json
from typing import Any

from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.runner import reset_to_task
from sketchenv.records.episode import Step, Turn, to_line
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session


class TaskQueue:
    """The episodes of a run in a `folder` that the caller has claimed.

    It starts at the first unfinished one, or else at the last.
    """

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self.folder, self.settings, keys = folder, settings, list(settings.playable_episodes())
        self.count = len(keys)
        self.waiting = [key for key in keys if not folder.is_finished(key)]
        self.key = self.waiting.pop(0) if self.waiting else keys[-1]
        self.session = self._opened(self.key)

    def play(self, move: Any, seconds: float = 0) -> Turn:
        """Play a `move` or a reply that took this many `seconds`, and return its record.

        At an episode's end, the run's results are written.
        """
        looks = _looks_file(self.key, self.session)
        turn = self.session.play_turn(move, seconds)
        if turn.steps:
            (self.folder.path / looks).unlink(missing_ok=True)
        elif not self.session.chat.is_asking_again:
            self.folder.append(looks, to_line(turn.reply))
        if not self.session.env.running:
            write_results(self.folder)
        return turn

    def advance(self) -> None:
        """Go on to the first of those `waiting`."""
        self.close()
        self.session = self._opened(self.waiting[0])
        self.key = self.waiting.pop(0)

    def reopen(self) -> None:
        """Go back to what the folder holds, after a step that failed half way."""
        self.close()
        self.session = self._opened(self.key)

    def close(self) -> None:
        """Close the present episode's env."""
        self.session.env.close()

    def _opened(self, key: EpisodeKey) -> Session:
        env, stored = make_env(key.env_id, self.settings.options_of(key.env_id)), self.folder.episode_to_resume(key)
        reset_to_task(self.folder, env, key, stored)
        on_step = functools.partial(self.folder.add_turn, key)
        session = Session(env, self.settings.agent, self.settings.chat_of(key.env_id), on_step)
        if stored:
            session.resume(stored)
        for line in self.folder.read(_looks_file(key, session)).splitlines():
            session.resume_look(Step(**json.loads(line)))
        return session


def _looks_file(key: EpisodeKey, session: Session) -> str:
    """Where turns that only zoom wait for the next step, which keeps them. Without it, a restart would give them back.

    The name counts the steps before them, so a file that a kill has left behind is never read.
    """
    return log_name("looks", key, f"after-{len(session.episode.steps)}.jsonl")
