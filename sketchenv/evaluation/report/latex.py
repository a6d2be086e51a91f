"""Sets a table so that it fits one column of a two-column paper, at a size that can be read.

Figures that do not fit side by side continue in a panel below, under the same names. It needs booktabs alone.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anyascii import anyascii
from pylatexenc.latexencode import unicode_to_latex

# In points. With the gaps they make 217, and the narrowest common column, ACL's, has 219.
NAME_WIDTH, FIGURE_WIDTH, GAP = 64, 48, 3
FIGURES_A_PANEL = 3
FONT, SMALL_FONT = r"\fontsize{8}{9.5}\selectfont", r"\fontsize{7}{8}\selectfont"
LONGEST_PIECE = 5  # letters of a word that is too long for a line: even the widest then fit
INTERVAL_LETTERS = len("[0.123, 0.456]")  # that fit a line. One with a sign takes two
MOST_LINES = 56  # of one tabular, which cannot be split over pages
SIGNS = {"|": r"\textbar{}", "-": "-{}", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "\N{EN DASH}": "--"}
ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")  # as every font encoding has them
BREAK = r"\allowbreak{}"
OR_LATIN = (
    r"\providecommand{\orlatin}[3]{\ifdefined\Umathchar\iffontchar\font#1 #2\else#3\fi\else#3\fi}"
    "% #2 if the font has character #1, and else #3"
)


class TexCell(NamedTuple):
    """A cell beside a row's name."""

    text: str
    interval: str = ""  # in small print below
    is_bold: bool = False
    has_star: bool = False


class TexRow(NamedTuple):
    """A name and its figures."""

    name: str
    figures: Sequence[TexCell]


def table(header: TexRow, rows: Sequence[TexRow], comments: Sequence[str]) -> str:
    """The source of the table, after its `comments`. One that is taller than a page is several tabulars."""
    count = min(len(header.figures), FIGURES_A_PANEL)
    name_width = NAME_WIDTH + (FIGURES_A_PANEL - count) * (FIGURE_WIDTH + GAP)
    figure = rf"@{{\hspace{{{GAP}pt}}}}p{{{FIGURE_WIDTH}pt}}"
    begin = [rf"\begin{{tabular}}{{@{{}}p{{{name_width}pt}}*{{{count}}}{{{figure}}}@{{}}}}", r"\toprule"]
    tabulars: list[list[str]] = []
    height = MOST_LINES
    for panel in _panels(header, rows):
        top, *body = map(_row, panel)
        lines = [top, r"\midrule", *body]
        height += sum(map(_height, panel)) + 1
        if height > MOST_LINES:
            tabulars.append(lines)
            height = sum(map(_height, panel))
        else:
            tabulars[-1] += [r"\midrule[\heavyrulewidth]", *lines]
    source = "\n\\par\\medskip\n".join(
        "\n".join([rf"{{{FONT}\noindent", *begin, *lines, r"\bottomrule", r"\end{tabular}}%"]) for lines in tabulars
    )
    head = [r"% It needs \usepackage{booktabs}.", *(f"% {escaped(line)}" for line in comments)]
    if len(tabulars) > 1:
        head.append("% It may be taller than a page: leave it outside a float, or give each tabular its own.")
    if any(r"\orlatin" in text for text in (source, *head)):
        head.append(OR_LATIN)
    return "\n".join([*head, source, ""])


def _panels(header: TexRow, rows: Sequence[TexRow]) -> Iterator[list[TexRow]]:
    """Each is the header and some rows, with some of their figures."""
    for start in range(0, len(header.figures), FIGURES_A_PANEL):
        top, *body = (TexRow(name, figures[start : start + FIGURES_A_PANEL]) for name, figures in (header, *rows))
        panel = [top]
        for row in body:
            if panel[1:] and sum(map(_height, [*panel, row])) > MOST_LINES:
                yield panel
                panel = [top]
            panel.append(row)
        yield panel


def _width(text: str) -> float:
    """In points, or a few more, as Computer Modern sets it in `FONT`."""

    def of_letter(letter: str) -> float:
        if letter in "fijlrt.,:;[] -":
            return 3.4
        if letter in "mwMW":
            return 8.8
        return 4.8 if letter.islower() or letter.isdigit() else 7.1

    return sum(map(of_letter, anyascii(text)))


def _height(row: TexRow) -> int:
    """In lines, of which about a fifth is left empty."""
    heights = [math.ceil(_width(row.name) / NAME_WIDTH / 0.8)]
    for text, interval, *_ in row.figures:
        heights.append(math.ceil(_width(text) / FIGURE_WIDTH / 0.8) + math.ceil(len(interval) / INTERVAL_LETTERS))
    return max(heights)


def _row(row: TexRow) -> str:
    cells = [rf"\raggedright {escaped(row.name, NAME_WIDTH)}"]
    for text, interval, is_bold, has_star in row.figures:
        figure = rf"\textbf{{{escaped(text)}}}" if is_bold else escaped(text, FIGURE_WIDTH)
        star = r"\rlap{$^*$}" if has_star else ""
        below = rf"\par{{{SMALL_FONT} {escaped(interval)}}}" if interval else ""
        cells.append(rf"\raggedleft {figure}{star}{below}")
    return " & ".join(cells) + r" \tabularnewline"


def escaped(text: str, width: float = math.inf) -> str:
    """`text` as LaTeX that any engine compiles, with places to break a word that is wider than `width` points.

    Other scripts are kept where the document's font has them, and otherwise spelt in Latin letters.
    """
    words = ("".join(filter(str.isprintable, word)) for word in unicodedata.normalize("NFC", text).split())
    return " ".join(_word(word, width) for word in words)


def _word(word: str, width: float) -> str:
    runs = []
    for is_latin, letters in itertools.groupby(word, _is_latin):
        run = "".join(letters)
        spelt = run if is_latin else anyascii(run) or " ".join(f"U+{ord(letter):X}" for letter in run)
        spelt = BREAK.join(map(_in_latin, _pieces(spelt, width)))
        runs.append(spelt if is_latin else rf"\orlatin{{{ord(run[0])}}}{{{run}}}{{{spelt}}}")
    return (BREAK if width < math.inf else "").join(runs)


def _pieces(word: str, width: float) -> list[str]:
    """Whole if it fits, or else split after its punctuation, or else anywhere."""
    if _width(word) <= width:
        return [word]
    if len(stretches := re.findall(r".[^-_/:=,]*[-_/:=,]?", word)) > 1:
        return [piece for stretch in stretches for piece in _pieces(stretch, width)]
    return [word[start : start + LONGEST_PIECE] for start in range(0, len(word), LONGEST_PIECE)]


def _is_latin(letter: str) -> bool:
    is_accented = ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)) and _in_latin(letter).isascii()
    return letter.isascii() or letter in SIGNS or bool(is_accented)


def _in_latin(text: str) -> str:
    letters = (SIGNS.get(letter) or str(unicode_to_latex(letter, unknown_char_warning=False)) for letter in text)
    return re.sub(r"-\{\}(?!-)", "-", "".join(letters))  # the braces only keep two hyphens from making a dash
