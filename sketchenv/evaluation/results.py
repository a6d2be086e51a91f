"""A run's results, computed from its records alone: summary.json and the CSV files."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sketchenv.chat.messages import Reply
from sketchenv.evaluation.figures import COUNTS, counts, estimates, figures, review_of, task_figures
from sketchenv.evaluation.glossary import in_dollars, meaningless_under, worth_showing
from sketchenv.evaluation.headlines import headline_of
from sketchenv.records.episode import ENDINGS, INTERRUPTIONS, Episode, Step
from sketchenv.runs.bills import Bill, read_bill
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.prices import RunPrices
from sketchenv.runs.settings import FORMAT_VERSION, EpisodeKey

TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
REMARKS = {
    "trained_on": "Tasks that the policy trained on, and that count in its means although they do not test it",
    "context": "Episodes that overflowed the model's context, and count with the score that they had",
    "declined": "Episodes that the model or a filter declined, and that count with the score that they had",
    "stopped_turns": "Turns whose code was stopped at one of the sandbox's limits, or crashed",
    "unpriced_calls": "Requests that the cost leaves out, for lack of an answer, a count of tokens or a price",
}
STATUSES = ("finished", "failed", "unfinished")
COSTS = (*COUNTS, "stopped_turns", "calls", *TOKENS, "seconds", "unpriced_calls", "unpriced_cost")


class EpisodeResult(NamedTuple):
    """How one planned episode went, and what it cost."""

    key: EpisodeKey
    ending: str  # one of `ENDINGS`, or "failed" or "unfinished"
    error: str
    costs: dict[str, float]
    figures: dict[str, float]  # empty unless finished
    models: frozenset[str] = frozenset()  # as the server named them
    notes: frozenset[str] = frozenset()
    level: int | None = None
    dollars: float | None = 0  # None if it used a model, and none of that has a price
    meaningless: frozenset[str] = frozenset()  # the figures that say nothing in its env
    is_trained_on: bool = False  # whether the agent trained on its task
    looked_ahead: bool = False  # whether it previewed moves

    @property
    def status(self) -> str:
        """ "finished", "failed" or "unfinished"."""
        return "finished" if self.ending in ENDINGS else self.ending


def read_results(folder: RunFolder) -> Iterator[tuple[EpisodeResult, Episode | None]]:
    """Yield the result of every planned episode in a run's `folder`, with its record if it has one."""
    settings = folder.settings()
    levels = {env_id: settings.levels_of(env_id) for env_id in settings.tasks}
    trained_on = {(env_id, task) for env_id, tasks in settings.trained_on.items() for task in tasks}
    prices = RunPrices(settings)
    for key in settings.episodes():
        episode, bill = folder.episode(*key), read_bill(folder, log_name("calls", key))
        costs, dollars = _costs(episode.steps if episode else [], bill, prices)
        costs = {**(counts(episode, settings.is_planned) if episode else dict.fromkeys(COUNTS, 0)), **costs}
        if episode and episode.finished:
            cause = episode.steps[-1].feedback if episode.ending in INTERRUPTIONS else ""
            result = EpisodeResult(key, episode.ending, cause, costs, figures(episode, settings.is_planned))
            result = result._replace(meaningless=meaningless_under(review_of(episode.header)))
        else:
            cause = folder.failure(*key)
            result = EpisodeResult(key, "failed" if cause else "unfinished", cause, costs, {})
        models = frozenset(call.reply.model for call in bill.calls if call.reply.model)
        notes = frozenset(note for call in bill.calls for note in call.reply.notes)
        notes = notes.union(settings.caveats.get(key.env_id, ()))
        looked_ahead = any(step.previewed for step in episode.steps) if episode else False
        result = result._replace(is_trained_on=key[:2] in trained_on, looked_ahead=looked_ahead)
        level = levels[key.env_id].get(key.task)
        yield result._replace(models=models, notes=notes, level=level, dollars=dollars), episode


def _costs(steps: list[Step], bill: Bill, prices: RunPrices) -> tuple[dict[str, float], float | None]:
    """An episode's `COSTS` after the `COUNTS`, and its dollars. A step that only closes it may hold a reply's."""
    known = bill.costs(prices)
    unpriced = len(bill.attempts) - len(known)
    replies = [call.reply for call in bill.calls]
    if not replies:  # a user's agent counts its own tokens
        counted = [step for step in steps if step.input_tokens or step.output_tokens]
        replies = [Reply(input_tokens=step.input_tokens, output_tokens=step.output_tokens) for step in counted]
        costs = [prices.cost("", reply) for reply in replies]
        known = [cost for cost in costs if cost is not None]
    spent = {
        "stopped_turns": sum(step.evidence.get("completed") is False for step in steps),
        "calls": len(bill.attempts),
        **{name: sum(getattr(reply, name) for reply in replies) for name in TOKENS},
        "seconds": round(sum(call.seconds for call in bill.calls) or sum(step.seconds for step in steps), 3),
        "unpriced_calls": max(unpriced, 0),
        "unpriced_cost": round(bill.at_risk(prices), 6),
    }
    is_cost_unknown = (replies or bill.attempts) and not known
    return spent, None if is_cost_unknown else round(sum(known), 9)


def figures_by_task(results: Sequence[EpisodeResult]) -> dict[tuple[str, int], dict[str, float]]:
    """The figures of each (env, task number) that has a finished episode among the `results`."""
    repeats = defaultdict(list)
    for result in results:
        if result.figures:
            repeats[result.key.env_id, result.key.task].append(result.figures)
    return {task: task_figures(rows) for task, rows in repeats.items()}


def summarise(results: Sequence[EpisodeResult]) -> dict[str, Any]:
    """The counts, means and costs of some `results`, as a row of `summary.json` holds them.

    Means are over tasks, each of which is the mean of its finished episodes, whatever their ending. The other episodes
    are counted beside them.
    """
    means = estimates(list(figures_by_task(results).values()))
    meaningless = {name for result in results for name in result.meaningless}
    if all(result.figures.get("invalid_turns") == result.figures.get("invalid") for result in results):
        meaningless.add("invalid_turns")
    endings = Counter(result.ending for result in results)
    return {
        "tasks": sum(result.key.repeat == 0 for result in results),
        "trained_on": sum(result.key.repeat == 0 and result.is_trained_on for result in results),
        "episodes": len(results),
        **{status: sum(result.status == status for result in results) for status in STATUSES},
        "endings": {ending: endings[ending] for ending in (*ENDINGS, "failed", "unfinished")},
        "score": means["score"]["mean"] if means else None,
        "figures": means,
        "shown": worth_showing(means, meaningless, [name for name in means if means[name]["mean"]]),
        **{cost: round(sum(result.costs.get(cost, 0) for result in results), 6) for cost in COSTS},
        "cost": total_dollars([result.dollars for result in results]),
    }


def total_dollars(dollars: list[float | None]) -> float | None:
    """The sum of these `dollars`, or None if some are unknown and nothing else was spent."""
    known = sum(each or 0 for each in dollars)
    return None if None in dollars and not known else round(known, 9)


def summarise_by_level(results: Sequence[EpisodeResult]) -> dict[str, dict[str, Any]]:
    """`summarise` for each level of one env's results, easiest first. The keys are text, as JSON has them."""
    levels = sorted({result.level for result in results if result.level is not None})
    return {str(level): summarise([result for result in results if result.level == level]) for level in levels}


def counts_worth_showing(*summaries: dict[str, Any]) -> list[str]:
    """Steps; turns, unless they are the same in all of these `summaries`; and those other `COUNTS` that any has."""
    hidden = {name for name in COUNTS if not any(summary[name] for summary in summaries)} - {"steps"}
    if all(summary["turns"] == summary["steps"] for summary in summaries):
        hidden.add("turns")
    return [name for name in COUNTS if name not in hidden]


def remarks(*summaries: dict[str, Any]) -> list[str]:
    """What a reader of these means must know about the episodes behind them."""
    totals = {name: sum((summary | summary["endings"])[name] for summary in summaries) for name in REMARKS}
    if not any(summary["cost"] for summary in summaries):
        totals["unpriced_calls"] = 0
    found = [f"{remark}: {totals[name]}." for name, remark in REMARKS.items() if totals[name]]
    if at_risk := sum(summary["unpriced_cost"] for summary in summaries):
        found.append(f"Requests of unknown cost may have been billed up to {in_dollars(at_risk)} more.")
    return found


def write_results(folder: RunFolder) -> dict[str, Any]:
    """Write a run's `summary.json` and CSV files from its records, and return the summary."""
    settings, results = folder.settings(), [result for result, _ in read_results(folder)]
    by_env = {env_id: [result for result in results if result.key.env_id == env_id] for env_id in settings.tasks}
    envs = {env_id: {**summarise(own), "levels": summarise_by_level(own)} for env_id, own in by_env.items()}
    privileged = settings.privileged or any(result.looked_ahead for result in results)
    who = {"agent": settings.agent, "method": settings.method, "privileged": privileged}
    summary: dict[str, Any] = {"version": FORMAT_VERSION, **who, "envs": envs, "all": summarise(results)}
    summary["models"] = sorted({model for result in results for model in result.models})
    summary["notes"] = sorted({note for result in results for note in result.notes})
    summary["price"] = RunPrices(settings).source()
    if settings.protocol:
        is_finished = all(result.figures for result in results)
        headline = headline_of(settings, figures_by_task(results)) if is_finished else None
        summary |= {"protocol": settings.protocol, "is_pilot": settings.is_pilot, "headline": headline}
    folder.write_json("summary.json", summary)

    groups = {**envs, "all": summary["all"]}
    folder.replace("summary.csv", as_csv([{**who, "env": name, **_flat(group)} for name, group in groups.items()]))
    by_level = [
        {**who, "env": name, "level": level, **_flat(group)}
        for name in envs
        for level, group in envs[name]["levels"].items()
    ]
    if by_level:
        folder.replace("levels.csv", as_csv(by_level))
    folder.replace("episodes.csv", as_csv([who | _episode_row(result) for result in results]))
    return summary


def _episode_row(result: EpisodeResult) -> dict[str, Any]:
    place = {"env": result.key.env_id, "task": result.key.task, "status": result.status, "ending": result.ending}
    rest = {"error": result.error, "level": result.level, "repeat": result.key.repeat, "cost": result.dollars}
    return place | result.figures | result.costs | rest | {"trained_on": int(result.is_trained_on)}


def _flat(group: dict[str, Any]) -> dict[str, Any]:
    columns = {name: group[name] for name in ("episodes", *STATUSES, "tasks")}
    columns |= {f"ended_{ending}": group["endings"][ending] for ending in ENDINGS}
    for name, figure in group["figures"].items():
        columns |= {name: figure["mean"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
    return columns | {name: group[name] for name in (*COSTS, "cost", "trained_on")}


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    """The bytes of a CSV file of these `rows`, in which no text can run as a formula.

    If it is not plain ASCII, it begins with the mark by which Excel knows UTF-8.
    """
    text = io.StringIO()
    fullest_first = sorted(rows, key=len, reverse=True)
    columns = dict.fromkeys(name for row in fullest_first for name in row)
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", errors="replace")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
