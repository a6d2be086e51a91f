"""Collects what a cell shows: `plt.show()`, `display(...)`, `image.show()` and figures left open."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

MAX_SHOWN_SIDE = 1024
most = 0
_shown: list[str] = []


def pack(image: Image.Image, longest: int) -> str:
    image, buffer = image.convert("RGBA" if image.has_transparency_data else "RGB"), io.BytesIO()
    image.thumbnail((longest, longest))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.save(buffer, "PNG", compress_level=1)
    return base64.b64encode(buffer.getvalue()).decode()


def unpack(packed: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(packed))).copy()


def display(*things: Any) -> None:
    """Show images and figures, and print anything else."""
    for thing in things:
        if not isinstance(thing, Figure | Image.Image):
            print(repr(thing))
        elif len(_shown) >= most:
            print(f"[only {most} pictures are shown in a turn]")
        elif isinstance(thing, Figure):
            canvas: Any = thing.canvas
            canvas.draw()
            _shown.append(pack(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), MAX_SHOWN_SIDE))
            plt.close(thing)
        else:
            _shown.append(pack(thing, MAX_SHOWN_SIDE))


def display_result(value: Any) -> None:
    first = value[0] if isinstance(value, list) and value else value
    if value is not None and (isinstance(value, Figure) or not isinstance(first, Artist)):
        display(value)


def show_figures(*args: Any, **options: Any) -> None:
    display(*map(plt.figure, plt.get_fignums()))
    plt.close("all")


def take_shown() -> list[str]:
    plt.close("all")
    shown, _shown[:] = _shown[:], []
    return shown


plt.show = show_figures
Image.Image.show = lambda image, title=None: display(image)  # type: ignore[method-assign, assignment]
