"""A table of the report, and its forms for a paper, a README and a spreadsheet."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pylatexenc.latexencode import unicode_to_latex

from sketchenv.evaluation.glossary import Term, in_dollars
from sketchenv.evaluation.report.entries import Entry
from sketchenv.evaluation.results import as_csv
from sketchenv.evaluation.statistics import Estimate

ARROWS = {"higher": "↑", "lower": "↓", "": ""}


class Cell(NamedTuple):
    """One cell of a table. With no arguments it is a dash."""

    text: str = "\N{EN DASH}"
    value: float | None = None  # in full, where the text is a rounded number
    interval: tuple[float, float] | None = None
    notes: Sequence[str] = ()  # in small print, on the page alone
    style: str = ""  # "main" or "bad"
    entry: Entry | None = None  # whom it names
    decimals: int = 3

    @classmethod
    def naming(cls, entry: Entry, options: str = "") -> "Cell":
        """The cell that names an `entry`. `options` tell it from the same entry in another row."""
        if options:
            return cls(f"{entry.label}, {options}", notes=[options], entry=entry)
        return cls(entry.label, entry=entry)

    @classmethod
    def of(cls, figure: Estimate | None, style: str = "", decimals: int = 3) -> "Cell":
        """The cell of a `figure`'s mean and interval, or a dash."""
        if not figure or figure["mean"] is None:
            return cls()
        mean, low, high = figure["mean"], figure["low"], figure["high"]
        interval = None if low is None or high is None else (low, high)
        return cls(f"{mean:z.{decimals}f}", mean, interval, style=style, decimals=decimals)

    @classmethod
    def dollars(cls, amount: float | None) -> "Cell":
        """The cell of a cost, which is None if there is no price."""
        if amount is None:
            return cls("no price")
        return cls(in_dollars(amount), amount) if amount else cls()

    @property
    def interval_text(self) -> str:
        """The interval in brackets, or ""."""
        if not self.interval:
            return ""
        low, high = self.interval
        return f"[{low:z.{self.decimals}f}, {high:z.{self.decimals}f}]"


class Table(NamedTuple):
    """A titled table, which the page, the terminal and the exports all show."""

    kind: str  # names its class on the page, and its files
    title: str
    columns: Sequence[Term]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    remarks: Sequence[str] = ()  # what a reader of these figures must know

    def exports(self) -> dict[str, str]:
        """The table's text in each format, by the file's suffix."""
        return {"tex": self.latex(), "md": self.markdown(), "csv": self.csv()}

    def texts(self) -> list[list[str]]:
        """The header, then the rows."""
        header = [f"{column.label} {ARROWS[column.better]}".strip() for column in self.columns]
        return [header, *([f"{cell.text} {cell.interval_text}".strip() for cell in row] for row in self.rows)]

    def footnotes(self) -> list[str]:
        """What must go with the table wherever it is copied."""
        entries = dict.fromkeys(cell.entry for row in self.rows for cell in row if cell.entry)
        names = [f"{entry.name} is {entry.agent}." for entry in entries if entry.name != entry.agent]
        caption = f"{self.title}. {self.note} Brackets hold 95% confidence intervals."
        return [" ".join(line.split()) for line in (caption, " ".join(names), *self.remarks) if line]

    def latex(self) -> str:
        """The table for LaTeX's booktabs, with its footnotes as comments."""
        # The braces keep a row that starts with [ from being read as an argument of the line before.
        header, *rows = ("{} " + " & ".join(map(_in_latex, row)) + r" \\" for row in self.texts())
        alignment = "".join("l" if is_words else "r" for is_words in self.word_columns())
        comments = [r"% It needs \usepackage{booktabs}.", *(f"% {_in_latex(line)}" for line in self.footnotes())]
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""])

    def markdown(self) -> str:
        """The table in Markdown, with its footnotes below."""
        header, *rows = ([_in_markdown(text) for text in row] for row in self.texts())
        rule = [":--" if is_words else "--:" for is_words in self.word_columns()]
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
        return table + "".join(f"\n{_in_markdown(line)}\n" for line in self.footnotes())

    def csv(self) -> str:
        """The table as CSV, with numbers in full and a column for each end of an interval."""
        records: list[dict[str, Any]] = [{} for _ in self.rows]
        for index, column in enumerate(self.columns):
            cells = [row[index] for row in self.rows]
            for record, cell in zip(records, cells, strict=True):
                is_words = cell.value is None and cell.text != Cell().text
                record[column.label] = cell.text if is_words else cell.value
                if cell.entry:
                    record[f"{column.label} id"] = cell.entry.agent
                if any(each.interval for each in cells):
                    record[f"{column.label} low"], record[f"{column.label} high"] = cell.interval or (None, None)
        return as_csv(records).decode()

    def word_columns(self) -> list[bool]:
        """For each column, whether it is aligned left."""
        return [index == 0 or any(row[index].entry for row in self.rows) for index in range(len(self.columns))]


def _in_latex(text: str) -> str:
    escaped = unicode_to_latex(" ".join(text.split()), unknown_char_policy="replace", unknown_char_warning=False)
    return str(escaped)


def _in_markdown(text: str) -> str:
    """An interval's brackets can stay, since a link would need a second pair or a parenthesis."""
    return re.sub(r"[\\`*_<>|&~$!]|(?<=\])[(\[]", r"\\\g<0>", " ".join(text.split()))
