"""The kinds of answer: one of a few choices, or a number.

Only a bare answer is read, so no sentence can be taken for its opposite. Any other is asked for again.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import override

from sketchenv.chat.answers.formulas import calculate
from sketchenv.chat.answers.plain import plain_answer
from sketchenv.tools import InvalidCall

_SYMBOLS = {"π": " pi", "√": " sqrt", "\u00d7": "*", "·": "*", "\u2212": "-", "²": "^2", "³": "^3"}
# An angle's unit, a logarithm's base, 1/2π and 5-7 could each mean two things. Python would skip all after a #.
_TWO_MEANINGS = re.compile(r"sin|cos|tan|log|/ ?[\d.]+ *(?:pi|sqrt)|\A[\d.]+ ?- ?[\d.]+\Z|#")


class AnswerReader(ABC):
    """A kind of answer."""

    usage: str  # how to answer, for the prompt and for a refusal

    @abstractmethod
    def meaning(self, plain: str) -> Any:
        """The answer that the whole of a `plain_answer` is, or None."""

    def read(self, text: str) -> Any:
        """The answer that a text is, or `InvalidCall`."""
        answer = self.meaning(plain_answer(text))
        if answer is None:
            raise InvalidCall(f"That answer was not understood. Give it alone, with no other words. {self.usage}")
        return answer


class Choice(AnswerReader):
    """One of a few `words`. `spellings` maps other ways to write them, such as "true" for "yes"."""

    def __init__(self, *words: str, spellings: Mapping[str, str] | None = None) -> None:
        self._meanings = {word: word for word in words} | dict(spellings or {})
        self.usage = f"Answer with one word: {', '.join(words[:-1])} or {words[-1]}."

    @override
    def meaning(self, plain: str) -> str | None:
        return self._meanings.get(plain.strip("[]()"))


class Letter(AnswerReader):
    """The letter of one of the `options`, given as the letter, the option's own words, or both."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = {chr(ord("A") + index): plain_answer(text) for index, text in enumerate(options)}
        self.usage = f"Answer with one letter: {', '.join(self._options)}."

    @override
    def meaning(self, plain: str) -> str | None:
        lettered = re.fullmatch(r"[(\[]?([a-z])(?:[)\].:*]+ ?|\Z| (?=\())(.*)", plain)
        if lettered and (letter := lettered[1].upper()) in self._options:
            option = self._options[letter]
            if lettered[2] in ("", option, f"({option})"):
                return letter
        letters = [letter for letter, option in self._options.items() if plain and plain == option]
        return letters[0] if len(letters) == 1 else None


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
            number = float(calculate(_as_python(formula)))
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
