"""Tells the calls that a reply makes from those that it mentions, by where they stand. No word is interpreted."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.tools import InvalidCall, ToolCall

SEVERAL_CALLS = "Your reply holds different tool calls. Write exactly one, on a line of its own."
_FRAME = r"(?:[\s`\[\],.]|\*\*|<[^<>\n]{1,40}>)*+"  # what may share a line with a call that stands alone
_ONLY_FRAME = re.compile(_FRAME)
_LIST_ITEM = re.compile(rf"[\W\d]*+(?:[^:]{{1,60}}:)?{_FRAME}")  # a bullet, a number or a label
_OPENING_TAG, _CLOSING_TAG = re.compile(r"<[^<>/\n]{1,40}>\Z"), re.compile(r"\s*+</[^<>\n]{1,40}>")
_PLAN_HEADING = re.compile(r"(?i)\bfinal plan\b\W{0,3}[:\n]")  # which the prompt asks for


class Found(NamedTuple):
    """A call, and where it stands."""

    call: ToolCall
    is_alone: bool  # on its own lines, fenced or tagged
    before: str = ""  # the text since the previous call


def laid_out(calls: Sequence[ToolCall], gaps: Sequence[str]) -> list[Found]:
    """Each of a text's `calls` in its place. `gaps` are the texts before, between and after them."""
    lines = list(itertools.accumulate(gap.count("\n") for gap in gaps))  # a call itself counts as one character
    in_sentences = set()
    for line, (before, after) in zip(lines, itertools.pairwise(gaps), strict=False):
        if not _ONLY_FRAME.fullmatch(before.rpartition("\n")[2] + after.partition("\n")[0]):
            in_sentences.add(line)

    found, fences = [], 0
    for call, line, (before, after) in zip(calls, lines, itertools.pairwise(gaps), strict=False):
        fences += before.count("```")
        is_tagged = _OPENING_TAG.search(before.rstrip()) and _CLOSING_TAG.match(after)
        found.append(Found(call, bool(line not in in_sentences or fences % 2 or is_tagged), before))
    return found


def only_call(found: Sequence[Found]) -> ToolCall | None:
    """The one call that a reply makes, however often it is written. None if the layout does not single one out."""
    calls = [each.call for each in found if each.is_alone] or [each.call for each in found]
    return calls[0] if calls and calls.count(calls[0]) == len(calls) else None


def meant_call(found: Sequence[Found]) -> ToolCall:
    """As `only_call`, but raises `InvalidCall` if there is none, or a broken one."""
    call = only_call(found)
    _require_whole([call] if call else [each.call for each in found])
    if call is None:
        raise InvalidCall(SEVERAL_CALLS)
    return call


def meant_calls(found: Sequence[Found]) -> list[ToolCall]:
    """The calls that a reply makes in order, broken ones too.

    They are those after a plan's heading if it has one, and of those the list if there is one.
    """
    headings = [index for index, each in enumerate(found) if _PLAN_HEADING.search(each.before)]
    section = found[headings[-1] :] if headings else found
    listed = [each for each in section if _is_listed(each)]
    plan = listed if len(listed) > 1 or _is_listed(section[-1]) else section
    return [each.call for each in (plan if headings else _without_summary(plan))]


def meant_plan(found: Sequence[Found]) -> list[ToolCall]:
    """As `meant_calls`, but raises `InvalidCall` if one is broken."""
    calls = meant_calls(found)
    _require_whole(calls)
    return calls


def _is_listed(found: Found) -> bool:
    return found.is_alone or bool(_LIST_ITEM.fullmatch(found.before.rpartition("\n")[2]))


def _without_summary(plan: Sequence[Found]) -> Sequence[Found]:
    """A reply may give its moves one by one, and then all of them again in a bare list."""
    first, second = plan[: len(plan) // 2], plan[len(plan) // 2 :]
    has_words = [bool(re.search(r"[^\W\d]", each.before)) for each in second]
    is_bare_list = len(second) > 1 and has_words[0] and not any(has_words[1:])
    return first if is_bare_list and [each.call for each in first] == [each.call for each in second] else plan


def _require_whole(calls: Sequence[ToolCall]) -> None:
    for call in calls:
        if call.error:
            raise InvalidCall(call.error)
