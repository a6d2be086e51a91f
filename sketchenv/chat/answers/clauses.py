"""Cuts an answer's prose into clauses, and marks those that only give a reason."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sketchenv.chat.answers.latex import BOX, without_latex

DECLARATION = "the answer is "
_REASONS = ("because", "since", "as", "due to")
_CONCLUSIONS = ("so", "therefore", "thus", "hence")
_BREAK = re.compile(
    r"(?P<stop>[.!?\u2026]+(?=\s|\Z)|\n)"
    r"|(?<!\d)[,:]|[,:](?!\d)|[;\u2013\u2014]| - (?=[a-z]{2}(?!rt\b)(?<!pi))|(?<=\Ano) (?=the|it\b)|(?<=\Ayes) "
    rf"|\b(?P<link>{'|'.join(_REASONS + _CONCLUSIONS)}|but)\b"
)
# A bracket that opens a remark, unlike those of "f(x)", "2 * (3 + 4)" and "is (3 + 4)/2".
_REMARK = re.compile(r"(?<=[\w)°%])(?<!\bis)(?<!sqrt)(?<!equals)(?<!\bon) +\(")
_REWRITES = (
    (r"</answer>|<\|end_of_box\|>", ""),
    (r"(?<=[\d)])(?:\*\*| \*\* )(?=[\d(])", "^"),
    (r"\*\*|[`\"\u201c\u201d]", ""),
    (r"(?<!\S)\*(\w[^*]*)(?<! )\*(?![\w(])", r"\1"),  # *emphasis*, unlike 2*3*4
    (r"\A['\[](\w+)['\]]\.?\Z", r"\1"),
    (r"\beven so\b", "nevertheless"),
    (r"\bconcave \((up|down)(?:wards?)?\)", r"concave \1"),
    (r"\bsq\. ", "square "),
    (r"_", " "),
    (r"(?<=\d)[\u2013\u2014](?=\d)|\u2212", "-"),
    (r"\b(it|there|that)['\u2019]s\b", r"\1 is"),
    (r"\bthey['\u2019]re\b", "they are"),
    (r"\bcan(?:not|['\u2019]t)\b", "can not"),
    (r"n['\u2019]t\b", " not"),
    (r"\b(?:the |my )?(?:final |correct )?answer(?: is:?| ?[:=])\s*", DECLARATION),
    (r"[ \t~\u00a0\u202f]+", " "),
)


class Clause(NamedTuple):
    """A stretch of an answer between punctuation marks or linking words."""

    text: str
    sentence: int  # its number
    link: str  # the word that joins it to the clause before, such as "so" or "but"
    is_reason: bool  # in brackets, or after "because"
    is_question: bool

    @property
    def concludes(self) -> bool:
        """Whether it follows a word such as "so"."""
        return self.link in _CONCLUSIONS


def normalise(text: str) -> str:
    """`text` in lower case, without LaTeX, Markdown or contractions.

    `BOX` marks where a boxed or tagged answer begins.
    """
    text = without_latex(re.sub(r"(?i)<answer>\s*|<\|begin_of_box\|>\s*", BOX, text)).lower()
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def split_clauses(text: str) -> list[Clause]:
    """The clauses of a normalised text, in order."""
    clauses: list[Clause] = []
    sentence, link, in_reason = 0, "", False
    for piece, is_remark in _remarks_apart(text):
        for words, stop, next_link in _between_breaks(piece):
            if words:
                clauses.append(Clause(words, sentence, link, is_reason=in_reason or is_remark, is_question="?" in stop))
                link = ""
            elif clauses and "?" in stop:
                clauses[-1] = clauses[-1]._replace(is_question=True)
            link = next_link or link
            if next_link and not is_remark:
                in_reason = next_link in _REASONS
            if stop and not is_remark:
                sentence, in_reason = sentence + 1, False
    return clauses


def _between_breaks(text: str) -> Iterator[tuple[str, str, str]]:
    """Each run of words, with the full stop and the linking word that end it. Any of the three may be empty."""
    start = 0
    for found in _BREAK.finditer(text):
        yield text[start : found.start()].strip(), found["stop"] or "", found["link"] or ""
        start = found.end()
    yield text[start:].strip(), "", ""


def _remarks_apart(text: str) -> Iterator[tuple[str, bool]]:
    """The stretches of a text, each with whether it is a remark in brackets."""
    position = 0
    while opening := _REMARK.search(text, position):
        end, depth = opening.end(), 1
        while depth and end < len(text):
            depth += {"(": 1, ")": -1}.get(text[end], 0)
            end += 1
        yield text[position : opening.start()], False
        yield text[opening.end() : end].removesuffix(")"), True
        position = end
    yield text[position:], False
