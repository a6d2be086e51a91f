"""Terminal output that the commands share. Text from users and models is never read as markup."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

COLUMN_GAP = 3


@contextlib.contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `advance(amount, total)`, which any thread may call. The bar appears with the first call."""
    columns = TextColumn(unit), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(*columns, console=Console(stderr=True))
    task = bar.add_task(unit)

    def advance(amount: int, total: int) -> None:
        bar.update(task, advance=amount, total=total)
        bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the `rows` under a `header`. Cells wrap between words if that fits a terminal. None is ever cut short."""
    texts = [list(map(str, row)) for row in rows]
    columns = list(zip(header, *texts, strict=True))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, width in zip(header, _column_widths(columns), strict=True):
        table.add_column(name, width=width)
    for row in texts:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def _column_widths(columns: Sequence[Sequence[str]]) -> list[int]:
    """Rich's own choice would cut long words, such as an id or a figure."""
    widths = [max(map(cell_len, column)) for column in columns]
    longest_words = [max(map(cell_len, " ".join(column).split()), default=0) for column in columns]
    room = shutil.get_terminal_size().columns - COLUMN_GAP * (len(columns) - 1)
    if sys.stdout.isatty() and sum(longest_words) <= room:
        while sum(widths) > room:
            most_spare = max(range(len(columns)), key=lambda index: widths[index] - longest_words[index])
            widths[most_spare] -= 1
    return widths
