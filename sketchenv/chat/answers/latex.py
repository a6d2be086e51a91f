"""Turns the LaTeX in an answer into plain text, with Python's arithmetic."""

import re
from typing import Any

from pylatexenc import latexwalker, macrospec

BOX_START, BOX_END = "\u27e6", "\u27e7"  # stand around a \boxed answer
_FRACTIONS = ("frac", "dfrac", "tfrac")
_FONTS = ("text", "textbf", "textit", "textrm", "texttt", "mathrm", "mathbf", "mathit", "operatorname", "mbox")
_BOXES = ("boxed", "fbox")
_SYMBOLS = {
    **dict.fromkeys(("left", "right", "displaystyle", "!"), ""),
    **dict.fromkeys((",", ";", ":", " ", "quad"), " "),
    **{"pi": " pi ", "times": "*", "cdot": "*", "div": "/", "approx": "≈", "circ": "°", "degree": "°"},
    **{"%": "%", "_": "_", "\\": "\n"},
}
_CONTEXT = macrospec.LatexContextDb()
_CONTEXT.add_context_category(
    "answers",
    macros=[
        *(macrospec.MacroSpec(name, "{{") for name in _FRACTIONS),
        *(macrospec.MacroSpec(name, "{") for name in _FONTS + _BOXES),
        macrospec.MacroSpec("sqrt", "[{"),
    ],
)


def without_latex(text: str) -> str:
    r"""`text`, with its LaTeX made plain.

    An unknown macro stays as it was, so that `\binom{5}{2}` cannot pass for 52.
    """
    if not re.search(r"[\\${]", text):
        return text
    text = re.sub(r"\\sqrt\s*([\d.]*\d)", r"\\sqrt{\1}", text)  # TeX would take one digit; the author meant all
    text = re.sub(r"(?<!\\)%", r"\\%", text.replace("{,}", ","))
    try:
        return _plain(latexwalker.LatexWalker(text, _CONTEXT).get_latex_nodes()[0]).replace("^(°)", "°")
    except (latexwalker.LatexWalkerError, RecursionError, IndexError, TypeError, AttributeError):
        return ""  # broken LaTeX, which the parser reports in all of these ways


def _plain(nodes: list[Any]) -> str:
    text = ""
    for node in nodes:
        if isinstance(node, latexwalker.LatexMacroNode):
            text += _macro(node)
        elif isinstance(node, latexwalker.LatexMathNode):
            text += _plain(node.nodelist)
        elif isinstance(node, latexwalker.LatexGroupNode):
            is_whole = not text.strip()
            text += _plain(node.nodelist) if is_whole else f"({_plain(node.nodelist)})"
        else:
            text += node.latex_verbatim()
    return text


def _macro(node: Any) -> str:
    given = node.nodeargd.argnlist if node.nodeargd else []
    arguments = [_plain(getattr(argument, "nodelist", [argument])) for argument in given if argument]
    if node.macroname in _FRACTIONS:
        return "(({})/({}))".format(*arguments)
    if node.macroname == "sqrt":
        return f" sqrt({arguments[0]})" if len(arguments) == 1 else f"(({arguments[1]})^(1/({arguments[0]})))"
    if node.macroname in _FONTS:
        return arguments[0]
    if node.macroname in _BOXES:
        return BOX_START + arguments[0] + BOX_END
    return _SYMBOLS.get(node.macroname, node.latex_verbatim()) + node.macro_post_space
