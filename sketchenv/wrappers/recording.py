"""Saves finished episodes as episode files."""

import contextlib
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
from gymnasium.vector import VectorWrapper

from sketchenv.core import Episode, SketchEnv
from sketchenv.core.env import check_count
from sketchenv.core.vector import split_infos


class Shelf:
    """A folder of numbered episodes. It never overwrites one, even from another process."""

    def __init__(self, folder: Path | str, every: int) -> None:
        self.folder, self.every = Path(folder), check_count("every", every)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._begun, self._number = 0, 0

    def begin(self, env: SketchEnv, env_id: str | None = None) -> Episode | None:
        self._begun += 1
        return Episode.begin(env, env_id=env_id) if (self._begun - 1) % self.every == 0 else None

    def add(self, episode: Episode | None, action: Any, reward: float, terminated: bool, info: dict[str, Any]) -> None:
        if episode and episode.add(action, reward, terminated, info).terminated:
            episode.save(self._new_file())

    def _new_file(self) -> Path:
        while True:
            path, self._number = self.folder / f"{self._number}.jsonl", self._number + 1
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path


class RecordEpisodes(gym.Wrapper[Any, Any, Any, Any]):
    """Writes each `every`-th episode to `folder` when it ends. Put it inside any wrapper that changes actions."""

    def __init__(self, env: gym.Env[Any, Any], folder: Path | str, every: int = 1) -> None:
        super().__init__(env)
        _require_own_actions(env)
        self._shelf, self._env = Shelf(folder, every), cast(SketchEnv, env.unwrapped)
        self._episode: Episode | None = None

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._episode = self._shelf.begin(self._env)
        return result

    def step(self, action: Any) -> Any:
        if self._episode:
            del self._episode.steps[self._env.steps :]  # steps that a restore has taken back
        _, reward, terminated, _, info = result = self.env.step(action)
        self._shelf.add(self._episode, action, float(reward), terminated, info)
        return result


class VectorRecordEpisodes(VectorWrapper):
    """The same for the native vector env or `SyncVectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, folder: Path | str, every: int = 1) -> None:
        super().__init__(env)
        _require_own_actions(env)
        self._shelf, self._envs = Shelf(folder, every), [each.unwrapped for each in env.unwrapped.envs]
        self._episodes: list[Episode | None] = [None] * env.num_envs

    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        self._begin(split_infos(infos, self.num_envs))
        return observations, infos

    def step(self, actions: Any) -> Any:
        _, rewards, terminated, _, merged = result = self.env.step(actions)
        infos = split_infos(merged, self.num_envs)
        for index, info in enumerate(infos):
            if "task" not in (stepped := info.get("final_info", info)):  # only a reset reports the task
                self._shelf.add(self._episodes[index], actions[index], rewards[index], terminated[index], stepped)
        self._begin(infos)
        return result

    def _begin(self, infos: list[dict[str, Any]]) -> None:
        for index, info in enumerate(infos):
            if "task" in info:
                self._episodes[index] = self._shelf.begin(self._envs[index], self.spec.id if self.spec else None)


def _require_own_actions(env: Any) -> None:
    if env.action_space != env.unwrapped.action_space:
        raise ValueError("record the env's own actions: put this wrapper inside those that change them")
