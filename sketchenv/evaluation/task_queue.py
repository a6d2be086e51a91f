"""A run that a player from outside works through, one episode after another."""

import functools
from typing import Any

from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.runner import reset_to_task
from sketchenv.records.episode import Step
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session


class TaskQueue:
    """The episodes of a run in a `folder` that the caller has claimed.

    It starts at the first unfinished one, or else at the last.
    """

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self.folder, self.settings, keys = folder, settings, list(settings.episodes())
        self.count = len(keys)
        self.waiting = [key for key in keys if not folder.is_finished(key)]
        self.key = self.waiting.pop(0) if self.waiting else keys[-1]
        self.session = self._opened(self.key)

    def play(self, move: Any, seconds: float = 0) -> Step:
        """Play a `move` that took this many `seconds`, and return its record.

        At an episode's end, the run's results are written.
        """
        step = self.session.play(move, seconds)
        if not self.session.env.running:
            write_results(self.folder)
        return step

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
        session = Session(env, self.settings.agent, self.settings.chat, functools.partial(self.folder.add_turn, key))
        if stored:
            session.resume(stored)
        return session
