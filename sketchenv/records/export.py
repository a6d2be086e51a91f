"""Writes an episode as a picture, an animation or a record, chosen by the file's extension."""

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from sketchenv.canvas.animations import gif_parts, mp4_parts
from sketchenv.canvas.enlarge import MAX_ENLARGED_SIDE
from sketchenv.canvas.images import encode_png
from sketchenv.canvas.padded import MIN_SIDE
from sketchenv.canvas.svg import svg_parts
from sketchenv.core.drawn import Drawn
from sketchenv.records.episode import Episode
from sketchenv.records.redrawing import last_moment, last_picture, pictures_at, shape_at
from sketchenv.util.extras import require
from sketchenv.util.files import replace_file
from sketchenv.util.options import check_count

KINDS = ".png or .svg (the picture), .gif or .mp4 (an animation), or .jsonl (the episode)"
MAX_ANIMATED_SIDE = 4096  # past which few players take a video
MAX_FRAMES = 200
ANIMATION_MS, QUICKEST_FRAME_MS, SLOWEST_FRAME_MS = 5000, 40, 500


def writer_for_all(paths: Sequence[Path], size: int | None = None) -> Callable[[Episode], None]:
    """Like `writer_for`, for several `paths`.

    If one file cannot be written, the others still are, and then its error is raised.
    """
    writers = [writer_for(path, size) for path in paths]

    def write_all(episode: Episode) -> None:
        with contextlib.ExitStack() as stack:
            for write in reversed(writers):
                stack.callback(write, episode)

    return write_all


def writer_for(path: Path, size: int | None = None) -> Callable[[Episode], None]:
    """A function that writes an episode to `path`.

    The path is checked now, so that a mistake in it cannot cost the work that comes before the write.

    `size` is the longer side in pixels, if not the canvas's own. A record has no other size.
    """
    suffix = path.suffix.lower()
    write = {".png": _png, ".svg": _svg, ".gif": _animation, ".mp4": _animation, ".jsonl": _record}.get(suffix)
    if write is None:
        raise ValueError(f"{path} must end in {KINDS}")
    if size is not None:
        largest = MAX_ANIMATED_SIDE if write is _animation else MAX_ENLARGED_SIDE
        check_count(f"the size of a {suffix}", size, MIN_SIDE, largest)
    if suffix == ".mp4":
        require("video", "imageio_ffmpeg")
    if path.is_dir():
        raise ValueError(f"{path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    return lambda episode: write(episode, path, size)


def _record(episode: Episode, path: Path, size: int | None) -> None:
    episode.save(path)


def _png(episode: Episode, path: Path, size: int | None) -> None:
    replace_file(path, encode_png(last_picture(episode, size)))


def _svg(episode: Episode, path: Path, size: int | None) -> None:
    env, strokes = last_moment(episode)
    if not isinstance(env, Drawn):
        raise ValueError(f"the canvas of {episode.header.env_id} is not made of strokes, so it has no .svg: use .png")
    replace_file(path, map(str.encode, svg_parts(env.background(), strokes, shape_at(env, size))))


def _animation(episode: Episode, path: Path, size: int | None) -> None:
    steps = _steps_to_show(len(episode.steps))
    encode = gif_parts if path.suffix.lower() == ".gif" else mp4_parts
    frame_ms = min(max(ANIMATION_MS // len(steps), QUICKEST_FRAME_MS), SLOWEST_FRAME_MS)
    replace_file(path, encode(pictures_at(episode, steps, size), frame_ms))


def _steps_to_show(count: int) -> set[int]:
    """All, or else ever fewer: the first strokes change the most."""
    if count < MAX_FRAMES:
        return set(range(count + 1))
    last = MAX_FRAMES - 1
    skipped = count - last
    return {frame + math.ceil(skipped * (frame / last) ** 3) for frame in range(MAX_FRAMES)}
