"""The calls, tokens and dollars that the rest of a run will take. No model is called, and nothing is written."""

import copy
import dataclasses
import functools
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sketchenv.agents.base import UserAgent
from sketchenv.agents.llm import LLMAgent
from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation.plans import RunPlan, plan_run
from sketchenv.models.tokens import guess_tokens, picture_tokens, text_tokens
from sketchenv.runs.bills import PaidCall, read_calls
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.prices import JUDGE, RunPrices
from sketchenv.runs.settings import EpisodeKey
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.wrappers.turns import Orders

SAMPLED_TASKS = 3  # of each env and level, whose prompts are built
ASSUMED_REPLY = 500  # tokens, until the folder holds answers
JUDGE_TEXT, JUDGE_REPLY = 60, 20  # tokens


@dataclasses.dataclass(frozen=True)
class Usage:
    """Calls to a model, their tokens, and their cost in dollars."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float | None = 0  # None without a price

    def plus(self, other: "Usage", times: float = 1) -> "Usage":
        """This usage, and `times` as much as `other`."""
        return Usage(
            self.calls + times * other.calls,
            self.input_tokens + times * other.input_tokens,
            self.output_tokens + times * other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + times * other.cost,
        )


class Forecast(NamedTuple):
    """The least and the most that some episodes are likely to use."""

    episodes: int = 0  # left to play
    low: Usage = Usage()  # if each takes as many turns as the expert does
    high: Usage = Usage()  # if each spends its whole budget, and has to be asked twice for every answer

    def plus(self, other: "Forecast") -> "Forecast":
        """The forecast for these episodes and those of `other`."""
        return Forecast(self.episodes + other.episodes, self.low.plus(other.low), self.high.plus(other.high))


class RunForecast(NamedTuple):
    """A `Forecast` for each env of a run, and what it takes for granted, in words."""

    envs: dict[str, Forecast]
    assumptions: list[str]

    @property
    def total(self) -> Forecast:
        """The forecast for all envs together."""
        return functools.reduce(Forecast.plus, self.envs.values(), Forecast())


class _Replies(NamedTuple):
    """What a model's answers are like."""

    output_tokens: float
    shown_tokens: float  # those that later turns hold, which reasoning is not
    prompt_factor: float = 1  # the server's count of a prompt, over our guess


def forecast(target: str, agent: str, out: Path | str | None = None, **settings: Any) -> RunForecast:
    """Estimate what `evaluate` would use, as `sketchenv eval --dry-run` does. No model is called.

    Args:
        target: An id, a suite, or several with commas between them.
        agent: As for `evaluate`.
        out: A run's folder. Its finished episodes are left out, and its answers show how long replies are.
        **settings: Those of `plan_run`.

    Returns:
        A named tuple, to be read as in `found.total.high.cost` or `found.envs[env_id].low.calls`. `low` and `high` are
        the ends of a range, and each has `calls`, `input_tokens`, `output_tokens`, and `cost` in dollars.
    """
    with tempfile.TemporaryDirectory() as empty:
        return forecast_plans([plan_run(target, agent, out or empty, **settings)])


def forecast_plans(plans: Sequence[RunPlan]) -> RunForecast:
    """The forecast for one model's runs. For an env that it has not played, its answers elsewhere stand in."""
    answers = [{key: _own_answers(RunFolder(plan.out), key) for key in plan.settings.episodes()} for plan in plans]
    counts = [sum(map(len, own.values())) for own in answers]
    most_played = counts.index(max(counts))
    assumed = _Replies(_assumed_reply(plans[0]), _assumed_reply(plans[0]))
    usual = _replies_like(plans[most_played], answers[most_played]) or assumed

    envs: dict[str, Forecast] = {env_id: Forecast() for plan in plans for env_id in plan.envs}
    for plan, own in zip(plans, answers, strict=True):
        for (env_id, _), keys in _waiting(plan).items():
            replies = _replies_like(plan, {key: calls for key, calls in own.items() if key.env_id == env_id}) or usual
            envs[env_id] = envs[env_id].plus(_forecast_level(plan, {key: len(own[key]) for key in keys}, replies))
    return RunForecast(envs, _assumptions(plans[0], 0 if usual is assumed else sum(counts)))


def forecast_by_name(plans: Sequence[RunPlan]) -> tuple[dict[str, Forecast], list[str]]:
    """The total of each model's runs in a study, by its name, and what these take for granted."""
    names = dict.fromkeys(plan.settings.name for plan in plans)
    found = {name: forecast_plans([plan for plan in plans if plan.settings.name == name]) for name in names}
    assumptions = [assumption for each in found.values() for assumption in each.assumptions]
    return {name: each.total for name, each in found.items()}, assumptions


def _waiting(plan: RunPlan) -> dict[tuple[str, int | None], list[EpisodeKey]]:
    """The episodes that are left, by env and level."""
    folder, waiting = RunFolder(plan.out), defaultdict(list)
    levels = {env_id: plan.settings.levels_of(env_id) for env_id in plan.envs}
    for key in plan.settings.episodes():
        if not folder.is_finished(key):
            waiting[key.env_id, levels[key.env_id].get(key.task)].append(key)
    return waiting


def _own_answers(folder: RunFolder, key: EpisodeKey) -> list[PaidCall]:
    calls = read_calls(folder, log_name("calls", key))
    return [call for call in calls if not call.key.startswith(JUDGE)]


def _assumed_reply(plan: RunPlan) -> int:
    return min(ASSUMED_REPLY, plan.settings.model.get("max_tokens") or ASSUMED_REPLY)


def _replies_like(plan: RunPlan, answers: dict[EpisodeKey, list[PaidCall]]) -> _Replies | None:
    counted = {key: calls for key, calls in answers.items() if calls and calls[0].reply.input_tokens}
    if not counted:
        return None
    replies = [call.reply for calls in counted.values() for call in calls]
    sample = list(counted)[:SAMPLED_TASKS]
    first_prompts = sum(counted[key][0].reply.input_tokens for key in sample)
    return _Replies(
        float(np.mean([reply.output_tokens for reply in replies])),
        float(np.mean([text_tokens(reply.text) for reply in replies])),
        first_prompts / sum(_prompt_sizes(plan, _begin(plan, key), 0)[0] for key in sample),
    )


def _forecast_level(plan: RunPlan, answered: dict[EpisodeKey, int], replies: _Replies) -> Forecast:
    """`answered` has the episodes of one env and level, each with the number of calls that it has behind it."""
    low, high, prices = Usage(), Usage(), RunPrices(plan.settings)
    sample = list(answered)[:SAMPLED_TASKS] if plan.calls_models else []
    for key in sample:
        env = _begin(plan, key)
        sizes = _prompt_sizes(plan, env, replies.shown_tokens) if isinstance(plan.agent, LLMAgent) else []
        per_turn = [_usage(prices, "", size * replies.prompt_factor, replies.output_tokens) for size in sizes]
        readings = plan.envs[key.env_id].judge.paid_calls(env.problem)
        picture = picture_tokens(prices.model_of(JUDGE), *env.shape)
        judged = [_usage(prices, JUDGE, JUDGE_TEXT + picture, JUDGE_REPLY)] * readings
        fewest, most = plan.agent.requests(_expert_turns(env)), _most_requests(plan, env)
        for behind, episodes in Counter(answered.values()).items():
            for call in [*(per_turn[turn] for turn in fewest[behind:]), *judged]:
                low = low.plus(call, episodes / len(sample))
            for call in [*(per_turn[turn] for turn in most[behind:]), *judged]:
                high = high.plus(call, episodes / len(sample))
    return Forecast(len(answered), low, high)


def _most_requests(plan: RunPlan, env: SketchEnv) -> list[int]:
    """An answer that is not understood is asked for once more, in a prompt of about the same size."""
    requests = plan.agent.requests(env.budget)
    may_ask_again = type(env).ask_again is not SketchEnv.ask_again
    return [turn for turn in requests for _ in range(2)] if may_ask_again else requests


def _usage(prices: RunPrices, key: str, input_tokens: float, output_tokens: float) -> Usage:
    reply = Reply(input_tokens=round(input_tokens), output_tokens=round(output_tokens))
    return Usage(1, reply.input_tokens, reply.output_tokens, prices.cost(key, reply))


def _begin(plan: RunPlan, key: EpisodeKey) -> SketchEnv:
    env = copy.deepcopy(plan.envs[key.env_id])
    env.judge = NO_JUDGE
    env.reset(options={"task": key.task})
    return env


def _prompt_sizes(plan: RunPlan, env: SketchEnv, reply_tokens: float) -> list[float]:
    """The tokens in each turn's prompt. Three are built, and the later ones grow alike until the history is full."""
    assert isinstance(plan.agent, LLMAgent)
    session, name = Session(copy.deepcopy(env), chat=plan.settings.chat), plan.settings.agent
    built: list[int] = []
    while session.env.running and len(built) < 3:
        built.append(guess_tokens(name, plan.agent.prompt(session), session.chat.offered_tools))
        session.chat.play(Orders([ToolCall(error="No move was made.")], "word " * round(reply_tokens)))
    growth = built[-1] - built[-2] if len(built) > 1 else 0
    turns_shown = [min(turn, session.chat.history) for turn in range(3, env.budget)]
    later = [built[-1] + growth * max(shown - 2, 0) for shown in turns_shown]
    return [*built, *later]


def _expert_turns(env: SketchEnv) -> int:
    env = copy.deepcopy(env)
    try:
        while env.running:
            env.step(env.expert(effort=0.02))
    except ValueError:  # no solver covers this task
        return 1
    return env.steps


def _assumptions(plan: RunPlan, answers: int) -> list[str]:
    prices, name = RunPrices(plan.settings), plan.settings.agent
    unseen = [f"Any calls that {name} makes by itself are not counted."] if isinstance(plan.agent, UserAgent) else []
    if not plan.calls_models:
        return unseen
    if not isinstance(plan.agent, LLMAgent):
        replies = unseen
    elif answers:
        replies = [f"Tokens follow the {answers:,} answers that {name} has given."]
    else:
        replies = [
            f"A reply of {name} is taken to be {_assumed_reply(plan):,} tokens, and reasoning can be many times that. "
            "After a pilot into the same --out, its own replies are used."
        ]
    if source := prices.source():
        return [*replies, f"Dollars are at {source}. No discount for a cache is assumed."]
    unpriced = name if isinstance(plan.agent, LLMAgent) else "the judge"
    return [*replies, f"No price is listed for {unpriced}: give --price IN,OUT."]
