"""Why a step was invalid. It is worked out from the record and the env's tools, so that it holds for any stored run."""

import functools
import json
from typing import cast

import gymnasium as gym

from sketchenv.core import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.review import Review
from sketchenv.core.rewards import inert_options
from sketchenv.records.episode import Header, Step, check_registered
from sketchenv.tools import InvalidCall, Tool, ToolCall, check_call

CAUSES = {"unreadable": "Unreadable", "cut_off": "Cut off", "arguments": "Bad arguments", "rules": "Against the rules"}


def cause_of(step: Step, header: Header) -> str:
    """Why a `step` was refused, as one of `CAUSES`, or "" if it was valid."""
    if not step.invalid:
        return ""
    call = step.playable()
    if not isinstance(call, ToolCall):
        return "rules"
    if call.error:
        return "cut_off" if step.truncated else "unreadable"
    tools, review = _rules(header.env_id, json.dumps(header.options))
    if not tools:
        return "rules"
    try:
        tool, _ = check_call(call, tools)
    except InvalidCall:
        return "arguments"
    return review.cause_of_refusal(tool)


def review_of(header: Header) -> Review:
    """The `review` of the env that a record's `header` names."""
    return _rules(header.env_id, json.dumps(header.options))[1]


@functools.lru_cache(256)
def _rules(env_id: str, options: str) -> tuple[tuple[Tool, ...], Review]:
    check_registered(current_id(env_id))
    try:
        env = cast(SketchEnv, gym.make(current_id(env_id), **inert_options(json.loads(options))).unwrapped)
    except TypeError:  # a user's env whose settings cannot make it again. Its run still gets its results
        return (), Review()
    return env.tools, env.review
