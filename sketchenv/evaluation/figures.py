"""The figures of one episode, and their means over tasks. All come from the record, so they hold for any stored run."""

import functools
import json
import re
from collections.abc import Hashable, Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np

from sketchenv.core import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.review import Review
from sketchenv.core.rewards import inert_options
from sketchenv.envs.sketchpad.dialogue import ANSWER
from sketchenv.envs.zoom import ZOOM
from sketchenv.evaluation.statistics import best_of, estimate
from sketchenv.records.episode import Episode, Header, Step, Turn, check_registered
from sketchenv.tools import InvalidCall, Tool, ToolCall, check_call

SCALES = {"submit_step": (0, 100)}  # of the figures that do not run from 0 to 1
PASS_AT = (1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100)  # the k that are given, beside the number of repeats
CAUSES = {"unreadable": "Unreadable", "cut_off": "Cut off", "arguments": "Bad arguments", "rules": "Against the rules"}
COUNTS = ("steps", "turns", "sketches", "zooms", "pictures")
_FLOAT = re.compile(r"\.|e[+-]")


def score_curve(episode: Episode) -> np.ndarray:
    """The score from step 0 to the budget. An episode that ends early keeps its last one."""
    scores = [episode.header.metrics["score"], *(step.metrics["score"] for step in episode.steps)]
    return np.pad(scores, (0, episode.header.options["budget"] + 1 - len(scores)), "edge")


def turns_of(episode: Episode, is_planned: bool = False) -> list[Turn]:
    """An episode's turns. If it `is_planned` in one reply, that is the only one, although its moves are stored
    apart."""
    steps = episode.own_steps
    return [Turn(steps[0], steps)] if is_planned and steps else episode.turns


def counts(episode: Episode, is_planned: bool = False) -> dict[str, int]:
    """How many of each of `COUNTS` the agent has taken or made. `is_planned` is as in `turns_of`."""
    steps, turns = episode.own_steps, turns_of(episode, is_planned)
    replies = [reply for turn in turns for reply in (turn.reply.first_try, turn.reply) if reply]
    tools = [_tool_of(step) for step in steps if not step.evidence]
    by_tools = sum(tool not in ("", ANSWER.name, ZOOM.name) for tool in tools)  # each of which draws one picture
    by_code = sum(len(step.evidence.get("pictures", ())) for step in steps)
    return {
        "steps": len(steps),
        "turns": len(turns),
        "sketches": by_tools + by_code if review_of(episode.header).shows_situation else 0,
        "zooms": sum(bool(reply.view) for reply in replies) + tools.count(ZOOM.name),
        "pictures": sum(bool(reply.picture) for reply in replies),
    }


def _tool_of(step: Step) -> str:
    """The name of the tool that a `step` used, or "" if it was refused or is no call."""
    return step.action.get("tool", "") if isinstance(step.action, dict) and not step.invalid else ""


def figures(episode: Episode, is_planned: bool = False) -> dict[str, float]:
    """The trajectory's figures, then the env's own final terms. `is_planned` is as in `turns_of`."""
    curve, steps, turns = score_curve(episode), episode.own_steps, turns_of(episode, is_planned)
    count, causes = max(len(steps), 1), [cause_of(step, episode.header) for step in steps]
    actions = [step.action for step in steps]
    readable = [_canonical(action) for action in actions if not (isinstance(action, dict) and "error" in action)]
    trajectory = {
        "score": curve[-1],
        "half": curve[(len(curve) - 1) // 2],
        "auc": curve[1:].mean(),
        "best": curve[1:].max(),
        "gap": curve[1:].max() - curve[-1],
        "invalid": sum(step.invalid for step in steps) / count,
        **{f"invalid_{cause}": causes.count(cause) / count for cause in CAUSES},
        "invalid_turns": sum(map(_has_refusal, turns)) / max(len(turns), 1),
        "truncated": sum(turn.reply.truncated for turn in turns) / max(len(turns), 1),
        "repeated": (len(readable) - len(set(readable))) / count,
    }
    if "solver_calls" in episode.metrics:
        by_solver = curve[-1] if episode.metrics["solver_calls"] else 0
        trajectory |= {"unaided": curve[-1] - by_solver, "by_solver": by_solver}
    return {name: float(value) for name, value in (trajectory | episode.metrics).items()}


def _has_refusal(turn: Turn) -> bool:
    return any(step.invalid for step in turn.own_steps or [turn.reply])


def task_figures(repeats: Sequence[dict[str, float]]) -> dict[str, float]:
    """One task's figures, from those of its finished episodes. With several, that includes how they differ."""
    means = {name: float(np.mean([each[name] for each in repeats])) for name in _shared_names(repeats)}
    scores = [each["score"] for each in repeats]
    if len(scores) == 1:
        return means
    ks = [*(k for k in PASS_AT if k < len(scores)), len(scores)]
    return means | {"spread": float(np.std(scores, ddof=1))} | {f"pass@{k}": best_of(scores, k) for k in ks}


def estimates(rows: Sequence[dict[str, float]]) -> dict[str, dict[str, float | None]]:
    """An estimate of each figure that all of the tasks have."""
    return {name: estimate([row[name] for row in rows], SCALES.get(name, (0, 1))) for name in _shared_names(rows)}


def _shared_names(rows: Sequence[dict[str, float]]) -> list[str]:
    """An episode that took no step, for example, has no regret."""
    return [name for name in (rows[0] if rows else ()) if all(name in row for row in rows)]


def _canonical(action: Any) -> Hashable:
    """The same value for 5, 5.0 and "5", in any order of keys."""
    if isinstance(action, list):
        return tuple(action)
    text = json.dumps(action, sort_keys=True)
    if _FLOAT.search(text):
        text = json.dumps(json.loads(text, parse_float=_shortest))
    return text.replace('"', "")


def _shortest(number: str) -> float:
    value = float(number)
    return int(value) if value.is_integer() else value


def cause_of(step: Step, header: Header) -> str:
    """Why a `step` was refused, as one of `CAUSES`, or "" if it was valid."""
    if not step.invalid:
        return ""
    call = step.playable()
    if not isinstance(call, ToolCall):
        return "rules"
    if call.error and call.tool:  # one that only a conversation has, such as `path`
        return "arguments"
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
