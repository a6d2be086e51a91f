"""A run's folder. docs/evaluation.md describes its files."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from natsort import natsorted
from pydantic import ValidationError

from sketchenv.records.episode import Episode, to_line
from sketchenv.runs.resuming import RunError, require_same_settings
from sketchenv.runs.settings import FORMAT_VERSION, EpisodeKey, RunSettings
from sketchenv.util.files import naming_errors, remove_drafts, replace_file

OWN_NAMES = ("episodes", "calls", "looks", "summary.json", "summary.csv", "episodes.csv", "levels.csv", "report.html")


class RunFolder:
    """Reads and writes the files under `path`. A `name` is relative to that."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    @property
    def is_run(self) -> bool:
        """Whether the folder holds an evaluation run."""
        return (self.path / "run.json").exists()

    def settings(self) -> RunSettings:
        """The stored run's settings, or `RunError`."""
        file = self.path / "run.json"
        if not file.is_file():
            raise RunError(f"{self.path} is not a run: it has no run.json")
        try:
            fields = json.loads(file.read_bytes())
            if fields.get("version", 0) > FORMAT_VERSION:
                raise RunError(f"{file} has format version {fields['version']}, which needs a newer sketchenv")
            return RunSettings(**fields)
        except (json.JSONDecodeError, ValidationError, AttributeError, TypeError) as error:
            raise RunError(f"{file} is damaged: {error}") from error

    def begun(self) -> RunSettings | None:
        """The settings of a run here that has begun. One with no answer, say for a mistyped model, binds nobody."""
        return self.settings() if self.is_run and any(self.path.glob("*/*/*.jsonl")) else None

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the folder. The system frees it if the process is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(FileLock(self.path / ".lock", timeout=0))
            except Timeout:
                raise RunError(f"{self.path} is in use by another run") from None
            self._remove_drafts()
            yield

    def _remove_drafts(self) -> None:
        """Each draft is from a killed holder, but for those under another lock."""
        for folder, subfolders, _ in os.walk(self.path):
            remove_drafts(Path(folder))
            subfolders[:] = [name for name in subfolders if not Path(folder, name, ".lock").exists()]

    @contextlib.contextmanager
    def claim(self, settings: RunSettings) -> Iterator[None]:
        """Hold the folder for a new or continued run."""
        with self.lock():
            self.check(settings)
            self.write_json("run.json", settings.storable())
            yield

    def check_is_free(self) -> None:
        """Raise `RunError` if a new run would overwrite something here."""
        if taken := [name for name in OWN_NAMES if (self.path / name).exists()]:
            raise RunError(f"{self.path} is not a run, and its {taken[0]} would be overwritten")

    def check(self, settings: RunSettings) -> None:
        """Raise unless a run with these settings can start or continue here."""
        if not self.is_run:
            self.check_is_free()
        elif stored := self.begun():
            require_same_settings(self.path, stored.decisive(), settings.decisive(), settings.task_conflicts(stored))

    def names(self, pattern: str) -> list[str]:
        """The names of the files that match a glob `pattern`."""
        return [file.relative_to(self.path).as_posix() for file in self.path.glob(pattern)]

    def read_whole(self, name: str) -> bytes:
        """A file's bytes, or none if it is missing."""
        file = self.path / name
        return file.read_bytes() if file.exists() else b""

    def read(self, name: str) -> bytes:
        """The whole lines of a log. A last line that a kill cut short is left out."""
        data = self.read_whole(name)
        return data[: data.rfind(b"\n") + 1]

    def append(self, name: str, lines: bytes, syncs: bool = True) -> None:
        """Add lines to a log, over any line that was cut short. When this returns, a kill cannot lose them.

        If it `syncs`, the whole log is on disk too, and so is safe from a power cut. That takes milliseconds.
        """
        file = self.path / name
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
        with naming_errors(file), file.open("a+b") as log:
            log.seek(max(log.tell() - 1, 0))
            if log.read(1) not in (b"", b"\n"):
                log.truncate(len(self.read(name)))
            log.write(lines)
            log.flush()
            if syncs:
                os.fsync(log.fileno())

    def sync(self, name: str) -> None:
        """Wait until a log is on disk."""
        file = self.path / name
        with naming_errors(file), file.open("r+b", buffering=0) as log:
            os.fsync(log.fileno())

    def replace(self, name: str, data: bytes | Iterable[bytes]) -> None:
        """Write a whole file, so that a kill leaves either the old one or the new."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, data)

    def write_json(self, name: str, value: Any) -> None:
        """`replace` a file with a JSON `value`."""
        self.replace(name, json.dumps(value, indent=1).encode())

    def episode(self, env_id: str, task: int, repeat: int = 0) -> Episode | None:
        """The stored record of an episode, finished or not, or None if it has not begun."""
        name = log_name("episodes", EpisodeKey(env_id, task, repeat))
        data = self.read(name)
        return Episode.parse(data, str(self.path / name)) if data else None

    def is_finished(self, key: EpisodeKey) -> bool:
        """Whether the episode of this `key` has been played to its end."""
        episode = self.episode(*key)
        return episode is not None and episode.finished

    def episode_to_resume(self, key: EpisodeKey) -> Episode | None:
        """As `episode`, for the run's holder. The file loses any lines of a turn that a kill cut short."""
        name, episode = log_name("episodes", key), self.episode(*key)
        lines = [line for line in self.read(name).splitlines(keepends=True) if line.strip()]
        if episode and len(lines) > 1 + len(episode.steps):
            self.replace(name, lines[: 1 + len(episode.steps)])
        return episode

    def add_turn(self, key: EpisodeKey, episode: Episode, syncs: bool = True) -> None:
        """Store an episode's newest turn, and with the first one its header. `syncs` is as for `append`."""
        name, steps = log_name("episodes", key), episode.latest_steps
        lines = b"".join(map(to_line, steps))
        if len(steps) == len(episode.steps):
            self.replace(name, to_line(episode.header) + lines)
        else:
            self.append(name, lines, syncs)

    def failure(self, env_id: str, task: int, repeat: int = 0) -> str:
        """Why an episode last failed, or ""."""
        return self.read(log_name("episodes", EpisodeKey(env_id, task, repeat), "failed")).decode().strip()

    def set_failure(self, key: EpisodeKey, reason: str) -> None:
        """Store why the episode of this `key` failed. An empty `reason` clears it."""
        name = log_name("episodes", key, "failed")
        if reason:
            self.replace(name, f"{reason}\n".encode(errors="replace"))
        else:
            (self.path / name).unlink(missing_ok=True)


def runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, or else those that it holds, as a study's does."""
    if RunFolder(folder).is_run:
        return [folder]
    return natsorted(file.parent for pattern in ("*/run.json", "*/*/run.json") for file in folder.glob(pattern))


def log_name(kind: str, key: EpisodeKey, suffix: str = "jsonl") -> str:
    """The name of an episode's file within a run. `kind` is "episodes", "calls" or "looks"."""
    stem = f"{key.task}-{key.repeat}" if key.repeat else key.task
    return f"{kind}/{folder_name(key.env_id)}/{stem}.{suffix}"


def folder_name(env_id: str) -> str:
    """An env's id, made safe as the name of a folder."""
    return re.sub(r"[^\w-]", "_", env_id)
