"""Answers that are numbers: arithmetic with a unit, alone or at the end of a statement."""

import functools
import math
import re
from typing import Any

from typing_extensions import override

from sketchenv.chat.answers.formulas import evaluate
from sketchenv.chat.answers.readers import HEDGE, VERB, AnswerReader, subject_words

_QUANTITIES = """it value length measure size angle area perimeter side segment line distance total result maximum max
flow capacity minimum min cut from to node source sink count number there possible"""
# After a number, these change its value. Any other plural noun only says what was counted.
_MULTIPLIES = re.compile(r"halves|thirds|quarters|\w+ths|hundreds|thousands|\w+illions|dozens|tens|times|radians|rads")
_ROUGHLY = r"\b(?:about|approx(?:imately)?|around|roughly|exactly|equal to)\b"
_SYMBOLS = {"π": " pi", "√": " sqrt", "\u00d7": "*", "·": "*", "²": "^2", "³": "^3", "^°": "", "°": ""}


class Number(AnswerReader):
    """Reads a number, or an integer if `whole`. The `question` tells which quantity a statement must be about."""

    statements_are_specific = False

    def __init__(self, question: str = "", whole: bool = False) -> None:
        self._subject_words, self._whole = subject_words(question, _QUANTITIES), whole
        request = " ".join(re.findall(r"(?i)\b(?:find|what|compute|calculate|determine)\b[^.?\n]*", question))
        self._asked = _point_names(request)
        self._not_asked = _point_names(question) - self._asked if self._asked else set()
        self.usage = "Answer with one integer." if whole else "Answer with one number."

    @override
    def read(self, text: str) -> Any:
        number = super().read(text)
        if self._whole and not number.is_integer():
            raise self.refusal()
        return int(number) if self._whole else number

    @override
    def agree(self, first: float, second: float) -> bool:
        """A value may be repeated with other rounding."""
        are_whole = first.is_integer() and second.is_integer()
        return math.isclose(first, second, rel_tol=0 if are_whole else 0.01)

    @override
    def meaning(self, clause: str) -> float | None:
        """In a chain such as "AB = 8*sqrt(3) = 13.86", each step must be a name, or agree with the last."""
        *steps, last = VERB.split(clause)
        number = _value(last)
        if number is None:
            return None
        if steps and self._is_about_something_else(steps[0]):
            return None
        for step in steps:
            earlier = _value(step)
            fits = self._names_the_quantity(step) if earlier is None else math.isclose(earlier, number, rel_tol=0.05)
            if not fits:
                return None
        return number

    @override
    def is_specific(self, clause: str) -> bool:
        subject = VERB.split(clause)[0]
        return bool(re.search(r"\bmax\w* (?:possible )?flow\b", subject) or _point_names(subject.upper()) & self._asked)

    def _is_about_something_else(self, subject: str) -> bool:
        """As in "AB² = 2479", "<= 22", "the sink's capacity is 29", or "OP = 52" where AB was asked for."""
        has_a_name = re.search("[a-z]", re.sub("sqrt|sin|cos|tan|pi", "", subject))
        is_transformed = has_a_name and re.search(r"[²³^/*+√]|\d[a-z]|\b(?:sqrt|sin|cos|tan)\b", subject)
        is_a_capacity = "capacity" in subject and "cut" not in subject
        is_another_segment = _point_names(subject.upper()) & self._not_asked
        return bool(is_transformed or is_a_capacity or is_another_segment or re.search("[<>!]", subject))

    def _names_the_quantity(self, subject: str) -> bool:
        """Short words pass too: they are the names of points, unknowns and functions."""
        words = re.findall(r"[a-z]+", subject)
        return not HEDGE.search(subject) and all(len(word) <= 4 or word in self._subject_words for word in words)


def _point_names(text: str) -> set[str]:
    """Segments and angles such as AB and ABC, each spelled in the direction that sorts first."""
    return {min(name, name[::-1]) for name in re.findall(r"\b[A-Z]{2,3}\b", text)}


def _value(text: str) -> float | None:
    """None unless the text is plain arithmetic. A range, a mixed fraction, 1/2π or a sine could mean two things."""
    for symbol, plain in _SYMBOLS.items():
        text = text.replace(symbol, plain)
    text = _without_unit(re.sub(rf"{_ROUGHLY}|\b(?:math|np)\.", "", text).strip(" ."))
    if re.search(r"sin|cos|tan|log|/ ?[\d.]+ *(?:pi|sqrt)", text) or re.fullmatch(r"[\d.]+ ?- ?[\d.]+", text):
        return None
    text = re.sub(r"\b\d{1,3}(?:,\d{3})+\b", lambda digits: digits[0].replace(",", ""), text)
    text = re.sub(r"sqrt\s*([\d.]+)", r"sqrt(\1)", text)
    text = re.sub(r"(?<=[\d)])\s*(?=sqrt|pi)|(?<=[\d)])(?=\([^()]*[-+])|(?<=pi)\s*(?=sqrt)", "*", text)
    try:
        number = float(evaluate(text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _without_unit(text: str) -> str:
    found = re.search(
        r"(?<=[\d)]|(?<=p)i) ?(?:(?:square|sq\.?|cubic) )?(?<![a-z])([a-z]+)(?: ?\^\(?[23]\)?| squared| of flow)?\Z",
        text,
    )
    return text[: found.start()] if found and _is_unit(found[1]) else text


def _is_unit(word: str) -> bool:
    if word == "pi" or _MULTIPLIES.fullmatch(word):
        return False
    if word == "unit" or (len(word) > 3 and re.fullmatch(r"\w+[^s]s", word)):
        return True
    readings = _units().parse_unit_name(word)  # by name alone: read as an expression, "nan" or "kdegC" would raise
    if not readings:
        return False
    _prefix, name, _suffix = readings[0]
    return name == "degree" or _units().get_dimensionality(name) == {"[length]": 1}


@functools.cache
def _units() -> Any:
    import pint  # most of a second, which only an answer with a unit need pay

    return pint.UnitRegistry()
