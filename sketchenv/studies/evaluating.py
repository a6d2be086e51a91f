"""Plays a study's evaluations one after another, under caps on all of them together."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sketchenv.evaluation.agent_names import is_model
from sketchenv.evaluation.caps import Caps, Spending, spending_of
from sketchenv.evaluation.plans import Plan
from sketchenv.evaluation.report import runs_in
from sketchenv.evaluation.runner import Progress, play_plan
from sketchenv.models import ProviderRefusal, connect
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.workers import check_ray_address

log = logging.getLogger("sketchenv")


def play_study(
    plans: Sequence[Plan], out: Path, caps: Caps, concurrency: int | None, ray: str | None, on_progress: Progress
) -> bool:
    """Returns whether every episode is finished. A model that its provider refuses does not hold up the others."""
    _check(plans, out, caps)
    check_ray_address(ray)
    total, refused, is_complete = sum(plan.total_steps() for plan in plans), set[str](), True
    with RunFolder(out).lock():
        spent = {path: spending_of(RunFolder(path)) for path in runs_in(out)}  # also by runs that the file has dropped
        for plan in plans:
            if plan.settings.name in refused:
                with RunFolder(plan.out).claim(plan.settings):  # so that the report knows what the model lacks
                    continue
            elsewhere = [spending for path, spending in spent.items() if path != plan.out]
            own_caps = _less(caps, elsewhere) if plan.calls_models else Caps()
            try:
                summary = play_plan(plan, concurrency, own_caps, ray, lambda steps, _: on_progress(steps, total))["all"]
                is_complete &= summary["finished"] == summary["episodes"]
            except ProviderRefusal as error:
                log.warning("%s is passed over. %s", plan.settings.name, error)
                refused.add(plan.settings.name)
            spent[plan.out] = spending_of(RunFolder(plan.out))
    return is_complete and not refused


def _check(plans: Sequence[Plan], out: Path, caps: Caps) -> None:
    """So that a missing key or price does not show only after the first model has been paid for."""
    if (out / "run.json").exists():
        raise ValueError(f"{out} holds a single run. Use another --out")
    for plan in plans:
        try:
            if plan.calls_models:
                caps.check(plan)
            plan.check_ready()
            if is_model(agent := plan.settings.agent) and not agent.startswith("transformers:"):  # that loads weights
                connect(agent, **plan.connection)
        except ValueError as error:
            raise ValueError(f"{plan.settings.name}: {error}") from error


def _less(caps: Caps, spent: Sequence[Spending]) -> Caps:
    return Caps(
        None if caps.calls is None else caps.calls - sum(each.calls for each in spent),
        None if caps.dollars is None else caps.dollars - sum(each.dollars for each in spent),
    )
