"""Saves finished episodes as episode files."""

import warnings
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorWrapper
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.records.writing import EpisodeFolder, Recording, add_step, begin_recording
from sketchenv.util.options import check_count
from sketchenv.vector.infos import split_infos
from sketchenv.vector.native import NativeVectorEnv, single_env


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
        self._every, self._begun = check_count("every", every), 0
        self._folder, self._env = EpisodeFolder(folder), cast(SketchEnv, env.unwrapped)

    @override
    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        if self._begun % self._every == 0:
            self._env.recording = begin_recording(self._env)
        self._begun += 1
        return result

    @override
    def step(self, action: Any) -> Any:
        recording = self._env.recording
        is_recorded = _is_whole(recording, self._env.steps)
        _, reward, terminated, _, info = result = self.env.step(action)
        if is_recorded:
            add_step(recording, action, float(reward), terminated, info, terminated and _has_finished(self._env))
            if terminated:
                self._folder.save([recording])
        return result

    @override
    def close(self) -> None:
        self._folder.wait_for_disk()
        super().close()


class VectorRecordEpisodes(VectorWrapper):
    """`RecordEpisodes` for the native vector env or `SyncVectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, folder: Path | str, every: int = 1) -> None:
        super().__init__(env)
        _require_own_actions(env)
        single_env(env, 0)  # which refuses a batch on a device
        self._every, self._begun = check_count("every", every), 0
        self._folder, batch = EpisodeFolder(folder), env.unwrapped
        self._envs = _NativeEnvs(batch) if isinstance(batch, NativeVectorEnv) else _SyncEnvs(batch)

    @override
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        self._begin(np.flatnonzero(infos["_task"]).tolist())
        return observations, infos

    @override
    def step(self, actions: Any) -> Any:
        steps = self._envs.steps()
        recordings = [(index, each) for index, each in self._envs.running_recordings() if _is_whole(each, steps[index])]
        _, rewards, terminated, _, merged = result = self.env.step(actions)
        if recordings:
            infos = split_infos(merged, self.num_envs)
            for index, recording in recordings:
                info = infos[index].get("final_info", infos[index])
                finished = self._envs.complete(index, info)
                add_step(recording, actions[index], rewards[index], terminated[index], info, finished)
            self._folder.save([each for index, each in recordings if terminated[index]], self._envs.threads)
        self._begin([index for index, taken in enumerate(self._envs.steps()) if taken == 0])
        return result

    @override
    def close(self, **options: Any) -> None:
        self._folder.wait_for_disk()
        super().close(**options)

    def _begin(self, indices: list[int]) -> None:
        for index in indices:
            if self._begun % self._every == 0:
                with single_env(self, index) as env:
                    env.unwrapped.recording = begin_recording(env.unwrapped)
            self._begun += 1


class _SyncEnvs:
    """What the recorder needs of a `SyncVectorEnv` at every step."""

    threads = 1

    def __init__(self, batch: Any) -> None:
        self._envs: list[SketchEnv] = [env.unwrapped for env in batch.envs]

    def steps(self) -> list[int]:
        return [env.steps for env in self._envs]

    def running_recordings(self) -> list[tuple[int, Recording]]:
        return [(index, env.recording) for index, env in enumerate(self._envs) if env.running]

    def complete(self, index: int, info: dict[str, Any]) -> bool:
        """Give the `info` of an env's latest step all that a record holds. Returns the `finished` that it left."""
        return _has_finished(self._envs[index])


class _NativeEnvs:
    """The same for a native batch, from its arrays: to lend each env would take longer than the step."""

    def __init__(self, batch: NativeVectorEnv) -> None:
        self._batch, self.threads, batch.is_recorded = batch, batch.num_threads, True

    def steps(self) -> list[int]:
        return self._batch.episodes.standing.steps.tolist()

    def running_recordings(self) -> list[tuple[int, Recording]]:
        episodes = self._batch.episodes
        running = episodes.standing.running.tolist()
        return [(index, each) for index, each in sorted(episodes.recordings.items()) if running[index]]

    def complete(self, index: int, info: dict[str, Any]) -> bool:
        info["feedback"] = self._batch.latest_feedback[index]
        return self._batch.latest_finished[index]


def _has_finished(env: SketchEnv) -> bool:
    """Whether the latest move has ended its episode, which a same-step reset may have replaced by now."""
    return (env.standing if env.steps else env.previous_standing).finished


def _is_whole(recording: Recording, steps: int) -> bool:
    """Whether an episode is being recorded, with all of its `steps` so far. One that lacks some is dropped."""
    if recording and len(recording) != 1 + steps:
        warnings.warn("an episode is not saved, because some of its steps went around the recorder", stacklevel=3)
        recording.clear()
    return bool(recording)


def _require_own_actions(env: Any) -> None:
    if env.action_space != env.unwrapped.action_space:
        raise ValueError("record the env's own actions: put this wrapper inside those that change them")
