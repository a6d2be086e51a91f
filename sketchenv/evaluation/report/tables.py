"""A table of the report, and its forms for a paper, a README and a spreadsheet."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sketchenv.evaluation.glossary import Heading, in_dollars
from sketchenv.evaluation.report import latex
from sketchenv.evaluation.report.entries import Entry
from sketchenv.evaluation.results import as_csv
from sketchenv.evaluation.statistics import ALPHA, Estimate

ARROWS = {"higher": "↑", "lower": "↓", "": ""}
BOLD = "The best run's figure is bold if it has such a lead."
LEADS = (
    "A p is the chance of so large a lead over the next best, on the same tasks, between two agents that are alike. "
    f"Up to {ALPHA}, the lead is significant. {BOLD}"
)
STARS = f"A star marks a lead over the next best that is significant in a paired test (p at most {ALPHA}). {BOLD}"


class Lead(NamedTuple):
    """The paired test of a figure against the next best."""

    rival: str
    p_value: float


class Cell(NamedTuple):
    """One cell of a table. With no arguments it is a dash."""

    text: str = "\N{EN DASH}"
    value: float | None = None  # in full, where the text is a rounded number
    interval: tuple[float, float] | None = None
    notes: Sequence[str] = ()  # in small print, on the page alone
    style: str = ""  # "main", "bad" or "words"
    entry: Entry | None = None  # whom it names
    decimals: int = 3
    lead: Lead | None = None
    p_value: float | None = None  # of a figure that is itself a difference
    is_aside: bool = False  # words too long for a paper's column, which LaTeX has in its caption

    @classmethod
    def naming(cls, entry: Entry, options: str = "") -> "Cell":
        """The cell that names an `entry`. `options` tell it from the same entry in another row."""
        if options:
            return cls(f"{entry.label}, {options}", notes=[options], entry=entry)
        return cls(entry.label, entry=entry)

    @classmethod
    def of(cls, figure: Estimate | None, decimals: int = 3) -> "Cell":
        """The cell of a `figure`'s mean and interval, or a dash."""
        if not figure or figure["mean"] is None:
            return cls()
        mean, low, high = figure["mean"], figure["low"], figure["high"]
        interval = None if low is None or high is None else (low, high)
        return cls(f"{mean:z.{decimals}f}", mean, interval, decimals=decimals)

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

    @property
    def p_text(self) -> str:
        """Its own p-value, or that of its lead, or ""."""
        p_value = self.lead.p_value if self.lead else self.p_value
        return "" if p_value is None else f"p = {p_value:.2g}"

    @property
    def leads_significantly(self) -> bool:
        """Whether it is ahead of the next best by more than chance."""
        return self.lead is not None and self.lead.p_value <= ALPHA


class Table(NamedTuple):
    """A titled table, which the page, the terminal and the exports all show."""

    kind: str  # names its class on the page, and its files
    title: str
    columns: Sequence[Heading]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    remarks: Sequence[str] = ()  # what a reader of these figures must know

    def exports(self) -> dict[str, str]:
        """The table's text in each format, by the file's suffix."""
        return {"tex": self.latex(), "md": self.markdown(), "csv": self.csv()}

    def texts(self) -> list[list[str]]:
        """The header, then the rows."""
        header = [f"{column.label} {ARROWS[column.better]}".strip() for column in self.columns]
        rows = [[(cell.text, cell.interval_text, cell.p_text) for cell in row] for row in self.rows]
        return [header, *([" ".join(filter(None, texts)) for texts in row] for row in rows)]

    @property
    def on_leads(self) -> str:
        """What its cells' p-values mean, or "" if it has none."""
        return LEADS if any(cell.lead for row in self.rows for cell in row) else ""

    def footnotes(self, on_leads: str = LEADS) -> list[str]:
        """What must go with the table wherever it is copied."""
        entries = dict.fromkeys(cell.entry for row in self.rows for cell in row if cell.entry)
        names = [f"{entry.name} is {entry.agent}." for entry in entries if entry.name != entry.agent]
        caption = f"{self.title}. {self.note} Brackets hold 95% confidence intervals. {self.on_leads and on_leads}"
        return [" ".join(line.split()) for line in (caption, " ".join(names), *self.remarks) if line]

    def latex(self) -> str:
        """The table for LaTeX's booktabs, with its footnotes as comments. The columns of words are joined into one."""
        is_words = self.word_columns()
        header = [latex.TexCell(text) for text, words in zip(self.texts()[0], is_words, strict=True) if not words]
        rows, asides = [], []
        for first, *others in self.rows:
            cells = list(zip(self.columns[1:], is_words[1:], others, strict=True))
            said = [(f"{column.label.lower()} {cell.text}", cell.is_aside) for column, words, cell in cells if words]
            name = [first.text, *(text for text, is_aside in said if not is_aside)]
            asides += [f"{column.label} for {first.text}: {cell.text}." for column, _, cell in cells if cell.is_aside]
            figures = [
                latex.TexCell(cell.text, cell.interval_text, cell.style == "main", cell.leads_significantly)
                for _, words, cell in cells
                if not words
            ]
            rows.append(latex.TexRow(" ".join(name), figures))
        return latex.table(latex.TexRow(self.columns[0].label, header), rows, [*self.footnotes(STARS), *asides])

    def markdown(self) -> str:
        """The table in Markdown, with its footnotes below."""
        header, *rows = ([_in_markdown(text) for text in row] for row in self.texts())
        for texts, row in zip(rows, self.rows, strict=True):
            texts[:] = [f"**{text}**" if cell.style == "main" else text for text, cell in zip(texts, row, strict=True)]
        rule = [":--" if is_words else "--:" for is_words in self.word_columns()]
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
        return table + "".join(f"\n{_in_markdown(line)}\n" for line in self.footnotes())

    def csv(self) -> str:
        """The table as CSV, with numbers in full and columns for the ends of an interval and for a lead."""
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
                if any(each.lead for each in cells):
                    record[f"{column.label} leads"], record[f"{column.label} p"] = cell.lead or (None, None)
                if any(each.p_value is not None for each in cells):
                    record[f"{column.label} p"] = cell.p_value
        return "\ufeff" + as_csv(records).decode("utf-8-sig")

    def word_columns(self) -> list[bool]:
        """For each column, whether it is aligned left."""
        columns = zip(*self.rows, strict=True)
        has_words = [any(cell.entry or cell.style == "words" for cell in column) for column in columns]
        return [True, *has_words[1:]]


def _in_markdown(text: str) -> str:
    """An interval's brackets can stay, since a link would need a second pair or a parenthesis."""
    return re.sub(r"[\\`*_<>|&~$!]|(?<=\])[(\[]", r"\\\g<0>", " ".join(text.split()))
