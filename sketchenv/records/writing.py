"""Writes episodes into a folder about as fast as an env plays them.

A *recording* is a list: an episode's header, and then the line of each step so far.
"""

import contextlib
import copy
import functools
import json
import logging
import os
import queue
import threading
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from sketchenv.core import SketchEnv
from sketchenv.records.episode import Step, ending_of, packed, step_fields, to_line, unpacked_header
from sketchenv.util.files import replace_file
from sketchenv.vector.threads import run_together

Recording = list[Any]
MOST_UNSYNCED = 1024  # files. Past that, writing waits for the disk


def begin_recording(env: SketchEnv) -> Recording:
    """The recording of an env that has just been reset."""
    header = unpacked_header(env)
    header.problem = copy.deepcopy(header.problem)  # its arrays may be the caller's own
    return [header]


def add_step(
    recording: Recording, action: Any, reward: float, terminated: bool, info: dict[str, Any], finished: bool
) -> None:
    """Add an action and what `step` returned for it. `finished` is as in the standing that the step left."""
    header = recording[0]
    fields = step_fields(header, action, reward, terminated, info)
    if terminated:
        last = Step(**fields)
        if finished and ending_of(header, last, len(recording)) == "budget":
            last.ending = "done"
        recording.append(to_line(last))
    elif "feedback" in fields or "evidence" in fields or isinstance(fields["action"], dict):
        recording.append(json.dumps(fields).encode() + b"\n")  # which escapes any text to ASCII
    else:
        recording.append(to_json(fields) + b"\n")  # which writes floats several times as fast


class EpisodeFolder:
    """A folder of numbered episodes. It never overwrites one, even from another process."""

    def __init__(self, folder: Path | str) -> None:
        self._folder, self._number = Path(folder), 0
        self._folder.mkdir(parents=True, exist_ok=True)

    def save(self, recordings: list[Recording], threads: int = 1) -> None:
        """Write finished `recordings`, in order. This many `threads` share the encoding of their pictures.

        The files outlast a kill once this returns. Another thread then has the system put them on the disk itself.
        """
        headers, waiting = [b""] * len(recordings), iter(range(len(recordings)))

        def encode() -> None:
            for index in waiting:  # each thread takes the next
                headers[index] = to_line(packed(recordings[index][0], fast=True))

        run_together(encode, min(threads, len(recordings)))
        for header, (_, *steps) in zip(headers, recordings, strict=True):
            _unsynced(os.getpid()).put(self._write(b"".join([header, *steps])))

    def wait_for_disk(self) -> None:
        """Return once every saved file would outlast a power cut."""
        _unsynced(os.getpid()).join()

    def _write(self, data: bytes) -> Path:
        while True:
            path = self._folder / f"{self._number}.jsonl"
            self._number += 1
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        try:
            replace_file(path, data, syncs=False)
        except BaseException:
            path.unlink()
            raise
        return path


@functools.cache
def _unsynced(process: int) -> queue.Queue[Path]:
    """One for each process, because a forked child inherits its parent's without the thread."""
    paths: queue.Queue[Path] = queue.Queue(MOST_UNSYNCED)
    threading.Thread(target=_sync_each, args=(paths,), name="sketchenv-sync", daemon=True).start()
    return paths


def _sync_each(paths: queue.Queue[Path]) -> None:
    while True:
        path = paths.get()
        try:
            with contextlib.suppress(FileNotFoundError), path.open("r+b", buffering=0) as file:  # it may have moved
                os.fsync(file.fileno())
        except OSError as error:
            logging.getLogger(__name__).error("%s may not have reached the disk: %s", path, error)
        finally:
            paths.task_done()
