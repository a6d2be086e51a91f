"""Packs an episode for the page. Each frame is the patch that changed, so a page needs no env to replay it."""

from typing import Any

import numpy as np

from sketchenv.canvas.images import data_url, png_url, thumbnail_url
from sketchenv.records.episode import Episode, Step

MAX_SHOWN_CHARACTERS = 4000
THUMBNAIL_SIDE = 96
LARGEST_LOSSLESS_SIDE = 800


def pack(episode: Episode) -> tuple[dict[str, Any], str]:
    """The data behind the slider, and a thumbnail of the last frame."""
    frames: list[dict[str, Any]] = []
    before = None
    for env, step in zip(episode.replay(), [None, *episode.steps], strict=False):
        if step is None:
            briefing = [p if isinstance(p, str) else {"image": _briefing_url(p)} for p in env.briefing()]
            task = {"instruction": _clipped(env.instruction()), "briefing": briefing}
        canvas = env.observe()["canvas"]
        frames.append({"score": round(float(env.metrics["score"]), 4), **_patch(before, canvas), **_words(step)})
        before = canvas
    size = {"height": canvas.shape[0], "width": canvas.shape[1]}
    return {**task, **size, "frames": frames}, thumbnail_url(canvas, THUMBNAIL_SIDE)


def _briefing_url(picture: np.ndarray) -> str:
    """Without loss, a mosaic of photographs would add megabytes to the page."""
    is_large = max(picture.shape) > LARGEST_LOSSLESS_SIDE
    return thumbnail_url(picture, LARGEST_LOSSLESS_SIDE) if is_large else data_url(picture)


def _words(step: Step | None) -> dict[str, Any]:
    if step is None:
        return {}
    action = step.playable()
    shown = [round(value, 3) for value in action] if isinstance(action, list) else action
    words = {"reply": step.reply or str(shown), "reasoning": step.reasoning, "feedback": step.feedback}
    sketches = [png_url(picture) for picture in step.evidence.get("pictures", ())]
    extras = {name: value for name, value in {"sketches": sketches, "search": step.search}.items() if value}
    return {"invalid": step.invalid, **extras, **{name: _clipped(text) for name, text in words.items() if text}}


def _clipped(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} more characters are in the episode's file]\n{text[-half:]}"


def _patch(before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    if before is None:
        return {"x": 0, "y": 0, "image": data_url(after)}
    differs = before != after
    changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    if not len(rows):
        return {}
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    pixels = np.dstack([after[box], np.full_like(changed[box], 255, np.uint8)]) * changed[box][..., None]
    return {"x": int(columns[0]), "y": int(rows[0]), "image": data_url(pixels)}
