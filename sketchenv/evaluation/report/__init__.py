"""One self-contained HTML page that compares runs."""

from sketchenv.evaluation.report.page import Report, make_report, write_report

__all__ = ["Report", "make_report", "write_report"]
