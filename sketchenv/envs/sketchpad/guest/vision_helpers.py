"""The six vision tools. A box is [x, y, width, height] as shares of the image. The models run in the parent."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pictures
from PIL import Image, ImageDraw

__all__ = [
    "depth",
    "detection",
    "overlay_images",
    "segment_and_mark",
    "sliding_window_detection",
    "zoom_in_image_by_bbox",
]
Box = Sequence[float]
ask_parent: Any = None


def _ask(tool: str, image: Image.Image, words: Sequence[str] = ()) -> Any:
    answer = ask_parent({"tool": tool, "pictures": [pictures.pack(image, 1024)], "words": list(words)})
    if "error" in answer:
        raise ValueError(answer["error"])
    return answer["result"]


def _pixels(box: Box, image: Image.Image) -> tuple[int, int, int, int]:
    if len(box) != 4 or not (min(box[2:]) > 0 and min(box) > -0.5 and max(box) <= 1.5 and max(box[:2]) < 1):
        raise ValueError(f"a box is [x, y, width, height] as shares of the image, from 0 to 1, not {box}")
    (x, y, width, height), (across, down) = box, image.size
    left, top = int(max(x, 0) * across), int(max(y, 0) * down)
    return left, top, max(round(min(x + width, 1) * across), left + 1), max(round(min(y + height, 1) * down), top + 1)


def _label(image: Image.Image, place: Sequence[float], text: str, anchor: str) -> None:
    style = {"font_size": max(12, max(image.size) // 36), "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(image).text(tuple(place), text, "white", anchor=anchor, **style)  # type: ignore[arg-type]


def detection(image: Image.Image, names: Sequence[str] | str) -> tuple[Image.Image, list[Box]]:
    """Look for the things that `names` lists. Returns the image with numbered boxes on it, and those boxes."""
    found, marked = _ask("detection", image, [names] if isinstance(names, str) else names), image.convert("RGB")
    for number, item in enumerate(found, 1):
        corners = _pixels(item["box"], marked)
        ImageDraw.Draw(marked).rectangle(corners, outline="red", width=max(2, max(marked.size) // 250))
        _label(marked, (corners[0] + 3, corners[1] + 3), f"{number}: {item['name']} {item['score']:.2f}", "la")
    return marked, [item["box"] for item in found]


def segment_and_mark(image: Image.Image) -> tuple[Image.Image, list[Box]]:
    """Split an image into regions. Returns it with numbered, coloured masks, and the box of each."""
    labels = np.asarray(pictures.unpack(_ask("segmentation", image)).resize(image.size, Image.Resampling.NEAREST))
    colours = matplotlib.colormaps["tab20"]((labels - 1) % 20, bytes=True)[..., :3]
    plain = np.asarray(image.convert("RGB"))
    marked, boxes = Image.fromarray(np.where(labels[..., None] > 0, plain // 2 + colours // 2, plain)), []
    for label in np.unique(labels[labels > 0]):
        points = np.argwhere(labels == label)[:, ::-1]
        corner, extent = points.min(0) / image.size, (np.ptp(points, axis=0) + 1) / image.size
        boxes.append(np.round([*corner, *extent], 4).tolist())
        most_central = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
        _label(marked, most_central, str(len(boxes)), "mm")
    return marked, boxes


def depth(image: Image.Image) -> Image.Image:
    """A depth map of an image, in which warmer and brighter is nearer."""
    nearness = np.asarray(pictures.unpack(_ask("depth", image)).resize(image.size))
    return Image.fromarray(matplotlib.colormaps["inferno"](nearness, bytes=True)[..., :3])


def sliding_window_detection(
    image: Image.Image, names: Sequence[str] | str
) -> tuple[list[Image.Image], list[list[Box]]]:
    """`detection` in 16 overlapping windows. Returns those that hold anything, and the boxes in each."""
    corners = [(2 * column / 9, 2 * row / 9) for row in range(4) for column in range(4)]
    results = [detection(image.crop(_pixels([*corner, 1 / 3, 1 / 3], image)), names) for corner in corners]
    return [marked for marked, boxes in results if boxes], [boxes for _, boxes in results if boxes]


def zoom_in_image_by_bbox(image: Image.Image, box: Box, padding: float = 0.05) -> Image.Image:
    """The part of an image in a `box`, with `padding` around it, enlarged to at least 512 pixels."""
    _pixels(box, image)
    x, y, width, height = box
    crop = image.crop(_pixels([x - padding, y - padding, width + 2 * padding, height + 2 * padding], image))
    scale = max(1, 512 / max(crop.size))
    return crop.resize((round(crop.width * scale), round(crop.height * scale)))


def overlay_images(
    background: Image.Image, overlay: Image.Image, alpha: float = 0.3, box: Box = (0, 0, 1, 1)
) -> Image.Image:
    """`background`, with `overlay` blended into a `box` of it at the opacity `alpha`."""
    result = background.convert("RGB")
    corners = _pixels(box, result)
    under = result.crop(corners)
    result.paste(Image.blend(under, overlay.convert("RGB").resize(under.size), alpha), corners)
    return result
