"""Writes an episode as a picture, an animation or a record, chosen by the file's extension."""

import collections
import math
from collections.abc import Callable
from pathlib import Path

from sketchenv.canvas.images import encode_gif, encode_png
from sketchenv.records.episode import Episode
from sketchenv.util.files import replace_file

MAX_GIF_FRAMES = 200
MAX_GIF_PIXELS = 100_000_000  # over all frames, which the encoder holds at once


def writer_for(path: Path) -> Callable[[Episode], None]:
    """Check a destination now, so that a mistake in it cannot cost the work that comes before the write."""
    write = {".png": _write_png, ".gif": _write_gif, ".jsonl": Episode.save}.get(path.suffix.lower())
    if write is None:
        raise ValueError(f"{path} must end in .png (the picture), .gif (an animation) or .jsonl (the episode)")
    if path.is_dir():
        raise ValueError(f"{path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return lambda episode: write(episode, path)


def _write_png(episode: Episode, path: Path) -> None:
    replace_file(path, encode_png(collections.deque(episode.frames(), maxlen=1)[0]))


def _write_gif(episode: Episode, path: Path) -> None:
    last, kept = len(episode.steps), []
    for step, frame in enumerate(episode.frames()):
        most = min(MAX_GIF_FRAMES, MAX_GIF_PIXELS // frame[..., 0].size)
        if step == last or step % math.ceil((last + 1) / most) == 0:
            kept.append(frame)
    replace_file(path, encode_gif(kept, frame_ms=max(40, min(500, 5000 // len(kept)))))
