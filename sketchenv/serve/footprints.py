"""What a session takes of a server's memory and time."""

import gc
import math
import sys
from collections import Counter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from fastapi import HTTPException
from PIL import Image
from pydantic import BaseModel

from sketchenv.canvas.view import VIEW_SIDE
from sketchenv.chat.messages import Part
from sketchenv.core import SketchEnv
from sketchenv.runs.tasks import longest_budget
from sketchenv.wrappers.chat import MAX_UPSCALED_SIDE, ChatWrapper
from sketchenv.wrappers.ticks import MARGIN

PICTURES_IN_AN_ENV = 14  # its spaces, state, problem and record hold as much as this many, at most
PICTURES_IN_AN_EXAMPLE = 6
SKETCH_SHAPE = (1024, 1024)  # of what a question's tools draw, whatever the env's `size`
USUAL_TEXT_BYTES, STEP_BYTES = 1_000_000, 4000  # of an episode's replies and feedback, and of each step's numbers
MOST_EXAMPLE_SECONDS = 15
LONG_TEXT = 200  # characters, from which it pays to track who shares a string


def check_affordable(chat: ChatWrapper) -> None:
    """Refuse with 422 what no server should begin. The env has been reset."""
    most_upscale = MAX_UPSCALED_SIDE // max(_largest_shape(chat.task_env))
    if chat.options.upscale > most_upscale:
        raise HTTPException(422, f"upscale can be at most {most_upscale} for this env")
    if _example_seconds(chat) > MOST_EXAMPLE_SECONDS:
        raise HTTPException(422, "the expert would take too long over these examples: lower few_shot, size or budget")


def picture_bytes(chat: ChatWrapper) -> int:
    """An estimate for the pictures of a whole episode, in an env that has been reset."""
    env = chat.task_env
    briefing = sum(map(math.prod, _briefing_shapes(env)))
    turns_shown = min(chat.history, _most_turns(chat)) + 1
    turns, views = turns_shown * math.prod(_largest_shape(env)), turns_shown * _view_pixels(chat)
    examples = chat.options.few_shot * (PICTURES_IN_AN_EXAMPLE * math.prod(env.shape) + briefing)
    held = PICTURES_IN_AN_ENV * math.prod(env.shape) + briefing
    return 3 * (held + views) + (3 * turns + 4 * examples) * chat.options.upscale**2  # Pillow keeps four bytes a pixel


def usual_record_bytes(chat: ChatWrapper) -> int:
    """An estimate for the record of a whole episode. A turn that only zooms takes as much as a step."""
    looks = _most_turns(chat) if chat.turns.zoom else 0
    return USUAL_TEXT_BYTES + STEP_BYTES * (longest_budget(chat.task_env) + looks)


def unforeseen_bytes(drawn: list[Part]) -> int:
    """How far the pictures that a cell of code has `drawn` pass the estimate for one turn."""
    return max(bytes_of(drawn) - 3 * math.prod(SKETCH_SHAPE), 0)


def _most_turns(chat: ChatWrapper) -> int:
    budget = longest_budget(chat.task_env)
    if chat.turns.zoom:
        return chat.options.turns or max(chat.turn_limit, budget)
    return min(chat.options.turns or budget, budget)  # each takes a step


def _view_pixels(chat: ChatWrapper) -> int:
    """A view also shows any picture of the briefing that is like the canvas, such as a reference. None is upscaled."""
    if not chat.turns.zoom:
        return 0
    env = chat.task_env
    side = max(VIEW_SIDE, *env.shape) + 2 * MARGIN
    return (1 + _briefing_shapes(env).count(env.shape)) * side**2


def _example_seconds(chat: ChatWrapper) -> float:
    """Only the painting expert searches at every step of its budget. The fit is to its times from 16 to 1,024 px."""
    env = chat.task_env
    if env.family != "painting" or not chat.options.few_shot:
        return 0
    stroke = 0.0015 + 0.005 * (math.prod(env.shape) / 128**2) ** 1.5
    return (chat.options.few_shot + 1) * longest_budget(env) * stroke  # one example is played to spare


def _briefing_shapes(env: SketchEnv) -> list[tuple[int, ...]]:
    return [part.shape[:2] for part in env.briefing() if isinstance(part, np.ndarray)]


def _largest_shape(env: SketchEnv) -> tuple[int, ...]:
    sketches = [SKETCH_SHAPE] if env.dialogue.standard_sketch else []
    return max([env.shape, *_briefing_shapes(env), *sketches], key=math.prod)


class Ledger:
    """Measures the memory that some unchanging values keep alive. What several of them share counts once."""

    def __init__(self) -> None:
        self.bytes = 0
        self._values: dict[str, tuple[int, list[Any]]] = {}  # by name: its own bytes, and its parts that can be shared
        self._holders: Counter[int] = Counter()  # by a part's id, as is the next
        self._part_bytes: dict[int, int] = {}

    def add(self, name: str, value: Any) -> None:
        """Count a `value` in, until it is removed by its `name`."""
        own, parts = _survey(value, sets_parts_aside=True)
        self._values[name] = own, parts
        self.bytes += own + sys.getsizeof(parts)
        for part in parts:
            if not self._holders[id(part)]:
                self._part_bytes[id(part)] = bytes_of(part)
                self.bytes += self._part_bytes[id(part)]
            self._holders[id(part)] += 1

    def remove(self, name: str) -> None:
        """Count a value out, with the parts that no other holds."""
        own, parts = self._values.pop(name)
        self.bytes -= own + sys.getsizeof(parts)
        for part in parts:
            self._holders[id(part)] -= 1
            if not self._holders[id(part)]:
                del self._holders[id(part)]
                self.bytes -= self._part_bytes.pop(id(part))


def bytes_of(value: Any) -> int:
    """The memory of a `value` and of all the data that it refers to."""
    return _survey(value, sets_parts_aside=False)[0]


def _survey(value: Any, sets_parts_aside: bool) -> tuple[int, list[Any]]:
    """The bytes that a value reaches, less those of any pictures, records and long texts that are set aside."""
    total, parts, seen, waiting = 0, [], set(), [value]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen.add(id(item))
        is_long_text = isinstance(item, str) and len(item) >= LONG_TEXT
        if sets_parts_aside and (is_long_text or isinstance(item, np.ndarray | Image.Image | BaseModel)):
            parts.append(item)
        elif isinstance(item, Image.Image):
            total += 4 * item.width * item.height
        else:
            total += sys.getsizeof(item)  # of an array, that has the values only if it is not a view of its `base`
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return total, parts
