"""Saves finished episodes as episode files."""

import contextlib
import warnings
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorWrapper
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.records.episode import Episode, Step
from sketchenv.records.replaying import EpisodeError
from sketchenv.util.options import check_count
from sketchenv.vector.infos import split_infos
from sketchenv.vector.native import NativeVectorEnv, single_env


class EpisodeWriter:
    """A folder of numbered episodes. It never overwrites one, even from another process."""

    def __init__(self, folder: Path | str, every: int) -> None:
        self.folder, self.every = Path(folder), check_count("every", every)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._begun, self._number = 0, 0

    def begin(self, env: SketchEnv) -> None:
        """Start the env's `recording`, a header and then the steps, if this episode is one of those to save."""
        env.recording = [Episode.begin(env).header] if self._begun % self.every == 0 else []
        self._begun += 1

    def add(
        self, env: SketchEnv, recording: list[Any], action: Any, reward: float, terminated: bool, info: dict[str, Any]
    ) -> None:
        """Add the step that `env` took to a `recording`, unless that is empty, and save it if it has `terminated`."""
        if not recording:
            return
        recording.append(Step.of(recording[0], action, reward, terminated, info))
        if terminated:
            episode = Episode(header=recording[0], steps=recording[1:])
            _note_ending(episode, env)
            path = self._new_file()
            try:
                episode.save(path)
            except OSError:
                path.unlink()
                raise

    def _new_file(self) -> Path:
        while True:
            path = self.folder / f"{self._number}.jsonl"
            self._number += 1
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path


class RecordEpisodes(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Saves episodes as they end, as `0.jsonl`, `1.jsonl` and so on. Put it inside any wrapper that changes actions.

    Args:
        env: An env from `gym.make`.
        folder: Where the files go. None is ever overwritten.
        every: Saves one episode in this many.
    """

    def __init__(self, env: gym.Env[Any, Any], folder: Path | str, every: int = 1) -> None:
        RecordConstructorArgs.__init__(self, folder=str(folder), every=every)
        gym.Wrapper.__init__(self, env)
        _require_own_actions(env)
        self._writer, self._env = EpisodeWriter(folder, every), cast(SketchEnv, env.unwrapped)

    @override
    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._writer.begin(self._env)
        return result

    @override
    def step(self, action: Any) -> Any:
        recording = _whole_recording(self._env)
        _, reward, terminated, _, info = result = self.env.step(action)
        self._writer.add(self._env, recording, action, float(reward), terminated, info)
        return result


class VectorRecordEpisodes(VectorWrapper):
    """`RecordEpisodes` for the native vector env or `SyncVectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, folder: Path | str, every: int = 1) -> None:
        super().__init__(env)
        _require_own_actions(env)
        single_env(env, 0)  # which refuses a batch on a device
        self._writer = EpisodeWriter(folder, every)
        self._native = env.unwrapped if isinstance(env.unwrapped, NativeVectorEnv) else None
        if self._native:
            self._native.keeps_feedback = True  # a record holds it, even if `infos` do not

    @override
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        for index in np.flatnonzero(infos["_task"]).tolist():
            with single_env(self, index) as env:
                self._writer.begin(env.unwrapped)
        return observations, infos

    @override
    def step(self, actions: Any) -> Any:
        recordings = list(map(self._running_recording, range(self.num_envs)))
        _, rewards, terminated, _, merged = result = self.env.step(actions)
        for index, info in enumerate(split_infos(merged, self.num_envs)):
            stepped = info.get("final_info", info)
            if self._native:
                stepped["feedback"] = self._native.latest_feedback[index]
            with single_env(self, index) as env:
                step = actions[index], rewards[index], terminated[index], stepped
                self._writer.add(env.unwrapped, recordings[index], *step)
                if env.unwrapped.steps == 0:
                    self._writer.begin(env.unwrapped)
        return result

    def _running_recording(self, index: int) -> list[Any]:
        with single_env(self, index) as env:
            return _whole_recording(env.unwrapped) if env.unwrapped.running else []


def _note_ending(episode: Episode, env: SketchEnv) -> None:
    if not env.running:
        episode.note_ending(env)
    elif episode.ending == "budget":  # a same-step reset has begun the next episode, so only a replay can tell
        with contextlib.suppress(EpisodeError):  # from a user's env that its settings cannot make again
            *_, replayed = episode.replay()
            episode.note_ending(replayed)


def _whole_recording(env: SketchEnv) -> list[Any]:
    if env.recording and len(env.recording) != 1 + env.steps:
        warnings.warn("an episode is not saved, because some of its steps went around the recorder", stacklevel=3)
        env.recording = []
    return env.recording


def _require_own_actions(env: Any) -> None:
    if env.action_space != env.unwrapped.action_space:
        raise ValueError("record the env's own actions: put this wrapper inside those that change them")
