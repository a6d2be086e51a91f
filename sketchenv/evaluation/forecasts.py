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
from sketchenv.agents.image_model import ImageAgent
from sketchenv.agents.llm import LLMAgent, PlanningAgent
from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation.plans import RunPlan, plan_run
from sketchenv.evaluation.runner import MODEL_CONCURRENCY
from sketchenv.models.image_requests import CHAT_PICTURE, draws_itself, guess_picture_tokens, image_tool, is_image_model
from sketchenv.models.openai_responses import IMAGE_TOOL
from sketchenv.models.tokens import guess_tokens, picture_tokens, text_tokens
from sketchenv.runs.bills import PaidCall, read_calls
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.prices import JUDGE, RunPrices
from sketchenv.runs.settings import EpisodeKey
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.util.threads import available_cores
from sketchenv.wrappers.chat import ChatWrapper
from sketchenv.wrappers.turns import Orders

SAMPLED_TASKS = 3  # of each env and level, whose prompts are built
ASSUMED_REPLY = 500  # tokens, until the folder holds answers
ASSUMED_SPEED, ASSUMED_WAIT = 50, 2  # tokens a second, and seconds before the first
ASSUMED_VIEW = (0, 0, 250, 250)  # the box of a zoom
JUDGE_TEXT, JUDGE_REPLY = 60, 20  # tokens


@dataclasses.dataclass(frozen=True)
class Usage:
    """Calls to a model, their tokens, their cost in dollars, and the seconds that they take one after another."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float | None = 0  # None without a price
    seconds: float = 0

    def plus(self, other: "Usage", times: float = 1) -> "Usage":
        """This usage, and `times` as much as `other`."""
        return Usage(
            self.calls + times * other.calls,
            self.input_tokens + times * other.input_tokens,
            self.output_tokens + times * other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + times * other.cost,
            self.seconds + times * other.seconds,
        )


class Forecast(NamedTuple):
    """The least and the most that some episodes are likely to use."""

    episodes: int = 0  # left to play
    low: Usage = Usage()  # if each takes as many turns as the expert does
    high: Usage = Usage()  # if each takes every turn, with a view if it may, and is asked twice for every answer
    longest: tuple[float, float] = (0, 0)  # the seconds of the longest episode, at each of those ends

    def plus(self, other: "Forecast") -> "Forecast":
        """The forecast for these episodes and those of `other`."""
        longest = max(self.longest[0], other.longest[0]), max(self.longest[1], other.longest[1])
        return Forecast(self.episodes + other.episodes, self.low.plus(other.low), self.high.plus(other.high), longest)

    def hours(self, concurrency: int) -> tuple[float, float]:
        """With this many episodes at once: if the work is spread evenly, and if the longest episode begins last."""
        least = max(self.low.seconds / concurrency, self.longest[0])
        most = (self.high.seconds - self.longest[1]) / concurrency + self.longest[1]
        return least / 3600, max(least, most) / 3600


class RunForecast(NamedTuple):
    """A `Forecast` for each env of a run, and what it takes for granted, in words."""

    envs: dict[str, Forecast]
    assumptions: list[str]
    hours: tuple[float, float] | None = None  # the least and the most. None if nothing says how fast the agent is

    @property
    def total(self) -> Forecast:
        """The forecast for all envs together."""
        return functools.reduce(Forecast.plus, self.envs.values(), Forecast())


class _Replies(NamedTuple):
    """What a model's answers are like."""

    output_tokens: float
    shown_tokens: float  # those that later turns hold, which reasoning is not
    prompt_factor: float = 1  # the server's count of a prompt, over our guess
    picture_tokens: float = 0  # of the output
    is_measured: bool = False
    seconds: float | None = None  # of a call, if measured


class _Play(NamedTuple):
    """One way in which an episode may go."""

    turns: int
    call_tokens: float = 0  # of each reply, where one holds many moves
    zooms: bool = False  # in every turn
    asks: int = 1  # for each reply


def forecast(
    target: str, agent: str, out: Path | str | None = None, *, concurrency: int | None = None, **settings: Any
) -> RunForecast:
    """Estimate what `evaluate` would use, as `sketchenv eval --dry-run` does. No model is called.

    Args:
        target: An id, a suite, or several with commas between them.
        agent: As for `evaluate`.
        out: A run's folder. Its finished episodes are left out, and its answers show how long replies are.
        concurrency: As for `evaluate`.
        **settings: Those of `plan_run`.

    Returns:
        A named tuple, to be read as in `found.total.high.cost` or `found.envs[env_id].low.calls`. `low` and `high` are
        the ends of a range, and each has `calls`, `input_tokens`, `output_tokens`, and `cost` in dollars.
        `found.hours` is the range of the time that it takes.
    """
    with tempfile.TemporaryDirectory() as empty:
        return forecast_plans([plan_run(target, agent, out or empty, **settings)], concurrency)


def forecast_plans(plans: Sequence[RunPlan], concurrency: int | None = None) -> RunForecast:
    """The forecast for one model's runs. For an env that it has not played, its answers elsewhere stand in."""
    answers = [_answers_in(plan) for plan in plans]
    counts = [sum(map(len, own.values())) for own in answers]
    most_played = counts.index(max(counts))
    assumed = _assumed_replies(plans[0])
    usual = _replies_like(plans[most_played], answers[most_played]) or assumed

    envs: dict[str, Forecast] = {env_id: Forecast() for plan in plans for env_id in plan.envs}
    is_model = isinstance(plans[0].agent, LLMAgent)
    at_once, hours = concurrency or (MODEL_CONCURRENCY if is_model else available_cores()), []
    paces = {} if is_model else _seconds_by_env(plans)
    usual_pace = float(np.mean(list(paces.values()) or 0))
    for plan, own in zip(plans, answers, strict=True):
        of_plan = Forecast()
        for (env_id, _), keys in _waiting(plan).items():
            replies = _replies_like(plan, {key: calls for key, calls in own.items() if key.env_id == env_id}) or usual
            found = _forecast_level(plan, {key: len(own[key]) for key in keys}, replies, paces.get(env_id, usual_pace))
            envs[env_id], of_plan = envs[env_id].plus(found), of_plan.plus(found)
        hours.append(of_plan.hours(at_once))
    assumptions = _assumptions(plans[0], 0 if usual is assumed else sum(counts))
    if not (is_model or paces):
        return RunForecast(envs, [*assumptions, f"The time of {plans[0].settings.agent} is unknown until a pilot."])
    speed = f"{ASSUMED_SPEED} tokens a second, after {ASSUMED_WAIT} s for each call"
    basis = speed if is_model and usual is assumed else f"the seconds that {plans[0].settings.agent} has taken so far"
    return RunForecast(envs, [*assumptions, f"Hours are at {basis}, with {at_once} episodes at once."], _in_turn(hours))


def forecast_by_name(plans: Sequence[RunPlan], concurrency: int | None = None) -> RunForecast:
    """The forecast for a study, with the total of each model's runs under its name, in place of an env's."""
    names = dict.fromkeys(plan.settings.name for plan in plans)
    found = {
        name: forecast_plans([plan for plan in plans if plan.settings.name == name], concurrency) for name in names
    }
    assumptions = [assumption for each in found.values() for assumption in each.assumptions]
    hours = _in_turn([each.hours for each in found.values() if each.hours])
    return RunForecast({name: each.total for name, each in found.items()}, assumptions, hours)


def _in_turn(hours: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """The hours of runs that are played one after another."""
    return (sum(least for least, _ in hours), sum(most for _, most in hours)) if hours else None


def _seconds_by_env(plans: Sequence[RunPlan]) -> dict[str, float]:
    """The agent's mean time for an episode, in each env where it has finished one."""
    seconds = defaultdict(list)
    for plan in plans:
        for key in plan.settings.playable_episodes():
            if (episode := RunFolder(plan.out).episode(*key)) and episode.finished:
                seconds[key.env_id].append(sum(step.seconds for step in episode.steps))
    return {env_id: float(np.mean(own)) for env_id, own in seconds.items()}


def _waiting(plan: RunPlan) -> dict[tuple[str, int | None], list[EpisodeKey]]:
    """The episodes that are left, by env and level."""
    folder, waiting = RunFolder(plan.out), defaultdict(list)
    levels = {env_id: plan.settings.levels_of(env_id) for env_id in plan.envs}
    for key in plan.settings.playable_episodes():
        if not folder.is_finished(key):
            waiting[key.env_id, levels[key.env_id].get(key.task)].append(key)
    return waiting


def _answers_in(plan: RunPlan) -> dict[EpisodeKey, list[PaidCall]]:
    return {key: _own_answers(RunFolder(plan.out), key) for key in plan.settings.playable_episodes()}


def _own_answers(folder: RunFolder, key: EpisodeKey) -> list[PaidCall]:
    calls = read_calls(folder, log_name("calls", key), with_images=False)
    return [call for call in calls if not call.key.startswith(JUDGE)]


def _assumed_replies(plan: RunPlan) -> _Replies:
    name, extra = plan.settings.agent, plan.settings.model.get("extra", {})
    if is_image_model(name):
        picture = guess_picture_tokens(extra)
        return _Replies(picture, 0, picture_tokens=picture)
    words = _within_limit(plan, ASSUMED_REPLY)
    picture = CHAT_PICTURE if draws_itself(name, extra) else 0
    return _Replies(words + picture, words, picture_tokens=picture)


def _within_limit(plan: RunPlan, tokens: float) -> float:
    return min(tokens, plan.settings.model.get("max_tokens") or tokens)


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
        first_prompts / sum(_prompt_sizes(plan, key, _begin(plan, key), 0, 1)[0] for key in sample),
        float(np.mean([reply.image_output_tokens for reply in replies])),
        is_measured=True,
        seconds=float(np.mean([call.seconds for calls in counted.values() for call in calls])),
    )


def _forecast_level(plan: RunPlan, answered: dict[EpisodeKey, int], replies: _Replies, pace: float) -> Forecast:
    """`answered` has the episodes of one env and level, each with the number of calls that it has behind it.

    `pace` is the seconds that an episode takes beside its calls.
    """
    ends, longest, prices = [Usage(seconds=pace * len(answered))] * 2, [pace, pace], RunPrices(plan.settings)
    sample = list(answered)[:SAMPLED_TASKS] if plan.calls_models else []
    for key in sample:
        env = _begin(plan, key)
        readings = plan.envs[key.env_id].judge.paid_calls(env.problem)
        picture = picture_tokens(prices.model_of(JUDGE), *env.shape)
        judged = [_usage(prices, JUDGE, Reply(input_tokens=JUDGE_TEXT + picture, output_tokens=JUDGE_REPLY))] * readings
        for end, calls in enumerate(_fewest_and_most_calls(plan, key, env, replies, prices)):
            for behind, episodes in Counter(answered.values()).items():
                chain = [*calls[behind:], *judged]
                longest[end] = max(longest[end], pace + sum(call.seconds for call in chain))
                for call in chain:
                    ends[end] = ends[end].plus(call, episodes / len(sample))
    return Forecast(len(answered), ends[0], ends[1], (longest[0], longest[1]))


def _fewest_and_most_calls(
    plan: RunPlan, key: EpisodeKey, env: SketchEnv, replies: _Replies, prices: RunPrices
) -> list[list[Usage]]:
    """The agent's calls in the shortest likely play of an episode, and in the longest."""
    if not isinstance(plan.agent, LLMAgent):
        return [[], []]
    ends = []
    usage_of = functools.cache(lambda size, like: _usage(prices, "", _reply_to(plan, size, like), like.seconds))
    for play in _plays(plan, key, env):
        like = replies if replies.is_measured else _with_calls(plan, replies, play.call_tokens)
        sizes = _prompt_sizes(plan, key, env, like.shown_tokens, play.turns, play.zooms)
        ends.append([usage_of(sizes[turn], like) for turn in plan.agent.requests(play.turns) for _ in range(play.asks)])
    return ends


def _plays(plan: RunPlan, key: EpisodeKey, env: SketchEnv) -> tuple[_Play, _Play]:
    """The expert's play, and one that takes every turn and every step."""
    chat = ChatWrapper(env, **plan.settings.chat_of(key.env_id))
    turns, write = chat.turns, env.dialogue.write
    most_turns = chat.turn_limit if turns.zoom else min(chat.turn_limit, env.budget)  # only a zoom spends no step
    # An answer that is not understood is asked for once more, in a prompt of about the same size.
    longest = _Play(most_turns, zooms=turns.zoom, asks=1 if type(env).ask_again is SketchEnv.ask_again else 2)
    if isinstance(plan.agent, ImageAgent):  # which cannot zoom, nor submit before its last turn
        return _Play(most_turns), _Play(most_turns)
    moves, is_plan = _expert_moves(env), isinstance(plan.agent, PlanningAgent)
    if not moves or (turns.calls == 1 and not is_plan):
        return _Play(min(len(moves), most_turns) or 1), longest
    written = [text_tokens(reply) for reply in turns.write(moves)]
    per_step = max(sum(written), sum(text_tokens(write(move)) for move in moves)) / len(moves)
    if is_plan:
        return _Play(1, sum(written)), longest._replace(turns=1, call_tokens=per_step * env.budget)
    most_steps = env.budget if env.dialogue.shorthands else min(env.budget, turns.calls * most_turns)
    shortest = _Play(min(len(written), most_turns), float(np.mean(written[:most_turns])))
    return shortest, longest._replace(call_tokens=per_step * most_steps / most_turns)


def _with_calls(plan: RunPlan, replies: _Replies, call_tokens: float) -> _Replies:
    added = _within_limit(plan, replies.shown_tokens + call_tokens) - replies.shown_tokens
    return replies._replace(output_tokens=replies.output_tokens + added, shown_tokens=replies.shown_tokens + added)


def _reply_to(plan: RunPlan, prompt_size: float, like: _Replies) -> Reply:
    """The tokens of a call. An image model's input is mostly its page, and an image tool is taken to draw once."""
    sent, tool = round(prompt_size * like.prompt_factor), image_tool(plan.settings.model.get("extra", {}))
    return Reply(
        input_tokens=sent,
        output_tokens=round(like.output_tokens),
        image_input_tokens=sent if isinstance(plan.agent, ImageAgent) else 0,
        image_output_tokens=round(like.picture_tokens),
        usage={IMAGE_TOOL: {"input_tokens": sent, "output_tokens": guess_picture_tokens(tool)}} if tool else {},
    )


def _usage(prices: RunPrices, key: str, reply: Reply, seconds: float | None = None) -> Usage:
    if seconds is None:
        seconds = ASSUMED_WAIT + reply.output_tokens / ASSUMED_SPEED
    return Usage(1, reply.input_tokens, reply.output_tokens, prices.cost(key, reply), seconds)


def _begin(plan: RunPlan, key: EpisodeKey) -> SketchEnv:
    env = copy.deepcopy(plan.envs[key.env_id])
    env.judge = NO_JUDGE
    env.reset(options={"task": key.task})
    return env


def _prompt_sizes(
    plan: RunPlan, key: EpisodeKey, env: SketchEnv, reply_tokens: float, turns: int, zooms: bool = False
) -> list[float]:
    """The tokens in each turn's prompt. Three are built, and the later ones grow alike until the history is full."""
    assert isinstance(plan.agent, LLMAgent)
    session, name = Session(copy.deepcopy(env), chat=plan.settings.chat_of(key.env_id)), plan.settings.agent
    chat, built = session.chat, list[int]()
    view = _view_tokens(name, chat) if zooms else 0
    while session.env.running and len(built) < min(3, turns):
        built.append(guess_tokens(name, plan.agent.prompt(session), chat.offered_tools))
        chat.play(Orders([] if zooms else [ToolCall(error="No move was made.")], "word " * round(reply_tokens) or "."))
    growth = built[-1] - built[-2] if len(built) > 1 else 0
    later = [built[-1] + growth * max(min(turn, chat.history) - 2, 0) for turn in range(len(built), turns)]
    views_shown = 1 if chat.options.images == "joined" else chat.history + 1
    return [size + view * min(turn, views_shown) for turn, size in enumerate([*built, *later])]


def _view_tokens(name: str, chat: ChatWrapper) -> int:
    with_view, without = (guess_tokens(name, [chat.as_message(chat.present(box))]) for box in (ASSUMED_VIEW, ()))
    return with_view - without


def _expert_moves(env: SketchEnv) -> list[ToolCall]:
    env, moves = copy.deepcopy(env), []
    try:
        while env.running:
            moves.append(env.expert(effort=0.02))
            env.step(moves[-1])
    except ValueError:  # no solver covers this task
        return []
    return moves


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
        replies = [f"{_assumed_in_words(plan)} After a pilot into the same --out, its own replies are used."]
    if image_tool(prices.extra):
        replies.append("The image tool is taken to make one picture for each reply. Its tokens count only in dollars.")
    if source := prices.source():
        return [*replies, f"Dollars are at {source}. No discount for a cache is assumed."]
    unpriced = name if isinstance(plan.agent, LLMAgent) else "the judge"
    return [*replies, f"No price is listed for {unpriced}: give --price IN,OUT."]


def _assumed_in_words(plan: RunPlan) -> str:
    name, assumed = plan.settings.agent, _assumed_replies(plan)
    if isinstance(plan.agent, ImageAgent):
        return f"A picture of {name} is taken to be {assumed.picture_tokens:,} tokens, the most for its quality."
    is_plan = isinstance(plan.agent, PlanningAgent)
    chats = (ChatWrapper(env, **plan.settings.chat_of(env_id)) for env_id, env in plan.envs.items())
    has_many = is_plan or any(chat.turns.calls > 1 for chat in chats)
    more = [" and the text of its moves"] * has_many + [f" and a picture of {CHAT_PICTURE:,}"] * bool(
        assumed.picture_tokens
    )
    return (
        f"A reply of {name} is taken to be {assumed.shown_tokens:,} tokens{''.join(more)}, "
        "and reasoning can be many times that."
    )
