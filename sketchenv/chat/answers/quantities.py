"""Answers that are numbers, or plain arithmetic."""

import math
import re

from typing_extensions import override

from sketchenv.chat.answers.formulas import evaluate
from sketchenv.chat.answers.readers import AnswerReader

_SYMBOLS = {"π": " pi", "√": " sqrt", "\u00d7": "*", "·": "*", "\u2212": "-", "²": "^2", "³": "^3"}
# An angle's unit, a logarithm's base, 1/2π and 5-7 could each mean two things. Python would skip all after a #.
_TWO_MEANINGS = re.compile(r"sin|cos|tan|log|/ ?[\d.]+ *(?:pi|sqrt)|\A[\d.]+ ?- ?[\d.]+\Z|#")


class Number(AnswerReader):
    """Reads a number, or an integer if `whole`."""

    def __init__(self, whole: bool = False) -> None:
        self._whole = whole
        self.usage = "Answer with one integer." if whole else "Answer with one number."

    @override
    def meaning(self, plain: str) -> float | None:
        formula = re.sub(r" ?\^?°\Z", "", plain)
        for symbol, spelled in _SYMBOLS.items():
            formula = formula.replace(symbol, spelled)
        if _TWO_MEANINGS.search(formula):
            return None
        try:
            number = float(evaluate(_as_python(formula)))
        except ValueError:
            return None
        if self._whole:
            return int(number) if number.is_integer() else None
        return number if math.isfinite(number) else None


def _as_python(formula: str) -> str:
    """Without the commas of thousands, and with the brackets and the signs of multiplication that people leave out."""
    formula = re.sub(r"\b[1-9]\d{0,2}(?:,\d{3})+\b", lambda digits: digits[0].replace(",", ""), formula)
    formula = re.sub(r"sqrt\s*([\d.]+)", r"sqrt(\1)", formula)
    return re.sub(r"(?<=[\d)])\s*(?=sqrt|pi)|(?<=[\d)])(?=\([^()]*[-+])|(?<=pi)\s*(?=sqrt)", "*", formula)
