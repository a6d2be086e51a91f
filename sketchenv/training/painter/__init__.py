"""The learned painter, which `analytic` and `vine` train, with the weights that ship."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("painter.pt")  # scripts/ship_painter.py writes it
