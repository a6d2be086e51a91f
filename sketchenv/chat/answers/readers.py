"""Reads a final answer from prose.

No word is searched for. A clause counts only if the whole of it says an answer, and only where an answer stands: at
the start, after "the answer is", in a box, or as the conclusion. A reason beside it is ignored. What is hedged, taken
back, contradicted or not understood is refused.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import override

from sketchenv.chat.answers.clauses import DECLARATION, Clause, normalise, split_clauses
from sketchenv.chat.answers.latex import BOX
from sketchenv.tools import InvalidCall

# The patterns down to _RETRACTS only ever cause a refusal.
HEDGE = re.compile(
    r"\b(?:if|unless|whether|suppose|assuming|would|might|may|could|maybe|perhaps|possibly|either|or|doubt|unsure"
    r"|not|no|never|nor|wrong|incorrect|false|guess|thought)\b"
)
_QUALIFIES = re.compile(
    r"(?:or|if|unless|only if|assuming|maybe|perhaps|possibly|i (?:do|am|can) not)\b.*"
    r"|(?:i think |i guess |probably |definitely |(?:it|they|that|which) (?:is|are) )?not"
    r"(?: really| sure| quite| certain| so| at all| true| the case| possible| correct| right| likely| this one)?"
    r"|(?:which |that )?(?:is |was |got )?(?:no|never|false|wrong|incorrect|impossible|unlikely|ruled out|eliminated"
    r"|unsure|(?:check)?mated|resign\w+|loses|lost|(?:only |just )?an? (?:upper|lower) bound)"
)
_PREDICATE = re.compile(r"(?:is|are|was|has|have|gets|got|can|does|must|to move|who)\b")  # with no subject of its own
_RETRACTS = re.compile(
    r"(?:wait|oops|actually|scratch that|on second thought|(?:that|this) (?:is|was) (?:wrong|not))\b"
)
_LABEL = re.compile(r"checkmate|winner|result|verdict|conclusion")  # may stand before the answer
VERB = re.compile(r"\b(?:is|are|equals)\b|[=≈]")


class AnswerReader(ABC):
    """A kind of answer. Subclasses say what one clause means; `read` decides which clause is the answer."""

    usage: str  # how to answer, for the prompt and for a refusal
    statements_are_specific = True  # false where "h = 3" may be about something other than what was asked

    @abstractmethod
    def meaning(self, clause: str) -> Any:
        """The answer that the whole of a normalised clause gives, or None."""

    def agree(self, first: Any, second: Any) -> bool:
        """Whether two meanings are the same answer."""
        return bool(first == second)

    def is_specific(self, clause: str) -> bool:
        """Whether a statement is surely about what was asked."""
        return self.statements_are_specific

    def read(self, text: str) -> Any:
        """The answer that a text gives, or `InvalidCall`."""
        clauses = split_clauses(self._declare_boxes(normalise(text)))
        meanings = [self.meaning(_undeclared(clause.text)) for clause in clauses]
        chosen = self._choose(clauses, meanings)
        if chosen is None:
            raise self.refusal()
        if self._is_doubted(clauses, meanings, chosen) or self._is_disputed(clauses, meanings, chosen):
            raise self.refusal()
        return meanings[chosen]

    def refusal(self) -> InvalidCall:
        """The error for a text that gives no clear answer."""
        return InvalidCall(f"That answer is ambiguous. {self.usage}")

    def _declare_boxes(self, text: str) -> str:
        """A box says "the answer is", unless the words that lead up to it deny that."""
        *before_boxes, rest = text.split(BOX)
        lead_ins = [re.split(r"[.,;:\n]|\bso\b", before)[-1] for before in before_boxes]
        if any(map(HEDGE.search, lead_ins)):
            raise self.refusal()
        return f", {DECLARATION}".join([*(before.removesuffix(DECLARATION) for before in before_boxes), rest])

    def _choose(self, clauses: list[Clause], meanings: list[Any]) -> int | None:
        """The clause that stands as the answer: the last declared one, or else the first, or else the conclusion."""
        if declared := [index for index, clause in enumerate(clauses) if clause.text.startswith(DECLARATION)]:
            return None if any(meanings[index] is None for index in declared) else declared[-1]
        leading = self._leading(clauses, meanings)
        return self._concluding(clauses, meanings) if leading is None else leading

    def _leading(self, clauses: list[Clause], meanings: list[Any]) -> int | None:
        for index, clause in enumerate(clauses):
            if meanings[index] is not None:
                is_a_step = VERB.search(clause.text) and not self.is_specific(clause.text)
                if is_a_step and clauses[-1].concludes and self.is_specific(clauses[-1].text):
                    break
                if not clause.is_reason:
                    return index
            elif self._denied(clause) is None and not _LABEL.fullmatch(clause.text):  # "Not even: it is odd"
                break
        return None

    def _concluding(self, clauses: list[Clause], meanings: list[Any]) -> int | None:
        closing = [index for index, clause in enumerate(clauses) if clause.sentence == clauses[-1].sentence]
        for index in closing:
            clause = clauses[index]
            if meanings[index] is None or clause.is_reason:
                continue
            stands_alone = index == closing[0] and self.is_specific(clause.text) and VERB.search(clause.text)
            if clause.concludes or stands_alone:
                return index
        return None

    def _denied(self, clause: Clause) -> Any:
        """The answer that a clause such as "it is not odd" rules out, or None."""
        affirmed = _without_not(clause.text)
        return None if affirmed is None else self.meaning(affirmed)

    def _is_doubted(self, clauses: list[Clause], meanings: list[Any], chosen: int) -> bool:
        answer, later = clauses[chosen], clauses[chosen + 1 :]
        earlier = " ".join(clause.text for clause in clauses[:chosen] if clause.sentence == answer.sentence)
        if answer.is_question or re.search(r"\b(?:if|unless|suppose|assuming|would|maybe|perhaps)\b", earlier):
            return True
        if any(_RETRACTS.match(clause.text) for clause in later):
            return True
        for index in _neighbours(clauses, chosen):
            clause = clauses[index]
            if clause.sentence == answer.sentence and not clause.link and _PREDICATE.match(clause.text):
                return True  # in "Black (to move) is stalemated", the first word is only the subject
            denied = self._denied(clause)
            if denied is not None:
                if self.agree(denied, meanings[chosen]):
                    return True
                continue
            qualifies = meanings[index] is None and _QUALIFIES.fullmatch(clause.text)
            objects = clause.link == "but" and VERB.search(answer.text)
            if qualifies or objects:
                return True
        return False

    def _is_disputed(self, clauses: list[Clause], meanings: list[Any], chosen: int) -> bool:
        """Whether another clause gives another answer, where it could be meant as one."""
        answer = clauses[chosen].text
        is_declared, neighbours = answer.startswith(DECLARATION), _neighbours(clauses, chosen)
        # "OP = 40. The radii are 14 and 6." does not say which number is the answer.
        needs_quiet = not (self.is_specific(answer) or is_declared or clauses[chosen].concludes) and VERB.search(answer)
        for index, (clause, meaning) in enumerate(zip(clauses, meanings, strict=True)):
            if meaning is None:
                if needs_quiet and not clause.is_reason and re.search(r"\d", clause.text):
                    return True
            elif not self.agree(meaning, meanings[chosen]):
                if clause.text.startswith(DECLARATION) or (needs_quiet and not clause.is_reason):
                    return True
                if VERB.search(clause.text):
                    is_rival = self.is_specific(clause.text) or (clause.concludes and index > chosen)
                else:
                    is_rival = index in (0, *neighbours) or (self.statements_are_specific and not clause.is_reason)
                if is_rival:
                    return True
        return False


class Choice(AnswerReader):
    """One of a few named answers. `phrases` gives each a pattern for every whole clause that says it.

    If `two_sided`, to deny one answer is to give the other.
    """

    def __init__(self, phrases: Mapping[str, str], two_sided: bool = False) -> None:
        self._phrases = {answer: re.compile(f"{answer}|{pattern}") for answer, pattern in phrases.items()}
        self._two_sided = two_sided
        *others, last = phrases
        self.usage = f"Answer with one word: {', '.join(others)} or {last}."

    @override
    def meaning(self, clause: str) -> str | None:
        if said := self._said(clause):
            return said
        affirmed = _without_not(clause)
        if self._two_sided and affirmed and (denied := self._said(affirmed)):
            return next(answer for answer in self._phrases if answer != denied)
        return None

    def _said(self, clause: str) -> str | None:
        return next((answer for answer, pattern in self._phrases.items() if pattern.fullmatch(clause)), None)


class Letter(AnswerReader):
    """The letter of a choice, given as the letter, the choice's own words, or both."""

    def __init__(self, question: str, options: Sequence[str], numbers: AnswerReader) -> None:
        self._options = {chr(ord("a") + index): normalise(text).strip(" .") for index, text in enumerate(options)}
        self._subject_words = subject_words(question, "it correct right best choice option colour color one")
        self._numbers = numbers
        self.usage = f"Answer with one letter: {', '.join(self._options).upper()}."

    @override
    def read(self, text: str) -> Any:
        text = re.sub(r"(?:\(|\A)([A-Za-z])\)(?=\s+(?:[A-Z]|the\b))", r"\1,", text.strip())
        text = normalise(re.sub(r"(?:(?<!\w)\(|\A)([A-Za-z])\)", r" \1 ", text))
        for letter, option in self._options.items():  # a choice's own words may hold commas and brackets
            if option and text.strip(" .") == option and option not in self._options:
                return letter.upper()
            text = re.sub(rf"\b{letter}[.:,]? {re.escape(option)}(?=\s*(?:[.,;(]|\Z))", letter, text)
        return super().read(text)

    @override
    def meaning(self, clause: str) -> str | None:
        subject, verb, named = clause.rpartition(" is ")
        if not verb or clause in self._options.values():
            return self._named(clause)
        if re.fullmatch(r"correct|right|the (?:correct |right |best )?(?:answer|choice|option)", named):
            return self._named(subject)
        return self._named(named) if set(re.findall(r"\w+", subject)) <= self._subject_words else None

    def _named(self, words: str) -> str | None:
        bare = re.sub(r"\A(?:option|choice) ", "", words)
        if bare in self._options:
            return bare.upper()
        number = self._numbers.meaning(words)
        letters = [
            letter
            for letter, option in self._options.items()
            if words in (option, f"{option} {letter}")
            or (number is not None and number == self._numbers.meaning(option))
        ]
        return letters[0].upper() if len(letters) == 1 else None


def said_of(subject: str, predicate: str) -> str:
    """A pattern for a predicate, alone or said of a subject: "odd", or "the function is odd"."""
    return rf"(?:(?:{subject}) (?:is|are) )?(?:indeed |clearly |definitely )?(?:{predicate})"


def subject_words(question: str, more: str) -> frozenset[str]:
    """The words with which a sentence may name what was asked: the question's own, and a few more."""
    words = re.findall(r"\w+", f"{question.lower()} the of {more}")
    return frozenset(word for word in words if not HEDGE.fullmatch(word))


def _without_not(clause: str) -> str | None:
    """What a clause with exactly one "not" denies."""
    affirmed, count = re.subn(r"\bnot ", "", clause)
    return affirmed if count == 1 else None


def _undeclared(clause: str) -> str:
    return clause.removeprefix(DECLARATION).removeprefix("that ") if clause.startswith(DECLARATION) else clause


def _neighbours(clauses: list[Clause], chosen: int) -> list[int]:
    """The clause after the chosen one, and the first after it that is no reason."""
    following = range(chosen + 1, len(clauses))
    statements = [index for index in following if not clauses[index].is_reason]
    return [*following[:1], *statements[:1]]
