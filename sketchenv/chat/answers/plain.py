"""Takes the markup off an answer."""

import re

from sketchenv.chat.answers.latex import BOX_END, BOX_START, without_latex

ANSWER_TAG = re.compile(r"(?i)<answer>|<\|begin_of_box\|>|\\boxed\b")
_TAGS = {r"<answer>|<\|begin_of_box\|>": BOX_START, r"</answer>|<\|end_of_box\|>": BOX_END}
_BOXED = re.compile(f"{BOX_START}([^{BOX_START}{BOX_END}]*){BOX_END}")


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
