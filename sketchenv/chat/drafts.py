"""Tells the call that a reply means from those that it only drafts or mentions.

A reply is asked to end with its call. So the last call is the only one that can be played, and the words here only
decide whether to play it or to refuse the reply.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.tools import InvalidCall, ToolCall


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_PACKAGING = re.compile(r"<[^<>\n]{1,40}>|```\w*|\bTERMINATE\b")
_SENTENCE_START = r"(?:\A\W*+|[.!?\n\u2026][ *(]{0,4})"
_CONTRAST = r"(?:but|however|hmm+)\W{1,3}"
_SECOND_THOUGHT = (
    r"(?:wait|no|nope)\s?(?:[,.!:\u2014\u2013\u2026-]|\Z)|wait no\b"
    r"|(?:oops|actually|sorry|i meant|scratch that|never mind|correction|on (?:second thought|closer|reflection))\b"
    r"|let me (?:double.check|reconsider|rethink|recheck|try again)"
)
_FAULT = (
    r"(?:is|was|'s|would be) (?:wrong|incorrect|invalid|illegal|blocked|bad|a mistake|rejected|refused|cancell?ed)"
    r"|(?:(?:is|was|'s) not|isn't|wasn't) (?:right|correct|valid|legal|possible|allowed|good|it|what)"
    r"|(?:(?:will|would|does|did) not|(?:wo|would|does|did)n't) (?:work|do|fit|help)"
    r"|(?:will |would )?(?:fail|hit|collide|overshoot|run into|runs into)(?:s|ed)?"
)
_TAKEN_BACK = _pattern(
    rf"{_SENTENCE_START}(?:{_CONTRAST})?(?:{_SECOND_THOUGHT}|(?:that|this|it)(?: move| call)? ?(?:{_FAULT})\b)"
    rf"|\A\W*+(?:which )?(?:{_FAULT})\b"
    rf"|\A\W*+{_CONTRAST}[^.\n]{{0,80}}?(?:\b(?:no|not|wall|block\w*|instead|should|better|maybe|let me)\b|n't)"
    rf"|\A[^\w\n]*+(?:would|but|however|hmm+|is not|isn't|won't)\b"  # the call is the subject of a doubtful sentence
    rf"|\A[^.\n]{{0,30}}[;,] (?:but )?(?:it|that) (?:{_FAULT})\b"
)
# What leads up to a call that is not being made.
_RULED_OUT = _pattern(
    r"(?:(?:\bnot|n't|\bnever|\bavoid|rather than|instead of|as opposed to)(?: (?:play|use|call|do|make|try))?"
    r"|\balternative(?:ly,| is| would be|:)|\botherwise,?|\b(?:i|we) (?:tried|played|made))[ `]*\Z"
)
_PAST = _pattern(r"\b(?:previous|last|earlier) (?:move|call|turn|attempt|stroke|action)\b[^.\n]{0,12}\Z")
# Around an earlier call: that it was only considered, or that the next one replaces it.
_REPLACED = _pattern(
    r"n't\b|\b(?:would|could|might|maybe|perhaps|instead|but|however|actually|wait|no|not|hmm+|too|so|therefore|thus"
    r"|wrong|bad|mistake|better|best|final(?:ly)?|answer|draft|option|candidate|example|idea|guess|thought of"
    r"|(?:consider|reconsider|rethink|block|reject|refus|fail|decid|choos|correct|revis|improv|tr[yi])\w*|hits?)\b"
)
# Between two calls: that both are meant, one after the other.
_IN_SEQUENCE = _pattern(
    r"<tool_call>|\b(?:then|next|second(?:ly)?,|after (?:that|this)|afterwards|later|followed by|observation:"
    r"|(?:step|turn|move|call) \d)(?!\w)|\A\W*and\W*\Z|\n\W{0,4}[2-9][.)] "
)
_FINAL_PLAN = _pattern(r"\bfinal plan\b\W{0,3}[:\n]")
_SUMMARY = _pattern(r"\b(?:final|plan|summary|in order|all (?:the |my )?(?:calls|moves))\b[^\n]*\Z")
_AFTERWORD = _pattern(r"\n\W{0,4}(?:let me |let's |to )?(?:check|verif|confirm|trace|explanation|note)")


class Found(NamedTuple):
    """A call, with the text between it and its neighbours."""

    call: ToolCall
    before: str
    after: str


def meant_call(found: Sequence[Found]) -> ToolCall:
    """The only call, or the one that ends the reply after drafts. Otherwise `InvalidCall`."""
    last = found[-1]
    if is_taken_back(last):
        raise InvalidCall("Your reply takes back its last call. End it with the one that you mean.")
    others = [earlier for earlier in found if earlier.call != last.call]
    if others and (_prose_in(last.after) or not _is_draft(others[-1])):
        raise InvalidCall(f"Your reply holds {len(found)} tool calls. Make exactly one in each turn, at its end.")
    return last.call


def meant_plan(found: Sequence[Found]) -> list[ToolCall]:
    """The calls of a plan, in order: the list that sums it up if there is one, or else all of them."""
    plan = _final_plan(found) or _closing_list(found) or found
    if any(map(is_taken_back, plan)):
        raise InvalidCall("Your plan takes back a call. End it with a list of the calls that you mean, in order.")
    return [each.call for each in plan]


def is_taken_back(found: Found) -> bool:
    """Whether the words around a call withdraw it, or show that it is only mentioned."""
    lead_in = found.before[-60:]
    return bool(_TAKEN_BACK.search(_PACKAGING.sub("", found.after)) or _RULED_OUT.search(lead_in) or _is_past(found))


def _is_past(found: Found) -> bool:
    return bool(_PAST.search(found.before[-60:]))


def _is_draft(found: Found) -> bool:
    """Whether the words around a call say that a later one replaces it."""
    if is_taken_back(found) or "instead" in found.after.lower():
        return True
    if not _prose_in(found.after) or _IN_SEQUENCE.search(found.after):
        return False
    return bool(_REPLACED.search(f"{found.before[-100:]} {found.after}"))


def _final_plan(found: Sequence[Found]) -> list[Found]:
    """The calls under the heading that the prompt asks for, up to any check of them that follows."""
    headings = [index for index, each in enumerate(found) if _FINAL_PLAN.search(each.before)]
    if not headings:
        return []
    first, *rest = found[headings[-1] :]
    return [first, *itertools.takewhile(lambda each: not _AFTERWORD.search(each.before), rest)]


def _closing_list(found: Sequence[Found]) -> Sequence[Found]:
    """The calls that end the reply with no words between them, if they repeat or sum up the earlier ones."""
    start = max(index for index, each in enumerate(found) if index == 0 or _has_words(each.before))
    earlier, closing = [each.call for each in found[:start]], [each.call for each in found[start:]]
    heading = _prose_in(found[start].before)[-200:]
    sums_up = len(closing) > 1 and (closing == earlier or _SUMMARY.search(heading))
    return found[start:] if sums_up else []


def _has_words(gap: str) -> bool:
    return _prose_in(gap) not in ("", "step", "turn", "move", "call")  # a list may be numbered


def _prose_in(text: str) -> str:
    """What is left without tags and fences, in lower case. Empty if that holds no letter."""
    bare = _PACKAGING.sub("", text).lower()
    letters = [match.start() for match in re.finditer(r"[^\W\d_]", bare)]
    return bare[letters[0] : letters[-1] + 1] if letters else ""
