"""Packs an episode for the page, which has no env to replay it in.

A frame holds what changed: a stroke, which the page draws itself; a patch of pixels; or a question's new pictures.
A turn holds what was said, once for all of its steps.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from sketchenv.canvas.images import load_image
from sketchenv.core import SketchEnv
from sketchenv.core.drawn import Drawn
from sketchenv.core.review import Explanation, Mark
from sketchenv.envs.easel.brush import SCALE
from sketchenv.evaluation.figures import CAUSES, cause_of, turns_of
from sketchenv.evaluation.regrets import Regret
from sketchenv.evaluation.report.blobs import Blobs
from sketchenv.records.episode import Episode, Step, Turn
from sketchenv.tools import ToolCall, check_call

MAX_SHOWN_CHARACTERS = 4000
THUMBNAIL_SIDE, SKETCH_SIDE, QUESTION_SIDE = 96, 480, 800


def pack(episode: Episode, regrets: Mapping[int, Regret], blobs: Blobs, is_planned: bool = False) -> dict[str, str]:
    """Replay an `episode` into `blobs`. `is_planned` is as in `turns_of`.

    Returns the names of its "replay" and of the pictures of its tile in the gallery.
    """
    with episode.make_env() as env:
        task, canvas = blobs.data(_task(env, blobs)), _Canvas(env, blobs)
        frames: list[dict[str, Any]] = [{"score": _rounded(env.metrics["score"]), **canvas.first()}]
        for step in episode.steps:
            call = _as_call(env, step)
            step.replay(env)
            cause = cause_of(step, episode.header)
            refusal = {
                "refusal": CAUSES.get(cause),
                "marks": _refusal_marks(env, step, call) if cause == "rules" else [],
            }
            frame = _without_blanks(_move(step, call) | refusal | canvas.change(step))
            frames.append({**frame, "score": _rounded(env.metrics["score"])})
        for number, each in regrets.items():
            frames[number]["regret"] = [_rounded(each.amount), _rounded(each.expert_gain), each.expert_move]
        explanation = env.review.explain(env, episode.steps[-1].feedback if episode.steps else "")
        turns = [_turn(turn, blobs) for turn in turns_of(episode, is_planned)]
        replay = {"task": task, "frames": frames, "turns": turns, **_explained(explanation, blobs)}
    return {"replay": blobs.data(replay), **_thumbnails(env, blobs)}


def _task(env: SketchEnv, blobs: Blobs) -> dict[str, Any]:
    parts, is_question = env.briefing(), env.review.shows_situation
    briefing = [
        [caption if isinstance(caption, str) else "", blobs.picture(part, QUESTION_SIDE if is_question else None)]
        for caption, part in zip(["", *parts], parts, strict=False)
        if not isinstance(part, str)
    ]
    start = None if is_question else blobs.picture(env.observe()["canvas"])
    words = {"instruction": _clipped(env.instruction()), "progress": env.review.progress_name}
    return {**words, "briefing": briefing, "start": start}


class _Canvas:
    """Follows an env through a replay, and says how each step changed what there is to see."""

    def __init__(self, env: SketchEnv, blobs: Blobs) -> None:
        self._env, self._blobs, self._pixels = env, blobs, env.observe()["canvas"]
        self._strokes: list[np.ndarray] = []
        # A pen's tip is on the canvas, and is no stroke.
        self._drawn = env if isinstance(env, Drawn) and np.array_equal(env.background(), self._pixels) else None

    def first(self) -> dict[str, Any]:
        has_only_words = self._env.review.shows_situation and not self._env.briefing()
        return {"pictures": [self._blobs.picture(self._pixels, SKETCH_SIDE)]} if has_only_words else {}

    def change(self, step: Step) -> dict[str, Any]:
        if self._env.review.shows_situation:
            pictures = (part for part in self._env.situation() if not isinstance(part, str))
            return {"pictures": [self._blobs.picture(picture, SKETCH_SIDE) for picture in pictures]}
        if self._drawn is None:
            return self._patch()
        count = len(self._strokes)
        if not step.invalid:
            self._drawn.update_strokes(self._strokes, step.playable())
        if len(self._strokes) <= count:
            return {"undone": count - len(self._strokes)}
        return {"stroke": [float(str(value)) for value in self._strokes[-1].astype(np.float32)]}  # in few digits

    def _patch(self) -> dict[str, Any]:
        before, self._pixels = self._pixels, self._env.observe()["canvas"]
        if np.array_equal(before, self._pixels):
            return {}
        differs = before != self._pixels
        changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
        rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        opaque = np.dstack([self._pixels[box], np.full_like(changed[box], 255, np.uint8)])
        return {"patch": [self._blobs.picture(opaque * changed[box][..., None]), int(columns[0]), int(rows[0])]}


def _as_call(env: SketchEnv, step: Step) -> ToolCall:
    """Before the step, since what an array stands for may depend on the state."""
    action = step.playable()
    try:
        return action if isinstance(action, ToolCall) else env.to_call(action)
    except TypeError:  # a user's tool that has no array form
        return ToolCall(error=str(action))


def _refusal_marks(env: SketchEnv, step: Step, call: ToolCall) -> list[Any]:
    if isinstance(step.action, dict):  # an agent's own call may have its numbers as text
        call = ToolCall(call.tool, check_call(call, env.tools)[1])
    return [] if call.error else _marks(env.review.refusal_marks(env, call))


def _marks(marks: Sequence[Mark]) -> list[Any]:
    return [[mark.kind, np.round(mark.points, 4).tolist(), mark.is_fault] for mark in marks]


def _move(step: Step, call: ToolCall) -> dict[str, Any]:
    played = "" if step.reply and (call.error or step.reply.strip() == str(call)) else str(call)
    return {"call": _clipped(played), "feedback": _clipped(step.feedback)}


def _turn(turn: Turn, blobs: Blobs) -> dict[str, Any]:
    """The page takes a turn that has no count of "steps" to have one."""
    steps = len(turn.own_steps)
    return _without_blanks(_words(turn.reply, blobs)) | ({} if steps == 1 else {"steps": steps})


def _words(step: Step, blobs: Blobs) -> dict[str, Any]:
    """What the record knows of a reply."""
    words = {"reply": step.reply, "reasoning": step.reasoning, "told": step.told}
    shown: dict[str, Any] = {name: _clipped(text) for name, text in words.items()}
    if first := step.first_try:  # each is clipped apart, so that a long one cannot hide the other
        asked = f"{_clipped(first.reply or str(first.playable()))}\n\n[Asked again: {first.feedback}]"
        shown["reply"] = f"{asked}\n\n{shown['reply']}"
        shown["reasoning"] = f"{_clipped(first.reasoning)}\n\n{shown['reasoning']}".strip()
    if step.picture:
        picture = load_image(Image.open(io.BytesIO(base64.b64decode(step.picture)), formats=["PNG"]))
        shown["picture"] = blobs.picture(picture, SKETCH_SIDE)
    return shown | {"search": step.search, "view": [side / SCALE for side in step.view]}


def _explained(explanation: Explanation, blobs: Blobs) -> dict[str, Any]:
    reason, facts, marks, overlay, picture = explanation
    return {
        "reason": reason,
        "facts": [[name, _clipped(value)] for name, value in facts],
        "marks": _marks(marks),
        "overlay": None if overlay is None else blobs.picture(overlay),
        "picture": picture and [picture[0], blobs.picture(picture[1], SKETCH_SIDE)],
    }


def _thumbnails(env: SketchEnv, blobs: Blobs) -> dict[str, str]:
    """The last canvas, unless it is one flat colour, and the picture that it was meant to become."""
    seen = env.observe()
    pictures = {} if (seen["canvas"] == seen["canvas"][0, 0]).all() else {"canvas": seen["canvas"]}
    if "reference" in seen and not (isinstance(env, Drawn) and np.array_equal(env.background(), seen["reference"])):
        pictures["reference"] = seen["reference"]
    return {name: blobs.picture(picture, THUMBNAIL_SIDE) for name, picture in pictures.items()}


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _rounded(value: float) -> float:
    return round(float(value), 7)  # finer than the page shows, or rounding twice could change a digit


def _clipped(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} more characters are in the episode's file]\n{text[-half:]}"
