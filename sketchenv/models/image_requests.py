"""The ways to ask a model for a picture: what such a request may hold, and how many tokens its picture takes."""

import math
import re
from collections.abc import Mapping
from typing import Any

from sketchenv.models.connection import Connection

IMAGE_API = "openai-image"
# The fields of OpenAI's image API that a study can give all of its models.
IMAGE_FIELDS = frozenset(
    "background complexity input_fidelity moderation output_compression output_format quality size".split()  # noqa: SIM905
)
SQUARE, LARGEST_PIXELS = "1024x1024", 3840 * 2160
# OpenAI counts a picture by a grid, whose side depends on the quality. These are the finest that any of its models has.
GRIDS, FINEST_GRID = {"low": 33, "medium": 48}, 96
TEXT_BESIDE_A_PICTURE = 1000  # tokens; some models also write a few hundred, unseen
CHAT_PICTURE = 1290  # tokens; Gemini's
_OURS = ("model", "prompt", "image", "images", "mask", "markup", "previous_request_id")
_ONLY = {
    "n": (1,),
    "stream": (False,),
    "partial_images": (0,),
    "output_format": ("png", "jpeg", "webp"),
    "response_format": ("b64_json",),
}


def is_image_model(name: str) -> bool:
    """Whether an agent's `name`, such as "openai-image:gpt-image-2", is that of a model that only edits pictures."""
    return name.partition(":")[0] == IMAGE_API


def check_image_options(options: Connection) -> None:
    """Raise ValueError for `options` that the image API lacks, or with which it would give nothing to play."""
    for name in ("max_tokens", "temperature"):
        if getattr(options, name) is not None:
            raise ValueError(f"an image model has no {name}. It takes fields such as --extra quality=low")
    for name, value in options.extra.items():
        if name in _OURS:
            raise ValueError(f"an image model is sent the page and the task, so leave {name} out of --extra")
        if value not in _ONLY.get(name, (value,)):
            allowed = " or ".join(map(str, _ONLY[name]))
            raise ValueError(f"a turn plays one whole picture, so {name} can only be {allowed}, not {value!r}")


def image_tool(extra: Mapping[str, Any]) -> dict[str, Any] | None:
    """The Responses API's tool that makes pictures, if a request's `extra` fields offer it."""
    tools = extra["tools"] if isinstance(extra.get("tools"), list) else []
    return next((tool for tool in tools if isinstance(tool, dict) and tool.get("type") == "image_generation"), None)


def draws_itself(name: str, extra: Mapping[str, Any]) -> bool:
    """Whether the model of this `name`, given these `extra` fields, is asked for pictures that are its own output."""
    return is_image_model(name) or "image" in str(extra.get("modalities", "")).lower()


def most_picture_tokens(fields: Mapping[str, Any]) -> int:
    """A number that the output of a request with these `fields` will not pass.

    It holds for any quality, because what each quality takes has changed from model to model.
    """
    return _grid_tokens(FINEST_GRID, fields.get("size")) + TEXT_BESIDE_A_PICTURE


def guess_picture_tokens(fields: Mapping[str, Any]) -> int:
    """About how many tokens the picture of a request with these `fields` takes, with the dearest model."""
    size = fields.get("size", "auto")
    return _grid_tokens(GRIDS.get(str(fields.get("quality")), FINEST_GRID), SQUARE if size == "auto" else size)


def _grid_tokens(grid: int, size: Any) -> int:
    """The formula of OpenAI's calculator, for a square grid: other shapes have fewer cells."""
    sides = re.fullmatch(r"(\d{1,5})x(\d{1,5})", str(size))
    pixels = int(sides[1]) * int(sides[2]) if sides else LARGEST_PIXELS
    return math.ceil(grid**2 * (2_000_000 + pixels) / 4_000_000)
