"""Takes the markup off an answer. LaTeX becomes plain text, with Python's arithmetic."""

import re
from typing import Any

from pylatexenc import latexwalker, macrospec

BOX_START, BOX_END = "\u27e6", "\u27e7"  # stand around a \boxed answer
ANSWER_TAG = re.compile(r"(?i)<answer>|<\|begin_of_box\|>|\\boxed\b")
_TAGS = {r"<answer>|<\|begin_of_box\|>": BOX_START, r"</answer>|<\|end_of_box\|>": BOX_END}
_BOXED = re.compile(f"{BOX_START}([^{BOX_START}{BOX_END}]*){BOX_END}")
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


def plain_answer(text: str) -> str:
    """`text` in lower case, without LaTeX, emphasis, quotes or a full stop.

    If it ends with its only box or answer tag, what is in that.
    """
    for tag, mark in _TAGS.items():
        text = re.sub(tag, mark, text, flags=re.IGNORECASE)
    text = _trimmed(without_latex(text).lower())
    boxed = _BOXED.findall(text)
    return _trimmed(boxed[0]) if len(set(boxed)) == 1 and text.endswith(BOX_END) else text


def _trimmed(text: str) -> str:
    frame = " *_`'\"\u201c\u201d"
    return " ".join(text.split()).rstrip(f"{frame}.!").lstrip(frame)


def without_latex(text: str) -> str:
    r"""`text`, with its LaTeX made plain.

    An unknown macro stays as it was, so that `\binom{5}{2}` cannot pass for 52.
    """
    if not re.search(r"[\\${]", text):
        return text
    text = re.sub(r"\\sqrt\s*([\d.]*\d)", r"\\sqrt{\1}", text)  # TeX would take one digit; the author meant all
    text = re.sub(r"(?<!\\)%", r"\\%", text.replace("{,}", ","))
    try:
        return _text_of(latexwalker.LatexWalker(text, _CONTEXT).get_latex_nodes()[0]).replace("^(°)", "°")
    except (latexwalker.LatexWalkerError, RecursionError, IndexError, TypeError, AttributeError):
        return ""  # broken LaTeX, which the parser reports in all of these ways


def _text_of(nodes: list[Any]) -> str:
    text = ""
    for node in nodes:
        if isinstance(node, latexwalker.LatexMacroNode):
            text += _macro(node)
        elif isinstance(node, latexwalker.LatexMathNode):
            text += _text_of(node.nodelist)
        elif isinstance(node, latexwalker.LatexGroupNode):
            is_whole = not text.strip()
            text += _text_of(node.nodelist) if is_whole else f"({_text_of(node.nodelist)})"
        else:
            text += node.latex_verbatim()
    return text


def _macro(node: Any) -> str:
    given = node.nodeargd.argnlist if node.nodeargd else []
    arguments = [_text_of(getattr(argument, "nodelist", [argument])) for argument in given if argument]
    if node.macroname in _FRACTIONS:
        return "(({})/({}))".format(*arguments)
    if node.macroname == "sqrt":
        return f" sqrt({arguments[0]})" if len(arguments) == 1 else f"(({arguments[1]})^(1/({arguments[0]})))"
    if node.macroname in _FONTS:
        return arguments[0]
    if node.macroname in _BOXES:
        return BOX_START + arguments[0] + BOX_END
    return _SYMBOLS.get(node.macroname, node.latex_verbatim()) + node.macro_post_space
