"""What code written for a notebook takes for granted: its usual names, IPython, magics, fonts and `exit()`."""

import ast
import importlib.util
import io
import pkgutil
import re
import sys
import types
from pathlib import Path
from typing import Any, NoReturn

import matplotlib
import pictures
from PIL import Image, ImageFont

USUAL_NAMES = {
    **{name: name for name in ("math", "itertools", "matplotlib", "sympy", "networkx", "numpy", "chess", "PIL")},
    **{name: f"PIL.{name}" for name in ("Image", "ImageDraw", "ImageFont", "ImageOps")},
    **{"np": "numpy", "plt": "matplotlib.pyplot", "nx": "networkx", "sp": "sympy", "patches": "matplotlib.patches"},
}
_truetype = ImageFont.truetype


class CellExit(SystemExit):
    """Ends a cell early, and is no error."""


def parse_cell(code: str, name: str) -> ast.Module:
    """The syntax tree of a cell's `code`.

    Lines that begin with % or ! are IPython's: they are dropped, unless the code is Python with them.
    """
    try:
        return ast.parse(code, name)
    except SyntaxError:
        code = re.sub(r"(?m)^([ \t]*)%time(?:it)? +", r"\1", code)
        code = re.sub(
            r"(?m)^([ \t]*)(?:!|%pip\b).*", r"\1print('[there is no shell, and nothing can be installed]')", code
        )
        code = re.sub(r"(?m)^([ \t]*)%%?[a-z].*", r"\1pass", code)
    return ast.parse(code, name)


def import_usual_names(tree: ast.Module, namespace: dict[str, Any]) -> None:
    """Put into `namespace` those of the `USUAL_NAMES` that a cell uses and lacks. To import all would take a second."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for name in sorted((used & USUAL_NAMES.keys()) - namespace.keys()):
        if importlib.util.find_spec(USUAL_NAMES[name]):
            namespace[name] = pkgutil.resolve_name(USUAL_NAMES[name])


def install(namespace: dict[str, Any]) -> None:
    """Give `namespace` a notebook's `display` and `exit`, and stand in for IPython and for missing fonts."""
    namespace |= {"display": pictures.display, "exit": _exit, "quit": _exit}
    sys.exit = _exit
    ImageFont.truetype = _font
    matplotlib.use = lambda *args, **options: None  # there is no window to choose
    _stand_in_for_ipython()


def _stand_in_for_ipython() -> None:
    members: dict[str, Any] = {
        "display": pictures.display,
        "clear_output": lambda wait=False: None,
        "Image": _image,
        "SVG": _svg,
        **dict.fromkeys(("HTML", "Markdown", "Latex", "Math"), str),
    }
    display = _module("IPython.display", **members)
    core = _module("IPython.core", display=_module("IPython.core.display", **members))
    _module("IPython", display=display, core=core, get_ipython=lambda: None, version_info=(9, 0, 0))


def _module(name: str, **contents: Any) -> types.ModuleType:
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(contents)
    return module


def _exit(code: Any = None) -> NoReturn:
    raise SystemExit(code) if code else CellExit


def _font(font: Any, *args: Any, **options: Any) -> ImageFont.FreeTypeFont:
    """matplotlib's fonts are the only ones here. Any other name gets DejaVu Sans."""
    if isinstance(font, str | Path) and not Path(font).is_file():
        named = pictures.FONTS / Path(font).name
        font = named if named.is_file() else pictures.FONTS / "DejaVuSans.ttf"
    return _truetype(font, *args, **options)


def _image(data: Any = None, filename: Any = None, **options: Any) -> Image.Image:
    source = filename or data
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def _svg(data: Any = None, filename: Any = None) -> Image.Image:
    source = data.decode() if isinstance(data, bytes) else str(filename or data)
    return pictures.render_svg(source if "<svg" in source else Path(source).read_text())
