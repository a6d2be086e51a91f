"""One self-contained HTML page that compares runs."""

from sketchenv.evaluation.report.page import write_report

__all__ = ["write_report"]
