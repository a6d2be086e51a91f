"""Collects what a cell draws: what it shows, the figures that it leaves open or changes, and what it saves."""

import base64
import io
import os
import weakref
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

MAX_SHOWN_SIDE = 1024
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
most_per_turn = 0  # the worker sets it from its limits
_shown: list[str] = []
_saved: dict[Path, str] = {}  # the pictures that this cell has written to files
_earlier: weakref.WeakKeyDictionary[Figure, int] = weakref.WeakKeyDictionary()  # figures shown, and their artists then
_save_figure, _save_image = Figure.savefig, Image.Image.save


def pack(image: Image.Image, longest: int) -> str:
    """An image as a base64 PNG, over white, and at most `longest` pixels a side."""
    image, buffer = image.convert("RGBA" if image.has_transparency_data else "RGB"), io.BytesIO()
    image.thumbnail((longest, longest))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.save(buffer, "PNG", compress_level=1)
    return base64.b64encode(buffer.getvalue()).decode()


def unpack(packed: str) -> Image.Image:
    """The image that a base64 PNG holds."""
    return Image.open(io.BytesIO(base64.b64decode(packed))).copy()


def display(*things: Any, **options: Any) -> None:
    """Show figures, images and whatever a notebook would draw, and print anything else."""
    for thing in things:
        picture = _picture_of(thing)
        if picture is None:
            print(repr(thing))
            continue
        if file := getattr(picture, "filename", None):
            _saved.pop(Path(file).resolve(), None)
        if len(_shown) < most_per_turn:
            _shown.append(pack(picture, MAX_SHOWN_SIDE))
        else:
            print(f"[only {most_per_turn} pictures are shown in a turn]")
        if isinstance(thing, Figure):
            plt.close(thing)


def display_result(value: Any) -> None:
    """Display the `value` of a cell's last line, unless it is only what a plotting call returned."""
    first = value[0] if isinstance(value, list) and value else value
    if value is not None and (isinstance(value, Figure) or not isinstance(first, Artist)):
        display(value)


def show_figures(*args: Any, **options: Any) -> None:
    """In place of `plt.show`: display the open figures, after any earlier ones that have been drawn on since."""
    opened = [plt.figure(number) for number in plt.get_fignums()]
    changed = [figure for figure in _earlier if figure not in opened and _has_changed(figure)]
    display(*changed, *(figure for figure in opened if _has_content(figure)))
    plt.close("all")


def take_shown() -> list[str]:
    """End the cell, and return its pictures as base64 PNGs.

    A file is the only way out that many scripts know, so one that was saved and not shown counts too.
    """
    plt.close("all")
    unseen = [picture for picture in dict.fromkeys(_saved.values()) if picture not in _shown]
    shown = [*_shown, *unseen][:most_per_turn]
    _shown.clear()
    _saved.clear()
    return shown


def _has_changed(figure: Figure) -> bool:
    return figure.stale or len(figure.findobj()) != _earlier[figure]


def _has_content(figure: Figure) -> bool:
    return len(figure.get_children()) > 1  # one is its background


def _picture_of(thing: Any) -> Image.Image | None:
    if isinstance(thing, Image.Image):
        return thing
    if isinstance(thing, Figure):
        return _render(thing)
    if isinstance(thing, type):  # a class has its instances' methods, but nothing to draw
        return None
    if hasattr(thing, "_repr_png_") and (png := thing._repr_png_()):
        return Image.open(io.BytesIO(png))
    svg = thing._repr_svg_() if hasattr(thing, "_repr_svg_") else thing
    is_svg = isinstance(svg, str) and svg.lstrip().startswith(("<svg", "<?xml")) and "<svg" in svg
    return render_svg(svg) if is_svg else None


def render_svg(svg: str) -> Image.Image:
    """The picture that an SVG document draws, in matplotlib's fonts."""
    import resvg_py

    families: dict[str, Any] = dict.fromkeys(("font_family", "sans_serif_family", "serif_family"), "DejaVu Sans")
    png = resvg_py.svg_to_bytes(str(svg), dpi=96, skip_system_fonts=True, font_dirs=[str(FONTS)], **families)
    return Image.open(io.BytesIO(png))


def _render(figure: Figure) -> Image.Image:
    """The figure, with a wider frame if a legend or a label sticks out of it."""
    canvas = figure.canvas if isinstance(figure.canvas, FigureCanvasAgg) else FigureCanvasAgg(figure)
    _earlier.pop(figure, None)  # one that cannot be drawn must not fail every later cell
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    frame, content = figure.bbox_inches, figure.get_tightbbox(canvas.get_renderer())
    if not (frame.contains(*content.min) and frame.contains(*content.max)):
        reach = frame.expanded(2.5, 2.5)  # a label far outside the axes must not shrink the plot to a line
        whole = Bbox.intersection(Bbox.union([frame, content.padded(0.05)]), reach)
        assert whole
        buffer, dpi = io.BytesIO(), min(figure.dpi, MAX_SHOWN_SIDE / max(whole.size))
        _save_figure(figure, buffer, format="png", bbox_inches=whole, dpi=dpi)
        picture = Image.open(buffer)
    _earlier[figure], figure.stale = len(figure.findobj()), False
    return picture


def _savefig(figure: Figure, fname: Any, **options: Any) -> None:
    _save_figure(figure, fname, **options)
    if isinstance(fname, str | os.PathLike):
        _saved.pop(Path(fname).resolve(), None)  # matplotlib wrote it through Pillow
        if _has_content(figure):
            _note_saved(fname, _render(figure))


def _save(image: Image.Image, fp: Any, *args: Any, **options: Any) -> None:
    _save_image(image, fp, *args, **options)
    if isinstance(fp, str | os.PathLike):
        _note_saved(fp, image)


def _note_saved(file: Any, picture: Image.Image) -> None:
    path = Path(file).resolve()
    if path in _saved or len(_saved) < most_per_turn:
        _saved[path] = pack(picture, MAX_SHOWN_SIDE)


def install() -> None:
    """Route the `show` and `save` methods of matplotlib and Pillow through this module."""
    plt.show = show_figures
    Figure.show = lambda figure, warn=True: display(figure)  # type: ignore[method-assign, assignment]
    Figure.savefig = _savefig  # type: ignore[method-assign, assignment]
    Image.Image.show = lambda image, title=None: display(image)  # type: ignore[method-assign, assignment]
    Image.Image.save = _save  # type: ignore[method-assign, assignment]
