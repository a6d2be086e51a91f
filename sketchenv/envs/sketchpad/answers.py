"""Reads a final answer from prose. What is hedged, contradictory or unclear is refused, never guessed."""

import math
import re
from collections.abc import Mapping, Sequence

from sketchenv.core import InvalidCall
from sketchenv.envs.sketchpad.formulas import evaluate, from_latex

_HEDGE = re.compile(
    r"\?|\b(?:or|either|whether|maybe|perhaps|possibly|might|may|could|unsure|unclear|know|tell|determine|if)\b"
)
_NEGATION = re.compile(
    r"\b(?:not|no|non|none|never|neither|nor|cannot|without|false|fails?|lacks?|incorrect|wrong|impossible|unlikely)\b|n't"
)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|no|non|never|neither|nor|cannot|fails to)\b|n't)[ -]*"
    r"(?:(?:an?|any|be|is|such|exists?|in|the|possible|valid|strictly) ){0,3}$"
)
_DENIED_AFTER = re.compile(r"(?: (?:between|from)[\w ]*?)? (?:does(?: not|n't) exist|cannot be found|= false)")
_CLAUSE_END = re.compile(r"\s*(?:[.,;:!\n(){}\u2013\u2014]| - |(?<=^no) (?=the|it\b)|(?<=^yes) )+\s*")
_TRIGONOMETRY = re.compile("sin|cos|tan")
_DECORATION = re.compile(r"\\(?:boxed|text|textbf|mathrm)\b|[*_`\"$]")


def read_choice(text: str, patterns: Mapping[str, str], two_sided: bool = False) -> str:
    """The one answer whose pattern is asserted. Patterns see lower-case clauses joined by "|".

    A negation counts only right beside what it denies; any other makes the answer ambiguous. If `two_sided`, denying
    one answer asserts the other. So does denying two of three: what is not even and not odd is neither.
    """
    plain = _DECORATION.sub("", text.lower().replace("\u2019", "'")).strip()
    plain = "|".join(filter(None, _CLAUSE_END.split(plain)))
    asserted, denied, unread = set[str](), set[str](), list(plain)
    for answer, pattern in patterns.items():
        for match in re.finditer(pattern, plain):
            before, after = _DENIED_BEFORE.search(plain[: match.start()]), _DENIED_AFTER.match(plain, match.end())
            (denied if bool(before) != bool(after) else asserted).add(answer)
            start, end = (before or match).start(), (after or match).end()
            unread[start:end] = " " * (end - start)
    if len(denied) == len(patterns) - 1 and (two_sided or len(patterns) > 2):
        asserted |= set(patterns) - denied
    if _HEDGE.search(plain) or _NEGATION.search("".join(unread)) or len(asserted) != 1 or asserted & denied:
        raise InvalidCall(f"That answer is ambiguous. Answer with exactly one of: {', '.join(patterns)}.")
    return asserted.pop()


def alone(words: str) -> str:
    """A pattern for a clause that is nothing but one of these words."""
    return rf"(?<![^|])(?:the answer is )?(?:{words})(?![^|])"


def read_letter(text: str, options: Sequence[str]) -> str:
    """A choice's letter, as (B), B or the choice's own words."""
    plain, letters = _DECORATION.sub("", text).strip(" .{}\n"), [chr(ord("A") + i) for i in range(len(options))]
    marks = re.findall(r"\(([A-Za-z])\)|^([A-Za-z])(?:$|[.):,])|\b(?i:option|choice|is) ([A-Z])\b", plain)
    found = {"".join(groups).upper() for groups in marks}
    rest = plain.lower()
    for letter, option in sorted(zip(letters, options, strict=True), key=lambda pair: -len(pair[1])):
        rest, count = re.subn(rf"(?<!\w){re.escape(option.lower().strip(' .'))}(?!\w)", " ", rest)
        found |= {letter} if count and option else set()
    if found:
        found |= set(re.findall(r"(?:\band|[,/&]) ?([A-Z])\b(?! [a-z])", plain))
    if _HEDGE.search(rest) or _NEGATION.search(rest) or len(found) != 1 or not found <= set(letters):
        raise InvalidCall(f"That answer is ambiguous. Answer with exactly one letter: {', '.join(letters)}.")
    return found.pop()


def read_number(text: str) -> float:
    """A number or a formula such as 8*sqrt(3), alone or at the end of a statement."""
    plain = re.sub(
        r"\\(?:boxed|text|mathrm)\b|\\[()\[\],;!]|\*\*(?!\s?[\d(])|^\*\*|[`$°]|\^\{?\\circ\}?", "", text
    ).strip()
    parts = re.split(r"=|≈|\\approx|\b(?:is|equals|are)\b|:", plain)
    steps = parts[1:] or parts
    # In a chain such as "AB = 8*sqrt(3) = 13.86", every step that holds a number must agree with the last.
    numbers = [_value(step) for step in steps[:-1] if re.search(r"\d", step) and not _TRIGONOMETRY.search(step)]
    number = _value(steps[-1])
    is_hedged = _HEDGE.search(plain.lower()) or _NEGATION.search(plain.lower())
    if (
        is_hedged
        or not math.isfinite(number)
        or not all(math.isclose(other, number, rel_tol=0.05) for other in numbers)
    ):
        raise InvalidCall("That answer is ambiguous. Answer with one number alone.")
    return number


def _value(text: str) -> float:
    """NaN unless the text is plain arithmetic. A range, a mixed fraction or a sine could each mean two things."""
    text = re.sub(r"\b(?:about|approximately|exactly|degrees?|square|units?|cm|mm|m|in|ft)\b(?:\^2|²)?", " ", text)
    if _TRIGONOMETRY.search(text) or re.fullmatch(r"\W*[\d.]+-[\d.]+\W*", text):
        return math.nan
    try:
        return float(evaluate(from_latex(text.strip(" .*"))))
    except ValueError:
        return math.nan
