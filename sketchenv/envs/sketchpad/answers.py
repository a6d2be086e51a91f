"""Reads a final answer from prose. What is hedged, contradictory or unclear is refused, never guessed."""

import math
import re
from collections.abc import Mapping, Sequence

from sketchenv.core import InvalidCall
from sketchenv.envs.sketchpad.formulas import evaluate, from_latex

_HEDGE = re.compile(
    r"\?|\b(?:or|either|whether|maybe|perhaps|possibly|might|may|could|unsure|unclear|know|tell|determine|if)\b"
)
_NEGATION = re.compile(r"\b(?:not|no|non|never|neither|nor|cannot|without|false that)\b|n't")
_CLAUSE_END = re.compile(r"[.,;:!\n(){}]| - |\b(?:but|so|and|because|since|therefore|thus|hence|as)\b")
_DECORATION = re.compile(r"\\(?:boxed|text|textbf|mathrm)\b|[*_`\"$]")


def read_choice(text: str, patterns: Mapping[str, str], two_sided: bool = False) -> str:
    """The one answer whose pattern is asserted. If `two_sided`, denying one of the two asserts the other.

    Denying all but one of three also asserts it: a function that is not even and not odd is neither.
    """
    plain = _DECORATION.sub("", text.lower().replace("\u2019", "'"))
    asserted: set[str] = set()
    denied: set[str] = set()
    for clause in map(str.strip, _CLAUSE_END.split(plain)):
        for answer, pattern in patterns.items():
            for match in re.finditer(pattern, clause):
                negations = len(_NEGATION.findall(clause[: match.start()]))
                is_denied = negations % 2 or re.search(r"\bnor\b", clause[: match.start()])
                (denied if is_denied else asserted).add(answer)
    if len(denied) == len(patterns) - 1 and (two_sided or len(patterns) > 2):
        asserted |= set(patterns) - denied
    if _HEDGE.search(plain) or len(asserted) != 1 or asserted & denied:
        raise InvalidCall(f"That answer is ambiguous. Answer with exactly one of: {', '.join(patterns)}.")
    return asserted.pop()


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
    value = re.split(r"=|≈|\\approx|\b(?:is|equals|are)\b|:", plain)[-1]
    statement = plain.removesuffix(value)
    value = re.sub(r"\b(?:about|approximately|exactly|degrees?|square|units?|cm|mm|m|in|ft)\b(?:\^2|²)?", " ", value)
    try:
        hedged = (
            _HEDGE.search(plain.lower())
            or _NEGATION.search(plain.lower())
            or re.search(r"\d\s*(?:,|and)\s*\w+\s*=", statement)
        )
        number = (
            math.nan if hedged or re.search(r"\d-\d+\W*$", value) else float(evaluate(from_latex(value.strip(" .*"))))
        )
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InvalidCall("That answer is ambiguous. Answer with one number alone.")
    return number
