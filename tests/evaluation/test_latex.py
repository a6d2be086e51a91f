"""The report's LaTeX, compiled into a paper of two columns."""

import os
import re
import shutil
import subprocess

import pytest

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import latex, make_report
from sketchenv.evaluation.report.tables import Table

NAMES = [
    "通义千问-VL",
    "Модель",
    "Ωμέγα Šťąđß",
    "Qwen/Qwen3-VL-235B-A22B-Instruct-FP8",
    "W" * 40,
    "[a]_{b}|c&d%<$x$>\\~^#--",
]
PAPER = r"""\documentclass[twocolumn,11pt]{article}
\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}
\usepackage{booktabs}
\begin{document}\typeout{COLUMN \the\columnwidth}
BODY
\end{document}
"""


@pytest.fixture(scope="module", autouse=True)
def _needs_tex():
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")) and not os.environ.get("CI"):
        pytest.skip("needs pdflatex and pdftotext on PATH")


def compiled(folder, sources):
    """The paper's text. It fails if anything sticks out of a cell, a column or a page, or a letter is lost."""
    (folder / "paper.tex").write_text(PAPER.replace("BODY", "\n\n\\medskip\n".join(sources)))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert float(re.search(r"COLUMN ([\d.]+)pt", log)[1]) < 220
    assert re.findall(r"(?:Overfull|Missing character).*\n.*", log) == []
    return subprocess.run(
        ["pdftotext", "-raw", "paper.pdf", "-"], cwd=folder, capture_output=True, check=True
    ).stdout.decode()


def test_every_table_fits_a_column_with_all_of_its_figures_and_names(tmp_path, monkeypatch):
    for seed, name in enumerate(NAMES):
        target = "visuothink,Easel-Programmatic-v0,Sketchpad-Connectivity-v0"
        evaluate(target, "random", tmp_path / "runs" / str(seed), limit=2, options={"budget": 2}, seed=seed, name=name)
    tables, exports = [], Table.exports
    monkeypatch.setattr(Table, "exports", lambda table: tables.append(table) or exports(table))
    make_report([tmp_path / "runs"], tmp_path, "none")
    assert {"ranked", "envs", "differences", "refusals"} <= {table.kind for table in tables}
    assert max(len(table.rows) for table in tables) > 80
    text = re.sub(r"[\s\N{ASTERISK OPERATOR}]", "", compiled(tmp_path, [table.latex() for table in tables]))
    figures = (cell for table in tables for row in table.rows for cell in row if cell.value is not None)
    assert all("".join((cell.text + cell.interval_text).split()) in text for cell in figures)
    assert all(name in text for name in ("TongYiQianWen-VL", "Model", "Omega", *NAMES[3:5]))
    assert "??" not in text
    assert all(name in tables[0].latex().replace(r"\allowbreak{}", "") for name in ("通", "Модель"))


def test_any_text_compiles_and_fits(tmp_path, rng):
    letters = [*map(chr, range(0x250)), *map(chr, rng.integers(0x250, 0x20000, 1500))]
    names = ["".join(rng.choice(letters, rng.integers(1, 20))) for _ in range(150)]
    names += ["".join(letters[start : start + 8]) for start in range(0, 0x250, 8)]
    rows = [latex.TexRow(name, [latex.TexCell(f"row{number}")] * 3) for number, name in enumerate(names)]
    header = latex.TexRow("Agent", [latex.TexCell(name) for name in NAMES[3:]])
    text = compiled(tmp_path, [latex.table(header, rows, names)])
    assert set(re.findall(r"row(\d+)", text)) == set(map(str, range(len(names))))
